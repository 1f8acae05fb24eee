"""Rows that are samples, as in a long table or a continuous recording."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pyarrow as pa

from .cells import Column, to_text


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
class Recordings:
    """Samples in order of record, then time. A record is one id's rows, or one file's."""

    like: Samples
    """Any part of them, for the channels and the layout."""
    names: Sequence[str]
    files: Sequence[str]
    chunks: Iterator[pa.Table]
    """Tables as in `Samples`, with indices `record` into the names and `file` into the files."""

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


def joined(tables: Sequence[pa.Table]) -> pa.Table:
    """Files may differ in their user columns. One whose types clash becomes text."""
    try:
        return pa.concat_tables(tables, promote_options="permissive")
    except (pa.ArrowTypeError, pa.ArrowInvalid):
        types = {(field.name, field.type) for table in tables for field in table.schema}
        count = Counter(name for name, _ in types if name.startswith("fact:"))
        clashing = {name for name in count if count[name] > 1}
        spelled = [
            pa.table({n: to_text(t[n]) if n in clashing else t[n] for n in t.column_names})
            for t in tables
        ]
        return pa.concat_tables(spelled, promote_options="permissive")
