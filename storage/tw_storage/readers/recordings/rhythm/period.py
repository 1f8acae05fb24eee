"""Estimate a signal's local period.

The measure, `likeness`, is YIN's (de Cheveigné and Kawahara, 2002): how little the signal differs
from itself one period later. It is taken an octave at a time, so no rate or unit is assumed.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import (
    binary_closing,
    binary_opening,
    gaussian_filter1d,
    median_filter,
    uniform_filter1d,
)

SHORTEST = 6
"""The shortest period that is tried, in samples."""
LAGS_PER_OCTAVE = 16
WINDOW_CYCLES = 3
FEWEST_CYCLES = 3
LASTING_CYCLES = 4
REPEATS = 0.6
"""The likeness, from 0 to 1, above which a stretch counts as periodic."""
AS_GOOD = 0.15
"""Multiples of a period score as well as it does, so the shortest lag this near the best wins."""
MULTIPLES = 3.5
"""A lag over this many times another is a separate rhythm, such as breathing beside a pulse."""
FAINT = 0.01
"""A rhythm with less than this share of the strongest one's power is ignored as ripple."""
HUM = (12, 0.25)
"""(ratio, share): a rhythm `ratio` times faster than another needs `share` of its power."""
WINDOW_SAMPLES = 64


@dataclass(frozen=True)
class Periods:
    """The local period at each of the tested samples where the signal is periodic."""

    at: np.ndarray
    period: np.ndarray
    clarity: float
    """The mean likeness over all tested samples, counting zero where nothing repeats."""

    @property
    def typical(self) -> float:
        """The median period of the fastest common rhythm. A slower one may show in its rests."""
        octaves = np.log2(self.period)
        ordered = np.sort(octaves)
        votes = ordered.searchsorted(ordered + 0.5) - ordered.searchsorted(ordered - 0.5)
        fastest = ordered[np.argmax(votes >= 0.4 * votes.max())]
        return float(np.median(self.period[abs(octaves - fastest) < 1.5]))

    @property
    def longest_run(self) -> int:
        """The most cycles in a row, assuming that the tested samples are half a cycle apart."""
        breaks = np.flatnonzero(np.diff(self.at) > self.period[1:] * 1.5)
        return int(np.diff([0, *breaks, len(self.at)]).max()) // 2


def find_periods(signal: np.ndarray, near: float | None = None, factor: float = 3) -> Periods:
    """Find local periods. With `near`, try only those within `factor` of it, every half cycle."""
    shortest, longest = (near / factor, near * factor) if near else (0, np.inf)
    at = np.arange(0, len(signal), int(near / 2 if near else len(signal) / 512) or 1)
    shortest, longest = max(shortest, SHORTEST), min(longest, len(signal) / FEWEST_CYCLES)
    measured = list(_likeness(signal, at, shortest, longest))
    if len(measured) < 3:
        return Periods(at[:0], np.empty(0), 0.0)
    lags, likeness, power = map(np.array, zip(*measured, strict=True))

    around = np.pad(likeness, [(1, 1), (0, 0)], constant_values=np.inf)
    is_peak = (likeness >= around[:-2]) & (likeness >= around[2:]) & (likeness > REPEATS)
    peaks, strength = likeness * is_peak, power * is_peak
    # A multiple of a period has about the same power, so a separate rhythm must have twice that.
    shorter = np.pad(np.maximum.accumulate(strength)[:-1], [(1, 0), (0, 0)])
    rhythms = strength * (strength > 2 * shorter)
    for row, lag in enumerate(lags):
        is_peak[row] &= peaks[row] >= peaks[lags <= MULTIPLES * lag].max(axis=0) - AS_GOOD
        needed = np.where(lags > HUM[0] * lag, HUM[1], FAINT)[:, None] * rhythms
        is_peak[row] &= strength[row] >= needed.max(axis=0)
    repeats = is_peak.any(axis=0)
    if near:
        # Noise, and the ringing after an impact, repeat only briefly.
        lasting = np.ones(min(2 * LASTING_CYCLES, len(at) - 1))
        repeats &= binary_opening(repeats | binary_closing(repeats, np.ones(4)), lasting)
    found = np.flatnonzero(repeats)
    chosen = is_peak.argmax(axis=0)[found], found
    if len(found):
        # What repeats during a rest is far fainter than the movement.
        is_active = power[chosen] >= FAINT / 4 * np.quantile(power[chosen], 0.9)
        chosen = chosen[0][is_active], found[is_active]
    period = median_filter(lags[chosen[0]].astype(float), 4 * WINDOW_CYCLES + 1, mode="reflect")
    return Periods(at[chosen[1]], period, float(likeness[chosen].sum() / len(at)))


def without_drift(signal: np.ndarray, period: int) -> np.ndarray:
    return signal - uniform_filter1d(signal, period | 1)


def _likeness(
    signal: np.ndarray, at: np.ndarray, shortest: float, longest: float
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Yield each lag, with the likeness and the power around each sample in `at`."""
    step, lags = 1, range(SHORTEST - 1, 2 * LAGS_PER_OCTAVE)
    while lags[0] * step <= longest:
        if wanted := [lag for lag in lags if 0.9 * shortest <= lag * step <= longest]:
            # Narrow peaks are widened, since no two cycles are equally long.
            smooth = gaussian_filter1d(signal, 1.5 if step > 1 else 1.0)
            centres = at // step
            for lag in wanted:
                band = without_drift(smooth, lag)
                power = _mean_around(without_drift(band, lag) ** 2, centres, lag, 1)
                misfit = _mean_around((band[lag:] - band[:-lag]) ** 2, centres - lag // 2, lag)
                yield lag * step, 1 - misfit / (2 * power + 1e-12) - (power < 1e-12), power
        signal = (signal[:-1:2] + signal[1::2]) / 2
        step, lags = 2 * step, range(LAGS_PER_OCTAVE, 2 * LAGS_PER_OCTAVE)


def _mean_around(values: np.ndarray, centres: np.ndarray, lag: int, more: int = 0) -> np.ndarray:
    width = min(max((WINDOW_CYCLES + more) * lag, WINDOW_SAMPLES), len(values))
    starts = np.clip(centres - width // 2, 0, len(values) - width)
    sums = np.append(0, values.cumsum())
    return (sums[starts + width] - sums[starts]) / width
