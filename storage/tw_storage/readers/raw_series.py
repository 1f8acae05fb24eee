"""Series as readers yield them, and the rules for padding and time that all formats share."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..batch import SeriesBatch
from ..limits import check_size
from ..spacing import is_uneven

PIECE_VALUES = 1 << 21
"""About how many values a reader holds at a time."""


@dataclass(frozen=True)
class SeriesMetadata:
    """What is known about some series, apart from their samples."""

    layout: str
    """A description of the inferred layout, for the summary."""
    file: np.ndarray
    row: np.ndarray
    """Where in its file each series starts, for messages."""
    ids: np.ndarray | None = None
    labels: np.ndarray | None = None
    columns: Mapping[str, np.ndarray] = field(default_factory=dict)

    def __getitem__(self, rows: slice) -> SeriesMetadata:
        return SeriesMetadata(
            self.layout,
            self.file[rows],
            self.row[rows],
            None if self.ids is None else self.ids[rows],
            None if self.labels is None else self.labels[rows],
            {name: column[rows] for name, column in self.columns.items()},
        )

    @property
    def file_starts(self) -> np.ndarray:
        """The index at which each run of series from one file begins."""
        files = self.file if self.file.strides[0] else self.file[:1]  # It may be `repeated`.
        return np.flatnonzero(np.append(True, files[1:] != files[:-1]))

    @property
    def where(self) -> Callable[[int], str]:
        """A function that names a series' file and row. It is small, as one is kept per batch."""
        file, row = self.file, self.row
        rows = range(row[0], row[-1] + 1) if (np.diff(row) == 1).all() else row
        return lambda index: f"{file[index]}, row {rows[index]}"


@dataclass(frozen=True)
class RawSeries:
    """Some series as they were read. Those without ids get them once their order is known."""

    metadata: SeriesMetadata
    signal: np.ndarray
    channels: tuple[str, ...]
    times: np.ndarray
    """The samples' times: (series, time), or (1, time) if all series share them."""
    length: np.ndarray
    units: Mapping[str, str] = field(default_factory=dict)
    is_whole: bool = False
    """Whether trailing missing samples are a gap, as in a day that ends early, and not padding."""
    expected: int | None = None
    """About how many series the whole input has."""
    counts: Mapping[str, int] = field(default_factory=dict)
    """Counts to report in the summary, such as events that gave no series."""
    is_even: bool = False
    """Whether the times are known to be evenly spaced."""

    def as_stored(self, keep_length: bool, dtype: str | None) -> RawSeries:
        signal = self.signal.astype(dtype or self.signal.dtype, copy=False)
        length = self.length if keep_length or self.is_whole else _observed_length(signal)
        used = slice(max(length.max(), 1))
        return replace(self, signal=signal[:, :, used], times=self.times[:, used], length=length)

    @cached_property
    def uneven(self) -> int:
        """How many of the series are unevenly spaced."""
        if self.is_even:
            return 0
        is_shared = len(self.times) == 1 or (self.times == self.times[0]).all()
        times = self.times[:1] if is_shared else self.times
        return int(is_uneven(times).sum()) * len(self.length) // len(times)

    @property
    def batch(self) -> SeriesBatch:
        metadata, times = self.metadata, self.times
        assert metadata.ids is not None
        count, _, width = self.signal.shape
        each = np.broadcast_to(times, (count, width))
        timestamps = None
        if self.uneven:
            timestamps = np.where(np.arange(width) < self.length[:, None], each, _missing(times))
        return SeriesBatch(
            signal=self.signal,
            channels=self.channels,
            length=self.length,
            series_id=metadata.ids,
            label=np.full(count, "", object) if metadata.labels is None else metadata.labels,
            start=each[:, 0].copy(),
            end=each[np.arange(count), np.maximum(self.length - 1, 0)],
            timestamps=timestamps,
            columns=metadata.columns,
            units=self.units,
        )


def repeated(text: str, count: int) -> np.ndarray:
    return np.broadcast_to(np.array(text, dtype=object), count)


def numbered_channels(count: int) -> tuple[str, ...]:
    """The names of channels that the input leaves unnamed."""
    return tuple(map(str, range(count)))


def dense_piece(
    metadata: SeriesMetadata,
    signal: np.ndarray,
    channels: tuple[str, ...],
    times: np.ndarray | None = None,
    length: np.ndarray | None = None,
) -> RawSeries:
    """Wrap a (series, channel, time) array. `times` is (series, time), or (1, time) if shared."""
    count, _, width = signal.shape
    check_size(metadata.where(0), len(channels), width)
    signal = signal.astype("f4" if np.can_cast(signal.dtype, np.float32) else "f8", copy=False)
    times = np.arange(width, dtype=np.float64)[None] if times is None else times
    length = np.full(count, width) if length is None else length
    return RawSeries(metadata, _contiguous(signal), channels, times, length)


def ragged_pieces(
    metadata: SeriesMetadata,
    values: np.ndarray,
    starts: np.ndarray,
    counts: np.ndarray,
    channels: tuple[str, ...],
    times: np.ndarray | None = None,
) -> Iterator[RawSeries]:
    """Pad series from flat `values`, located by `starts` and `counts` of shape (series, channel).

    `times` is flat too, and has the offsets of the first channel.
    """
    lengths = counts.max(axis=1)
    longest = int(lengths.argmax())
    check_size(metadata.where(longest), len(channels), lengths[longest])
    for rows in _bounded_runs(np.maximum(lengths, 1) * len(channels)):
        signal = _padded(values, starts[rows], counts[rows])
        own = None if times is None else _padded(times, starts[rows, 0], lengths[rows])
        yield dense_piece(metadata[rows], signal, channels, own, lengths[rows])


def _padded(flat: np.ndarray, starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    width, first = max(counts.max(), 1), starts.min()
    if counts.min() == width and (np.diff(starts.ravel()) == width).all():
        return flat[first : first + counts.size * width].reshape(*starts.shape, width)
    if starts.max() + width > len(flat):
        flat, starts = np.append(flat[first:], np.full(width, _missing(flat))), starts - first
    padded = sliding_window_view(flat, width)[starts]
    if counts.min() < width:
        padded[np.arange(width) >= counts[..., None]] = _missing(flat)
    return padded


def _contiguous(signal: np.ndarray) -> np.ndarray:
    """The signal in C order. Transposing a table's columns is fastest a few at a time."""
    if signal.flags.c_contiguous:
        return signal
    rows = np.empty(signal.shape, signal.dtype)
    for start in range(0, signal.shape[2], 16):
        rows[:, :, start : start + 16] = signal[:, :, start : start + 16]
    return rows


def _bounded_runs(sizes: np.ndarray) -> Iterator[slice]:
    """Slices of bounded size once padded, so that one long series does not widen all others."""
    start = 0
    while start < len(sizes):
        ahead = sizes[start : start + PIECE_VALUES // sizes[start] + 1]
        padded = np.maximum.accumulate(ahead) * np.arange(1, len(ahead) + 1)
        stop = start + max(int(np.searchsorted(padded, PIECE_VALUES, "right")), 1)
        yield slice(start, stop)
        start = stop


def _observed_length(signal: np.ndarray) -> np.ndarray:
    """Each series' length up to the last sample that is observed in any channel."""
    count, _, width = signal.shape
    length = np.full(count, width)
    short = np.isnan(signal[:, :, -1]).all(axis=1)
    observed = ~np.isnan(signal[short]).all(axis=1)
    length[short] = np.where(observed.any(axis=1), width - observed[:, ::-1].argmax(axis=1), 0)
    return length


def _missing(like: np.ndarray) -> np.generic:
    return np.datetime64("NaT", "ns") if like.dtype.kind == "M" else np.float32("nan")
