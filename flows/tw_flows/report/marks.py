"""The model's marks, with their times and errors in the user's units."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import xarray as xr

from tw_storage.toolkit.analysis import clock_of, marked_points, take

from .plots import readable_unit

_ROWS_FOR_PACE = 1024


@dataclass(frozen=True)
class MarkTable:
    rows: list[tuple[str, float, float, float | None]]
    """The name, the place on the template, the mean time there, and the error in samples."""
    unit: str
    sample: float | None
    """The typical time between samples, in `unit`. None if times are sample numbers."""


def mark_table(
    ds: xr.Dataset, averages: xr.Dataset, errors: Mapping[str, float]
) -> MarkTable | None:
    if not ds.attrs.get("marks"):
        return None
    own_time = averages.own_time.weighted(averages.n_series).mean("group").values
    size, unit = readable_unit(own_time, averages.own_time.units)
    rows = [
        (name, place, float(np.interp(place, ds.time, own_time)) / size, errors.get(name))
        for name, place in marked_points(ds).items()
    ]
    if unit == "samples":
        return MarkTable(rows, unit, None)
    clock = clock_of(take(ds[["length", "start", "end"]], slice(_ROWS_FOR_PACE)))
    return MarkTable(rows, unit, float(np.median(clock.duration / clock.last_sample)) / size)
