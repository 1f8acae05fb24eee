"""Whole records of a long table, without all that their rows only repeat."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa


@dataclass(frozen=True)
class Pack:
    """Each record is consecutive rows of one file, in order of time and with the same metadata."""

    heads: pa.Table
    """The first row of each record, with its `record` and `file`."""
    lengths: np.ndarray
    channels: Mapping[str, np.ndarray]
    """By column, with the records end to end."""
    time: np.ndarray
    """Those of all rows, or of one record if all have the same."""

    @property
    def starts(self) -> np.ndarray:
        return self.lengths.cumsum() - self.lengths

    @property
    def shares_times(self) -> bool:
        return len(self.time) == self.lengths[0]

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in (self.heads, self.time, *self.channels.values()))

    def rows(self) -> pa.Table:
        """The table that it was made of."""
        heads = self.heads.take(np.repeat(np.arange(len(self.lengths)), self.lengths))
        within = np.arange(len(heads)) - np.repeat(self.starts, self.lengths)
        time = np.tile(self.time, len(heads) // len(self.time))
        own = {"row": heads["row"].to_numpy() + within, "time": time, **self.channels}
        return pa.table({name: own.get(name, heads[name]) for name in heads.column_names})
