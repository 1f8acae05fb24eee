"""What ties the samples of some series to real time."""

from dataclasses import dataclass

import numpy as np

from ..curves import interpolate, invert


@dataclass(frozen=True)
class Clock:
    """Arguments and results have a row for each series.

    Elapsed time counts from a series' start: in seconds for dates, and otherwise in its own unit.
    """

    length: np.ndarray
    start: np.ndarray
    end: np.ndarray
    timestamps: np.ndarray | None = None
    """Missing for a series whose samples are evenly spaced."""

    @property
    def last_sample(self) -> np.ndarray:
        return np.maximum(self.length[:, None] - 1, 1)

    @property
    def duration(self) -> np.ndarray:
        return self._since_start(self.end[:, None])

    def elapsed(self, fraction: np.ndarray) -> np.ndarray:
        """The time at these fractions of the samples. Past an end it runs on at its mean pace."""
        even = fraction * self.duration
        if self.timestamps is None:
            return even
        inside = fraction.clip(0, 1)
        stamped = interpolate(self._since_start(self.timestamps), inside * self.last_sample)
        return np.where(np.isnan(stamped), even, stamped + (fraction - inside) * self.duration)

    def time(self, elapsed: np.ndarray) -> np.ndarray:
        dates = self.start.dtype.kind == "M"
        return self.start[:, None] + (
            (elapsed * 1e9).round().astype("m8[ns]") if dates else elapsed
        )

    def sample_at(self, times: np.ndarray) -> np.ndarray:
        elapsed, duration = self._since_start(times), self.duration
        even = elapsed / np.where(duration > 0, duration, np.nan) * self.last_sample
        if self.timestamps is None:
            return even
        stamps = self._since_start(self.timestamps)
        # Padding repeats the last time, which must still lead to the last sample.
        stamped = np.minimum(invert(np.fmax.accumulate(stamps, 1), elapsed), self.last_sample)
        return np.where(np.isnan(stamps[:, :1]), even, stamped)

    def _since_start(self, times: np.ndarray) -> np.ndarray:
        elapsed = times - self.start[:, None]
        return elapsed / np.timedelta64(1, "s") if elapsed.dtype.kind == "m" else elapsed
