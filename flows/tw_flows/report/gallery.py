"""Each group before and after alignment, from a bounded sample."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from tw_storage import open_aligned, unaligned
from tw_storage.toolkit.analysis import natural_order, rows_within, sample_rows, stored_average
from tw_storage.toolkit.base import listed

from .panels import Easel, Panel, channel_label, limits_of
from .peaks import levels
from .plots import (
    BEFORE,
    plot_average,
    plot_heatmap,
    plot_overlay,
    plot_spread,
    plot_warps,
    readable_unit,
)

MOST_GROUPS = 64

_SAMPLE_VALUES = 2**22
_PER_GROUP = (5, 200)
_TICK_LETTERS = 4


@dataclass(frozen=True)
class Group:
    stored: xr.Dataset
    """The group's stored average, spread, timing and counts."""
    before: np.ndarray
    """A sample of unaligned series, (series, channel, time), sorted by mean delay."""
    after: np.ndarray
    warp: np.ndarray
    scale: np.ndarray

    @property
    def name(self) -> str:
        return str(self.stored.group.item())

    @property
    def n_series(self) -> int:
        return int(self.stored.n_series)

    @property
    def naive(self) -> np.ndarray:
        return np.ma.masked_invalid(self.before).mean(axis=0, dtype=float).filled(np.nan)

    def liveliest_channels(self, count: int) -> list[int]:
        """The `count` channels whose average varies most for their scale, in store order."""
        variation = np.ma.masked_invalid(self.stored.average.values).std(axis=1) / self.scale
        return sorted(np.argsort(-variation.filled(0), kind="stable")[:count])


def sample_groups(ds: xr.Dataset, stored: xr.Dataset, most: int) -> Iterator[Group]:
    """Sample the `most` largest groups, in order of name. `stored` holds all groups' averages."""
    stored = stored.isel(group=np.argsort(-stored.n_series.values, kind="stable")[:most])
    names = stored.group.values[natural_order(stored.group.values)]
    share = rows_within(ds.aligned, _SAMPLE_VALUES) // max(len(names), 1)
    drawn = sample_rows(ds, 0, by=["group"], per_group=int(np.clip(share, *_PER_GROUP)))
    drawn = drawn[drawn.group.isin(names)]
    sample = ds[["aligned", "warp", "length"]].isel(series=drawn.index.values)
    before, after, warp = unaligned(sample).values, sample.aligned.values, sample.warp.values
    scale, by_delay = np.array(ds.attrs["channel_scales"]), np.argsort(warp.mean(axis=1))
    for name in names:
        rows = by_delay[drawn.group.values[by_delay] == name]
        yield Group(stored.sel(group=name), before[rows], after[rows], warp[rows], scale)


def group_panels(
    group: Group, easel: Easel, most_channels: int, marks: list[float]
) -> Iterator[tuple[str, list[list[Panel]]]]:
    """A heading and pairs of panels for each channel that is shown."""
    names, naive = group.stored.channel.values, group.naive
    shown = group.liveliest_channels(most_channels)
    size, unit = readable_unit(group.stored.own_time.values, group.stored.own_time.units)
    for channel in shown:
        before, after = group.before[:, channel], group.after[:, channel]
        average, spread = group.stored.average.values[channel], group.stored.spread.values[channel]
        plain, level = naive[channel], levels(before)
        # Subtract baselines that differ by more than the waves' height, or they hide the waves.
        if levelled := level.std() > 2 * np.ma.masked_invalid(before).std(axis=1).mean():
            before, after = before - level, after - level
            average, plain = average - levels(average), plain - levels(plain)
            spread = np.ma.masked_invalid(after).std(axis=0).filled(np.nan)
        limits, rows = limits_of(before, after), (len(before) + 0.5, 0.5)
        averages = partial(plot_average, average, spread, marks=marks)
        own = partial(averages, naive=plain, time=group.stored.own_time.values / size)
        band = limits_of(average - spread, average + spread, plain)
        pairs = [
            [
                easel.panel("Average, own time", own, band, unit),
                easel.panel("Average, common time", averages, band),
            ],
            [
                easel.panel("Before", partial(plot_overlay, before, color=BEFORE), limits),
                easel.panel("After", partial(plot_overlay, after), limits),
            ],
            [
                easel.panel("Heat map before", partial(plot_heatmap, before, limits=limits), rows),
                easel.panel("Heat map after", partial(plot_heatmap, after, limits=limits), rows),
            ],
            [_spread_panel(before, after, easel)],
        ]
        if channel == shown[0]:  # All channels share the warps, so they are shown once.
            pairs[-1].append(_warp_panel(group.warp, easel))
        named = len(names) > 1 or "unit" in group.stored.coords
        heading = f"Channel {channel_label(group.stored.isel(channel=channel))}" if named else ""
        among = f", among the most varied of {len(names)}" * (len(shown) < len(names))
        note = " Each series is drawn less its own baseline." * bool(levelled)
        yield f"{heading}{among}{'.' * bool(heading and note)}{note}".strip(), pairs
    if len(shown) < len(names):
        heading = f"The averages of all {len(names)} channels, from the top: {listed(names)}"
        yield heading, [_all_channels(group, easel)]


def _warp_panel(warps: np.ndarray, easel: Easel) -> Panel:
    delay = warps - np.linspace(0, 1, warps.shape[1])
    return easel.panel("Warps, as delays", partial(plot_warps, warps), limits_of(delay, -delay))


def _spread_panel(before: np.ndarray, after: np.ndarray, easel: Easel) -> Panel:
    spreads = np.ma.masked_invalid([before, after]).std(axis=1).filled(np.nan)
    return easel.panel("Spread", partial(plot_spread, *spreads), (0, limits_of(spreads)[1]))


def _all_channels(group: Group, easel: Easel) -> list[Panel]:
    averages = np.ma.masked_invalid([group.naive, group.stored.average.values])
    averages = (averages - averages[1].mean(axis=1, keepdims=True)) / group.scale[:, None]
    naive, aligned = averages.filled(np.nan)
    plot, rows = partial(plot_heatmap, limits=limits_of(naive, aligned)), (len(naive) + 0.5, 0.5)
    panels = [
        easel.panel("Naive", partial(plot, naive), rows),
        easel.panel("Aligned", partial(plot, aligned), rows),
    ]
    names = group.stored.channel.values
    if max(map(len, names)) > _TICK_LETTERS:
        return panels
    # Rows count from 1 and unnamed channels from 0, so a row's number would name the wrong one.
    ticks = [(share, names[int(row) - 1]) for share, row in panels[0].y_ticks]
    return [replace(panel, y_ticks=ticks) for panel in panels]


def plot_before_after(aligned: str | os.PathLike[str]) -> Figure:
    """Plot the four largest groups of an aligned store, before and after alignment.

    Each group has a row: a sample of its series before alignment, the same series after, and the
    aligned average beside the naive one. The row shows the channel whose average varies most.

    Args:
        aligned: The path or URL of an aligned store.

    Returns:
        A new figure, which pyplot does not manage.

    Examples:
        >>> from tw_flows.report import plot_before_after
        >>> figure = plot_before_after("results/aligned.zarr")
        >>> figure.savefig("before_after.png")
    """
    ds = open_aligned(aligned, chunks=None)
    groups = list(sample_groups(ds, stored_average(ds), most=4))
    figure = Figure((11, 0.5 + 2.2 * len(groups)), layout="constrained")
    axes = figure.subplots(len(groups), 3, sharex=True, sharey="row", squeeze=False)
    for group, (left, middle, right) in zip(groups, axes, strict=True):
        (channel,) = group.liveliest_channels(1)
        stored = group.stored.isel(channel=channel)
        plot_overlay(group.before[:, channel], left, color=BEFORE)
        plot_overlay(group.after[:, channel], middle)
        plot_average(stored.average, stored.spread, right, naive=group.naive[channel])
        left.set_ylabel(f"{group.name}\n{group.n_series:,} series", parse_math=False)
    for ax, title in zip(axes[0], ("Before", "After", "Averages"), strict=True):
        ax.set_title(title, loc="left")
    for ax in axes.flat:
        ax.spines[["top", "right"]].set_visible(False)
    axes[0, 2].legend(frameon=False)
    return figure
