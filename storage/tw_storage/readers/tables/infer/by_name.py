"""The layout of a table with a header, from its names and its first rows."""

import numpy as np

from ....errors import listed
from ... import names
from ...smoothness import FEW_COLUMNS, ROUGH, SMOOTH, runs_down_the_columns, smoothness
from ..cells import changes
from . import tags
from .column_pool import ColumnPool
from .headers import sample_columns
from .layout import Form, Layout

TIME_PREFIXES = {"t", "time", "h", "hh", "hour", "d", "day", "step", "sample", "att"}
CHANNEL_PREFIXES = {"ch", "chan", "channel", "dim", "lead", "sensor", "axis", "eeg", "emg", "tag"}
GROUPINGS = ("group", "fold", "split")
FEWEST_SAMPLES = 4


def complete(layout: Layout, columns: ColumnPool) -> None:
    index = {columns.kind(name): name for name in filter(names.is_index, columns.left)}
    columns.take(*filter(names.is_index, columns.left))
    # Take the numbered columns first, to avoid inspecting a wide table's thousands one by one.
    groups = sample_columns(layout.signal or list(columns.left))
    numbered = columns.take(*(name for group in groups.values() for name in group))
    if "id_column" not in layout.stated:
        layout.ids = columns.take(names.first_named(columns.left, names.ID) or index.get("text"))
    if "label_column" not in layout.stated:
        layout.label = columns.take(_label(columns, has_signal=bool(layout.signal or groups)))
    if "time" in index:
        columns.left[index["time"]] = None
    may_have_tags = (
        layout.form in (None, "long") and not groups and (layout.time or _times(columns))
    )
    if may_have_tags and "channel_column" not in layout.stated:
        layout.tag = columns.take(tags.named_tag(columns, layout.signal or _measured(columns)))
    if layout.chosen_tags and not layout.tag:
        names.resolve(layout.chosen_tags, columns.names, columns.file, "--signal")

    numeric = {*numbered, *_measured(columns)}
    signal = layout.signal or [name for name in columns.names if name in numeric]
    # A few numbered names among many others, such as pm10 and pm25, are not samples.
    if len(numbered) < len(signal) / 2 and not {*map(names.plain, groups)} & {"", *TIME_PREFIXES}:
        groups = {}
    if lists := [name for name in layout.signal or columns.left if columns.kind(name) == "list"]:
        _complete_lists(layout, columns, lists)
    elif (layout.form or _form(layout, columns, groups, signal)) == "wide":
        _complete_wide(layout, columns, groups or {"": signal})
    else:
        if len(groups) == 1 and "layout" not in layout.stated and len(numbered) == len(signal):
            _consider_columns(layout, names.plain(next(iter(groups))))
        _complete_long(layout, columns, signal)
    columns.take(*layout.signal_columns)
    layout.others += columns.left


def _label(columns: ColumnPool, has_signal: bool) -> str | None:
    if label := names.first_named(columns.left, names.LABEL):
        return label
    # 'y' and 'target' are labels beside t0, t1, ..., but in a long table often the signal.
    maybe = names.first_named(columns.left, names.LABEL_IF_NOT_SIGNAL)
    if maybe is None or columns.kind(maybe) == "text":
        return maybe
    beside_channels = names.plain(maybe) == "target" and len(_measured(columns)) > 1
    is_spare = has_signal or columns.of_kind("list") or beside_channels
    return maybe if is_spare and columns.is_whole(maybe) else None


def _entities(columns: ColumnPool) -> list[str]:
    """The identifier columns. One with fractional values, even if named 'sensor', is not one."""
    return [
        name
        for name in filter(names.is_entity, columns.left)
        if columns.kind(name) != "number"
        or names.plain(name).endswith("id")
        or not columns.has_fractions(name)
    ]


def _measured(columns: ColumnPool) -> list[str]:
    notes = (name for name in columns.left if names.plain(name) in names.NOTE)
    excluded = {*_entities(columns), *_times(columns), *notes}
    return [name for name in columns.of_kind("number", "empty") if name not in excluded]


def _times(columns: ColumnPool) -> list[str]:
    """Columns that may be the time, the likeliest first."""
    named = sorted(filter(names.is_time, columns.left), key=names.time_rank)
    times = named + [name for name in columns.of_kind("time") if name not in named]
    # Beside another time, 'T' is a temperature.
    return [name for name in times if name != "T"] or times


def _consider_columns(layout: Layout, prefix: str) -> None:
    """Read numbered columns as a series each if their prefix says so, or else suggest it."""
    if prefix in names.REPEAT:
        layout.form = "columns"
    elif prefix not in CHANNEL_PREFIXES and not layout.ids:
        layout.hint = " (--layout columns makes each signal a series)"


def _form(
    layout: Layout, columns: ColumnPool, groups: dict[str, list[str]], signal: list[str]
) -> Form:
    prefixes, few = {*map(names.plain, groups)}, len(signal) < FEW_COLUMNS
    if len(signal) < 2 or layout.tag or (prefixes and prefixes <= CHANNEL_PREFIXES):
        return "long"
    if prefixes and prefixes <= {*names.REPEAT} and _times(columns) and not layout.ids:
        return "long"
    guess = _timed_form if _times(columns) else _untimed_form
    form = guess(layout, columns, prefixes, few)
    if form is None or (form == "wide" and prefixes - {"", *TIME_PREFIXES}):
        form = _form_by_values(layout, columns, signal, form)
    if form:
        return form
    raise columns.unclear_layout()


def _form_by_values(
    layout: Layout, columns: ColumnPool, signal: list[str], by_names: Form | None
) -> Form | None:
    """Decide by smoothness whether V1, V2, ... are a row's samples (wide) or sensors (long)."""
    values = columns.cells.numbers(signal[:500])
    entities = [name for name in _entities(columns) if names.plain(name) not in GROUPINGS]
    runs = [
        np.split(values, edges, axis=1)
        for name in layout.ids + entities
        for edges in [changes(columns.cells.table[name])]
        if FEWEST_SAMPLES * (len(edges) + 1) <= len(columns.cells)
        if columns.determines(name, layout.label)
    ]
    if not runs:
        is_bare = not (layout.ids or layout.label)
        return None if is_bare and runs_down_the_columns(values.T) else by_names
    batches = max(runs, key=len)
    down, across = np.median([smoothness(batch) for batch in batches[:20]]), smoothness(values.T)
    if down > SMOOTH and across < ROUGH:
        return "long"
    return by_names if down < SMOOTH and (across > ROUGH or len(batches) == 1) else None


def _timed_form(layout: Layout, columns: ColumnPool, prefixes: set[str], few: bool) -> Form | None:
    """Guess the form of a table whose time column may date each sample or each whole series."""
    if few and not prefixes:
        return "long"
    ids_repeat = bool(layout.ids) and columns.repeats(layout.ids)
    # T1, T2 and T3 may well be temperatures.
    is_doubtful = few and prefixes <= {"t", "h", "d"} and (ids_repeat or not layout.ids)
    if prefixes and prefixes <= TIME_PREFIXES and not is_doubtful:
        return "wide"
    if few:
        return "long"
    if len(prefixes) == 1 and names.plain(_times(columns)[0]) == "date":
        return None if ids_repeat else "wide"
    if ids_repeat or not (prefixes or layout.ids):
        return "long"
    return "wide" if prefixes and layout.ids else None


def _untimed_form(
    layout: Layout, columns: ColumnPool, prefixes: set[str], few: bool
) -> Form | None:
    if prefixes and prefixes <= {"", *TIME_PREFIXES}:
        return "wide"
    if layout.ids:
        # Mostly distinct ids mean a wide table. Any duplicate is reported later.
        if columns.distinct(layout.ids) > len(columns.cells) / 2:
            return "wide"
        return None if prefixes else "long"
    if prefixes and (layout.label or (len(prefixes) == 1 and not few)):
        return "wide"
    return "long" if few and not prefixes else None


def _complete_lists(layout: Layout, columns: ColumnPool, lists: list[str]) -> None:
    if "time_column" not in layout.stated:
        layout.time = columns.take(next(filter(names.is_time, lists), None))
    layout.form = "list"
    layout.channels = {name: [name] for name in lists if name not in layout.time}


def _complete_wide(layout: Layout, columns: ColumnPool, groups: dict[str, list[str]]) -> None:
    if len({len(group) for group in groups.values()}) > 1:
        raise columns.error(f"the channels {listed(groups)} differ in their columns")
    layout.form, layout.others, layout.time = "wide", layout.time, []
    layout.channels = groups if len(groups) > 1 else {"0": next(iter(groups.values()))}


def _complete_long(layout: Layout, columns: ColumnPool, signal: list[str]) -> None:
    calendar = [name for name in columns.left if names.plain(name) in names.CALENDAR]
    signal = [name for name in signal if name not in calendar]
    if "time_column" not in layout.stated:
        layout.time = columns.take(*_time(columns) or calendar[-1:])
    signal = [name for name in signal if name not in layout.time]
    if layout.tag:
        layout.unit = columns.take(names.first_named(columns.of_kind("text"), tags.UNIT))
        signal = [tags.value_column(columns, signal, has_time=bool(layout.time))]
    if not layout.ids and "id_column" not in layout.stated:
        # Text beside a tag describes the tag, and is no id.
        layout.ids = columns.take(*_id(columns, [] if layout.tag else layout.time))
    if not (layout.time or layout.signal or "time_column" in layout.stated) and len(signal) > 1:
        layout.time = columns.take(_unnamed_time(columns, signal, layout.ids))
        signal = [name for name in signal if name not in layout.time]
    layout.form, layout.channels = layout.form or "long", {name: [name] for name in signal}


def _time(columns: ColumnPool) -> list[str]:
    times = _times(columns)
    sub_frame = names.first_named(columns.left, [names.SUB_FRAME])
    if sub_frame and (frame := names.first_named(times, ["frame"])):
        return [frame, sub_frame]
    dates = [name for name in times if columns.kind(name) == "time"]
    if len(dates) == 2 and len(clocks := list(filter(columns.cells.is_clock, dates))) == 1:
        return [*(name for name in dates if name not in clocks), *clocks]
    return times[:1]


def _id(columns: ColumnPool, time: list[str]) -> list[str]:
    """Guess the id column of a long table in which no column is named as the id."""
    entities = _entities(columns)
    varying = [name for name in entities if columns.distinct([name]) > 1]
    if len(varying) > 1:
        # A column that determines all the others, as a meter does its site, suffices as the id.
        finest = [name for name in varying if columns.determines(name, varying)]
        if not finest:
            raise columns.error(
                f"a series may be one {' or one '.join(varying)}, or a combination; "
                "give --id-column once for each column of the id"
            )
        return sorted(finest, key=lambda name: not names.plain(name).endswith("_id"))[:1]
    if not varying and time and (entities or columns.of_kind("text")) and columns.repeats(time):
        texts = [name for name in columns.of_kind("text") if columns.distinct([name]) > 1]
        return texts if len(texts) == 1 else []
    return varying or [name for name in entities if names.plain(name).endswith("_id")][:1]


def _unnamed_time(columns: ColumnPool, signal: list[str], ids: list[str]) -> str | None:
    """Find a column that rises steadily in the first series. Unless named *_time, refuse it."""
    key = np.asarray(columns.cells.ids(ids) or np.zeros(len(columns.cells)))
    numbered = {name for group in sample_columns(signal).values() for name in group}
    for name in (name for name in signal if name not in numbered):
        values = columns.values(name)
        steps = np.diff(np.sort(values[key == key[0]]))
        in_order = (np.diff(values[key == key[0]]) > 0).all()
        if len(steps) >= 4 and steps.min() > 0 and np.ptp(steps) <= in_order * steps.mean():
            if names.plain(name).endswith("_time"):
                return name
            raise columns.error(
                f"column {name} may be the time; give --time-column {name} or --time-column none"
            )
    return None
