"""Compiled loops for the CPU. Each reads its input once, where torch needs several passes."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numba
import numpy as np


def compiled(function: Callable, *, reorder_sums: bool = False) -> Callable:
    fastmath = {"contract", "reassoc"} if reorder_sums else {"contract"}
    loop = numba.njit(function, nogil=True, error_model="numpy", fastmath=fastmath)
    # In a read-only container there is nowhere to keep the code, and each process compiles it.
    with suppress(RuntimeError):
        loop.enable_caching()
    return loop


@compiled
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


@compiled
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


@compiled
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


@compiled
def spread_points(read: np.ndarray, times: np.ndarray, width: int) -> np.ndarray:
    """The transpose of `read_points`: each point is shared between the two it was read from."""
    batch, n, channels = read.shape
    result = np.zeros((batch, width, channels), read.dtype)
    below, above, weights = np.empty(n, np.uint32), np.empty(n, np.uint32), np.empty_like(times[0])
    for i in range(batch):
        _find_neighbours(times[i], width, below, above, weights)
        for j in range(n):
            first, second, weight = below[j], above[j], weights[j]
            for c in range(channels):
                result[i, first, c] += read[i, j, c] - weight * read[i, j, c]
            for c in range(channels):
                result[i, second, c] += weight * read[i, j, c]
    return result


@compiled
def extremes(bits: np.ndarray, infinity: int) -> np.ndarray:
    """The lowest and highest of each row of floats, skipping NaN. All are given as their bits.

    Integer comparisons are vectorised, and those of floats that may be NaN are not.
    """
    integer, magnitude = bits.dtype.type, np.iinfo(bits.dtype).max
    found, top = np.empty((2, len(bits)), bits.dtype), integer(infinity)
    for i in range(len(bits)):
        low, high = top, integer(-top)
        for j in range(bits.shape[1]):
            value = bits[i, j]
            size = integer(value & magnitude)
            rank = size if value >= 0 else integer(-size)
            low = min(low, rank if size <= top else top)
            high = max(high, rank if size <= top else integer(-top))
        found[0, i] = low if low >= 0 else -low | ~magnitude
        found[1, i] = high if high >= 0 else -high | ~magnitude
    return found


@compiled
def observed_lengths(signal: np.ndarray) -> np.ndarray:
    """Samples up to the last one observed in any channel of (series, channel, time)."""
    batch, channels, width = signal.shape
    lengths = np.zeros(batch, np.int64)
    for i in range(batch):
        length = np.int32(0)
        for c in range(channels):
            if not np.isnan(signal[i, c, -1]):
                length = np.int32(width)
                break
            for j in range(width):
                length = max(length, np.int32(0 if np.isnan(signal[i, c, j]) else j + 1))
        lengths[i] = length
    return lengths


@partial(compiled, reorder_sums=True)
def normalise(series: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Centre each channel and divide it by its unit, then scale each series to unit power."""
    (batch, channels, length), real = series.shape, series.dtype.type
    result, means = np.empty(series.shape, np.float32), np.empty(channels, series.dtype)
    for i in range(batch):
        height = 0.0
        for c in range(channels):
            total = size = real(0)
            for j in range(length):
                total += series[i, c, j]
                size += abs(series[i, c, j] - series[i, c, 0])
            means[c] = total / length
            height += size / length / units[c]
        # Scale to about 1 first, so that no square overflows or underflows.
        power = np.float32(1e-18)
        for c in range(channels):
            mean, gain = means[c], real(1 / max(height * units[c], np.finfo(real).tiny))
            for j in range(length):
                value = np.float32((series[i, c, j] - mean) * gain)
                result[i, c, j] = value
                power += value * value
        scale = np.float32((channels * length / power) ** 0.5 if height else 0)
        for c in range(channels):
            for j in range(length):
                result[i, c, j] *= scale
    return result
