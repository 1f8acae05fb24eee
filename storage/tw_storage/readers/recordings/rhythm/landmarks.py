"""Find the same point in each cycle: the steepest rise of the typical cycle.

Unlike a peak, it is well defined for plateaus and twin peaks, so it is the same for all subjects.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import correlate1d, gaussian_filter1d, uniform_filter1d
from scipy.signal import find_peaks

from .period import WINDOW_CYCLES, Periods, without_drift

CYCLE = 64
"""The signal is resampled to this many samples a cycle, whatever the local period."""
TAPER = np.hanning(CYCLE + 3)[1:-1]
LEAST_CORRELATION = 0.5
LEAST_HEIGHT = 0.15
"""The smallest amplitude that counts as a cycle, as a share of the typical cycle's."""


@dataclass(frozen=True)
class Paced:
    """A signal resampled so that every cycle is about equally long."""

    values: np.ndarray
    position: np.ndarray
    """The position of each value, in samples of the original signal."""
    is_active: np.ndarray

    @classmethod
    def of(cls, signal: np.ndarray, periods: Periods) -> Paced:
        samples = np.arange(len(signal))
        phase = np.cumsum(CYCLE / np.interp(samples, periods.at, periods.period))
        position = np.interp(np.arange(phase[0], phase[-1]), phase, samples)
        smooth = uniform_filter1d(signal, int(periods.typical / CYCLE) | 1)
        values = gaussian_filter1d(np.interp(position, samples, smooth), 1)
        repeats = np.bincount(position.searchsorted(periods.at), minlength=len(position) + 1)[:-1]
        nearby = uniform_filter1d(CYCLE * repeats, 2 * WINDOW_CYCLES * CYCLE, output=float)
        return cls(without_drift(without_drift(values, CYCLE), CYCLE), position, nearby > 0.4)

    def template(self) -> np.ndarray | None:
        """The typical cycle, with its steepest rise in the middle."""
        around = sliding_window_view(np.pad(self.values, CYCLE, "edge"), 2 * CYCLE + 1)
        middle = slice(CYCLE // 2, -CYCLE // 2)
        marks = self._peaks(_slope(self.values))
        for _ in range(3):
            if len(marks) < 2:
                return None
            typical = np.median(around[marks], axis=0)
            steepest = _slope(typical)[middle].argmax()
            template = typical[steepest : steepest + CYCLE + 1]
            marks, _ = self._matches(template)
        return template if len(marks) > 1 else None

    def landmarks(self, template: np.ndarray) -> np.ndarray:
        """The positions where the template matches, in samples of the original signal."""
        marks, height = self._matches(template)
        before, top, after = (height[marks + side] for side in (-1, 0, 1))
        exact = marks + (after - before) / (2 * (2 * top - before - after) + 1e-12)
        return np.interp(exact, np.arange(len(height)), self.position).round().astype(np.int64)

    def _matches(self, template: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The positions where the template matches, and its fitted amplitude at every sample."""
        weights = TAPER / TAPER.sum()
        shape = template - weights @ template
        power = weights @ shape**2
        height = correlate1d(self.values, weights * shape / power, mode="nearest")
        mean, square = (correlate1d(self.values**n, weights, mode="nearest") for n in (1, 2))
        fits = height**2 * power > LEAST_CORRELATION**2 * (square - mean**2)
        marks = self._peaks(height)
        return marks[fits[marks] & (height[marks] > LEAST_HEIGHT)], height

    def _peaks(self, values: np.ndarray) -> np.ndarray:
        peaks, _ = find_peaks(values, distance=0.6 * CYCLE)
        return peaks[self.is_active[peaks]]


def _slope(values: np.ndarray) -> np.ndarray:
    return gaussian_filter1d(values, 1, order=1)
