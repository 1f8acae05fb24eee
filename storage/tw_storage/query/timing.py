"""Real time in queries: each series' clock, and the unit that it counts in."""

import numpy as np
import xarray as xr

from ..aligned.clock import Clock
from .blocks import take
from .originals import originals

CLOCK = ("warp", "length", "start", "end")

_ROWS_FOR_UNIT = 256


def with_timestamps(ds: xr.Dataset) -> tuple[xr.Dataset, list[str]]:
    """`ds` with all that ties its series' time to the template's, and those variables' names."""
    if not ds.attrs["irregular"]:
        return ds, list(CLOCK)
    stamps = originals(ds).rename(time="sample").timestamps.variable
    return ds.assign(timestamps=stamps), [*CLOCK, "timestamps"]


def clock_of(block: xr.Dataset) -> Clock:
    stamps = block.timestamps.values if "timestamps" in block else None
    return Clock(block.length.values, block.start.values, block.end.values, stamps)


def time_unit(ds: xr.Dataset) -> str:
    """What elapsed times count. Times that came as plain numbers do not name their unit."""
    if ds.start.dtype.kind == "M":
        return "seconds"
    clock = clock_of(take(ds[["length", "start", "end"]], slice(_ROWS_FOR_UNIT)))
    counts_samples = np.array_equal(clock.duration[:, 0], np.maximum(clock.length - 1, 0))
    return "samples" if counts_samples else "time units"
