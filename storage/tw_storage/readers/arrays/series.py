"""An array that holds whole series."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from ...errors import InputError
from ...parallel import Run
from ..raw_series import PIECE_VALUES, RawSeries, SeriesMetadata, dense_piece, repeated
from .plan import ArrayPlan
from .roles import ArraySource, as_signal
from .vectors import as_column, as_times, decode_strings

LARGEST_CHUNK_VALUES = 16 * PIECE_VALUES


def array_series(
    file: str, arrays: Mapping[str, ArraySource], plan: ArrayPlan, run: Run
) -> Iterator[RawSeries]:
    roles, count = plan.roles, plan.size("series")
    wanted = {*roles.signal, *roles.others, roles.id, roles.label, roles.time}
    used = {name: array for name, array in arrays.items() if name in wanted}
    step = _rows_per_piece(arrays[roles.signal[0]], plan)
    rows = (slice(start, min(start + step, count)) for start in range(0, count, step))
    return run(partial(_piece, file, used, plan), rows)


def _rows_per_piece(signal: ArraySource, plan: ArrayPlan) -> int:
    """How many series to read at once: whole chunks if they fit, as a chunk is decoded whole."""
    values = len(plan.channels) * plan.size("time")
    rows = max(PIECE_VALUES // values, 1)
    chunks = dict(zip(plan.axes, getattr(signal, "chunks", None) or (), strict=False))
    chunk = int(np.max(chunks.get("series", 1)))
    return max(min(math.ceil(rows / chunk) * chunk, LARGEST_CHUNK_VALUES // values), 1)


def _piece(file: str, arrays: Mapping[str, ArraySource], plan: ArrayPlan, rows: slice) -> RawSeries:
    roles, count = plan.roles, rows.stop - rows.start
    parts = [_in_order(arrays[name], plan.axes, rows) for name in roles.signal]
    signal = np.stack(parts, axis=-2) if len(parts) > 1 else parts[0]
    signal = signal.reshape(count, len(plan.channels), -1)
    metadata = SeriesMetadata(
        str(plan),
        repeated(file, count),
        np.arange(rows.start, rows.stop),
        decode_strings(arrays[roles.id][rows]) if roles.id else None,
        decode_strings(arrays[roles.label][rows]) if roles.label else None,
        {name: as_column(arrays[name][rows]) for name in roles.others},
    )
    times = None
    if roles.time:
        stamps = arrays[roles.time]
        is_shared = math.prod(stamps.shape) == signal.shape[2] or len(stamps.shape) == 1
        axes = tuple(axis for axis in plan.axes if axis != "channel")
        values = np.asarray(stamps[:]).ravel()[None] if is_shared else _in_order(stamps, axes, rows)
        times = as_times(values, file)
        if times.shape[1:] != signal.shape[2:] or (times[:, 1:] <= times[:, :-1]).any():
            raise InputError(
                f"{file}: {roles.time} does not give each sample a time later than the one "
                "before; name another with --time-column, or 'none'"
            )
    piece = dense_piece(metadata, signal, plan.channels, times)
    return replace(piece, units=plan.units, expected=plan.size("series"))


def _in_order(array: ArraySource, axes: tuple[str, ...], rows: slice) -> np.ndarray:
    """Some series, with their axes in the order series, channel, time."""
    if axes[-1] == "series":
        values = array[:, rows]
    else:
        values = array[rows if axes[0] == "series" else slice(None)]
    order = [axes.index(axis) for axis in ("series", "channel", "time") if axis in axes]
    return as_signal(values).transpose(order)
