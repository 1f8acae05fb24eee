"""Whether a long table holds one reading a row, with the name of its channel beside it."""

from ....limits import MAX_CHANNELS
from ... import names
from ..cells import changes
from .unassigned import Unassigned

VALUE = ("value", "values", "val", "reading", "result")
UNIT = ("unit", "units", "uom", "eng_units", "engineering_units")


def named_tag(columns: Unassigned, measured: list[str]) -> str | None:
    """The column whose name says that it names channels, beside one column of values."""
    tag = names.first_named(columns.left, names.TAG)
    if tag is None or columns.distinct([tag]) < 2 or not columns.repeats([tag]):
        return None
    if names.first_named(measured, VALUE):
        return tag if columns.kind(tag) == "text" or columns.is_whole(tag) else None
    return tag if columns.kind(tag) == "text" and len(measured) == 1 else None


def value_column(columns: Unassigned, measured: list[str], has_time: bool) -> str:
    if not has_time:
        raise columns.error("a table of tags and values needs times; give --time-column")
    value = measured[0] if len(measured) == 1 else names.first_named(measured, VALUE)
    if value is None:
        raise columns.error("name the column that holds the tags' values with --signal")
    return value


def refuse_unnamed_tag(columns: Unassigned, ids: list[str]) -> None:
    """Text that takes turns from row to row may tell different sensors' readings apart."""
    rows = len(columns.cells)
    for name in columns.of_kind("text"):
        is_few = columns.distinct([name]) <= min(rows / 3, MAX_CHANNELS)
        takes_turns = len(changes(columns.cells.table[name])) > 0.8 * rows
        if is_few and takes_turns and not (ids and columns.determines(ids[-1], [name])):
            raise columns.error(
                f"column {name} may name each reading's channel; "
                f"give --channel-column {name} or --channel-column none"
            )
