"""Positions that an expert has marked on some series, such as the end of the T wave."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .collection import HOLD_OUT_FROM, Collection, is_held_out

SPARED_FROM = 150
LISTED_ROWS = 5


@dataclass(frozen=True)
class Marks:
    """The marked series of a collection."""

    names: tuple[str, ...]
    rows: np.ndarray
    series: list[np.ndarray]
    """(channel, time), without padding."""
    positions: np.ndarray
    """(series, mark), in each series' own samples. NaN is unmarked."""

    @classmethod
    def parse(cls, marks: Mapping[str, ArrayLike], collection: Collection) -> Marks | None:
        """Check and gather marks that are given as one position a series, under each name."""
        columns = {str(name): np.asarray(marks[name], dtype=float) for name in marks}
        for name, column in columns.items():
            if column.shape != (len(collection),):
                raise ValueError(
                    f"marks[{name!r}] has shape {column.shape}: give one position for each of the "
                    f"{len(collection):,} series, and NaN where it is unmarked."
                )
            if np.isnan(column).all():
                raise ValueError(f"No series has the mark {name!r}.")
        if not columns:
            return None
        table = np.stack(list(columns.values()), 1)
        rows = np.flatnonzero(~np.isnan(table).all(1))
        read = (collection.read(slice(row, row + 1)) for row in rows)
        series = [signal[0, :, : lengths[0]] for signal, lengths, _ in read]
        parsed = cls(tuple(columns), rows, series, table[rows])
        parsed._check()
        return parsed

    @property
    def last_samples(self) -> np.ndarray:
        return np.array([[max(1, one.shape[1] - 1)] for one in self.series])

    @property
    def fractions(self) -> np.ndarray:
        return (self.positions / self.last_samples).clip(0, 1)

    def take(self, chosen: np.ndarray) -> Marks:
        indices = np.arange(len(self.rows))[chosen]
        series = [self.series[index] for index in indices]
        return Marks(self.names, self.rows[indices], series, self.positions[indices])

    def split(self, n_series: int) -> tuple[Marks, Marks | None]:
        """The marks to train on, and a held-out tenth if there are enough."""
        spared = is_held_out(self.rows, max(n_series, HOLD_OUT_FROM))
        kept = self.take(~spared)
        if (
            len(self.rows) < SPARED_FROM
            or not spared.any()
            or np.isnan(kept.positions).all(0).any()
        ):
            return self, None
        return kept, self.take(spared)

    def places(self, warps: np.ndarray) -> dict[str, float]:
        """The median of where each mark falls on the template, given these series' `warps`."""
        times = np.linspace(0, 1, warps.shape[1])
        found = [np.interp(at, warp, times) for at, warp in zip(self.fractions, warps, strict=True)]
        return dict(zip(self.names, np.nanmedian(found, 0).tolist(), strict=True))

    def errors(self, located: Mapping[str, np.ndarray]) -> dict[str, float]:
        """The mean distance in samples from each mark to where it was `located`."""
        distances = zip(self.names, np.abs(self.positions.T - list(located.values())), strict=True)
        return {name: float(np.nanmean(d)) for name, d in distances if not np.isnan(d).all()}

    def _check(self) -> None:
        # Times that were rounded may put a mark just past an end.
        outside = (self.positions < -0.5) | (self.positions > self.last_samples + 0.5)
        for name, wrong in zip(self.names, outside.T, strict=True):
            if wrong.any():
                raise ValueError(
                    f"The mark {name!r} lies outside {self._describe(wrong)}. Positions count each "
                    "series' own samples from 0."
                )
        order = np.nanmedian(self.fractions, 0).argsort()
        usual = self.positions[:, order]
        disordered = (usual < np.fmax.accumulate(usual, 1)).sum(1) > 0
        if disordered.any():
            warnings.warn(
                f"The marks are out of their usual order ({', '.join(np.take(self.names, order))}) "
                f"in {self._describe(disordered)}.",
                stacklevel=4,
            )

    def _describe(self, chosen: np.ndarray) -> str:
        rows = self.rows[chosen]
        listed = ", ".join(map(str, rows[:LISTED_ROWS])) + ", …" * (len(rows) > LISTED_ROWS)
        return f"{len(rows):,} series (row{'s' * (len(rows) > 1)} {listed})"
