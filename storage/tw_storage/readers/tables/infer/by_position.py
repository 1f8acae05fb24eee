"""The layout of a table without a header. Only its outer columns can be other than signal."""

import numpy as np

from ...smoothness import FEW_COLUMNS, runs_down_the_columns
from .column_pool import ColumnPool
from .layout import Layout


def complete(layout: Layout, columns: ColumnPool, ucr: bool) -> None:
    left = list(columns.left)
    outer = list(dict.fromkeys(left[:2] + left[-1:]))
    is_narrow = len(left) < FEW_COLUMNS
    dates = [name for name in outer if columns.kind(name) == "time"]
    if layout.form is None and (len(layout.signal or left) == 1 or (is_narrow and dates)):
        layout.form = "long"
    is_long = layout.form in ("long", "columns")
    if is_long and "time_column" not in layout.stated:
        layout.time = columns.take(*dates[:1] or _rising(columns, outer[:-1])[:1])
    layout.others = columns.take(*(name for name in dates if name in columns.left))

    for name in (name for name in outer if columns.kind(name) == "text"):
        is_unique = len(columns.cells) > 2 and not columns.repeats([name])
        is_id = name == left[0] and (is_unique or is_long)
        if is_id and "id_column" not in layout.stated:
            layout.ids = columns.take(name)
        elif not layout.label and "label_column" not in layout.stated:
            layout.label = columns.take(name)
        else:
            layout.others += columns.take(name)
    is_tall = len(columns.cells) > len(left)
    if layout.form is None and is_tall and _rising(columns, outer[:2]) == outer[:1]:
        raise columns.unclear_layout()
    if not (is_long or layout.label or layout.signal or "label_column" in layout.stated):
        layout.label = columns.take(_label_among_numbers(columns, ucr))
    is_bare = layout.form is None and not (layout.label or layout.ids)
    if is_bare and (is_narrow or runs_down_the_columns(_block(layout, columns))):
        raise columns.unclear_layout()

    if is_long:
        numbers = layout.signal or columns.of_kind("number")
        layout.channels = {name: [name] for name in numbers}
    else:
        layout.form, layout.channels = "wide", {"0": layout.signal or list(columns.left)}


def _block(layout: Layout, columns: ColumnPool) -> np.ndarray:
    return columns.cells.numbers((layout.signal or list(columns.left))[:500]).T


def _rising(columns: ColumnPool, candidates: list[str]) -> list[str]:
    """The candidates that strictly increase, and so may be row numbers or times."""
    if len(columns.cells) < FEW_COLUMNS:
        return []
    numeric = (name for name in candidates if columns.kind(name) == "number")
    return [name for name in numeric if (np.diff(columns.values(name)) > 0).all()]


def _label_among_numbers(columns: ColumnPool, ucr: bool) -> str | None:
    """The label column: the first, as in UCR files, or the only outer one of whole numbers."""
    left = list(columns.left)
    whole = [name for name in left[:1] + left[-1:] if columns.is_whole(name)]
    if not whole:
        return None
    label = whole[0]
    inner = columns.cells.numbers(left[1:-1][:100] or whole)
    stands_out = (
        len(whole) == 1
        and (inner > np.floor(inner)).any()
        and np.nansum(abs(columns.values(label))) > 0
    )
    if ((ucr and label == "0") or stands_out) and not _rising(columns, [label]):
        return label
    raise columns.error(
        f"there is no header, and column {label} may hold labels, ids or signal; "
        f"give --label-column {label}, --id-column {label} or --label-column none"
    )
