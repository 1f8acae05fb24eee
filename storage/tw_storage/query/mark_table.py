"""A user's table of marks."""

import os
from collections.abc import Sequence
from itertools import combinations
from unicodedata import normalize

import numpy as np
import pandas as pd
import xarray as xr

from ..errors import InputError, listed
from ..options import ReadOptions
from ..readers import names
from ..readers.recordings.events import LABEL, placing_columns, read_event_table
from ..readers.tables.cells import Cells, kind_of
from ..readers.tables.column_types import Columns, Table
from ..store.folder import Location
from .blocks import take
from .event_table import events_of
from .events import in_spanning_series
from .marks import bounded, check_times, in_samples, samples_at
from .selection import keep_rows

_NAME = ("mark", "mark_name", "landmark", "point", "wave", "name", *LABEL)
_MOST_KINDS = 100


def marks_in_table(
    ds: xr.Dataset, location: Location, wanted: Sequence[str], options: ReadOptions
) -> pd.DataFrame:
    """Like `marks_in_columns`, but read from a table with a row per mark or a row per series.

    Only the `wanted` marks are read, or all if none are named.
    """
    table, cells = read_event_table(os.fspath(location), options)
    time, sample = placing_columns(cells)
    # A label column names marks only beside an explicit time or sample column. Beside one such as
    # `onset`, which may itself be a mark, it holds the series' label.
    is_placed = sample or any(map(names.is_time, time))
    kinds = [name for name in _NAME if is_placed or name not in names.LABEL]
    named = names.first_named(cells.table.column_names, kinds)
    if named and (time or sample):
        marks = _from_events(ds, _events(table, cells, named, wanted, options), cells)
    else:
        marks = _from_columns(ds, table, cells, wanted, options)
    return bounded(ds, marks)


def _from_columns(
    ds: xr.Dataset, table: Table, cells: Cells, wanted: Sequence[str], options: ReadOptions
) -> pd.DataFrame:
    header = cells.table.column_names
    if not (series := names.first_named(header, names.ID)):
        raise InputError(
            f"{table.name}: needs the columns 'mark' and 'time', or 'series_id' and one for each "
            f"mark, but has only {listed(header)}"
        )
    chosen = names.resolve(wanted, header, table.name, "--marks") or [
        name
        for name in header
        if not (names.is_entity(name) or names.is_index(name) or names.plain(name) in names.LABEL)
        and kind_of(cells.table[name]) in ("number", "time")
    ]
    if not chosen:
        raise InputError(f"{table.name}: has no column of samples or times")
    values = {}
    for name in chosen:
        if kind_of(cells.table[name]) == "time":
            columns = Columns.of(table, cells, [name], [], options.time_format)
            values[name] = columns.time(cells, may_lack=True)
        else:
            values[name] = cells.numbers([name])[0]
    rows = _rows_of(ds, np.asarray(cells.ids([series])), cells, np.arange(len(cells)))
    if (twice := pd.Index(rows).duplicated()).any():
        raise cells.error(int(twice.argmax()), "names a series that an earlier row has marked")
    return in_samples(ds, pd.DataFrame(values, rows), chosen)


def _events(
    table: Table, cells: Cells, named: str, wanted: Sequence[str], options: ReadOptions
) -> pd.DataFrame:
    """The rows that hold a wanted mark, each with its `_line` and its kind of `_mark`."""
    kinds = np.asarray(cells.text(named))
    if (kinds == "").any():
        raise cells.error(int((kinds == "").argmax()), "does not name its mark")
    found = pd.unique(kinds).tolist()
    chosen = names.resolve(wanted, found, table.name, "--marks") or found
    if len(chosen) > _MOST_KINDS:
        raise InputError(f"{table.name}: has over {_MOST_KINDS} kinds of mark; choose with --marks")
    events = events_of(table, cells, options, may_lack=True)
    events["_line"], events["_mark"] = (
        range(len(events)),
        pd.Categorical(kinds).set_categories(chosen),
    )
    return events.dropna(subset=["_mark", "time" if "time" in events else "sample"])


def _from_events(ds: xr.Dataset, events: pd.DataFrame, cells: Cells) -> pd.DataFrame:
    chosen = events._mark.cat.categories.tolist()
    if "time" in events:
        check_times(ds, events.time.to_numpy(), f"{cells.file}: a mark's time")
    if "series_id" in events:
        rows = _rows_of(ds, events.series_id.to_numpy(), cells, events._line.to_numpy())
    else:
        events, rows = in_spanning_series(ds, events)
        if (rows < 0).any():
            raise cells.error(events._line[np.argmax(rows < 0)], "lies in no series")
    marks = pd.DataFrame(
        {"line": events._line.to_numpy(), "mark": events._mark.to_numpy(), "row": rows}
    )
    if "time" in events:
        marks["at"] = samples_at(ds, rows, events.time.to_numpy())
    else:
        marks["at"] = events["sample"].to_numpy(float)
    marks = _one_series_each(ds, marks, cells)
    if (twice := marks.duplicated(["row", "mark"])).any():
        line, mark = marks[twice].iloc[0][["line", "mark"]]
        raise cells.error(line, f"is a second {mark!r} in its series")
    found = marks.pivot(index="row", columns="mark", values="at").reindex(columns=chosen)
    # Similar names that never occur in one series ("rise", "Rise") are two spellings of one mark.
    # Those that do, such as R and R', are distinct marks.
    for one, other in combinations(chosen, 2):
        alike = len({names.plain(normalize("NFKC", name)) for name in (one, other)}) == 1
        if alike and found[[one, other]].dropna().empty:
            raise InputError(f"{cells.file}: spells a mark both {one!r} and {other!r}")
    return found


def _one_series_each(ds: xr.Dataset, marks: pd.DataFrame, cells: Cells) -> pd.DataFrame:
    """Assign a mark that lies in several series to the one where it is nearest its median place."""
    place = marks["at"] / take(ds[["length"]], marks.row.to_numpy()).length.values
    usual = place.mask(marks.line.duplicated(keep=False)).groupby(marks.mark).transform("median")
    if usual.hasnans:
        raise cells.error(
            marks.line[usual.isna()].iloc[0], "lies in several series: give its series_id"
        )
    return marks.loc[(place - usual).abs().groupby(marks.line).idxmin()]


def _rows_of(ds: xr.Dataset, ids: np.ndarray, cells: Cells, lines: np.ndarray) -> np.ndarray:
    # `isin` would hash all the ids again for each block.
    is_named = frozenset(ids.tolist()).__contains__
    named = keep_rows(
        ds[["series_id"]],
        ["series_id"],
        lambda block: np.fromiter(map(is_named, block.series_id.values), bool),
    )
    at = pd.Index(named.series_id.values).get_indexer(ids)
    if (at < 0).any():
        unknown, example = (at < 0).argmax(), take(ds, slice(1)).series_id.values[0]
        raise cells.error(
            lines[unknown], f"no series has the id {ids[unknown]!r}; ids look like {example!r}"
        )
    return ds.indexes["series"].get_indexer(named.series.values[at])
