"""Convert between warp values, sample positions and real time."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..curves import interpolate, invert
from ..spacing import since


def rows_by_sample(attrs: Mapping[str, Any], rows: int) -> int:
    """The number of leading rows in a store that were aligned ignoring their timestamps."""
    return attrs.get("rows_by_sample", rows if attrs.get("irregular") else 0)


@dataclass(frozen=True)
class Clock:
    """The time axes of a batch of series. Arguments and results have a row for each series.

    Elapsed time is measured from a series' start: in seconds for dates, else in the times' unit.
    """

    length: np.ndarray
    start: np.ndarray
    end: np.ndarray
    timestamps: np.ndarray | None = None
    """The time of each sample; NaN or NaT for a series whose samples are evenly spaced."""
    by_sample: np.ndarray | bool = False
    """Whether a series' warp counts fractions of its samples, and not of its duration."""

    @property
    def last_sample(self) -> np.ndarray:
        return np.maximum(self.length[:, None] - 1, 1)

    @property
    def duration(self) -> np.ndarray:
        return self._since_start(self.end[:, None])

    def elapsed(self, fraction: np.ndarray) -> np.ndarray:
        """The elapsed time at these warp values, extrapolated at the mean rate outside 0 to 1."""
        even = fraction * self.duration
        if self.timestamps is None or not np.any(self.by_sample):
            return even
        inside = fraction.clip(0, 1)
        stamped = interpolate(self._since_start(self.timestamps), inside * self.last_sample)
        return np.where(self._counts_samples, stamped + (fraction - inside) * self.duration, even)

    def time(self, elapsed: np.ndarray) -> np.ndarray:
        dates = self.start.dtype.kind == "M"
        return self.start[:, None] + (
            (elapsed * 1e9).round().astype("m8[ns]") if dates else elapsed
        )

    def sample(self, fraction: np.ndarray) -> np.ndarray:
        """The fractional sample positions at these warp values."""
        even = fraction * self.last_sample
        if self.timestamps is None:
            return even
        stamped = self._sample_at(self.elapsed(fraction))
        return np.where(self._counts_samples | np.isnan(stamped), even, stamped)

    def fraction_at_time(self, times: np.ndarray) -> np.ndarray:
        elapsed = self._since_start(times)
        even = elapsed / np.where(self.duration > 0, self.duration, np.nan)
        if self.timestamps is None:
            return even
        return np.where(self._counts_samples, self._sample_at(elapsed) / self.last_sample, even)

    def fraction_at_sample(self, sample: np.ndarray) -> np.ndarray:
        even = sample / self.last_sample
        if self.timestamps is None:
            return even
        elapsed = interpolate(self._since_start(self.timestamps), sample)
        stamped = elapsed / np.where(self.duration > 0, self.duration, np.nan)
        return np.where(self._counts_samples | np.isnan(stamped), even, stamped)

    @property
    def _counts_samples(self) -> np.ndarray:
        assert self.timestamps is not None
        return (self.by_sample & ~np.isnan(self.timestamps[:, 0]))[:, None]

    def _sample_at(self, elapsed: np.ndarray) -> np.ndarray:
        assert self.timestamps is not None
        # The padding is filled with the last timestamp, so clip positions to the last real sample.
        stamps = np.fmax.accumulate(self._since_start(self.timestamps), 1)
        return np.minimum(invert(stamps, elapsed), self.last_sample)

    def _since_start(self, times: np.ndarray) -> np.ndarray:
        return since(times, self.start[:, None])
