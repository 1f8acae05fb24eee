"""A comparison of groups, as part of the page and as a figure of its own."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from tw_storage import InputError, compare, stretches
from tw_storage.toolkit.analysis import summarise_comparison

from .panels import Easel, Panel, channel_label, limits_of
from .plots import plot_difference, plot_means, readable_unit

MOST_PAIRS = 6

_MOST_CHANNELS = 3
_MOST_STRETCHES = 4
"""How many stretches are listed for each aspect: amplitude, timing and duration."""

_Plot = tuple[str, partial, list[np.ndarray]]
"""A title, a function that draws on the axes, and the curves that must be in view."""


@dataclass(frozen=True)
class Pair:
    title: str
    panels: list[list[Panel]]
    stretches: pd.DataFrame
    """The stretches with the largest effects, with times in `unit` and delays in per cent."""
    n_stretches: int
    unit: str


@dataclass(frozen=True)
class Section:
    by: str
    refusal: str | None = None
    """Why the groups are not compared."""
    found: xr.Dataset | None = None

    @property
    def summary(self) -> list[str]:
        return [] if self.found is None else summarise_comparison(self.found)

    def pairs(self, easel: Easel) -> Iterator[Pair]:
        if self.found is None:
            return
        for at in _clearest_pairs(self.found):
            pair, rows = self.found.isel(pair=at), stretches(self.found.isel(pair=[at]))
            size, unit = readable_unit(pair.own_time.values, pair.own_time.units)
            panels = [
                [easel.panel(title, plot, limits_of(*curves), unit) for title, plot, curves in two]
                for two in _plots(pair, size)
            ]
            sizes = ["difference", "lower", "upper"]
            scale = rows.aspect.map({"amplitude": 1, "timing": 100, "duration": 1 / size})
            rows[sizes] = rows[sizes].mul(scale, axis=0)
            rows[["own_from", "own_to"]] /= size
            clearest = rows.sort_values("effect", key=abs).groupby("aspect").tail(_MOST_STRETCHES)
            yield Pair(
                self.summary[2 + at].removesuffix("."),
                panels,
                clearest.sort_index(),
                len(rows),
                unit,
            )


def section(ds: xr.Dataset, by: str | None, unit: str | None) -> Section | None:
    """The comparison by the column `by`, or by default that of the labels if there are few."""
    if by is not None:
        return Section(by, found=compare(ds, by, unit=unit))
    n_groups = ds.sizes["group"]
    if ds.attrs["ignore_labels"] or not 0 < n_groups * (n_groups - 1) // 2 <= MOST_PAIRS:
        return None
    try:
        return Section("label", found=compare(ds, "label", unit=unit))
    except InputError as refusal:
        return Section("label", refusal=str(refusal))


def plot_comparison(found: xr.Dataset) -> Figure:
    """Plot a comparison of groups: each pair's two means, above their difference and its band.

    It shows the six pairs that differ most clearly. Each has a column for each of the three
    channels that differ most in amplitude, and one for timing. Significant stretches are shaded.

    Args:
        found: A result of `tw_storage.compare`.

    Returns:
        A new figure, which pyplot does not manage.

    Examples:
        >>> from tw_flows.report import plot_comparison
        >>> from tw_storage import compare, open_aligned
        >>> found = compare(open_aligned("results/aligned.zarr"), "label")
        >>> figure = plot_comparison(found)
    """
    pairs = [found.isel(pair=at) for at in _clearest_pairs(found)]
    n_columns = min(found.sizes["channel"], _MOST_CHANNELS) + 1
    figure = Figure((3.8 * n_columns, 4.8 * len(pairs)), layout="constrained")
    for pair, part in zip(pairs, figure.subfigures(len(pairs), squeeze=False).flat, strict=True):
        part.suptitle(pair.pair.item(), fontweight="bold", parse_math=False)
        size, unit = readable_unit(pair.own_time.values, pair.own_time.units)
        for axes, column in zip(part.subplots(2, n_columns).T, _plots(pair, size), strict=True):
            for ax, (title, plot, _) in zip(axes, column, strict=True):
                plot(ax=ax).set_title(title, loc="left", fontsize="medium", parse_math=False)
                ax.spines[["top", "right"]].set_visible(False)
            axes[1].set_xlabel(unit)
        for text in part.axes[0].legend(frameon=False).get_texts():
            text.set_parse_math(False)
    return figure


def _clearest_pairs(found: xr.Dataset) -> np.ndarray:
    largest = np.fmax(
        abs(found.amplitude_t).max(["channel", "time"]), abs(found.timing_t).max("time")
    )
    return np.sort(np.argsort(-largest.fillna(0).values, kind="stable")[:MOST_PAIRS])


def _plots(pair: xr.Dataset, time_size: float) -> Iterator[list[_Plot]]:
    """Two plots for each of the channels that differ most, and two for timing."""
    time = pair.own_time.values / time_size
    names = pair["first"].item(), pair["second"].item()

    def column(
        title: str, part: xr.Dataset, aspect: str, scale: float, base: np.ndarray | float
    ) -> list[_Plot]:
        first, second, *band = (
            scale * part[f"{aspect}_{name}"].values
            for name in ("first", "second", "difference", "lower", "upper")
        )
        means, differs = [first - base, second - base], part[f"{aspect}_p"].values <= pair.alpha
        return [
            (title, partial(plot_means, *means, time=time, names=names), means),
            (
                f"Difference, with its {100 - 100 * pair.alpha:g}% band",
                partial(plot_difference, *band, time=time, differs=differs),
                [*band, np.zeros(1)],
            ),
        ]

    largest = abs(pair.amplitude_t).fillna(0).max("time").values
    for at in np.sort(np.argsort(-largest, kind="stable")[:_MOST_CHANNELS]):
        part = pair.isel(channel=at)
        yield column(f"Amplitude, channel {channel_label(part)}", part, "amplitude", 1, 0)
    yield column("Delay, % of the duration", pair, "timing", 100, 100 * pair.time.values)
