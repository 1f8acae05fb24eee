"""Carry points between the template's time and each series' own."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import pairwise
from pathlib import PurePosixPath

import numpy as np
import pandas as pd
import xarray as xr

from ..curves import interpolate, invert
from ..errors import InputError
from ..readers.names import is_entity, match
from .blocks import block_slices, map_blocks, reduce_blocks, take
from .selectable import column_names, group_keys, has_fits, has_warp
from .selection import find
from .tables import as_dataset
from .timing import clock_of, with_timestamps


def to_series_time(ds: xr.Dataset, points: Mapping[str, float] | Sequence[str] = ()) -> xr.Dataset:
    """Where named points of the template, from 0 to 1, fall in each series. The result is lazy.

    Names alone are those of the model's marks, and the default is all of these, in order.
    The point `q` gives `q_sample`, counted from 0, and the real `q_time`. Each point and the next
    give an interval such as `q_to_t`, in seconds where times are dates. All are missing for a
    series that was not aligned, or that the point lies outside of. `fits` says whether the series'
    warp can be trusted.
    """
    if not isinstance(points, Mapping):
        points = marked_points(ds, [points] if isinstance(points, str) else points)
    if not points or not all(0 <= point <= 1 for point in points.values()):
        raise InputError(f"points on the template lie from 0 to 1, unlike {dict(points)}")
    clocks = _clocks(ds)
    found = map_blocks(clocks, list(clocks), partial(_locate, dict(points)))
    located = ds[["series_id", "label"]].assign({name: ("series", a) for name, a in found.items()})
    return located.assign(fits=ds.fits) if has_fits(ds) else located


def marked_points(ds: xr.Dataset, names: Sequence[str] = ()) -> dict[str, float]:
    """The places on the template of these marks of the model, or of all in their order."""
    marks = ds.attrs.get("marks", {})
    if not marks:
        raise InputError(
            "the model has no marks: train it with --marks, or give points, as in q=0.31"
        )
    if unknown := [name for name in names if name not in marks]:
        raise InputError(f"the model has no mark {unknown[0]!r}, only {', '.join(marks)}")
    return {name: marks[name] for name in names or sorted(marks, key=marks.get)}


def to_template_time(ds: xr.Dataset, events: pd.DataFrame) -> pd.DataFrame:
    """The events with their `template_time`, which is missing for one outside its series.

    Each event has a real `time` or else a `sample`, and a `series_id`. Without that column, an
    event gets a row for each series that spans its time and has its record, subject or the like.
    """
    unit, has_dates = "time" if "time" in events else "sample", ds.start.dtype.kind == "M"
    if unit == "sample" and not {"sample", "series_id"} <= set(events):
        raise InputError("events need a column 'time', or the columns 'series_id' and 'sample'")
    dates = has_dates and unit == "time"
    if events[unit].dtype.kind not in ("M" if dates else "iuf"):
        raise InputError(
            f"for these series, an event's {unit} is a {'date' if dates else 'number'}"
        )
    if "series_id" in events:
        rows = find(ds, events.series_id.astype(str).tolist())
    else:
        events, rows = in_spanning_series(ds, events)

    order = np.argsort(rows)[np.count_nonzero(rows < 0) :]
    clocks, at = take(_clocks(ds), rows[order]), events[unit].values[order]
    placed = np.full(len(events), np.nan)
    for some in block_slices(clocks):
        block = take(clocks, some).compute()
        clock, position = clock_of(block), at[some, None]
        fraction_at = clock.fraction_at_time if unit == "time" else clock.fraction_at_sample
        fraction = _if_inside(block, fraction_at(position))
        placed[order[some]] = invert(block.warp.values, fraction)[:, 0]
    events = events.assign(template_time=placed / (ds.sizes["time"] - 1))
    if has_fits(ds):
        fits = np.zeros(len(events), bool)
        fits[order] = take(ds[["fits"]], rows[order]).fits.values
        events = events.rename(columns={"fits": "user_fits"}).assign(fits=fits)
    return events


def _clocks(ds: xr.Dataset) -> xr.Dataset:
    ds, names = with_timestamps(ds)
    return ds[[*names, "status"]]


def _locate(points: dict[str, float], block: xr.Dataset) -> dict[str, np.ndarray]:
    position = np.array([list(points.values())]) * (block.sizes["time"] - 1)
    fraction = _if_inside(block, interpolate(block.warp.values, position))
    clock = clock_of(block)
    sample, elapsed = clock.sample(fraction), clock.elapsed(fraction)
    time = clock.time(elapsed)

    found: dict[str, np.ndarray] = {}
    for i, name in enumerate(points):
        found |= {f"{name}_sample": sample[:, i], f"{name}_time": time[:, i]}
    intervals = (f"{first}_to_{second}" for first, second in pairwise(points))
    return found | dict(zip(intervals, np.diff(elapsed).T, strict=True))


def in_spanning_series(ds: xr.Dataset, events: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
    """A row for each event and series that spans it, and that series' position; -1 for none."""
    order = np.argsort(events.time.values)
    times = events.time.values[order]
    header = [name for name in events if isinstance(name, str)]
    spelled = {name: match(name, header) for name in column_names(ds) if is_entity(name)}
    owners = [name for name in spelled if spelled[name]]
    named = events[["time"]].assign(**{name: events[spelled[name]] for name in owners})
    owner = np.asarray(group_keys(as_dataset(named), owners))[order]

    def pairs(block: xr.Dataset) -> pd.DataFrame:
        first = np.searchsorted(times, block.start.values, "left")
        count = np.searchsorted(times, block.end.values, "right") - first
        rows = np.repeat(np.arange(len(count)), count)
        event = first[rows] + np.arange(len(rows)) - (count.cumsum() - count)[rows]
        found = {"row": block.series.values[rows], "series_id": block.series_id.values[rows]}
        same_owner = np.asarray(group_keys(block, owners))[rows] == owner[event]
        if "record" in owners:  # A table may name a record without its file's folder and ending.
            stems = block.record.to_series().astype(str).map(lambda name: PurePosixPath(name).stem)
            keys = group_keys(block.assign(record=("series", stems.to_numpy())), owners)
            same_owner |= np.asarray(keys)[rows] == owner[event]
        return pd.DataFrame(found, index=order[event])[same_owner]

    found = reduce_blocks(ds, ["start", "end", "series_id", *owners], pairs, pd.concat)
    found = pd.DataFrame(index=range(len(events))).join(found).fillna({"row": -1, "series_id": ""})
    spanned = events.iloc[found.index].assign(series_id=found.series_id.values)
    return spanned.reset_index(drop=True), found.row.to_numpy(int)


def _if_inside(block: xr.Dataset, fraction: np.ndarray) -> np.ndarray:
    return np.where(has_warp(block)[:, None] & (fraction >= 0) & (fraction <= 1), fraction, np.nan)
