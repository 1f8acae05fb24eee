"""Rank series: outliers, and the nearest neighbours of a given series."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from ..errors import InputError
from ..series.reader import hash_ids
from .blocks import reduce_blocks, take
from .oddness import explain
from .rare import SMALL_GROUP, distances_of_rare
from .sampling import sample_rows
from .selectable import group_keys, sources, usable, with_results
from .selection import select
from .timing import clock_of

OutlierKind = Literal["shape", "timing"]
DISTANCES: dict[OutlierKind, str] = {"shape": "amplitude_distance", "timing": "phase_distance"}

_SAMPLE_ROWS = 200_000
_SAMPLE_PER_GROUP = 1000
_MAD_PER_SIGMA = 0.6745
_LEAST_SPREAD = 1e-6


def outliers(
    ds: xr.Dataset,
    kind: OutlierKind = "shape",
    *,
    count: int = 10,
    by: str | Sequence[str] = "group",
    one_per: str | None = None,
) -> xr.Dataset:
    """Find the most unusual series by shape or by timing, and where each is unusual.

    The score is the modified z-score (Iglewicz and Hoaglin 1993) of a series' distance within its
    group: (distance − median) / (1.4826 × median absolute deviation). For timing, the absolute
    score of the duration is used where that is larger. A group of fewer than ten is judged against
    all series, and the shape of a rare class is measured from the nearest other class.

    Args:
        ds: An aligned store, or a selection from one.
        kind: "shape" ranks by `amplitude_distance`, and "timing" by `phase_distance` and duration.
        count: The number of series to return.
        by: The columns whose values define the groups that series are judged within.
        one_per: A column, such as subject. Only the top series for each of its values is listed.

    Returns:
        A selection of the series with their `score`, highest first. Each deviates most from
        `odd_from` to `odd_to` in template time, or `odd_from_sample` to `odd_to_sample` in its own
        samples. By shape, `odd_channels` lists the deviating channels, worst first, and `odd_by` is
        the first one's peak difference from the group's median there. By timing, `odd_by` is how
        much longer that interval takes than in the group.

    Examples:
        >>> import tw_storage as tw
        >>> ds = tw.open_aligned("results/aligned.zarr")
        >>> odd = tw.outliers(ds, "shape", count=3, one_per="subject")
        >>> odd.score.shape, len(set(odd.subject.values))
        ((3,), 3)
    """
    if kind not in DISTANCES:
        raise InputError(f"outliers are by 'shape' or by 'timing', not by {kind!r}")
    by, name = [by] if isinstance(by, str) else list(by), DISTANCES[kind]
    draw = partial(sample_rows, ds, _SAMPLE_ROWS, per_group=_SAMPLE_PER_GROUP)
    drawn = draw(by=by)
    names = [name, "length", "start", "end"] if kind == "timing" else [name]
    sample = take(ds[names], drawn.index.values).compute()
    distances = _Norms(sample[name].values, drawn.group.values)

    if kind == "shape":
        corrected = distances_of_rare(ds, drawn if by == ["group"] else draw(by=["group"]))

        def score(block: xr.Dataset) -> np.ndarray:
            distance = block[name].to_series()
            distance = corrected.reindex(distance.index).fillna(distance).to_numpy()
            return distances.score(distance, group_keys(block, by))

    else:
        durations = _Norms(clock_of(sample).duration[:, 0], drawn.group.values)

        def score(block: xr.Dataset) -> np.ndarray:
            keys, clock = group_keys(block, by), clock_of(block)
            # Floor the spread at one sample, so that a duration off by one is not an outlier.
            step = clock.duration / clock.last_sample
            off = abs(durations.score(clock.duration[:, 0], keys, step[:, 0]))
            warped = distances.score(block[name].values, keys)
            return np.where(off > np.maximum(warped, 0) + _LEAST_SPREAD, off, warped)

    names += sources(ds, by)
    odd = _ranked(ds, names, score, count, "score", ascending=False, one_per=one_per)
    why = explain(odd, kind, ds, by, drawn)
    return with_results(odd, {column: ("series", why[column].to_numpy()) for column in why})


class _Norms:
    """The median and the median absolute deviation of a measure, in each group and in all."""

    def __init__(self, measure: np.ndarray, group: np.ndarray) -> None:
        values = pd.Series(measure, dtype=float)
        groups = values.groupby(group)
        deviation = (values - groups.transform("median")).abs()
        norms = pd.DataFrame({"median": groups.median(), "mad": deviation.groupby(group).median()})
        # A group whose MAD is zero keeps its own median, but uses the MAD of all series.
        self._norms = norms.assign(mad=norms.mad.where(norms.mad > 0))[
            groups.count() >= SMALL_GROUP
        ]
        self._overall = {
            "median": values.median(),
            "mad": (values - values.median()).abs().median(),
        }

    def score(self, values: np.ndarray, keys: pd.Categorical, least: ArrayLike = 0) -> np.ndarray:
        norms = self._norms.reindex(keys.categories).fillna(self._overall)
        median, mad = norms.to_numpy()[keys.codes].T
        return (values - median) / np.maximum(mad / _MAD_PER_SIGMA, least).clip(min=_LEAST_SPREAD)


def neighbours(
    ds: xr.Dataset, of: str | ArrayLike, *, count: int = 10, among: xr.Dataset | None = None
) -> xr.Dataset:
    """Find the aligned series that are nearest to a given one.

    The distance is the RMS difference, with each channel in units of its training scale, over the
    samples that both series have. A series that lacks over half of the target's samples is skipped.

    Args:
        ds: An aligned store, or a selection from one.
        of: The target: the id of a series in `ds`, which is left out of the result, or an aligned
            series (channel, time).
        count: The number of series to return.
        among: A selection to search in place of `ds`. It need not hold the target.

    Returns:
        A selection of the series with their `distance`, nearest first.

    Examples:
        >>> import tw_storage as tw
        >>> ds = tw.open_aligned("results/aligned.zarr")
        >>> target = ds.series_id.values[0]
        >>> near = tw.neighbours(ds, target, count=5)
        >>> near.distance.shape, target in near.series_id.values
        ((5,), False)
    """
    own_id = of if isinstance(of, str) else None
    target = np.atleast_2d(of if own_id is None else select(ds, ids=own_id).aligned.values[0])
    own_hash = hash_ids(np.array([] if own_id is None else [own_id]))
    if target.shape != ds.aligned.shape[1:]:
        raise InputError(
            f"an aligned series has the shape {ds.aligned.shape[1:]}, not {target.shape}"
        )
    if not (observed := np.isfinite(target).sum()):
        raise InputError("the series to find neighbours of has no values")
    scale = np.array(ds.attrs["channel_scales"], ds.aligned.dtype)[:, None]

    def distance(block: xr.Dataset) -> np.ndarray:
        difference = block.aligned.values - target
        difference /= scale
        missing = np.isnan(difference)
        difference[missing] = 0
        shared = target.size - np.count_nonzero(missing, axis=(1, 2))
        candidate = (2 * shared >= observed) & ~np.isin(block.id_hash.values, own_hash)
        squares = np.vecdot(difference, difference).sum(axis=1)
        return np.sqrt(squares / np.where(candidate, shared, np.nan))

    searched = ds if among is None else among
    return _ranked(searched, ["aligned", "id_hash"], distance, count, "distance", ascending=True)


def _ranked(
    ds: xr.Dataset,
    names: list[str],
    measure: Callable[[xr.Dataset], np.ndarray],
    count: int,
    name: str,
    *,
    ascending: bool,
    one_per: str | None = None,
) -> xr.Dataset:
    if count < 1:
        raise InputError(f"count must be at least 1, not {count}")

    def first(parts: list[pd.DataFrame]) -> pd.DataFrame:
        rows = pd.concat(parts).dropna(subset="value")
        if one_per:
            rows = rows.sort_values("value", ascending=ascending, kind="stable")
            rows = rows[~rows.owner.duplicated() | (rows.owner == "")]
        return rows.nsmallest(count, "value") if ascending else rows.nlargest(count, "value")

    def first_in(block: xr.Dataset) -> pd.DataFrame:
        rows = pd.DataFrame({"value": measure(block)}, block.series.values)
        if one_per:
            rows["owner"] = np.asarray(group_keys(block, [one_per]))
        return first([rows[usable(block)]])

    owners = sources(ds, [one_per] if one_per else [])
    best = reduce_blocks(ds, ["status", *names, *owners], first_in, first)
    ranked = take(ds, best.index.values)
    return with_results(ranked, {name: ("series", best.value.to_numpy())})
