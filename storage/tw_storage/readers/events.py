"""The table of events at which recordings are cut."""

import posixpath
from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module

import numpy as np
import pyarrow as pa

from tw_storage.errors import InputError
from tw_storage.options import ReadOptions
from tw_storage.readers import names
from tw_storage.readers.columns import Columns
from tw_storage.readers.cycles import Events, boundaries
from tw_storage.readers.files import find_file
from tw_storage.readers.samples import Recordings, joined

SAMPLE = ("sample", "samples", "sample_index", "position", "index", "frame")
TIME = ("onset", "start", "start_time", "event_time")
LABEL = (*names.LABEL, "symbol", "type", "event", "event_type", "trial_type")
RECORD = ("record", "recording", "file", "filename", "source")


def read_events(location: str, recordings: Recordings, options: ReadOptions) -> dict[str, Events]:
    """The events of each record that has some."""
    file = find_file(location, options)
    if file.format not in ("delimited", "parquet"):
        raise InputError(f"{file.name}: --events takes a CSV, TSV or Parquet table")
    module = import_module(f"tw_storage.readers.{file.format}")
    table = module.open_table(file, replace(options, header=True))
    blocks = [cells for block in table.blocks() if len(cells := block())]
    if not blocks:
        raise InputError(f"{file.name}: has no events")
    rows = np.concatenate([cells.rows for cells in blocks])
    cells = replace(blocks[0], table=joined([cells.table for cells in blocks]), rows=rows)
    header = cells.table.column_names

    sample = names.first_named(header, SAMPLE)
    times = (name for name in header if names.is_time(name) and name != sample)
    time = names.first_named(header, TIME) or next(times, None)
    at_name = time if time and (recordings.like.timed or not sample) else sample
    if at_name is None:
        raise InputError(f"{file.name}: needs a column 'time' or 'sample' that places each event")
    label = names.first_named(header, LABEL)
    record = _record_columns(header, recordings, options)
    others = [n for n in header if n not in (at_name, label, *record) and not names.is_index(n)]
    columns = Columns.of(table, cells, [at_name], others, options)
    at = columns.time(cells)
    if at_name == sample:
        if (fraction := at % 1 != 0).any():
            raise cells.error(fraction.argmax(), f"{sample} is not a whole number")
        at = at.astype(np.int64)

    owner = np.asarray(cells.ids(record) or pa.repeat(recordings.names[0], len(cells)))
    order = np.lexsort((at, np.unique(owner, return_inverse=True)[1]))
    if (twice := (np.diff(at[order]) == 0) & (owner[order][1:] == owner[order][:-1])).any():
        raise cells.error(order[twice.argmax() + 1], f"duplicate event at this {at_name}")
    labels = np.asarray(cells.text(label)) if label else None
    facts = {name: np.asarray(column) for name, column in columns.others(cells).items()}
    by_owner = {
        owner[own[0]]: Events(
            at[own],
            at_name == sample,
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
        named = next(filter(names.is_entity, header), None)
    return [named] if named else []


def _stem(name: str) -> str:
    return posixpath.splitext(posixpath.basename(name))[0]
