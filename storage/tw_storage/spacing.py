"""Irregularly sampled series: detect gaps ("holes"), and resample by linear interpolation."""

import numpy as np

from .limits import MAX_LENGTH, MAX_VALUES

HOLE_STEPS = (2.5, 10)
"""Bounds on the hole threshold, in typical steps: for regular and for very irregular sampling."""
MOST_GROWTH = 8
"""A uniform grid has at most this many times its series' steps, or `SMALL_GRID` if that is more."""
SMALL_GRID = 256
JITTER = 0.1
"""The offset from a uniform grid, in steps, that counts as even. It covers rounding and months."""


def since(times: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """The time elapsed since `origin`: in seconds for dates, otherwise in the times' own unit."""
    elapsed = times - origin
    return elapsed / np.timedelta64(1, "s") if elapsed.dtype.kind == "m" else elapsed


def is_uneven(times: np.ndarray) -> np.ndarray:
    """Whether each series is unevenly spaced, and so needs timestamps. Padding is NaN or NaT."""
    if times.shape[1] < 3:
        return np.zeros(len(times), bool)
    steps = np.diff(times)
    least, most = np.fmin.reduce(steps, axis=1), np.fmax.reduce(steps, axis=1)
    return most - least > most / 10_000


def holes(steps: np.ndarray) -> np.ndarray:
    """A mask of the steps (series, step), padded with NaN, that are too long to interpolate across.

    Each step is also compared with its neighbours, so that a stretch with a lower sampling rate is
    not taken for a run of holes.
    """
    if not steps.size or not np.fmax.reduce(steps, None) > 2 * np.fmin.reduce(steps, None):
        return np.zeros(steps.shape, bool)
    low, usual, high = _quartiles(steps)
    around = np.pad(steps, [(0, 0), (3, 3)], constant_values=np.nan)
    around = np.where(np.isnan(around), usual, around)
    a, b, c = around[:, :-2], around[:, 1:-1], around[:, 2:]
    median = np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))
    pace = np.maximum(np.maximum(median[:, :-4], median[:, 4:]), usual)
    return steps > pace * np.clip(HOLE_STEPS[0] * high / low, *HOLE_STEPS)


def evenly_spaced(
    signal: np.ndarray, length: np.ndarray, timestamps: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Resample padded series onto uniform grids. Returns the new signal and lengths.

    Each grid runs from the series' first timestamp to its last. A series with no timestamps, or
    nearly uniform ones, is unchanged.
    """
    if timestamps is None or signal.shape[2] < 3:
        return signal, length
    elapsed = since(timestamps, timestamps[:, :1])
    last = np.maximum(length - 1, 1)[:, None]
    duration = np.take_along_axis(elapsed, last, 1)
    # Express each sample's time in units of its series' mean step.
    elapsed = elapsed / np.where(duration > 0, duration, np.nan) * last
    rows = np.flatnonzero((abs(elapsed - np.arange(signal.shape[2])) > JITTER).any(axis=1))
    if not len(rows):
        return signal, length
    elapsed, last = elapsed[rows], last[rows]

    limit = min(MAX_LENGTH, MAX_VALUES // signal.shape[1]) - 1
    most = np.clip(MOST_GROWTH * last, SMALL_GRID, limit)
    steps = np.clip(np.round(last / np.maximum(_quartiles(np.diff(elapsed))[0], 1e-9)), last, most)
    grid = np.arange(steps.max() + 1) / steps * last
    placed = np.full((*signal.shape[:2], max(signal.shape[2], grid.shape[1])), np.nan, signal.dtype)
    placed[:, :, : signal.shape[2]] = signal
    placed[rows, :, : grid.shape[1]] = _between_readings(grid, elapsed, signal[rows])
    length = length.copy()
    length[rows] = steps[:, 0] + 1
    return placed, length


def _between_readings(wanted: np.ndarray, elapsed: np.ndarray, signal: np.ndarray) -> np.ndarray:
    """Like `values_at`, but skips NaNs, since channels may be sampled at different times."""
    absent = np.isnan(signal)
    if (absent == np.isnan(elapsed)[:, None]).all():
        return values_at(wanted, elapsed, signal)
    channels = []
    for values, missing in zip(signal.swapaxes(0, 1), absent.swapaxes(0, 1), strict=True):
        first = np.argsort(missing, axis=1, kind="stable")
        times = np.take_along_axis(np.where(missing, np.nan, elapsed), first, 1)
        channels.append(values_at(wanted, times, np.take_along_axis(values, first, 1)[:, None]))
    return np.concatenate(channels, axis=1)


def values_at(wanted: np.ndarray, elapsed: np.ndarray, signal: np.ndarray) -> np.ndarray:
    """Interpolate the signal (series, channel, sample) linearly at the times `wanted` (series, k).

    `elapsed` (series, sample) holds the samples' times. The result is NaN inside a hole.
    """
    samples = np.arange(elapsed.shape[1])
    position, counts = np.full(wanted.shape, np.nan), np.count_nonzero(~np.isnan(elapsed), axis=1)
    for row in np.flatnonzero(counts):
        count = counts[row]
        position[row] = np.interp(
            wanted[row], elapsed[row, :count], samples[:count], np.nan, np.nan
        )
    outside = np.isnan(position)
    # Snap to a sample within rounding error, so that its neighbour (perhaps NaN) is not used.
    position = np.where(abs(position - position.round()) < 1e-6, position.round(), position)
    position[outside] = 0
    before, after = np.floor(position).astype(np.intp), np.ceil(position).astype(np.intp)
    in_hole = np.take_along_axis(np.pad(holes(np.diff(elapsed)), [(0, 0), (0, 1)]), before, 1)
    weight = np.where(outside | (in_hole & (after > before)), np.nan, position - before)
    left, right = (np.take_along_axis(signal, at[:, None], 2) for at in (before, after))
    with np.errstate(invalid="ignore"):
        line = left + (right - left) * weight[:, None].astype(signal.dtype)
    return np.where(weight[:, None] == 0, left, line)


def _quartiles(steps: np.ndarray) -> np.ndarray:
    """The steps' quartiles (3, series, 1), not interpolated, so that a regular step is exact."""
    last = np.maximum(np.count_nonzero(~np.isnan(steps), axis=1, keepdims=True) - 1, 0)
    ranks = (last * np.array([0.25, 0.5, 0.75])).astype(np.intp)
    return np.take_along_axis(np.sort(steps), ranks, 1).T[:, :, None]
