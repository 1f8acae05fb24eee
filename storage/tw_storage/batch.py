"""The unit of exchange between readers and stores."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

Progress = Callable[[int, int | None], None]
"""Called with the work done so far, and the total if it is known."""


@dataclass(frozen=True)
class SeriesBatch:
    """A few series with everything that is known about each."""

    signal: np.ndarray
    """(series, channel, time), float32 or float64, NaN past each length."""
    channels: tuple[str, ...]
    length: np.ndarray
    series_id: np.ndarray
    label: np.ndarray
    """The empty string is unlabelled."""
    start: np.ndarray
    """The real time of the first sample: float64, or datetime64[ns] in UTC."""
    end: np.ndarray
    timestamps: np.ndarray | None = None
    """(series, time) in the type of `start`, where samples are not evenly spaced."""
    columns: Mapping[str, np.ndarray] = field(default_factory=dict)
    units: Mapping[str, str] = field(default_factory=dict)
    """The unit of each channel that has one."""

    def __len__(self) -> int:
        return len(self.signal)
