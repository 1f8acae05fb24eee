"""Where to cut recordings: not at all, or at events."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from ...errors import InputError
from ..samples import Events, Recordings


class Grid(NamedTuple):
    """Series that have more samples than rows, laid end to end."""

    places: np.ndarray
    """The sample that each row is."""
    times: np.ndarray
    lengths: np.ndarray

    def spread(self, values: np.ndarray) -> np.ndarray:
        samples = np.full(len(self.times), np.nan, values.dtype)
        samples[self.places] = values
        return samples


@dataclass(frozen=True)
class Cuts:
    """Row ranges of a table that become series."""

    starts: np.ndarray
    stops: np.ndarray
    ids: list[str]
    needed_from: int
    """Rows from here on belong to series that the next chunk finishes."""
    anchors: np.ndarray | None = None
    """Each event's row, whose facts its cycle takes. None: facts must hold for all of a series."""
    labels: np.ndarray | None = None
    columns: Mapping[str, np.ndarray] = field(default_factory=dict)
    grid: Grid | None = None


class Cutter(Protocol):
    @property
    def description(self) -> str: ...

    def cut(self, table: pa.Table, offset: int, final: bool) -> list[Cuts]:
        """`offset` rows of the first record came before the table. Unless `final`, more follow."""


def boundaries(*keys: np.ndarray) -> np.ndarray:
    """Where each run of equal keys starts, and the end of the last."""
    changes = np.logical_or.reduce([key[1:] != key[:-1] for key in keys])
    return np.concatenate([[0], np.flatnonzero(changes) + 1, [len(keys[0])]])


@dataclass
class Whole:
    """Each record is one series."""

    recordings: Recordings
    description: str = ""

    def cut(self, table: pa.Table, offset: int, final: bool) -> list[Cuts]:
        record = table["record"].to_numpy()
        edges = boundaries(record)[: None if final else -1]
        files, names = set(self.recordings.files), self.recordings.names
        ids = [names[index] for index in record[edges[:-1]].tolist()]
        ids = [f"{name}:0" if name in files else name for name in ids]
        return [Cuts(edges[:-1], edges[1:], ids, edges[-1])]


@dataclass
class AtEvents:
    """Windows around events, or from each event to the next. Only whole cycles are kept."""

    recordings: Recordings
    events: Mapping[str, Events]
    window: tuple[float, float] | None
    kept: int = 0
    # The record being cut, which may span chunks:
    record: int = -1
    done: int = 0
    step: float = 0.0

    @property
    def description(self) -> str:
        if self.window:
            return "cut from {:g} before to {:g} after each event".format(*self.window)
        return "cut from each event to the next"

    def cut(self, table: pa.Table, offset: int, final: bool) -> list[Cuts]:
        record, time = table["record"].to_numpy(), table["time"].to_numpy()
        cuts = []
        for start, stop in pairwise(boundaries(record)):
            complete = final or stop < len(table)
            if record[start] != self.record:
                self.record, self.done, self.step = record[start], 0, 0.0
            cuts.append(self._cut(time[start:stop], start, 0 if start else offset, complete))
        return cuts

    def _cut(self, time: np.ndarray, first_row: int, offset: int, complete: bool) -> Cuts:
        name = self.recordings.names[self.record]
        events = self.events.get(name) or Events(np.empty(0, dtype=np.int64), in_samples=True)
        elapsed = _since(time, time[0])
        if not self.step and len(time) > 1:
            self.step = float(np.median(np.diff(elapsed)))
        centres = self._centres(name, events, time, elapsed, offset)
        number = self.done + np.arange(len(centres))
        inside = (centres >= 0) & (centres < len(time))
        if self.window is None:
            starts, stops = centres, np.append(centres[1:], len(time))[: len(centres)]
            finished = stops < len(time)
            lookback = 0.0
        else:
            # Whole steps either side give every window of an even recording the same length.
            step = self.step or 1.0
            before, after = (round(side / step) * step for side in self.window)
            centre = elapsed[np.clip(centres, 0, len(time) - 1)]
            starts = np.searchsorted(elapsed, centre - before - step / 2)
            stops = np.searchsorted(elapsed, centre + after - step / 2)
            finished = (centres < len(time)) & (centre + after < elapsed[-1] + 1.5 * step)
            finished &= complete | (stops < len(time))
            inside &= centre - before > -step / 2
            lookback = before + step
        kept = np.flatnonzero(inside & finished & (stops > starts))
        waiting = centres[~finished & (centres >= 0)]
        self.done += len(centres) - len(waiting)
        self.kept += len(kept)
        earliest = elapsed[min(waiting[0] if len(waiting) else len(time), len(time) - 1)]
        needed = max(np.searchsorted(elapsed, earliest - lookback) - 1, 0)
        # Dated ids stay unique when later files go on with the same record.
        marks = time[centres[kept]].astype("M8[ms]") if time.dtype.kind == "M" else number[kept]
        columns = {"record": np.full(len(kept), name, object), "position": centres[kept] + offset}
        for key, column in events.columns.items():
            columns[f"user_{key}" if key in columns else key] = column[number[kept]]
        return Cuts(
            first_row + starts[kept],
            first_row + stops[kept],
            [f"{name}:{mark}" for mark in marks],
            first_row + (len(time) if complete else needed),
            first_row + centres[kept],
            None if events.labels is None else events.labels[number[kept]],
            columns,
        )

    def _centres(
        self, name: str, events: Events, time: np.ndarray, elapsed: np.ndarray, offset: int
    ) -> np.ndarray:
        """The row nearest to each event that is still to do; out of range if it is outside."""
        at = events.at[self.done :]
        if events.in_samples:
            return at - offset
        if at.dtype.kind != time.dtype.kind or not self.recordings.like.timed:
            raise InputError(
                f"{name}: its times are not of the same kind as the events'; "
                "give the events a column 'sample' that counts from 0"
            )
        edges = [[-self.step / 2], (elapsed[1:] + elapsed[:-1]) / 2, [elapsed[-1] + self.step / 2]]
        return np.searchsorted(np.concatenate(edges), _since(at, time[0]), "right") - 1


def _since(time: np.ndarray, origin: np.generic) -> np.ndarray:
    """In seconds for dates, else in the recording's own unit."""
    return (time - origin) / np.timedelta64(1, "s") if time.dtype.kind == "M" else time - origin
