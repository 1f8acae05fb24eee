"""Real series whose features experts marked, and the error in placing those marks."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from tw_model.loops import observed_lengths

from .dtw import stretch

# The file, the channels used, and the milliseconds in a sample.
SETS = {
    "LUDB, lead II": ("ludb", slice(1, 2), 4),
    "LUDB, 12 leads": ("ludb", slice(None), 4),
    "QTDB": ("qtdb", slice(None), 4),
    "gait": ("gait", slice(None), 10),
    "nylon": ("nylon", slice(None), np.nan),
}


@dataclass(frozen=True)
class Marked:
    signal: np.ndarray
    names: list[str]
    marks: np.ndarray
    """(series, mark), in each series' own samples."""

    @property
    def lengths(self) -> np.ndarray:
        return observed_lengths(self.signal)

    def take(self, rows: np.ndarray | slice) -> Self:
        return replace(self, signal=self.signal[rows], marks=self.marks[rows])

    def with_marks(self) -> Self:
        return self.take(np.isfinite(self.marks).any(1))

    def stretched(self, length: int) -> np.ndarray:
        """(series, time, channel), as the peers take them."""
        series = zip(self.signal, self.lengths, strict=True)
        return stretch([one[:, :n] for one, n in series], length)

    def places(self, warps: np.ndarray) -> np.ndarray:
        """The median of where each mark falls on the template."""
        fractions = self.marks / (self.lengths[:, None] - 1)
        times = np.linspace(0, 1, warps.shape[1])
        found = [np.interp(at, warp, times) for at, warp in zip(fractions, warps, strict=True)]
        return np.nanmedian(found, 0)

    def carry(self, places: np.ndarray, warps: np.ndarray) -> np.ndarray:
        """(series, mark): the samples that these places on the template correspond to."""
        times = np.linspace(0, 1, warps.shape[1])
        return np.stack([np.interp(places, times, w) for w in warps]) * (self.lengths[:, None] - 1)

    def error(self, found: np.ndarray) -> float:
        """The mean distance for each kind of mark, then the mean over kinds."""
        return float(np.nanmean(np.abs(found - self.marks), 0).mean())


def load(data: Path, name: str) -> tuple[Marked, Marked]:
    """The training rows, and the rows of other subjects."""
    file, channels, _ = SETS[name]
    with np.load(data / "marked" / f"{file}.npz") as arrays:
        names = [key for key in arrays if key.startswith("mark_")]
        marks = np.stack([arrays[key] for key in names], 1).astype(float)
        whole = Marked(arrays["signal"][:, channels].astype(np.float32), names, marks)
        return whole.take(arrays["train"]), whole.take(~arrays["train"])
