"""Cut recordings by the calendar. A series spans its whole period, even if readings are absent."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from ...errors import InputError
from ..samples import Recordings, boundaries
from .cuts import Cuts, Grid

UNITS = {"hour": "h", "day": "D", "week": "D", "month": "M", "year": "Y"}
INSTANT = np.timedelta64(1, "ns")
OWN_PACE_READINGS = 9
"""A period with fewer readings than this uses its record's sampling interval."""
MOST_ROOM = (16, 2048)
"""Absent readings are filled in up to this many samples per reading or per period, if larger."""
JITTER = 0.1


@dataclass
class ByPeriod:
    recordings: Recordings
    period: str
    closed: str
    """Which boundary a period includes: 'left' or 'right'."""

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
        before, after = wall[starts] - begins, ends - INSTANT - wall[edges[1:] - 1]
        grid = self._grid(time, _paces(record, time, edges), edges, before, after)
        return [Cuts(starts, edges[1:], ids, edges[-1], columns=columns, grid=grid)]

    def _grid(
        self,
        time: np.ndarray,
        pace: np.ndarray,
        edges: np.ndarray,
        before: np.ndarray,
        after: np.ndarray,
    ) -> Grid | None:
        """A grid with empty samples for absent readings, or None if none are needed.

        An evenly sampled period gets one for each absent reading, and any other only at its ends.
        `before` and `after` are the time in each period before its first row and after its last.
        """
        starts, lasts, counts, time = edges[:-1], edges[1:] - 1, np.diff(edges), time[: edges[-1]]
        if not len(starts):
            return None
        slots, off_pace = np.divmod(time - time[starts].repeat(counts), pace.repeat(counts))
        lead, trail = before // pace, after // pace
        is_even = ~np.logical_or.reduceat(off_pace.astype(bool), starts)
        is_even &= lead + slots[lasts] + trail < np.maximum(MOST_ROOM[0] * counts, MOST_ROOM[1])
        # A reading that is due on the boundary may come a little early or late.
        slack = JITTER if self.closed == "left" else -JITTER
        lead = np.where(is_even, lead, (before / pace + slack).astype(int))
        trail = np.where(is_even, trail, (after / pace - slack).astype(int))

        within = np.where(
            is_even.repeat(counts), slots, np.arange(len(time)) - starts.repeat(counts)
        )
        head, tail = (np.where(is_even, empty, empty > 0) for empty in (lead, trail))
        sizes = head + within[lasts] + 1 + tail
        if (sizes == counts).all():
            return None
        offsets = sizes.cumsum() - sizes
        places = within + (offsets + head).repeat(counts)
        slot = np.arange(sizes.sum()) - offsets.repeat(sizes)
        times = (time[starts] - lead * pace).repeat(sizes) + slot * (pace * is_even).repeat(sizes)
        times[offsets + sizes - 1] = time[lasts] + trail * pace
        times[places] = time
        return Grid(places, times, sizes)


def _paces(record: np.ndarray, time: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The usual time between readings in each period. For a lone reading it is 1,000 days."""
    steps = pd.Series(np.diff(time, prepend=time[0])).where(np.diff(record, prepend=-1) == 0)
    counts = np.diff(edges)
    period = np.arange(len(counts)).repeat(counts)
    # Use the lower quartile, since absent readings could double the median.
    own, usual = (
        some.groupby(key).quantile(0.25, interpolation="lower")
        for some, key in ((steps[: edges[-1]], period), (steps, record))
    )
    usual = usual.fillna(pd.Timedelta(days=1000))[record[edges[:-1]]]
    return np.where(counts >= OWN_PACE_READINGS, own, usual)
