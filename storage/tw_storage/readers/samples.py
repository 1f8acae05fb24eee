"""Rows that are samples, as in a long table or a continuous recording."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, TypeAlias

import numpy as np
import pyarrow as pa

Column: TypeAlias = pa.Array | pa.ChunkedArray


@dataclass(frozen=True)
class Samples:
    """Some rows of one file, in any order."""

    LABEL: ClassVar[str] = ""
    """The label's name among the facts, which no user column has."""

    file: str
    layout: str
    channels: tuple[str, ...]
    timed: bool
    """If not, the row number stands in for the time."""
    table: pa.Table
    """`row`, `time`, perhaps `wall` (local time), each `channel:NAME` and each `fact:NAME`."""
    ids: Column | None = None
    """The id of each run of rows, or None if the whole file is one series."""
    id_rows: np.ndarray | int = 1
    """The length of each run."""

    @classmethod
    def of(
        cls,
        file: str,
        layout: str,
        channels: Mapping[str, np.ndarray],
        rows: np.ndarray,
        time: np.ndarray | None = None,
        wall: np.ndarray | None = None,
        facts: Mapping[str, Column] | None = None,
    ) -> "Samples":
        columns = {"row": rows, "time": rows.astype(np.float64) if time is None else time}
        columns |= {} if wall is None else {"wall": wall}
        columns |= {f"channel:{name}": values for name, values in channels.items()}
        columns |= {f"fact:{name}": values for name, values in (facts or {}).items()}
        return cls(file, layout, tuple(channels), time is not None, pa.table(columns))


@dataclass(frozen=True)
class Events:
    """The events of one record, in order."""

    at: np.ndarray
    in_samples: bool
    """Whether `at` counts samples from 0, or is in the recording's own time."""
    labels: np.ndarray | None = None
    columns: Mapping[str, np.ndarray] = field(default_factory=dict)


@dataclass(frozen=True)
class Recordings:
    """Samples in order of record, then time. A record is one id's rows, or one file's."""

    like: Samples
    """Any part of them, for the channels and the layout."""
    names: Sequence[str]
    files: Sequence[str]
    chunks: Iterator[pa.Table]
    """Tables as in `Samples`, with indices `record` into the names and `file` into the files."""
    events: Mapping[str, Events] | None = None
    """Those that the format itself marks."""
    window: tuple[float, float] | None = None

    @classmethod
    def of_one(cls, first: Samples, rest: Iterator[Samples]) -> "Recordings":
        """One recording whose parts come in order."""

        def chunks() -> Iterator[pa.Table]:
            yield numbered(first.table, 0, 0)
            yield from (numbered(samples.table, 0, 0) for samples in rest)

        return cls(first, [first.file], [first.file], chunks())


def numbered(table: pa.Table, record: np.ndarray | int, file: int) -> pa.Table:
    for name, index in {"record": record, "file": file}.items():
        table = table.append_column(
            name, pa.array(np.broadcast_to(np.asarray(index, np.int32), len(table)))
        )
    return table
