"""Tables in any format: a row per series (wide, or with list columns), or per sample (long)."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import chain

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ...errors import EmptyInputError, InputError, listed
from ...limits import check_size
from ...options import UNCUT, ReadOptions
from ...parallel import Run
from ..raw_series import (
    RawSeries,
    SeriesMetadata,
    dense_piece,
    numbered_channels,
    ragged_pieces,
    repeated,
)
from ..samples import Samples, boundaries
from .cells import Cells, changes, to_numbers
from .column_types import Block, Table
from .infer.layout import Layout
from .infer.plan import TablePlan, plan_table
from .times import to_times


def read_table(table: Table, options: ReadOptions, run: Run) -> Iterator[RawSeries | Samples]:
    blocks = table.blocks()
    first = next((cells for block in blocks if len(cells := block())), None)
    if first is None:
        raise EmptyInputError(f"{table.name}: has no rows of data")
    plan = plan_table(table, first, options)
    later = chain.from_iterable(run(partial(_read_block, plan), blocks))
    samples, unseen = 0, dict.fromkeys(plan.layout.chosen_tags)
    for part in chain(parts_of(plan, first), later):
        if isinstance(part, RawSeries):
            part = replace(part, expected=table.rows, units=plan.units)
        elif unseen:
            unseen = {tag: None for tag in unseen if tag not in part.channels}
        elif plan.is_one_series:
            samples += len(part.table)
            check_size(f"{table.name}, {UNCUT}", len(part.channels), samples)
        yield part
    if unseen:
        raise InputError(f"{table.name}: --signal names {listed(unseen)}, which is no tag in it")


def _read_block(plan: TablePlan, block: Block) -> Sequence[RawSeries | Samples]:
    cells = block()
    return parts_of(plan, cells) if len(cells) else []


def parts_of(plan: TablePlan, cells: Cells) -> Sequence[RawSeries | Samples]:
    cells = replace(cells, missing=plan.missing)
    if plan.layout.form == "wide":
        return _wide(plan, cells)
    if plan.layout.form == "list":
        return _lists(plan, cells)
    return _long(plan, cells)


def _metadata(plan: TablePlan, cells: Cells) -> SeriesMetadata:
    layout, columns = plan.layout, plan.columns
    ids = cells.ids(layout.ids)
    return SeriesMetadata(
        plan.description,
        repeated(cells.file, len(cells)),
        cells.rows,
        None if ids is None else np.asarray(ids),
        np.asarray(cells.text(*layout.label)) if layout.label else None,
        {name: np.asarray(column) for name, column in columns.others(cells).items()},
    )


def _wide(plan: TablePlan, cells: Cells) -> list[RawSeries]:
    layout = plan.layout
    values = cells.numbers(layout.signal_columns)
    signal = values.T.reshape(len(cells), len(layout.channels), -1)
    metadata = _metadata(plan, cells)
    return [dense_piece(metadata, signal, tuple(layout.channels), plan.header_times)]


def _lists(plan: TablePlan, cells: Cells) -> list[RawSeries]:
    layout = plan.layout
    lists = [cells.table[name] for name in layout.channels]
    channels = tuple(layout.channels)
    if len(lists) == 1 and hasattr(getattr(lists[0].type, "value_type", None), "value_type"):
        lists = _channels_of(lists[0], cells)
        channels = numbered_channels(len(lists))
    counts = np.stack([_counts(column) for column in lists])
    starts = (np.cumsum(counts) - counts.ravel()).reshape(counts.shape)
    try:
        values = np.concatenate([to_numbers(pc.list_flatten(column)) for column in lists])
    except ValueError, TypeError, pa.ArrowNotImplementedError:
        raise InputError(
            f"{cells.file}: a list column holds something else than numbers; "
            "name the right ones with --signal"
        ) from None
    times = None
    if layout.time:
        stamps = cells.table[layout.time[0]]
        if (uneven := (counts != _counts(stamps)).any(axis=0)).any():
            raise cells.error(uneven.argmax(), "has not one timestamp for each sample")
        times = to_times(pc.list_flatten(stamps), None)
        row = np.repeat(np.arange(len(cells)), counts[0])
        if (stalls := ~(times[1:] > times[:-1]) & (row[1:] == row[:-1])).any():
            raise cells.error(row[stalls.argmax()], "has a duplicate or unsorted timestamp")
    metadata = _metadata(plan, cells)
    return list(ragged_pieces(metadata, values, starts.T, counts.T, channels, times))


def _channels_of(nested: pa.ChunkedArray, cells: Cells) -> list[pa.ChunkedArray]:
    """Split a column of nested lists, each (channel, time), into a column for each channel."""
    counts = _counts(nested)
    if (odd := counts != max(counts[0], 1)).any():
        raise cells.error(odd.argmax(), f"has {counts[odd][0]} channels, unlike the rows before")
    check_size(cells.file, counts[0], 1)
    return [pc.list_element(nested, channel) for channel in range(counts[0])]


def _counts(lists: pa.ChunkedArray) -> np.ndarray:
    return pc.list_value_length(lists).fill_null(0).to_numpy().astype(np.int64)


def _long(plan: TablePlan, cells: Cells) -> list[Samples]:
    layout, columns = plan.layout, plan.columns
    if layout.chosen_tags:
        wanted = np.asarray(pc.is_in(cells.text(*layout.tag), pa.array(layout.chosen_tags)))
        if not len(
            cells := replace(cells, table=cells.table.filter(wanted), rows=cells.rows[wanted])
        ):
            return []
    values = {name: cells.numbers([name])[0] for name in layout.channels}
    time = columns.time(cells) if layout.time else None
    samples = Samples.of(cells.file, plan.description, values, cells.rows, time, plan.units)
    metadata = columns.others(cells)
    if layout.label:
        metadata[Samples.LABEL] = cells.text(*layout.label)
    more = {f"meta:{name}": column for name, column in metadata.items()}
    if plan.needs_wall_clock:
        more["wall"] = pa.array(columns.time(cells, wall=True))
    samples = replace(
        samples,
        table=pa.table(
            dict(zip(samples.table.column_names, samples.table.columns, strict=True)) | more
        ),
        has_offset=columns.has_offset,
        doubtful=plan.doubtful,
    )
    if layout.ids:
        runs = np.append(0, reduce(np.union1d, (changes(cells.table[n]) for n in layout.ids)))
        ids = _ids(replace(cells, table=cells.table.select(layout.ids)), runs)
        samples = replace(samples, ids=ids, id_rows=np.diff(runs, append=len(cells)))
    if layout.tag:
        return [_tagged(samples, layout, cells)]
    return [samples.by_column() if layout.form == "columns" else samples]


def _ids(cells: Cells, rows: np.ndarray) -> pa.DictionaryArray:
    """The ids of `rows`, dictionary-encoded. `cells` holds only the id columns."""
    columns = (cells.table if len(rows) == len(cells) else cells.table.take(rows)).columns
    first, *others = (column.combine_chunks().dictionary_encode("encode") for column in columns)
    codes = first.indices.to_numpy()
    for own in others:
        codes = pd.factorize(codes * np.int64(len(own.dictionary)) + own.indices.to_numpy())[0]
    # Codes count up as ids first appear.
    firsts = rows[boundaries(np.maximum.accumulate(codes))[:-1]]
    distinct = replace(cells, table=cells.table.take(firsts), rows=cells.rows[firsts])
    spelled = pa.chunked_array(distinct.ids(cells.table.column_names)).combine_chunks()
    return pa.DictionaryArray.from_arrays(codes, spelled)


def _tagged(samples: Samples, layout: Layout, cells: Cells) -> Samples:
    spelled = cells.text(*layout.tag)
    if (row := pc.index(spelled, "").as_py()) >= 0:
        raise cells.error(row, f"has no tag in column {layout.tag[0]}")
    channels = pc.unique(spelled)
    check_size(cells.file, len(channels), 1)
    units: dict[str, str] = {}
    if layout.unit:
        pairs = pa.table([spelled, cells.text(*layout.unit)], ["tag", "unit"])
        for pair in pairs.group_by(["tag", "unit"], use_threads=False).aggregate([]).to_pylist():
            tag, unit = pair.values()
            if unit and units.setdefault(tag, unit) != unit:
                raise InputError(f"{cells.file}: {tag} is in both {units[tag]} and {unit}")
    table = samples.table.rename_columns({f"channel:{samples.channels[0]}": "value"})
    table = table.append_column("tag", pc.index_in(spelled, channels))
    return replace(samples, channels=tuple(channels.to_pylist()), table=table, units=units)
