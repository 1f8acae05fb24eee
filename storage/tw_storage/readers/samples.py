"""Rows that are samples, as in a long table or a continuous recording."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import ClassVar

import numpy as np
import pyarrow as pa

from ..errors import InputError
from .packs import Pack

type Column = pa.Array | pa.ChunkedArray
Chunks = Callable[[], Iterator[pa.Table]]
"""Reads the rows from their start each time that it is called."""


@dataclass(frozen=True)
class Samples:
    """Some rows of one file, in any order."""

    LABEL: ClassVar[str] = ""
    """The label's key in the metadata. No user column can have this name."""

    file: str
    layout: str
    channels: tuple[str, ...]
    timed: bool
    """Whether the rows have times. If not, the row number stands in for the time."""
    table: pa.Table
    """`row`, `time`, perhaps `wall` (local time), each `channel:NAME` and each `meta:NAME`.

    Where a row holds one reading of one channel, `tag` names it and `value` holds the reading.
    """
    units: Mapping[str, str] = field(default_factory=dict)
    ids: pa.DictionaryArray | None = None
    """The id of each run of rows, or None if the whole file is one series."""
    id_rows: np.ndarray | int = 1
    """The length of each run."""
    has_offset: bool = False
    """Whether dates came with their offset from UTC."""
    doubtful: tuple[str, ...] = ()
    """Channels that become user columns, as an age does, if they are constant in each series."""

    @classmethod
    def of(
        cls,
        file: str,
        layout: str,
        channels: Mapping[str, np.ndarray],
        rows: np.ndarray,
        time: np.ndarray | None = None,
        units: Mapping[str, str] | None = None,
    ) -> Samples:
        columns = {"row": rows, "time": rows.astype(np.float64) if time is None else time}
        columns |= {f"channel:{name}": values for name, values in channels.items()}
        return cls(file, layout, tuple(channels), time is not None, pa.table(columns), units or {})

    @property
    def is_dated(self) -> bool:
        return pa.types.is_timestamp(self.table["time"].type)

    @property
    def is_tagged(self) -> bool:
        return self.table.schema.get_field_index("tag") >= 0

    def by_column(self) -> Samples:
        """The same samples, with each channel as a series of its own."""
        units = {self.units.get(name, "") for name in self.channels} - {""}
        if len(units) > 1:
            raise InputError(
                f"{self.file}: its columns are in {' and '.join(sorted(units))}, so they are "
                "no series of one kind; choose some with --signal, or give --layout long"
            )
        columns = [f"channel:{name}" for name in self.channels]
        table = pa.concat_tables([self.table.drop_columns(columns)] * len(columns))
        values = np.concatenate([self.table[name].to_numpy() for name in columns])
        if self.ids is not None:
            ids = [f"{own}/{name}" for name in self.channels for own in self.ids.to_pylist()]
        else:
            # A dated column continues in the next file, so only undated ids include the file.
            ids = [name if self.is_dated else f"{self.file}:{name}" for name in self.channels]
        return replace(
            self,
            channels=("0",),
            table=table.append_column("channel:0", pa.array(values)),
            units={"0": units.pop()} if units else {},
            ids=pa.array(ids).dictionary_encode(),
            id_rows=len(self.table) if self.ids is None else np.tile(self.id_rows, len(columns)),
        )


@dataclass(frozen=True)
class Events:
    """The events of one record, in order."""

    at: np.ndarray
    in_samples: bool
    """Whether `at` counts samples from 0, or is in the recording's own time."""
    labels: np.ndarray | None = None
    columns: Mapping[str, np.ndarray] = field(default_factory=dict)
    until: np.ndarray | None = None
    """Where each event ends, or a missing value. It may be float where `at` is integer."""

    def __len__(self) -> int:
        return len(self.at)

    def __getitem__(self, some: np.ndarray) -> Events:
        return Events(
            self.at[some],
            self.in_samples,
            None if self.labels is None else self.labels[some],
            {name: column[some] for name, column in self.columns.items()},
            None if self.until is None else self.until[some],
        )

    def in_order(self) -> Events:
        return self[np.argsort(self.at, kind="stable")]


@dataclass(frozen=True)
class Recordings:
    """Samples in order of record, then time. A record is one id's rows, or one file's."""

    like: Samples
    """A representative part, which gives the channels and the layout."""
    names: Sequence[str]
    files: Sequence[str]
    chunks: Chunks
    """Tables as in `Samples`, with indices `record` into the names and `file` into the files."""
    events: Events | None = None
    """The events that are annotated in the file itself, for a single record."""
    are_beats: bool = False
    """Whether those events are heartbeats, at which a recording is cut by default."""
    counts: Counter[str] = field(default_factory=Counter)
    """Counts to report in the summary, such as rows that were left out."""
    is_sampled: bool = False
    """Whether an instrument's rate gave the times, so that they are even and none is repeated."""
    packs: Callable[[], Iterator[Pack]] | None = None
    """The same rows as packs, if the input listed one whole record after another."""

    @classmethod
    def of_one(cls, parts: Callable[[], Iterator[Samples]]) -> Recordings:
        """One recording whose parts come in order."""
        first = next(parts())
        like = replace(first, table=first.table.schema.empty_table())

        def chunks() -> Iterator[pa.Table]:
            return (numbered(samples.table, 0, 0) for samples in parts())

        return cls(like, [like.file], [like.file], chunks)

    def where(self, table: pa.Table, row: int) -> str:
        return f"{self.files[table['file'][row].as_py()]}, row {table['row'][row]}"


def numbered(table: pa.Table, record: np.ndarray | int, file: np.ndarray | int) -> pa.Table:
    for name, index in {"record": record, "file": file}.items():
        table = table.append_column(
            name, pa.array(np.broadcast_to(np.asarray(index, np.int32), len(table)))
        )
    return table


def with_column(table: pa.Table, name: str, values: np.ndarray | Column) -> pa.Table:
    column = pa.array(values) if isinstance(values, np.ndarray) else values
    if name not in table.column_names:
        return table.append_column(name, column)
    return table.set_column(table.column_names.index(name), name, column)


def boundaries(*keys: np.ndarray) -> np.ndarray:
    """Where each run of equal keys starts, and the end of the last."""
    changes = reduce(np.logical_or, (key[1:] != key[:-1] for key in keys))
    return np.concatenate([[0], np.flatnonzero(changes) + 1, [len(keys[0])]])
