"""Explain an outlier: the channels and the interval of time in which it deviates from its group."""

from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from .averages import average
from .blocks import reduce_blocks, rows_within, take
from .rare import SMALL_GROUP
from .sampling import SAMPLE_VALUES
from .selectable import group_keys, group_name, sources
from .timing import clock_of, with_timestamps

_MOST_PEERS = 200
_ORDINARY = 1.5
"""The ordinary range, in interquartile ranges from the median: about two standard deviations."""
_CHANNEL_SHARE = 0.25
"""A channel is reported if its deviation is at least this fraction of the worst channel's."""
_STRETCH_LEVEL = 0.75
"""An interval extends while its deviation exceeds this fraction of the series' mean deviation."""

_WHERE = ["odd_from", "odd_to", "odd_from_sample", "odd_to_sample", "odd_by"]
REASONS = {"shape": ["odd_channels", *_WHERE], "timing": _WHERE}


def explain(
    odd: xr.Dataset, kind: str, ds: xr.Dataset, by: list[str], drawn: pd.DataFrame
) -> pd.DataFrame:
    """A table that explains each of the `odd` series. `drawn` is a sample of `ds` by group."""
    odd, clock = with_timestamps(odd)
    names = sources(ds, by) + clock + ["aligned"] * (kind == "shape")
    keys = group_keys(odd[["length", *sources(ds, by)]].compute(), by).categories
    peers = _typical(ds, by, drawn, keys.tolist())
    found = reduce_blocks(odd, names, partial(_explain, kind, by, peers), pd.concat)
    return found[REASONS[kind]]


def _typical(
    ds: xr.Dataset, by: list[str], drawn: pd.DataFrame, keys: list[str]
) -> dict[str, xr.Dataset]:
    """The quartile curves and mean timing of each group. A small group gets those of all series."""
    sizes, drawn = drawn.group.value_counts(), drawn.sort_values("draw")
    large = [key for key in keys if sizes.get(key, 0) >= SMALL_GROUP]
    budget = rows_within(ds.aligned, SAMPLE_VALUES // 8) // max(len(large), 1)
    each = int(np.clip(budget, SMALL_GROUP, _MOST_PEERS))

    def summary(rows: pd.DataFrame, by: list[str]) -> xr.Dataset:
        return average(take(ds, np.sort(rows.index.values)), by, quantiles=[0.25, 0.5, 0.75])

    found = {}
    if len(large) < len(keys):
        found = dict.fromkeys(keys, summary(drawn[:each], []).isel(group=0))
    if large:
        groups = summary(drawn[drawn.group.isin(large)].groupby("group").head(each), by)
        found |= {key: groups.sel(group=group_name(key, by)) for key in large}
    return found


def _explain(
    kind: str, by: list[str], peers: dict[str, xr.Dataset], block: xr.Dataset
) -> pd.DataFrame:
    warp, clock, time, rows = block.warp.values, clock_of(block), block.time.values, []
    curves = clock.elapsed(warp) if kind == "timing" else block.aligned.values
    samples = clock.sample(warp)
    for row, key in enumerate(group_keys(block, by)):
        if kind == "timing":
            channels, (ends, size) = "", _odd_timing(curves[row] - peers[key].own_time.values)
        else:
            channels, ends, size = _odd_shape(curves[row], peers[key], block.channel_scales)
        rows.append([channels, *time[ends], *samples[row, ends], size])
    return pd.DataFrame(rows, columns=REASONS["shape"]).astype(dict.fromkeys(_WHERE, float))


def _departures(series: np.ndarray, peers: xr.Dataset, scales: list[float]) -> np.ndarray:
    """The squared distance (channel, time) from the peers' ordinary range, in training scales."""
    low, median, high = peers.band.values
    distance = abs(series - median)
    beyond = np.nan_to_num(distance - _ORDINARY * (high - low)).clip(min=0)
    return ((beyond if beyond.any() else np.nan_to_num(distance)) / np.array(scales)[:, None]) ** 2


def _odd_shape(
    series: np.ndarray, peers: xr.Dataset, scales: list[float]
) -> tuple[str, list[int], float]:
    departure = _departures(series, peers, scales)
    totals = departure.sum(axis=1)
    order = np.argsort(-totals, kind="stable")
    named = order[totals[order] >= _CHANNEL_SHARE * totals.max()]
    _, first, stop = _strongest_stretch(departure[named].sum(axis=0))
    peak = first + departure[order[0], first:stop].argmax()
    size = (series - peers.band.values[1])[order[0], peak]
    return ", ".join(peers.channel.values[named]), [first, stop - 1], size


def _odd_timing(delay: np.ndarray) -> tuple[list[int], float]:
    """Where the series gains or loses most time, and how much longer it takes there."""
    _, first, last = max(_strongest_stretch(sign * np.diff(delay)) for sign in (1, -1))
    return [first, last], delay[last] - delay[first]


def _strongest_stretch(departure: np.ndarray) -> tuple[float, int, int]:
    """The maximum-sum run of `departure` less a threshold, as (sum, start, stop).

    This is the maximum subarray problem (Bentley 1984), solved with prefix sums.
    """
    total = np.append(0, np.cumsum(departure - _STRETCH_LEVEL * abs(departure).mean()))
    gain = total[1:] - np.minimum.accumulate(total[:-1])
    stop = int(gain.argmax()) + 1
    return gain.max(), int(total[:stop].argmin()), stop
