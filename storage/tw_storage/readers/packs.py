"""A compact form of a long table's records, which stores repeated values only once."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa


@dataclass(frozen=True)
class Pack:
    """Whole records, each from consecutive rows of one file, sorted and with constant metadata."""

    heads: pa.Table
    """The first row of each record, with its `record` and `file`."""
    lengths: np.ndarray
    channels: Mapping[str, np.ndarray]
    """The samples of each channel, by column name, with the records concatenated."""
    time: np.ndarray
    """The times of all rows, or of just one record if all records have the same times."""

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
        """Expand the pack into the table that it was made from."""
        heads = self.heads.take(np.repeat(np.arange(len(self.lengths)), self.lengths))
        within = np.arange(len(heads)) - np.repeat(self.starts, self.lengths)
        time = np.tile(self.time, len(heads) // len(self.time))
        own = {"row": heads["row"].to_numpy() + within, "time": time, **self.channels}
        return pa.table({name: own.get(name, heads[name]) for name in heads.column_names})
