"""Parse small text tables with the same header in one pass, if they would get the same plan."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ...options import ReadOptions
from ..raw_series import RawSeries, repeated
from ..samples import Column, Samples, boundaries
from .cells import MEANT_AS_NUMBER, MISSING, NUMBER, TIME_LIKE, TOTALS, Cells, share_matching
from .column_types import CODE, COMPACT_DATE, Table
from .infer.plan import TablePlan, find_layout, plan_table
from .reading import parts_of
from .times import CLOCK_LIKE, ISO_LIKE, OFFSET

_TRAITS = (NUMBER.pattern, MEANT_AS_NUMBER, CODE, COMPACT_DATE, OFFSET, TOTALS)
"""The patterns that, with those for times, decide the type of a text column."""


def read_together(
    table: Table, files: Sequence[str], cells: Cells, edges: np.ndarray, options: ReadOptions
) -> list[RawSeries | Samples] | None:
    """A part for each file, whose cells lie between `edges`. None if their plans may differ."""
    spans = [slice(*span) for span in pairwise(edges.tolist())]
    plan = plan_table(table, cells[spans[0]], options)
    if plan.layout.tag or plan.layout.form == "columns":
        return None
    others = {*cells.table.column_names}.difference(plan.layout.signal_columns)
    if not all(_is_uniform(cells.table[name], plan, options) for name in others):
        return None
    if plan.rests_on_values:
        named = replace(cells, missing=plan.missing)
        first, *layouts = (find_layout(table, named[span], options)[0] for span in spans)
        if any(layout != first for layout in layouts):
            return None
    (part,) = parts_of(plan, cells)
    if isinstance(part, Samples):
        return _samples_of_each(part, files, spans)
    part = replace(part, units=plan.units)
    return [_piece_of(part, file, span) for file, span in zip(files, spans, strict=True)]


def _is_uniform(column: Column, plan: TablePlan, options: ReadOptions) -> bool:
    """Whether every subset of its cells would give the column the same type and time format."""
    cells = pc.utf8_trim_whitespace(pc.unique(column))
    blanks = "|".join(map(re.escape, (*MISSING, *plan.missing)))
    dates, iso, clock, *others = (
        share_matching(cells, pattern)
        for pattern in (TIME_LIKE.pattern, ISO_LIKE, CLOCK_LIKE, f"(?i)^({blanks})$", *_TRAITS)
    )
    # Day-first or month-first is inferred for each file, so such dates cannot be pooled.
    is_plain = bool(options.time_format) or dates == iso + clock
    return is_plain and {dates, iso, clock, *others} <= {0, 1}


def _piece_of(piece: RawSeries, file: str, rows: slice) -> RawSeries:
    metadata = replace(piece.metadata[rows], file=repeated(file, rows.stop - rows.start))
    signal, length = piece.signal[rows], piece.length[rows]
    return replace(piece, metadata=metadata, signal=signal, length=length, expected=len(length))


def _samples_of_each(
    samples: Samples, files: Sequence[str], spans: Sequence[slice]
) -> list[RawSeries | Samples]:
    ids, parts = samples.ids, list[RawSeries | Samples]()
    codes = np.empty(0) if ids is None else np.repeat(ids.indices.to_numpy(), samples.id_rows)
    for file, span in zip(files, spans, strict=True):
        part = replace(samples, file=file, table=samples.table[span])
        if ids is not None:
            runs = boundaries(codes[span])
            own, distinct = pd.factorize(codes[span][runs[:-1]])
            spelled = pa.DictionaryArray.from_arrays(own, ids.dictionary.take(distinct))
            part = replace(part, ids=spelled, id_rows=np.diff(runs))
        parts.append(part)
    return parts
