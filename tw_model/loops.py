"""Linear interpolation as compiled loops, several times as fast as torch's on the CPU."""

from collections.abc import Callable
from contextlib import suppress

import numba
import numpy as np


def _compiled(function: Callable) -> Callable:
    compiled = numba.njit(function, nogil=True, error_model="numpy", fastmath={"contract"})
    # In a read-only container there is nowhere to keep the code, and each process compiles it.
    with suppress(RuntimeError):
        compiled.enable_caching()
    return compiled


@_compiled
def _find_neighbours(
    times: np.ndarray, length: int, below: np.ndarray, above: np.ndarray, weights: np.ndarray
) -> None:
    """The indices are unsigned, which spares each read the check for a negative one."""
    zero, last = times.dtype.type(0), times.dtype.type(max(0, length - 1))
    for j in range(len(times)):
        position = times[j] * last
        # In this order, NaN becomes the first sample rather than an index out of bounds.
        position = position if position > zero else zero
        position = position if position < last else last
        below[j], above[j] = np.int32(np.floor(position)), np.int32(np.ceil(position))
        weights[j] = position - np.floor(position)


@_compiled
def read_channels(values: np.ndarray, times: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Interpolate (batch, channel, time)."""
    (batch, channels, width), n = values.shape, times.shape[1]
    result = np.empty((batch, channels, n), values.dtype)
    below, above, weights = np.empty(n, np.uint32), np.empty(n, np.uint32), np.empty_like(times[0])
    for i in range(batch):
        _find_neighbours(times[i], min(lengths[i], width), below, above, weights)
        for c in range(channels):
            for j in range(n):
                left, right = values[i, c, below[j]], values[i, c, above[j]]
                result[i, c, j] = left + weights[j] * (right - left)
    return result


@_compiled
def read_points(values: np.ndarray, times: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Interpolate (batch, time, channel), all channels of a point at once."""
    (batch, width, channels), n = values.shape, times.shape[1]
    result = np.empty((batch, n, channels), values.dtype)
    below, above, weights = np.empty(n, np.uint32), np.empty(n, np.uint32), np.empty_like(times[0])
    for i in range(batch):
        _find_neighbours(times[i], min(lengths[i], width), below, above, weights)
        for j in range(n):
            first, second, weight = below[j], above[j], weights[j]
            for c in range(channels):
                left, right = values[i, first, c], values[i, second, c]
                result[i, j, c] = left + weight * (right - left)
    return result
