"""A user's table of events, read as `ingest` reads tables."""

import os

import numpy as np
import pandas as pd

from ..errors import InputError, listed
from ..options import ReadOptions
from ..readers import names
from ..readers.recordings.events import placing_columns, read_event_table
from ..readers.tables.cells import Cells
from ..readers.tables.column_types import Columns, Table
from ..store.folder import Location


def load_events(location: Location, options: ReadOptions | None = None) -> pd.DataFrame:
    """Read a table of events, with its columns named as `to_template_time` expects.

    Args:
        location: A CSV, TSV or Parquet file with a column of times, or with columns of series ids
            and sample positions.
        options: How to parse the table, as for `ingest`: its `time_format` or `decimal`, say.

    Returns:
        A table with `time` or `sample`, `series_id` if the file has ids, and its other columns.

    Examples:
        >>> import pandas as pd
        >>> import tw_storage as tw
        >>> pd.DataFrame({"id": ["a", "b"], "sample": [40, 52]}).to_csv("events.csv", index=False)
        >>> tw.load_events("events.csv").columns.tolist()
        ['series_id', 'sample']
    """
    options = options or ReadOptions()
    return events_of(*read_event_table(os.fspath(location), options), options)


def events_of(
    table: Table, cells: Cells, options: ReadOptions, *, may_lack: bool = False
) -> pd.DataFrame:
    header = cells.table.column_names
    series = names.first_named(header, names.ID)
    time, sample = placing_columns(cells)
    placing = time or ([sample] if series and sample else [])
    if not placing:
        raise InputError(
            f"{table.name}: needs a column 'time', or 'series_id' and 'sample', "
            f"but has only {listed(header)}"
        )
    others = [
        name for name in header if name not in (series, *placing) and not names.is_index(name)
    ]
    columns = Columns.of(table, cells, placing, others, options.time_format)
    events = {"series_id": cells.ids([series])} if series else {}
    events["time" if time else "sample"] = columns.time(cells, may_lack=may_lack)
    for name, column in columns.others(cells).items():
        events[f"user_{name}" if name in events else name] = column
    return pd.DataFrame({name: np.asarray(column) for name, column in events.items()})
