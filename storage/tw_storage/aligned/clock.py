"""What ties the samples of some series to real time."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..curves import interpolate, invert
from ..spacing import since


def rows_by_sample(attrs: Mapping[str, Any], rows: int) -> int:
    """How many of a store's first rows were aligned without regard to their timestamps."""
    return attrs.get("rows_by_sample", rows if attrs.get("irregular") else 0)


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
    by_sample: np.ndarray | bool = False
    """Whether a series' warp counts fractions of its samples, and not of its duration."""

    @property
    def last_sample(self) -> np.ndarray:
        return np.maximum(self.length[:, None] - 1, 1)

    @property
    def duration(self) -> np.ndarray:
        return self._since_start(self.end[:, None])

    def elapsed(self, fraction: np.ndarray) -> np.ndarray:
        """The time at these values of a warp. Past an end it runs on at its mean pace."""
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
        """The fractional sample at these values of a warp."""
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
        # Padding repeats the last time, which must still lead to the last sample.
        stamps = np.fmax.accumulate(self._since_start(self.timestamps), 1)
        return np.minimum(invert(stamps, elapsed), self.last_sample)

    def _since_start(self, times: np.ndarray) -> np.ndarray:
        return since(times, self.start[:, None])
