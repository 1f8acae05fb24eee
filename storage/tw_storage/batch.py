"""The unit of exchange between readers and stores."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

Progress = Callable[[int, int | None], None]
"""Called with the work done so far, and the total if it is known."""


@dataclass(frozen=True)
class SeriesBatch:
    """A batch of series with their metadata, as readers yield it and `append_series` takes it.

    Args:
        signal: The values (series, channel, time), float32 or float64, NaN past each length.
        channels: The name of each channel.
        length: The number of samples in each series.
        series_id: The id of each series, which must be unique within a store.
        label: The label of each series; the empty string means unlabelled.
        start: The real time of each series' first sample: float64, or datetime64[ns] in UTC.
        end: The real time of each series' last sample, in the dtype of `start`.
        timestamps: The time of each sample (series, time), in the dtype of `start`. It is needed
            only if samples are not evenly spaced.
        columns: Further metadata by name, with one value for each series.
        units: The unit of each channel that has one, by channel name.
    """

    signal: np.ndarray
    channels: tuple[str, ...]
    length: np.ndarray
    series_id: np.ndarray
    label: np.ndarray
    start: np.ndarray
    end: np.ndarray
    timestamps: np.ndarray | None = None
    columns: Mapping[str, np.ndarray] = field(default_factory=dict)
    units: Mapping[str, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.signal)
