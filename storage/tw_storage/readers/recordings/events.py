"""The table of events at which recordings are cut."""

import posixpath
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from ...errors import InputError
from ...options import ReadOptions
from .. import names
from ..discovery import find_file
from ..registry import module_of
from ..samples import Events, Recordings, boundaries
from ..tables.cells import Cells
from ..tables.column_types import Columns, Table
from ..tables.joining import joined
from .tidying import to_utc

SAMPLE = ("sample", "samples", "sample_index", "position", "index", "frame", "start_sample")
TIME = ("onset", "start", "start_time", "event_time", "begin", "t_start", "from")
END = ("end", "end_time", "stop", "stop_time", "t_end", "finish", "to")
END_SAMPLE = ("end_sample", "stop_sample")
LABEL = (*names.LABEL, "symbol", "type", "event", "event_type", "trial_type")
SECONDS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1, "sec": 1, "min": 60, "h": 3600}
RECORD = ("record", "recording", "file", "filename", "source")


def read_event_table(location: str, options: ReadOptions) -> tuple[Table, Cells]:
    """Read a small table with a header into memory."""
    file = find_file(location)
    if file.format not in ("delimited", "parquet", "excel"):
        raise InputError(f"{file.name}: events must be in a CSV, TSV, Excel or Parquet table")
    table = module_of(file.format, file.name).open_table(
        file, replace(options, header=True, sheet=None)
    )
    blocks = [cells for block in table.blocks() if len(cells := block())]
    if not blocks:
        raise InputError(f"{file.name}: has no events")
    rows = np.concatenate([cells.rows for cells in blocks])
    return table, replace(blocks[0], table=joined([cells.table for cells in blocks]), rows=rows)


def placing_columns(cells: Cells) -> tuple[list[str], str | None]:
    """The names of the time columns (one, or a date and a time of day) and the sample column."""
    header = cells.table.column_names
    sample, date = names.first_named(header, SAMPLE), names.first_named(header, ["date"])
    times = (name for name in header if names.is_time(name) and name not in (sample, date))
    time = _named(header, TIME) or next(times, date)
    if date and time and cells.is_clock(time):
        return [date, time], sample
    return [time] if time else [], sample


def read_events(location: str, recordings: Recordings, options: ReadOptions) -> dict[str, Events]:
    """The events of each record that has some."""
    if (file := find_file(location)).format == "edf":
        return dict.fromkeys(recordings.names, module_of("edf", file.name).read_annotations(file))
    table, cells = read_event_table(location, options)
    cells = _without_repeats(cells)
    record = _record_columns(cells.table.column_names, recordings, options)
    events = _events(table, cells, record, recordings.like.timed, options)

    owner = np.asarray(cells.ids(record) or pa.repeat(recordings.names[0], len(cells)))
    order = np.lexsort((events.at, np.unique(owner, return_inverse=True)[1]))
    twice = (events.at[order][1:] == events.at[order][:-1]) & (
        owner[order][1:] == owner[order][:-1]
    )
    if twice.any() and events.until is None and not options.event:
        raise cells.error(order[twice.argmax() + 1], "duplicate event at this time")
    groups = np.split(order, boundaries(owner[order])[1:-1])
    by_owner = {owner[own[0]]: events[own] for own in groups}
    if not record:
        return dict.fromkeys(recordings.names, *by_owner.values())
    return {
        name: by_owner[alias]
        for name in recordings.names
        for alias in (name.rpartition(":")[2], _stem(name), name)
        if alias in by_owner
    }


def _events(
    table: Table, cells: Cells, record: list[str], is_timed: bool, options: ReadOptions
) -> Events:
    """The table's events, in the order of its rows."""
    header = cells.table.column_names
    time, sample = placing_columns(cells)
    by_sample = sample is not None and not (time and is_timed)
    placing = [sample] if sample and by_sample else time
    if not placing:
        raise InputError(f"{table.name}: needs a column 'time' or 'sample' that places each event")
    # If the recording has no times, a 'start' or 'begin' column must count samples.
    by_sample |= not is_timed and _named(placing, ("start", "begin")) is not None
    label = names.first_named(header, LABEL)
    others = [n for n in header if n not in (*placing, label, *record) and not names.is_index(n)]
    columns = Columns.of(table, cells, placing, others, options.time_format)
    at = columns.time(cells)
    until = _ends(table, cells, placing, at, options.time_format)
    if by_sample:
        if (fraction := at % 1 != 0).any():
            raise cells.error(fraction.argmax(), f"{placing[0]} is not a whole number")
        at = at.astype(np.int64)
    elif options.timezone and at.dtype.kind == "M" and not columns.has_offset:
        at = to_utc(at, options.timezone)
        until = None if until is None else to_utc(until, options.timezone)
    labels = np.asarray(cells.text(label)) if label else None
    metadata = {name: np.asarray(column) for name, column in columns.others(cells).items()}
    return Events(at, by_sample, labels, metadata, until)


def _ends(
    table: Table,
    cells: Cells,
    placing: list[str],
    at: np.ndarray,
    time_format: str | None,
) -> np.ndarray | None:
    """Each event's end, from a column of ends or durations. Missing if its duration is zero."""
    header = cells.table.column_names
    # Beside both a time and a sample, as in BIDS, an end or a duration is a time.
    time, sample = placing_columns(cells)
    is_same_unit = placing == time or not time
    end = _named(header, END_SAMPLE * (placing == [sample]) + END * is_same_unit)
    duration = _named(header, ["duration"]) if is_same_unit else None
    if end and cells.is_filled(end):
        columns = [*placing[:-1], end] if cells.is_clock(end) else [end]
        until = Columns.of(table, cells, columns, [], time_format).time(cells, may_lack=True)
        if until.dtype.kind != at.dtype.kind:
            raise InputError(f"{table.name}: {end} is not of the same kind as {placing[-1]}")
    elif duration and cells.is_filled(duration):
        lasting = Columns.of(table, cells, [duration], [], None).time(cells, may_lack=True)
        unit = _seconds_in(duration)
        if at.dtype.kind == "M":
            until = at + pd.to_timedelta(lasting * (unit or 1), "s").to_numpy()
        else:
            until = at + lasting * (unit / (_seconds_in(placing[-1]) or 1) if unit else 1)
    else:
        return None
    if (backwards := until < at).any():
        raise cells.error(int(backwards.argmax()), "the event ends before it starts")
    return pd.Series(until).where(until > at).to_numpy()


def _named(header: Sequence[str], wanted: Sequence[str]) -> str | None:
    """The first column with a wanted name, ignoring a unit as in 'End (s)'."""
    bare = {names.TIME_UNIT.sub("", names.plain(name)): name for name in header}
    return next((bare[name] for name in wanted if name in bare), None)


def _seconds_in(name: str) -> float | None:
    """The number of seconds in the unit that ends a column's name, if there is one."""
    return SECONDS.get(names.plain(name).rpartition("_")[2])


def _without_repeats(cells: Cells) -> Cells:
    plain = [n for n in cells.table.column_names if not pa.types.is_nested(cells.table[n].type)]
    is_first = ~cells.table.select(plain).to_pandas().duplicated().to_numpy()
    return replace(cells, table=cells.table.filter(is_first), rows=cells.rows[is_first])


def _record_columns(
    header: Sequence[str], recordings: Recordings, options: ReadOptions
) -> list[str]:
    """The columns that say which record an event belongs to."""
    if options.id_column and all(name in header for name in options.id_column):
        return list(options.id_column)
    named = names.first_named(header, RECORD)
    if not named and recordings.like.ids is not None:
        named = next(
            (n for n in header if names.is_entity(n) and names.plain(n) != "event_id"), None
        )
    return [named] if named else []


def _stem(name: str) -> str:
    return posixpath.splitext(posixpath.basename(name))[0]
