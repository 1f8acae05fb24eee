"""Cut recordings by the calendar, and keep the place of each reading that is absent."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ...errors import InputError
from ..samples import Recordings
from .cycles import Cuts, Grid, boundaries

UNITS = {"hour": "h", "day": "D", "week": "D", "month": "M", "year": "Y"}
INSTANT = np.timedelta64(1, "ns")


@dataclass
class ByPeriod:
    recordings: Recordings
    period: str
    closed: str
    """The side of a period, 'left' or 'right', on which its boundary belongs to it."""

    @property
    def description(self) -> str:
        return f"cut into {self.period}s"

    def cut(self, table: pa.Table, offset: int, final: bool) -> list[Cuts]:
        record, time = table["record"].to_numpy(), table["time"].to_numpy()
        wall = table["wall"].to_numpy() if "wall" in table.column_names else time
        if wall.dtype.kind != "M":
            raise InputError(f"{self.recordings.like.file}: --period needs a column of dates")
        if self.closed == "right":
            wall = wall - INSTANT
        begins, span = wall.astype(f"M8[{UNITS[self.period]}]"), 1
        if self.period == "week":
            begins, span = np.busday_offset(begins, 0, "backward", weekmask="Mon"), 7
        edges = boundaries(record, begins)[: None if final else -1]
        starts, begins = edges[:-1], begins[edges[:-1]]
        names = np.array([self.recordings.names[index] for index in record[starts]], dtype=object)
        ids = [f"{name}:{begin}" for name, begin in zip(names, begins, strict=True)]
        first = np.searchsorted(record, record[starts])
        columns = {
            "record": names,
            "position": starts - first + np.where(first, 0, offset),
            "period": begins.astype(wall.dtype),
        }
        ends = begins + np.array(span, f"m8[{UNITS[self.period]}]")
        grid = _grid(time, edges, wall[starts] - begins, ends - INSTANT - wall[edges[1:] - 1])
        return [Cuts(starts, edges[1:], ids, edges[-1], columns=columns, grid=grid)]


def _grid(
    time: np.ndarray, edges: np.ndarray, before: np.ndarray, after: np.ndarray
) -> Grid | None:
    """Room for the absent readings of each period that has most of them, at an even pace.

    `before` and `after` are the times that each period has before its first row and after its last.
    """
    starts, counts, time = edges[:-1], np.diff(edges), time[: edges[-1]]
    if not len(starts):
        return None
    # A period's first row has no step, and neither has a period of one row.
    steps = np.diff(time, prepend=time[0])
    steps[starts] = np.iinfo(np.int64).max
    step = np.minimum.reduceat(steps, starts)
    since, pace = time - time[starts].repeat(counts), step.repeat(counts)
    slots = (before // step).repeat(counts) + since // pace
    sizes = slots[edges[1:] - 1] + 1 + after // step
    even = ~np.logical_or.reduceat((since % pace).astype(bool), starts)
    filled = even & (counts < sizes) & (sizes <= 2 * counts)
    if not filled.any():
        return None

    sizes = np.where(filled, sizes, counts)
    offsets, rows = sizes.cumsum() - sizes, np.arange(len(time))
    places = np.where(filled.repeat(counts), slots, rows - starts.repeat(counts))
    places += offsets.repeat(counts)
    from_first = np.arange(sizes.sum()) - places[starts].repeat(sizes)
    times = time[starts].repeat(sizes) + from_first * (step * filled).repeat(sizes)
    times[places] = time
    return Grid(places, times, sizes)
