"""Read recordings once, in overlapping blocks, and mark their cycles as events."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise
from operator import itemgetter

import numpy as np
import pyarrow as pa

from ....errors import InputError, listed
from ....spacing import since
from ...samples import Events, Recordings, boundaries
from .detectors import Detector, Heartbeats, choose_detector

BLOCK_ROWS = 1 << 19
MARGIN_ROWS = 1 << 16
"""The rows at each end of a block that are left to its neighbour, which has more context."""
MOST_CHANNELS = 12
"""How many of the first channels are searched for a rhythm."""


@dataclass(frozen=True)
class Found:
    events: dict[str, Events]
    """The cycles of each record. Each ends where the next starts, unless a rest follows."""
    are_beats: bool
    description: str


def find_cycles(recordings: Recordings, length: float | None) -> Found:
    """Find each record's cycles. `length` is a rough period, in the recordings' unit of time."""
    events, detectors, lengths = {}, [], []
    for record, parts in groupby(_by_record(recordings), itemgetter(0)):
        marks = _Marks(recordings, length)
        for block, offset, stop in _blocks(table for _, table in parts):
            marks.search(block, offset, stop)
        if marks.detector and len(own := marks.events()):
            assert own.until is not None
            events[recordings.names[record]] = own
            detectors.append(marks.detector)
            lengths.append((own.until - own.at) * marks.step)
    lasting = np.concatenate([[], *lengths])
    if np.isnan(lasting).all():
        raise InputError(
            f"{recordings.like.file}: nothing in {listed(recordings.like.channels)} repeats "
            "as cycles do; give their rough length with --cycle-length, or a table of --events"
        )
    points = Counter(f"{detector.point} of {detector.channel}" for detector in detectors)
    low, typical, high = np.nanquantile(lasting, [0.05, 0.5, 0.95])
    recordings.counts["Rests and breaks between the cycles"] = np.isnan(lasting).sum() - len(events)
    return Found(
        events,
        all(isinstance(detector, Heartbeats) for detector in detectors),
        f"found the {' or the '.join(points)} {len(lasting):,} times, "
        f"typically {typical:.3g} apart ({low:.3g} to {high:.3g}); ",
    )


class _Marks:
    """Collects the cycle marks of one record, block by block."""

    def __init__(self, recordings: Recordings, length: float | None) -> None:
        self._like, self._length = recordings.like, length
        self.detector: Detector | None = None
        self.step = 1.0
        self._found: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
        self._next = 0.0

    def search(self, block: pa.Table, offset: int, stop: int) -> None:
        """Find the marks in a block. Those from row `stop` on are left to the next block."""
        time = block["time"].to_numpy()
        if self.detector is None and len(time) > 1:
            self.step = float(np.median(np.diff(since(time, time[0]))))
            signals = {name: _bridged(block, name) for name in self._like.channels[:MOST_CHANNELS]}
            self.detector = choose_detector(signals, self._like.units, self.step, self._length)
        if self.detector is None:
            return
        marks, longest = self.detector.detect(_bridged(block, self.detector.channel))
        new = (marks + offset >= self._next) & (marks < stop)
        self._found.append((marks[new] + offset, longest[new], time[marks[new]]))
        self._next = offset + stop - MARGIN_ROWS / 2
        if new.any():
            # The next block may put the last mark a sample or two later.
            self._next = max(self._next, offset + marks[new][-1] + longest[new][-1] / 15)

    def events(self) -> Events:
        at, longest, time = map(np.concatenate, zip(*self._found, strict=True))
        # Compare times and not row numbers, since rows may be missing between two marks.
        goes_on = np.append(since(time[1:], time[:-1]) <= longest[:-1] * self.step, False)
        until = np.where(goes_on[: len(at)], np.roll(at, -1), np.nan)
        return Events(at, in_samples=True, until=until)


def _by_record(recordings: Recordings) -> Iterator[tuple[int, pa.Table]]:
    columns = ["time", *(f"channel:{name}" for name in recordings.like.channels[:MOST_CHANNELS])]
    for table in recordings.chunks():
        record = table["record"].to_numpy()
        for start, stop in pairwise(boundaries(record)):
            yield record[start], table.select(columns)[start:stop]


def _blocks(tables: Iterator[pa.Table]) -> Iterator[tuple[pa.Table, int, int]]:
    """Yield each block, its offset in the record, and the row where its end margin begins."""
    held, offset = pa.table({}), 0
    for table in tables:
        held = pa.concat_tables([held, table], promote_options="permissive")
        while len(held) > BLOCK_ROWS + MARGIN_ROWS:
            yield held[:BLOCK_ROWS], offset, BLOCK_ROWS - MARGIN_ROWS
            done = BLOCK_ROWS - 2 * MARGIN_ROWS
            held, offset = held[done:], offset + done
    yield held, offset, len(held)


def _bridged(block: pa.Table, channel: str) -> np.ndarray:
    """A channel's values, linearly interpolated across gaps, where no cycle will be found."""
    values = block[f"channel:{channel}"].to_numpy().astype(np.float64)
    if len(known := np.flatnonzero(np.isfinite(values))) == len(values):
        return values
    return (
        np.interp(np.arange(len(values)), known, values[known])
        if len(known)
        else np.zeros(len(values))
    )
