"""Tables in any format: a row per series (wide, or with list columns), or per sample (long)."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...errors import InputError
from ...limits import check_size
from ...options import ReadOptions
from ...parallel import Run
from ..pieces import Facts, Piece, dense_piece, numbered_channels, ragged_pieces, repeated
from ..samples import Samples
from .cells import Cells, changes, to_numbers
from .columns import Block, Columns, Table
from .infer import by_name, by_position
from .infer.headers import header_times
from .infer.layout import Layout
from .infer.unassigned import Unassigned
from .times import to_times

SAMPLE_ROWS = 5000


def read_table(table: Table, options: ReadOptions, run: Run) -> Iterator[Piece | Samples]:
    blocks = table.blocks()
    first = next((cells for block in blocks if len(cells := block())), None)
    if first is None:
        raise InputError(f"{table.name}: has no rows of data")
    layout = _find_layout(table, first, options)
    columns = Columns.of(table, first, layout.time, layout.others, options)
    convert: Callable[[Cells], Sequence[Piece | Samples]]
    if layout.form == "long":
        convert = partial(_long, layout, columns, options)
    elif layout.form == "list":
        convert = partial(_lists, layout, columns, options)
    else:
        times = _order_by_header_times(table, layout, options) if table.header else None
        convert = partial(_wide, layout, columns, options, times)
    later: Iterator[Piece | Samples] = chain.from_iterable(
        run(partial(_converted, convert), blocks)
    )
    is_one_series = not (layout.ids or options.events or options.period)
    samples = 0
    part: Piece | Samples
    for part in chain(convert(first), later):
        if isinstance(part, Piece):
            part = replace(part, expected=table.rows)
        elif is_one_series:
            samples += len(part.table)
            where = f"{table.name}, not cut by --events or --period"
            check_size(where, len(part.channels), samples)
        yield part


def _converted(convert: Callable[[Cells], Sequence], block: Block) -> Sequence:
    cells = block()
    return convert(cells) if len(cells) else []


def _find_layout(table: Table, first: Cells, options: ReadOptions) -> Layout:
    sample = replace(first, table=first.table[:SAMPLE_ROWS], rows=first.rows[:SAMPLE_ROWS])
    columns = Unassigned(sample)
    layout = Layout.asked(columns, options)
    if table.header:
        by_name.complete(layout, columns, options)
    else:
        by_position.complete(layout, columns, options, table.ucr)
    if not layout.signal_columns:
        raise columns.error("no column holds numbers; name the signal with --signal")
    if layout.form != "long" and (options.events or options.period or options.window):
        raise columns.error("has a series a row, so there is no recording to cut")
    return layout


def _order_by_header_times(table: Table, layout: Layout, options: ReadOptions) -> np.ndarray | None:
    times = header_times(next(iter(layout.channels.values())), options.time_format, table.name)
    if times is None:
        return None
    times, order = np.unique(times, return_index=True)
    if len(order) * len(layout.channels) < len(layout.signal_columns):
        raise InputError(f"{table.name}: two columns of the header stand for the same time")
    layout.channels = {name: [own[i] for i in order] for name, own in layout.channels.items()}
    return times[None]


def _facts(layout: Layout, columns: Columns, cells: Cells) -> Facts:
    ids = cells.ids(layout.ids)
    return Facts(
        str(layout),
        repeated(cells.file, len(cells)),
        cells.rows,
        None if ids is None else np.asarray(ids),
        np.asarray(cells.text(*layout.label)) if layout.label else None,
        {name: np.asarray(column) for name, column in columns.others(cells).items()},
    )


def _wide(
    layout: Layout, columns: Columns, options: ReadOptions, times: np.ndarray | None, cells: Cells
) -> list[Piece]:
    values = cells.numbers(layout.signal_columns)
    signal = values.T.reshape(len(cells), len(layout.channels), -1)
    facts = _facts(layout, columns, cells)
    return [dense_piece(facts, signal, tuple(layout.channels), options, times)]


def _lists(layout: Layout, columns: Columns, options: ReadOptions, cells: Cells) -> list[Piece]:
    lists = [cells.table[name] for name in layout.channels]
    channels = tuple(layout.channels)
    if len(lists) == 1 and pa.types.is_nested(getattr(lists[0].type, "value_type", pa.null())):
        lists = _channels_of(lists[0], cells)
        channels = numbered_channels(len(lists))
    counts = np.stack([_counts(column) for column in lists])
    starts = (np.cumsum(counts) - counts.ravel()).reshape(counts.shape)
    try:
        values = np.concatenate([to_numbers(pc.list_flatten(column)) for column in lists])
    except (ValueError, pa.ArrowNotImplementedError):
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
    facts = _facts(layout, columns, cells)
    return list(ragged_pieces(facts, values, starts.T, counts.T, channels, options, times))


def _channels_of(nested: pa.ChunkedArray, cells: Cells) -> list[pa.ChunkedArray]:
    """A list of lists is (channel, time)."""
    counts = _counts(nested)
    if (odd := counts != max(counts[0], 1)).any():
        raise cells.error(odd.argmax(), f"has {counts[odd][0]} channels, unlike the rows before")
    check_size(cells.file, counts[0], 1)
    return [pc.list_element(nested, channel) for channel in range(counts[0])]


def _counts(lists: pa.ChunkedArray) -> np.ndarray:
    return pc.list_value_length(lists).fill_null(0).to_numpy().astype(np.int64)


def _long(layout: Layout, columns: Columns, options: ReadOptions, cells: Cells) -> list[Samples]:
    facts = columns.others(cells)
    if layout.label:
        facts[Samples.LABEL] = cells.text(*layout.label)
    samples = Samples.of(
        cells.file,
        str(layout),
        {name: cells.numbers([name])[0] for name in layout.channels},
        cells.rows,
        time=columns.time(cells) if layout.time else None,
        wall=columns.time(cells, wall=True) if layout.time and options.period else None,
        facts=facts,
    )
    if not layout.ids:
        return [samples]
    # Rows mostly come in runs of one id, which is then spelled once.
    runs = np.append(0, reduce(np.union1d, (changes(cells.table[name]) for name in layout.ids)))
    firsts = replace(cells, table=cells.table.select(layout.ids).take(runs), rows=cells.rows[runs])
    return [replace(samples, ids=firsts.ids(layout.ids), id_rows=np.diff(runs, append=len(cells)))]
