"""The table of events at which recordings are cut."""

import posixpath
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from ...errors import InputError
from ...options import ReadOptions
from .. import names
from ..discovery import find_file
from ..formats import delimited, parquet
from ..samples import Events, Recordings
from ..tables.cells import Cells
from ..tables.columns import Columns, Table
from ..tables.joining import joined
from .cycles import boundaries

SAMPLE = ("sample", "samples", "sample_index", "position", "index", "frame")
TIME = ("onset", "start", "start_time", "event_time")
LABEL = (*names.LABEL, "symbol", "type", "event", "event_type", "trial_type")
RECORD = ("record", "recording", "file", "filename", "source")


def read_event_table(location: str, options: ReadOptions) -> tuple[Table, Cells]:
    """A small table with a header, all in memory."""
    file = find_file(location, options)
    if file.format not in ("delimited", "parquet"):
        raise InputError(f"{file.name}: events must be in a CSV, TSV or Parquet table")
    module = delimited if file.format == "delimited" else parquet
    table = module.open_table(file, replace(options, header=True))
    blocks = [cells for block in table.blocks() if len(cells := block())]
    if not blocks:
        raise InputError(f"{file.name}: has no events")
    rows = np.concatenate([cells.rows for cells in blocks])
    return table, replace(blocks[0], table=joined([cells.table for cells in blocks]), rows=rows)


def placing_columns(cells: Cells) -> tuple[list[str], str | None]:
    """The columns that give each event's time, which may be a date and a clock, and its sample."""
    header = cells.table.column_names
    sample, date = names.first_named(header, SAMPLE), names.first_named(header, ["date"])
    times = (name for name in header if names.is_time(name) and name not in (sample, date))
    time = names.first_named(header, TIME) or next(times, date)
    if date and time and cells.is_clock(time):
        return [date, time], sample
    return [time] if time else [], sample


def read_events(location: str, recordings: Recordings, options: ReadOptions) -> dict[str, Events]:
    """The events of each record that has some."""
    table, cells = read_event_table(location, options)
    header = cells.table.column_names

    time, sample = placing_columns(cells)
    by_sample = sample is not None and not (time and recordings.like.timed)
    placing = [sample] if sample and by_sample else time
    if not placing:
        raise InputError(f"{table.name}: needs a column 'time' or 'sample' that places each event")
    label = names.first_named(header, LABEL)
    record = _record_columns(header, recordings, options)
    others = [n for n in header if n not in (*placing, label, *record) and not names.is_index(n)]
    columns = Columns.of(table, cells, placing, others, options)
    at = columns.time(cells)
    if by_sample:
        if (fraction := at % 1 != 0).any():
            raise cells.error(fraction.argmax(), f"{sample} is not a whole number")
        at = at.astype(np.int64)

    owner = np.asarray(cells.ids(record) or pa.repeat(recordings.names[0], len(cells)))
    order = np.lexsort((at, np.unique(owner, return_inverse=True)[1]))
    if (twice := (np.diff(at[order]) == 0) & (owner[order][1:] == owner[order][:-1])).any():
        raise cells.error(order[twice.argmax() + 1], f"duplicate event at this {placing[-1]}")
    labels = np.asarray(cells.text(label)) if label else None
    facts = {name: np.asarray(column) for name, column in columns.others(cells).items()}
    by_owner = {
        owner[own[0]]: Events(
            at[own],
            by_sample,
            None if labels is None else labels[own],
            {name: column[own] for name, column in facts.items()},
        )
        for own in np.split(order, boundaries(owner[order])[1:-1])
    }
    if not record:
        return dict.fromkeys(recordings.names, *by_owner.values())
    matches = {name: by_owner.get(name) or by_owner.get(_stem(name)) for name in recordings.names}
    return {name: events for name, events in matches.items() if events}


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
