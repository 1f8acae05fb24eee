"""Named arrays from any container: which one is the signal, and what the others say about it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Protocol

import numpy as np

from ..errors import InputError
from ..limits import check_size
from ..options import ReadOptions
from . import names
from .pieces import (
    PIECE_VALUES,
    Facts,
    Piece,
    dense_piece,
    numbered_channels,
    repeated,
)
from .source import Run
from .vectors import as_column, as_text, as_times

SIGNAL = ("signal", "signals", "x", "data", "values", "series")
TIME = ("time", "times", "timestamp", "timestamps", "t", "datetime", "seconds")
CHANNEL = ("channel", "channels", "channel_names")
LARGEST_CHUNK_VALUES = 16 * PIECE_VALUES


class Array(Protocol):
    """Anything that reads only what is indexed."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype: ...
    def __getitem__(self, index: Any, /) -> Any: ...


@dataclass(frozen=True)
class Roles:
    """The names of the arrays in each role."""

    signal: list[str]
    id: str | None = None
    label: str | None = None
    time: str | None = None
    channel: str | None = None
    others: list[str] = field(default_factory=list)

    def describe(self, shape: tuple[int, ...]) -> str:
        roles = {"signal": self.signal, "id": [self.id or ""], "time": [self.time or ""]}
        roles |= {"label": [self.label or ""], "other columns": self.others}
        return names.described(f"array of shape {shape}", roles)


def read_arrays(
    file: str, arrays: Mapping[str, Array], options: ReadOptions, run: Run
) -> Iterator[Piece]:
    """A lone array has the name ""."""
    roles = find_roles(file, arrays, options)
    shape = arrays[roles.signal[0]].shape
    if not math.prod(shape):
        raise InputError(f"{file}: is empty, with shape {shape}")
    if options.events or options.period or options.window:
        from .array_recordings import read_array_recording

        return read_array_recording(file, arrays, roles, options)
    swap = _is_channels_last(file, shape, options)
    count = 1 if len(shape) == 1 else shape[0]
    channels = channel_names(arrays, roles, shape[1 + swap] if len(shape) == 3 else 1)
    check_size(file, len(channels), shape[-1 - swap])
    wanted = {*roles.signal, *roles.others, roles.id, roles.label, roles.time}
    used = {name: array for name, array in arrays.items() if name in wanted}
    step = _rows_per_piece([arrays[name] for name in roles.signal], count)
    rows = (slice(start, min(start + step, count)) for start in range(0, count, step))
    return run(partial(_piece, file, used, roles, channels, swap, options), rows)


def find_roles(file: str, arrays: Mapping[str, Array], options: ReadOptions) -> Roles:
    ignored = names.resolve(options.ignore_columns, arrays, file, "--ignore-columns")
    free = [name for name in arrays if name not in ignored]

    def take(asked: str | None, usual: Sequence[str], flag: str, among: list[str]) -> str | None:
        guess = names.first_named((name for name in among if name not in options.signal), usual)
        if name := names.choose(asked, guess if len(free) > 1 else None, free, file, flag):
            free.remove(name)
        return name

    vectors = [name for name in free if is_vector(arrays[name])]
    # Among vectors alone, 'y' is a channel.
    labels = names.LABEL + (names.LABEL_IF_NOT_SIGNAL if vectors != free else ())
    label = take(options.label_column, labels, "--label-column", vectors)
    series_id = take(next(iter(options.id_column), None), names.ID, "--id-column", vectors)
    time = take(options.time_column, TIME, "--time-column", free)
    channel = take(None, CHANNEL, "", vectors)
    signal = _find_signal(file, {name: arrays[name] for name in free}, options)
    shape = arrays[signal[0]].shape
    if options.events or options.period:
        return Roles(signal, time=time, channel=channel)
    count = 1 if len(shape) == 1 else shape[0]
    for name in filter(None, (label, series_id)):
        if math.prod(arrays[name].shape) != count:
            raise InputError(
                f"{file}: {name} has shape {arrays[name].shape}, but there are {count} series"
            )
    others = [n for n in free if n not in signal and arrays[n].shape == (count,)]
    return Roles(signal, series_id, label, time, channel, others)


def is_vector(array: Array) -> bool:
    return len(array.shape) == 1 or array.shape[1:] == (1,)


def channel_names(arrays: Mapping[str, Array], roles: Roles, count: int) -> tuple[str, ...]:
    if len(roles.signal) > 1:
        return tuple(roles.signal)
    if roles.channel and arrays[roles.channel].shape == (count,):
        return tuple(as_text(arrays[roles.channel][:]))
    return numbered_channels(count)


def as_signal(values: Any) -> np.ndarray:
    """Masked values are missing."""
    if np.ma.isMaskedArray(values):
        return np.ma.filled(values.astype(np.result_type(values.dtype, np.float32)), np.nan)
    return np.asarray(values)


def _find_signal(file: str, arrays: Mapping[str, Array], options: ReadOptions) -> list[str]:
    numeric = [n for n, array in arrays.items() if array.dtype.kind in "fiub" and array.shape]
    most = max((len(arrays[name].shape) for name in numeric), default=0)
    signal = names.resolve(options.signal, numeric, file, "--signal")
    if not signal:
        signal = [name for name in numeric if len(arrays[name].shape) == most]
        if len(signal) > 1 and not all(hasattr(arrays[name], "dims") for name in signal):
            # 'x' beside 'y' and 'z' is only one of the channels.
            usual = names.first_named(signal, (name for name in SIGNAL if name != "x"))
            if not usual:
                raise InputError(
                    f"{file}: any of {names.listed(signal)} may be the signal; "
                    "name one with --signal, or several as channels"
                )
            signal = [usual]
    if not signal:
        found = ", ".join(f"{name or 'it'} holds {array.dtype}" for name, array in arrays.items())
        raise InputError(f"{file}: has no array of real numbers; {found or 'it is empty'}")
    shapes = {arrays[name].shape for name in signal}
    if len(shapes) > 1 or len(next(iter(shapes))) > (3 if len(signal) == 1 else 2):
        raise InputError(
            f"{file}: the signal has shape {' and '.join(map(str, shapes))}; "
            "it must be (series, channel, time), or (series, time) for each channel"
        )
    return signal


def _is_channels_last(file: str, shape: tuple[int, ...], options: ReadOptions) -> bool:
    if len(shape) < 3:
        return False
    _, channels, length = shape
    if options.time_axis is None and channels > length and (length < 16 or channels >= 4 * length):
        raise InputError(
            f"{file}: shape {shape} would be {channels} channels of {length} samples; "
            "give --time-axis 1 if the channels come last, or else --time-axis 2"
        )
    return options.time_axis == 1


def _rows_per_piece(signal: list[Array], count: int) -> int:
    """Whole chunks where they fit, since a chunk is decoded whole."""
    values = len(signal) * math.prod(signal[0].shape) // count
    rows = max(PIECE_VALUES // values, 1)
    chunks = getattr(signal[0], "chunks", None) or (1,)
    chunk = int(np.max(chunks[0]))
    return max(min(math.ceil(rows / chunk) * chunk, LARGEST_CHUNK_VALUES // values), 1)


def _piece(
    file: str,
    arrays: Mapping[str, Array],
    roles: Roles,
    channels: tuple[str, ...],
    swap: bool,
    options: ReadOptions,
    rows: slice,
) -> Piece:
    shape = arrays[roles.signal[0]].shape
    parts = [as_signal(arrays[n][rows if len(shape) > 1 else slice(None)]) for n in roles.signal]
    signal = np.stack(parts, axis=-2) if len(parts) > 1 else parts[0]
    count = rows.stop - rows.start
    signal = signal.swapaxes(1, 2) if swap else signal.reshape(count, len(channels), -1)
    facts = Facts(
        roles.describe(shape),
        repeated(file, count),
        np.arange(rows.start, rows.stop),
        as_text(arrays[roles.id][rows]) if roles.id else None,
        as_text(arrays[roles.label][rows]) if roles.label else None,
        {name: as_column(arrays[name][rows]) for name in roles.others},
    )
    times = None
    if roles.time:
        stamps = arrays[roles.time]
        times = np.atleast_2d(as_times(stamps[rows if len(stamps.shape) == 2 else slice(None)]))
        if times.shape[1] != signal.shape[2] or (times[:, 1:] <= times[:, :-1]).any():
            raise InputError(
                f"{file}: {roles.time} does not give each sample a time later than the one "
                "before; name another with --time-column, or 'none'"
            )
    piece = dense_piece(facts, signal, channels, options, times)
    return replace(piece, expected=shape[0] if len(shape) > 1 else 1)
