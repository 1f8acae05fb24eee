"""Whether a long table holds one reading a row, with the name of its channel beside it."""

from ... import names
from .column_pool import ColumnPool

VALUE = ("value", "values", "val", "reading", "result")
UNIT = ("unit", "units", "uom", "eng_units", "engineering_units")


def named_tag(columns: ColumnPool, measured: list[str]) -> str | None:
    """The column whose name says that it names channels, beside one column of values."""
    tag = names.first_named(columns.left, names.TAG)
    if tag is None or not columns.repeats([tag]):
        return None
    is_text, varies = columns.kind(tag) == "text", columns.distinct([tag]) > 1
    if names.first_named(measured, VALUE):
        # The other tags may follow further down, or in other files.
        return tag if is_text or (varies and columns.is_whole(tag)) else None
    return tag if is_text and varies and len(measured) == 1 else None


def value_column(columns: ColumnPool, measured: list[str], has_time: bool) -> str:
    if not has_time:
        raise columns.error("a table of tags and values needs times; give --time-column")
    value = measured[0] if len(measured) == 1 else names.first_named(measured, VALUE)
    if value is None:
        raise columns.error("name the column that holds the tags' values with --signal")
    return value
