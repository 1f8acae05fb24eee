"""The parts of queries that the report, the command line and training with marks use."""

from ..curves import interpolate, invert
from ..query.averages import natural_order, stored_average
from ..query.blocks import reduce_blocks, rows_within, take
from ..query.circular import separates_labels
from ..query.comparison import summarise_comparison
from ..query.events import marked_points
from ..query.exports import writer_for
from ..query.independent_units import likely_unit
from ..query.mark_table import marks_in_table
from ..query.marks import marked_series, marks_in_columns
from ..query.oddness import REASONS
from ..query.ranking import DISTANCES, OutlierKind
from ..query.sampling import sample_rows
from ..query.selectable import (
    OUT_OF_RANGE,
    column,
    column_names,
    group_keys,
    group_name,
    has_fits,
    has_warp,
    usable,
)
from ..query.tables import Result, format_table, printable
from ..query.timing import clock_of, with_timestamps

__all__ = [
    "DISTANCES",
    "OUT_OF_RANGE",
    "REASONS",
    "OutlierKind",
    "Result",
    "clock_of",
    "column",
    "column_names",
    "format_table",
    "group_keys",
    "group_name",
    "has_fits",
    "has_warp",
    "interpolate",
    "invert",
    "likely_unit",
    "marked_points",
    "marked_series",
    "marks_in_columns",
    "marks_in_table",
    "natural_order",
    "printable",
    "reduce_blocks",
    "rows_within",
    "sample_rows",
    "separates_labels",
    "stored_average",
    "summarise_comparison",
    "take",
    "usable",
    "with_timestamps",
    "writer_for",
]
