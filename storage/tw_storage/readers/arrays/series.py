"""An array that holds many series."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from ...errors import InputError
from ...limits import check_size
from ...options import ReadOptions
from ...parallel import Run
from ..pieces import (
    PIECE_VALUES,
    Facts,
    Piece,
    dense_piece,
    repeated,
)
from .roles import Array, Roles, as_signal, channel_names
from .vectors import as_column, as_text, as_times

LARGEST_CHUNK_VALUES = 16 * PIECE_VALUES


def read_array_series(
    file: str, arrays: Mapping[str, Array], roles: Roles, options: ReadOptions, run: Run
) -> Iterator[Piece]:
    shape = arrays[roles.signal[0]].shape
    swap = _is_channels_last(file, shape, options)
    count = 1 if len(shape) == 1 else shape[0]
    channels = channel_names(arrays, roles, shape[1 + swap] if len(shape) == 3 else 1)
    check_size(file, len(channels), shape[-1 - swap])
    wanted = {*roles.signal, *roles.others, roles.id, roles.label, roles.time}
    used = {name: array for name, array in arrays.items() if name in wanted}
    step = _rows_per_piece([arrays[name] for name in roles.signal], count)
    rows = (slice(start, min(start + step, count)) for start in range(0, count, step))
    return run(partial(_piece, file, used, roles, channels, swap, options), rows)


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
