"""Cut recordings at events: a window around each, or from its start to its end."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa

from ...errors import InputError
from ...spacing import holes, since
from ..samples import Events, Recordings, boundaries
from .cuts import Cuts


def until_next(events: Events, by_label: bool = False) -> Events:
    """Each event ends where the next begins, or the next with its label."""
    at = pd.Series(events.at)
    following = at.groupby(events.labels).shift(-1) if by_label else at.shift(-1)
    return replace(events, until=following.to_numpy())


class Timeline:
    """The times of some rows of one record, counted from the first."""

    def __init__(self, time: np.ndarray, step: float, is_even: bool = False) -> None:
        self.elapsed = since(time, time[0])
        steps = np.diff(self.elapsed[: 2 if is_even and step else None])
        self.step = step or (float(np.median(steps)) if len(steps) else 0.0)
        # Rows that are followed by a hole or by the end, and -1 for the start.
        self._open = np.append([-1, len(time) - 1], np.flatnonzero(holes(steps[None])))

    def _at(self, rows: np.ndarray) -> np.ndarray:
        return self.elapsed.take(rows, mode="clip")

    def _reach(self, rows: np.ndarray) -> np.ndarray:
        """How far each row extends: half way to the next, or half a usual step before a hole."""
        steps = self._at(rows + 1) - self._at(rows)
        return np.where(np.isin(rows, self._open), self.step, steps) / 2

    def row(self, times: np.ndarray) -> np.ndarray:
        """The row that covers each time, or the next row if none does."""
        before = np.maximum(np.searchsorted(self.elapsed, times, "right") - 1, 0)
        return before + ~(times < self._at(before) + self._reach(before))

    def covers(self, times: np.ndarray) -> np.ndarray:
        rows = self.row(times)
        begins = self._at(rows) - self._reach(rows - 1)
        return (rows < len(self.elapsed)) & (times >= begins - 1e-6 * self.step)


@dataclass
class AtEvents:
    """Cuts at events, and drops cycles that begin or end outside the record or in a hole."""

    recordings: Recordings
    events: Mapping[str, Events]
    """The events of each record. Unless there is a window, their `until` is set."""
    window: tuple[float, float] | None
    description: str
    kept: int = 0
    # The record being cut, which may span chunks:
    record: int = -1
    reached: int = 0
    """How many of its events lie in the chunks so far."""
    waiting: np.ndarray = field(default_factory=lambda: np.empty(0, np.intp))
    """Those of them whose cycles are still to be cut."""
    step: float = 0.0

    def cut(self, table: pa.Table, offset: int, final: bool) -> list[Cuts]:
        record, time = table["record"].to_numpy(), table["time"].to_numpy()
        cuts = []
        for start, stop in pairwise(boundaries(record)):
            name = self.recordings.names[record[start]]
            if not (events := self.events.get(name)):
                none = np.empty(0, np.intp)
                cuts.append(Cuts(none, none, [], stop))
                continue
            if record[start] != self.record:
                self._check_kind(name, events, time)
                self.record, self.step, self.reached = record[start], 0.0, 0
            complete, rows_before = final or stop < len(table), 0 if start else offset
            last = rows_before + stop - start if events.in_samples else time[stop - 1]
            self._admit(events, len(events) if complete else events.at.searchsorted(last, "right"))
            cuts.append(self._cut(name, time[start:stop], start, rows_before, complete))
        return cuts

    def _check_kind(self, name: str, events: Events, time: np.ndarray) -> None:
        comparable = events.at.dtype.kind == time.dtype.kind and self.recordings.like.timed
        if not (events.in_samples or comparable):
            raise InputError(
                f"{name}: its times are not of the same kind as the events'; "
                "give the events a column 'sample' that counts from 0"
            )

    def _admit(self, events: Events, count: int) -> None:
        """Take on the first `count` events. With all in each chunk, time would grow as a square."""
        new = np.arange(self.reached, count)
        needed = events.at if self.window or events.until is None else events.until
        self.waiting = np.append(self.waiting, new[pd.notna(needed[new])])
        self.reached = count

    def _cut(self, name: str, time: np.ndarray, first: int, offset: int, complete: bool) -> Cuts:
        line = Timeline(time, self.step, self.recordings.is_sampled)
        events = self.events[name][self.waiting]
        self.step = line.step
        anchors, inside = self._rows(events.at, events, time, line, offset)
        if self.window:
            # Whole steps either side give every window of an even recording the same length.
            step = self.step or 1.0
            before, after = (round(side / step) * step for side in self.window)
            centre = line.elapsed[anchors.clip(0, len(time) - 1)]
            starts = np.searchsorted(line.elapsed, centre - before - step / 2)
            stops = np.searchsorted(line.elapsed, centre + after - step / 2)
            inside &= line.covers(centre - before) & line.covers(centre + after - step)
        else:
            assert events.until is not None
            before, starts = 0.0, anchors
            stops, ends_inside = self._rows(events.until, events, time, line, offset, is_end=True)
            inside &= ends_inside
        # A cycle that reaches the last row may go on in the next chunk.
        waits = (np.maximum(anchors, stops) >= len(time)) & (anchors >= 0) & (not complete)
        kept = np.flatnonzero(inside & ~waits & (stops > starts))
        numbers, self.waiting = self.waiting[kept], self.waiting[waits]
        self.kept += len(kept)
        earliest = line.elapsed[anchors[waits].min(initial=len(time) - 1)]
        needed = max(int(np.searchsorted(line.elapsed, earliest - before - self.step)) - 1, 0)

        events, anchors = events[kept], anchors[kept]
        columns = {"record": np.full(len(kept), name, object), "position": anchors + offset}
        for key, column in events.columns.items():
            columns[f"user_{key}" if key in columns else key] = column
        return Cuts(
            first + starts[kept],
            first + stops[kept],
            [f"{name}:{mark}" for mark in self._marks(name, numbers, time[anchors])],
            first + (len(time) if complete else needed),
            first + anchors,
            events.labels,
            columns,
        )

    def _rows(
        self,
        at: np.ndarray,
        events: Events,
        time: np.ndarray,
        line: Timeline,
        offset: int,
        is_end: bool = False,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The row of each time, and whether it was recorded. Ends are exclusive."""
        if events.in_samples:
            rows = at.astype(np.int64) - offset
            return rows, (rows >= 0) & (rows < len(time) + is_end)
        elapsed = since(at, time[0])
        rows = np.where(elapsed < -line.step / 2, -1, line.row(elapsed))
        return rows, line.covers(elapsed - is_end * line.step)

    def _marks(self, name: str, numbers: np.ndarray, times: np.ndarray) -> list[str]:
        """Each cycle's id suffix: its number, or its date, which stays unique across files."""
        if times.dtype.kind != "M":
            return list(map(str, numbers.tolist()))
        at = self.events[name].at
        earlier = numbers - np.searchsorted(at, at[numbers])
        moments = zip(times.astype("M8[ms]"), earlier, strict=True)
        return [f"{moment}/{count + 1}" if count else str(moment) for moment, count in moments]
