"""The typical shape of any selection or grouping, and how much its series vary."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from ..curves import interpolate
from ..errors import InputError, StoreError
from ..moments import Means, Moments
from ..readers.names import natural_key
from .blocks import add_each, reduce_blocks, rows_within, take
from .originals import originals, stretch_evenly
from .sampling import SAMPLE_VALUES, sample_rows
from .selectable import column, group_keys, group_name, key_parts, sources, usable
from .selection import keep_rows
from .timing import clock_of, time_unit, with_timestamps

_FEWEST_FOR_QUANTILES = 500
_CURVES = ("group", "channel", "time")


def average(
    ds: xr.Dataset,
    by: str | Sequence[str] = "group",
    *,
    weights: str | None = None,
    quantiles: float | Sequence[float] = (),
    unaligned: bool = False,
) -> xr.Dataset:
    """Compute the mean and standard deviation of the aligned series in each group.

    Plot an average against `own_time` to see it at its group's own mean timing, and read widths and
    intervals there. Plot it against `time` to see all groups in step, and compare heights there.

    Args:
        ds: An aligned store, or a selection from one.
        by: The columns whose values define a group. With an empty list, all series are one group.
        weights: A column of weights. A series whose weight is zero or missing is left out.
        quantiles: Fractions, such as (0.1, 0.9), for `band(quantile, group, channel, time)`.
            Beyond 2²⁵ values they are estimated from a fixed random sample.
        unaligned: Add `unaligned`, the average without alignment. It reads the series store.

    Returns:
        A dataset with `average`, `spread` (ddof 0) and `n_observed` over (group, channel, time),
        `n_series`, and `own_time`: the mean time that a group's series take to reach each point.

    Examples:
        >>> import tw_storage as tw
        >>> ds = tw.open_aligned("results/aligned.zarr")
        >>> result = tw.average(ds, by="label", quantiles=(0.1, 0.9))
        >>> result.group.values.tolist(), result.n_series.values.tolist()
        (['control', 'long QT'], [60, 60])
        >>> result.average.shape, result.band.shape
        ((2, 1, 128), (2, 2, 1, 128))
    """
    by = [by] if isinstance(by, str) else list(by)
    quantiles = [*np.atleast_1d(quantiles).tolist()]
    if not all(0 <= fraction <= 1 for fraction in quantiles):
        raise InputError(f"quantiles are fractions from 0 to 1, not {list(quantiles)}")
    names = ["aligned", "status", *sources(ds, [*by, weights] if weights else by)]
    # Irregular timestamps are in the series store. If it is gone, average without `own_time`.
    with suppress(StoreError):
        ds, clock = with_timestamps(ds)
        names += clock
    if unaligned:
        ds = ds.assign(signal=originals(ds).rename(time="sample").signal.variable)
        names += ["signal", "length"]
    moments, own_time, naive = reduce_blocks(ds, names, partial(_summarise, by, weights), add_each)
    if not len(moments.groups):
        raise InputError("there is no aligned series to average")

    result = xr.Dataset(
        {
            "average": (_CURVES, moments.mean),
            "spread": (_CURVES, moments.spread),
            "n_observed": (_CURVES, moments.count.astype(float if weights else np.int64)),
            "n_series": ("group", moments.n_series),
        },
        {"channel": ds.channel, "time": ds.time, **_group_coordinates(moments.groups, by)},
    )
    if len(own_time.groups):
        result["own_time"] = ("group", "time"), own_time.mean, {"units": time_unit(ds)}
    if unaligned:
        result["unaligned"] = _CURVES, naive.mean
    if len(quantiles):
        bands = _bands(ds, by, weights, quantiles)
        result["band"] = ("quantile", *_CURVES), np.stack([bands[k] for k in moments.groups], 1)
        result.coords["quantile"] = list(quantiles)
    return result.isel(group=natural_order(moments.groups))


def stored_average(ds: xr.Dataset) -> xr.Dataset:
    """The result of `average` for a whole store, from its stored statistics where possible."""
    stored = ds.drop_dims("series")
    if not stored.sizes["group"]:
        stored["own_time"] = stored.average.sum("channel")
    if "own_time" not in stored:
        return average(ds)
    own_time = stored.own_time.assign_attrs(units=time_unit(ds))
    return stored[["average", "spread", "n_observed", "n_series"]].assign(own_time=own_time)


def natural_order(names: Sequence[str] | np.ndarray) -> list[int]:
    """The indices that sort names in natural order: 2 before 10."""
    return sorted(range(len(names)), key=lambda at: natural_key(names[at]))


def _summarise(by: list[str], weights: str | None, block: xr.Dataset) -> list[Any]:
    keep, weight = usable(block), _weights(block, weights)
    if weight is not None:
        keep &= weight > 0
    keys = np.array(group_keys(block, by), object)
    keys[~keep] = None
    own_time = naive = Means()
    if "warp" in block:
        own_time = Means.of(clock_of(block).elapsed(block.warp.values), keys, weight)
    if "signal" in block:
        even = stretch_evenly(block, block.length.values, block.time.values)
        naive = Means.of(even, keys, weight)
    return [Moments.of(block.aligned.values, keys, weight), own_time, naive]


def _weights(block: xr.Dataset, name: str | None) -> np.ndarray | None:
    if name is None:
        return None
    weight = column(block, name)
    if weight.dtype.kind not in "biuf" or (weight < 0).any() or np.isinf(weight).any():
        raise InputError(f"the weights in {name!r} must be finite numbers, and not negative")
    return np.nan_to_num(weight.astype(float))


def _bands(
    ds: xr.Dataset, by: list[str], weights: str | None, quantiles: Sequence[float]
) -> dict[str, np.ndarray]:
    if weights:
        ds = keep_rows(ds, sources(ds, [weights]), lambda block: column(block, weights) > 0)
    size = rows_within(ds.aligned, SAMPLE_VALUES)
    drawn = sample_rows(ds, size, by=by, per_group=min(size, _FEWEST_FOR_QUANTILES))
    sample = take(ds, drawn.index.values)
    values, weight = sample.aligned.values, _weights(sample, weights)
    return {
        key: _quantiles(values[rows], quantiles, None if weight is None else weight[rows])
        for key, rows in drawn.groupby("group").indices.items()
    }


def _quantiles(
    values: np.ndarray, quantiles: Sequence[float], weights: np.ndarray | None
) -> np.ndarray:
    """`np.nanquantile` along the first axis, without its Python loop over the other axes.

    These are type 7 quantiles of Hyndman and Fan (1996), or type 1 (inverted CDF) with weights.
    """
    cells = np.moveaxis(values, 0, -1)
    ordered = np.sort(cells)
    observed = ~np.isnan(ordered)
    if weights is None:
        position = (observed.sum(axis=-1, keepdims=True) - 1) * np.array(quantiles, float)
    else:
        below = np.cumsum(weights[np.argsort(cells)] * observed, axis=-1)
        position = np.stack([(below < q * below[..., -1:]).sum(axis=-1) for q in quantiles], -1)
    return np.moveaxis(interpolate(ordered, position), -1, 0)


def _group_coordinates(keys: np.ndarray, by: list[str]) -> dict[str, tuple[str, np.ndarray]]:
    """The coordinate `group` of names, plus one for each column when grouping by several."""
    parts = np.array([key_parts(key) for key in keys], dtype=object)
    names = np.array([group_name(key, by) for key in keys], dtype=object)
    each = {name: ("group", parts[:, i]) for i, name in enumerate(by) if len(by) > 1}
    return each | {"group": ("group", names)}
