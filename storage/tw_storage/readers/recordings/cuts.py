"""The rows of recordings that become series."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from ..samples import Recordings, boundaries


class Grid(NamedTuple):
    """The samples of concatenated series that have more samples than the table has rows."""

    places: np.ndarray
    """The index of each row among the samples."""
    times: np.ndarray
    lengths: np.ndarray

    def spread(self, values: np.ndarray) -> np.ndarray:
        samples = np.full(len(self.times), np.nan, values.dtype)
        samples[self.places] = values
        return samples


@dataclass(frozen=True)
class Cuts:
    """Row ranges of a table that become series."""

    starts: np.ndarray
    stops: np.ndarray
    ids: list[str]
    needed_from: int
    """Rows from here on belong to series that the next chunk finishes."""
    anchors: np.ndarray | None = None
    """Each event's row, which gives its cycle's metadata. If None, metadata must be constant."""
    labels: np.ndarray | None = None
    columns: Mapping[str, np.ndarray] = field(default_factory=dict)
    grid: Grid | None = None


class Cutter(Protocol):
    @property
    def description(self) -> str: ...

    def cut(self, table: pa.Table, offset: int, final: bool) -> list[Cuts]:
        """Cut a chunk. `offset` rows of its first record came earlier; `final` marks the last."""


@dataclass
class Whole:
    """Each record is one series."""

    recordings: Recordings
    description: str = ""

    def cut(self, table: pa.Table, offset: int, final: bool) -> list[Cuts]:
        record = table["record"].to_numpy()
        edges = boundaries(record)[: None if final else -1]
        files, names = set(self.recordings.files), self.recordings.names
        ids = list(map(names.__getitem__, record[edges[:-1]].tolist()))
        if not files.isdisjoint(ids):
            ids = [f"{name}:0" if name in files else name for name in ids]
        return [Cuts(edges[:-1], edges[1:], ids, edges[-1])]
