"""Map points between template time and each series' own time."""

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
    """Find where named points of the template fall in each series.

    Args:
        ds: An aligned store, or a selection from one.
        points: A mapping from names to template times, from 0 to 1, or the names of some of the
            model's marks. The default is all of its marks, in order.

    Returns:
        A lazy dataset with a row for each series. A point `q` gives `q_sample`, counted from 0, and
        the real time `q_time`. Consecutive points give an interval such as `q_to_t`, in seconds if
        times are dates. These are missing if the series was not aligned, or the point lies outside
        it. `fits` says whether the series' warp can be trusted.

    Examples:
        >>> import tw_storage as tw
        >>> ds = tw.open_aligned("results/aligned.zarr")
        >>> found = tw.to_series_time(ds, {"q": 0.33, "t": 0.66})
        >>> [name for name in found if name.startswith("q_")]
        ['q_sample', 'q_time', 'q_to_t']
        >>> found.q_to_t.shape
        (120,)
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
    """The template times of the model's named marks; by default, of all its marks in time order."""
    marks = ds.attrs.get("marks", {})
    if not marks:
        raise InputError(
            "the model has no marks: train it with --marks, or give points, as in q=0.31"
        )
    if unknown := [name for name in names if name not in marks]:
        raise InputError(f"the model has no mark {unknown[0]!r}, only {', '.join(marks)}")
    return {name: marks[name] for name in names or sorted(marks, key=marks.get)}


def to_template_time(ds: xr.Dataset, events: pd.DataFrame) -> pd.DataFrame:
    """Find where events in the series fall on the template.

    Args:
        ds: An aligned store, or a selection from one.
        events: A table with `series_id` and either a real `time` or a `sample`, counted from the
            series' start. Without `series_id`, an event gets a row for each series that spans its
            `time` and agrees with it on the identifiers that both have, such as `subject`.

    Returns:
        The events with `template_time`, from 0 to 1, which is NaN for an event outside its series,
        and `fits`, which says whether the series' warp can be trusted.

    Examples:
        >>> import pandas as pd
        >>> import tw_storage as tw
        >>> ds = tw.open_aligned("results/aligned.zarr")
        >>> events = pd.DataFrame({"series_id": ds.series_id.values[:2], "sample": [47, 500]})
        >>> tw.to_template_time(ds, events).template_time.notna().tolist()
        [True, False]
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
    """Join events to the series that span them. Also returns each series' position; -1 if none."""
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
        if "record" in owners:  # A table may name a record without its folder and extension.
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
