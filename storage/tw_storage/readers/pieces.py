"""Build batches from what a reader found. The rules on padding and time stand here once."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tw_storage.batch import SeriesBatch
from tw_storage.errors import InputError
from tw_storage.options import ReadOptions

MAX_CHANNELS, MAX_LENGTH = 4096, 1_000_000
PIECE_VALUES = 1 << 21
"""About how many values a reader holds at a time."""


@dataclass(frozen=True)
class Facts:
    """What is known about some series, apart from their samples."""

    layout: str
    """What the reader understood, for people."""
    file: np.ndarray
    row: np.ndarray
    """Where in its file each series starts, for messages."""
    ids: np.ndarray | None = None
    labels: np.ndarray | None = None
    columns: Mapping[str, np.ndarray] = field(default_factory=dict)

    def __getitem__(self, rows: slice) -> "Facts":
        return Facts(
            self.layout,
            self.file[rows],
            self.row[rows],
            None if self.ids is None else self.ids[rows],
            None if self.labels is None else self.labels[rows],
            {name: column[rows] for name, column in self.columns.items()},
        )

    def where(self, index: int) -> str:
        return f"{self.file[index]}, row {self.row[index]}"


@dataclass(frozen=True)
class Piece:
    """Some series as they were read. Those without ids get them once their order is known."""

    facts: Facts
    signal: np.ndarray
    channels: tuple[str, ...]
    length: np.ndarray
    start: np.ndarray
    end: np.ndarray
    timestamps: np.ndarray | None

    @property
    def batch(self) -> SeriesBatch:
        facts = self.facts
        assert facts.ids is not None
        return SeriesBatch(
            signal=self.signal,
            channels=self.channels,
            length=self.length,
            series_id=facts.ids,
            label=repeated("", len(facts.ids)) if facts.labels is None else facts.labels,
            start=self.start,
            end=self.end,
            timestamps=self.timestamps,
            columns=facts.columns,
        )


def repeated(text: str, count: int) -> np.ndarray:
    return np.full(count, np.array(text, dtype=object))


def numbered_channels(count: int) -> tuple[str, ...]:
    """The names of channels that the input leaves unnamed."""
    return tuple(map(str, range(count)))


def check_size(where: str, channels: int, length: int) -> None:
    if channels > MAX_CHANNELS:
        raise InputError(f"{where}: {channels:,} channels are over the limit of {MAX_CHANNELS:,}")
    if length > MAX_LENGTH:
        raise InputError(
            f"{where}: a series of {length:,} samples is over the limit of {MAX_LENGTH:,}; "
            "cut a recording into cycles with --events or --period"
        )


def dense_piece(
    facts: Facts,
    signal: np.ndarray,
    channels: tuple[str, ...],
    options: ReadOptions,
    times: np.ndarray | None = None,
    full_length: np.ndarray | None = None,
) -> Piece:
    """`signal` is (series, channel, time). `times` is (series, time), or (1, time) if shared."""
    count, _, width = signal.shape
    check_size(facts.where(0), len(channels), width)
    dtype = options.dtype or (np.float32 if np.can_cast(signal.dtype, np.float32) else np.float64)
    signal = signal.astype(dtype, copy=False)
    if not options.keep_length:
        length = _observed_length(signal)
    else:
        length = np.full(count, width) if full_length is None else full_length
    width = max(length.max(), 1)
    times = np.arange(width, dtype=np.float64)[None] if times is None else times[:, :width]
    each = np.broadcast_to(times, (count, width))
    start, end = each[:, 0].copy(), each[np.arange(count), np.maximum(length - 1, 0)]
    timestamps = None
    if not _evenly_spaced(times, length if len(times) > 1 else np.array([width])):
        timestamps = np.where(np.arange(width) < length[:, None], each, _missing(times))
    signal = np.ascontiguousarray(signal[:, :, :width])
    return Piece(facts, signal, channels, length, start, end, timestamps)


def ragged_pieces(
    facts: Facts,
    values: np.ndarray,
    starts: np.ndarray,
    counts: np.ndarray,
    channels: tuple[str, ...],
    options: ReadOptions,
    times: np.ndarray | None = None,
) -> Iterator[Piece]:
    """Series that lie in flat `values`, at `starts` and `counts` of shape (series, channel).

    `times` lies like the first channel.
    """
    lengths = counts.max(axis=1)
    longest = int(lengths.argmax())
    check_size(facts.where(longest), len(channels), lengths[longest])
    values = _extended(values, lengths[longest])
    times = None if times is None else _extended(times, lengths[longest])
    for rows in _bounded_runs(np.maximum(lengths, 1) * len(channels)):
        width = max(lengths[rows].max(), 1)
        signal = sliding_window_view(values, width)[starts[rows]]
        if counts[rows].min() < width:
            signal[np.arange(width) >= counts[rows, :, None]] = np.nan
        own = None if times is None else sliding_window_view(times, width)[starts[rows, 0]]
        yield dense_piece(facts[rows], signal, channels, options, own, lengths[rows])


def _bounded_runs(sizes: np.ndarray) -> Iterator[slice]:
    """Runs that stay small once padded, so that one long series does not widen all others."""
    start = 0
    while start < len(sizes):
        ahead = sizes[start : start + PIECE_VALUES // sizes[start] + 1]
        padded = np.maximum.accumulate(ahead) * np.arange(1, len(ahead) + 1)
        stop = start + max(int(np.searchsorted(padded, PIECE_VALUES, "right")), 1)
        yield slice(start, stop)
        start = stop


def _observed_length(signal: np.ndarray) -> np.ndarray:
    """Samples after the last one observed in any channel are padding."""
    count, _, width = signal.shape
    length = np.full(count, width)
    short = np.isnan(signal[:, :, -1]).all(axis=1)
    observed = ~np.isnan(signal[short]).all(axis=1)
    length[short] = np.where(observed.any(axis=1), width - observed[:, ::-1].argmax(axis=1), 0)
    return length


def _evenly_spaced(times: np.ndarray, length: np.ndarray) -> bool:
    elapsed = (times - times[:, :1]).astype(np.float64)
    last = np.maximum(length - 1, 0)
    step = (elapsed[np.arange(len(times)), last] / np.maximum(last, 1))[:, None]
    index = np.arange(times.shape[1])
    return not np.any((np.abs(elapsed - step * index) > 1e-4 * step) & (index < length[:, None]))


def _extended(flat: np.ndarray, count: int) -> np.ndarray:
    """Room after the end, so that a window of `count` can start anywhere."""
    return np.concatenate([flat, np.full(count + 1, _missing(flat))])


def _missing(like: np.ndarray) -> np.generic:
    return np.datetime64("NaT", "ns") if like.dtype.kind == "M" else np.float32("nan")
