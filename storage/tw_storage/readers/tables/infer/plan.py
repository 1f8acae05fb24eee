"""All that is inferred about a table, decided once from its first rows and the user's flags."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from ....errors import InputError
from ....options import ReadOptions
from ..cells import Cells
from ..column_types import Columns, Table
from . import by_name, by_position
from .column_pool import ColumnPool
from .headers import header_times, sample_columns
from .layout import Layout

SAMPLE_ROWS = 5000


@dataclass(frozen=True)
class TablePlan:
    layout: Layout
    columns: Columns
    description: str
    units: Mapping[str, str]
    """The unit of each channel that has one."""
    doubtful: tuple[str, ...]
    """Channels that are user columns if they prove to be constant in each series."""
    missing: tuple[str, ...]
    header_times: np.ndarray | None
    """The samples' times as (1, time), if a wide table's column names give them."""
    needs_wall_clock: bool
    is_one_series: bool
    rests_on_values: bool
    """Whether the layout depends on cell values, and not only on column names and kinds."""


def plan_table(table: Table, first: Cells, options: ReadOptions) -> TablePlan:
    missing = tuple(map(str, options.missing))
    first = replace(first, missing=missing)
    layout, rests_on_values = find_layout(table, first, options)
    times = None
    if layout.form == "wide" and table.header:
        times = _order_by_header_times(table.name, layout, options.time_format)
    units = {
        channel: table.units[own[0]]
        for channel, own in layout.channels.items()
        if own[0] in table.units
    }
    return TablePlan(
        layout,
        Columns.of(table, first, layout.time, layout.others, options.time_format),
        "; ".join(filter(None, [str(layout), table.spelling])),
        units,
        _doubtful(layout, table),
        missing,
        times,
        needs_wall_clock=bool(layout.time and options.period),
        is_one_series=layout.form == "long" and not (layout.ids or layout.tag or options.is_cut),
        rests_on_values=rests_on_values,
    )


def find_layout(table: Table, first: Cells, options: ReadOptions) -> tuple[Layout, bool]:
    """The layout, and whether it depends on cell values."""
    columns = ColumnPool(first[:SAMPLE_ROWS])
    layout = Layout.asked(columns, options)
    layout.form = layout.form or ("long" if table.is_recording else None)
    if table.header:
        by_name.complete(layout, columns)
    else:
        by_position.complete(layout, columns, table.ucr)
    if not layout.signal_columns:
        raise columns.error("no column holds numbers; name the signal with --signal")
    if layout.form in ("wide", "list"):
        if options.is_cut:
            raise columns.error("has a series a row, so there is no recording to cut")
        options.refuse(table.name, "a table with a series a row", "timezone", "channel_column")
    if layout.form == "list" and options.layout in ("long", "columns"):
        options.refuse(table.name, "columns of lists", "layout")
    return layout, columns.saw_values


def _doubtful(layout: Layout, table: Table) -> tuple[str, ...]:
    """The channels of a long table that may prove to be user columns.

    Numbered channels are exempt, as are all those of a recording or of an explicit --signal.
    """
    if layout.form != "long" or layout.signal or layout.tag or table.is_recording:
        return ()
    groups = sample_columns(list(layout.channels)) if table.header else {}
    return tuple({*layout.channels}.difference(*groups.values()))


def _order_by_header_times(file: str, layout: Layout, time_format: str | None) -> np.ndarray | None:
    times = header_times(next(iter(layout.channels.values())), time_format, file)
    if times is None:
        return None
    times, order = np.unique(times, return_index=True)
    if len(order) * len(layout.channels) < len(layout.signal_columns):
        raise InputError(f"{file}: two columns of the header stand for the same time")
    layout.channels = {name: [own[i] for i in order] for name, own in layout.channels.items()}
    return times[None]
