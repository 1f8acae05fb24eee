"""The types of a table's time and user columns, settled once so that all its blocks agree."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...errors import InputError
from .. import names
from .cells import NUMBER, Cells, Column, is_text, kind_of, present, share_matching, to_text
from .times import CLOCK, ISO, has_offset, spelling_of, to_dates, to_times, to_wall_clock

COMPACT_DATE = r"^(19|20)\d\d[01]\d[0-3]\d$"
CODE = r"^(0\d|\d{16})"
"""Digits to keep as text: as numbers, 007 would lose its zeros and a long serial its precision."""

Block = Callable[[], Cells]
"""A task that reads some rows, and can run on any worker."""


@dataclass(frozen=True)
class Table:
    """What a table format provides."""

    name: str
    blocks: Callable[[], Iterator[Block]]
    rows: int | None = None
    """An estimate of the number of rows."""
    header: bool = True
    ucr: bool = False
    """Whether, without a header, the first column is the label by convention."""
    is_recording: bool = False
    """Whether the format or its header shows that rows are samples."""
    units: Mapping[str, str] = field(default_factory=dict)
    rate: float | None = None
    """The sampling rate, if the header gives it."""
    spelling: str = ""
    """What is unusual about the file's dialect, for the summary."""


@dataclass(frozen=True)
class Columns:
    times: dict[str, str | None]
    """The columns that make up the time, each with its format, or None if it needs no parsing."""
    types: dict[str, str]
    """For each user column: 'text', 'number', 'native', or the format of its dates."""
    has_offset: bool = False
    frames: tuple[int, float] | None = None
    """The sub-frames per frame and their rate, if time is given as a frame and a sub-frame."""

    @classmethod
    def of(
        cls,
        table: Table,
        first: Cells,
        time: Sequence[str],
        others: Sequence[str],
        time_format: str | None,
    ) -> Columns:
        def spelling(name: str) -> str:
            later = (block().table[name] for block in islice(table.blocks(), 1, None))
            return spelling_of(chain([first.table[name]], later), f"{table.name}, column {name}")

        def time_spelling(name: str) -> str | None:
            column = first.table[name]
            if time_format and name == time[0]:
                return time_format
            if is_text(column) and share_matching(column[:200], COMPACT_DATE) == 1:
                return "%Y%m%d" if names.plain(name) == "date" else None
            return spelling(name) if is_text(column) and kind_of(column[:200]) != "number" else None

        types = {name: _type_of(first.column(name), time_format) for name in others}
        frames = None
        if time and names.plain(time[-1]) == names.SUB_FRAME:
            count = int(np.nanmax(first.numbers(time[-1:]))) + 1
            frames = count, table.rate or count
        offset = any(has_offset(first.table[name]) for name in time)
        return cls({name: time_spelling(name) for name in time}, types, offset, frames)

    def time(self, cells: Cells, wall: bool = False, may_lack: bool = False) -> np.ndarray:
        """Each row's time. Dates are in UTC, or in local time with `wall`."""
        parts = []
        for name, spelling in self.times.items():
            convert = (
                partial(to_wall_clock, spelling=spelling)
                if wall
                else partial(to_times, spelling=spelling, decimal=cells.decimal)
            )
            years = " from 1678 to 2261" if kind_of(cells.table[name][:200]) == "time" else ""
            expected = f"understood as a time{years}; --time-format says how times are spelled"
            parts.append(cells.converted(cells.table[name], convert, [name], expected))
            if not (may_lack or (known := np.isfinite(parts[-1])).all()):
                raise cells.error(int(known.argmin()), f"has no time in column {name}")
        if len(parts) == 1:
            return parts[0]
        if self.frames:
            (frame, sub_frame), (count, rate) = parts, self.frames
            return ((frame - 1) * count + sub_frame) / rate
        date, clock = parts
        return date + np.round(clock * 1e9).astype("timedelta64[ns]")

    def others(self, cells: Cells) -> dict[str, Column]:
        return {name: _convert(cells, name, kind) for name, kind in self.types.items()}


def _type_of(column: Column, time_format: str | None) -> str:
    if not is_text(column):
        return "native"
    cells = pc.unique(present(column)).drop_null()
    if kind_of(cells) == "time":
        try:
            spelling = time_format or spelling_of([cells], "")
            to_dates(cells, spelling)
        except InputError, ValueError:
            return "text"
        return "text" if spelling == CLOCK else spelling
    is_code = share_matching(cells, CODE) > 0
    return "number" if share_matching(cells, NUMBER.pattern) == 1 and not is_code else "text"


def _convert(cells: Cells, name: str, kind: str) -> Column:
    column = cells.table[name]
    if kind == "text":
        return to_text(column)
    if kind == "number":
        with suppress(pa.ArrowInvalid):
            return pc.ascii_trim_whitespace(column).cast(pa.int64())
        return pa.array(cells.numbers([name])[0])
    if kind != "native":
        convert = partial(to_dates, spelling=kind)
        expected = "a date" if kind == ISO else f"a date like {kind}"
        return pa.array(cells.converted(column, convert, [name], expected))
    if pa.types.is_nested(column.type):
        raise InputError(f"{cells.file}: column {name} is nested; leave it to --ignore-columns")
    if pa.types.is_temporal(column.type):
        return pa.array(to_dates(column, None))
    if kind_of(column) == "number":
        exact = pa.types.is_integer(column.type) and not column.null_count
        return column if exact else pa.array(cells.numbers([name])[0])
    return column if pa.types.is_boolean(column.type) and not column.null_count else to_text(column)
