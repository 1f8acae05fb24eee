"""Real time in queries: each series' clock, and the unit that it counts in."""

import re
import sys

import numpy as np
import xarray as xr

from ..aligned.clock import Clock, rows_by_sample
from .blocks import take
from .originals import originals

CLOCK = ("warp", "length", "start", "end")

_ROWS_FOR_UNIT = 256
_TIMED_FORMAT = re.compile(r"\.(hea|edf|bdf|c3d|mot|sto|trc)(:|$)", re.IGNORECASE)
"""Matches the id of a series from a file format whose times are in seconds."""


def with_timestamps(ds: xr.Dataset) -> tuple[xr.Dataset, list[str]]:
    """`ds` with the variables that map template time to real time, and those variables' names."""
    if not ds.attrs["irregular"]:
        return ds, list(CLOCK)
    stamps = originals(ds).rename(time="sample").timestamps.variable
    by_sample = ds.series.values < rows_by_sample(ds.attrs, sys.maxsize)
    ds = ds.assign(timestamps=stamps, by_sample=("series", by_sample))
    return ds, [*CLOCK, "timestamps", "by_sample"]


def clock_of(block: xr.Dataset) -> Clock:
    names = ["length", "start", "end", *(["timestamps", "by_sample"] * ("timestamps" in block))]
    return Clock(*(block[name].values for name in names))


def time_unit(ds: xr.Dataset) -> str:
    """The unit of elapsed times: seconds, samples, or "time units" for a table's plain numbers."""
    ids = take(ds[["series_id"]], slice(_ROWS_FOR_UNIT)).series_id.values
    if ds.start.dtype.kind == "M" or all(map(_TIMED_FORMAT.search, ids)):
        return "seconds"
    clock = clock_of(take(ds[["length", "start", "end"]], slice(_ROWS_FOR_UNIT)))
    counts_samples = np.array_equal(clock.duration[:, 0], np.maximum(clock.length - 1, 0))
    return "samples" if counts_samples else "time units"
