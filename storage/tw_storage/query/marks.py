"""Read the marks (landmarks) of the series in a series store, as sample positions."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
import pandas as pd
import xarray as xr

from ..aligned.clock import Clock
from ..errors import InputError
from ..readers import names
from ..spacing import evenly_spaced
from .blocks import reduce_blocks, rows_within, take
from .sampling import SAMPLE_VALUES
from .selectable import column_names

_FEWEST_KEPT = 200


def marks_in_columns(ds: xr.Dataset, columns: Sequence[str]) -> pd.DataFrame:
    """Read marks from columns of `ds`, as a table of sample positions with a column for each mark.

    Its index is the series' position in `ds`. A mark that very many series have is subsampled.
    """
    for name in columns:
        if name not in column_names(ds) or ds[name].dtype.kind not in "iufM":
            numeric = [c for c in column_names(ds) if ds[c].dtype.kind in "iufM"]
            raise InputError(
                f"marks are numbers or dates in one of {', '.join(numeric)}, not in {name!r}"
            )

    def first_drawn(parts: list[pd.DataFrame]) -> pd.DataFrame:
        return bounded(ds, pd.concat(parts))

    def marked(block: xr.Dataset) -> pd.DataFrame:
        return first_drawn([block[list(columns)].to_dataframe()])

    return in_samples(ds, reduce_blocks(ds, columns, marked, first_drawn), columns)


def marked_series(ds: xr.Dataset, marks: pd.DataFrame) -> tuple[list[np.ndarray], np.ndarray]:
    """The marked series (channel, time), resampled evenly, and their marks in the new samples."""

    def evenly(block: xr.Dataset) -> list[tuple[np.ndarray, np.ndarray]]:
        clock = _clock(block)
        signal, length = evenly_spaced(block.signal.values, clock.length, clock.timestamps)
        fraction = clock.fraction_at_sample(marks.to_numpy()[block.series.values])
        return [
            (x[:, :n].copy(), at * max(n - 1, 1))
            for x, n, at in zip(signal, length, fraction, strict=True)
        ]

    marked, names = take(ds, marks.index.to_numpy()), ["signal", *_clock_names(ds)]
    series, positions = zip(
        *reduce_blocks(marked, names, evenly, lambda parts: [*chain(*parts)]), strict=True
    )
    return list(series), np.array(positions)


def in_samples(ds: xr.Dataset, marks: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    """Convert marks to samples. Dates, and columns named like `peak_time`, hold real times."""
    found = {}
    for name in columns:
        found[name] = values = marks[name].to_numpy()
        if values.dtype.kind == "M" or f"_{names.plain(name)}".endswith("_time"):
            check_times(ds, values, name)
            found[name] = samples_at(ds, marks.index.to_numpy(), values)
    return pd.DataFrame(found, marks.index, dtype=float)


def check_times(ds: xr.Dataset, times: np.ndarray, what: str) -> None:
    if (dates := ds.start.dtype.kind == "M") != (times.dtype.kind == "M"):
        raise InputError(
            f"{what} must be a {'date' if dates else 'number'}, as the series' times are"
        )


def samples_at(ds: xr.Dataset, rows: np.ndarray, times: np.ndarray) -> np.ndarray:
    def place(block: xr.Dataset) -> np.ndarray:
        clock = _clock(block)
        return clock.sample(clock.fraction_at_time(times[block.series.values, None]))[:, 0]

    return reduce_blocks(take(ds, rows), _clock_names(ds), place, np.concatenate)


def _clock_names(ds: xr.Dataset) -> list[str]:
    return [name for name in ("length", "start", "end", "timestamps") if name in ds]


def _clock(block: xr.Dataset) -> Clock:
    return Clock(*(block[name].values for name in _clock_names(block)))


def bounded(ds: xr.Dataset, marks: pd.DataFrame) -> pd.DataFrame:
    """A fixed random sample of the rows, in order, with enough of each mark to fill the budget."""
    most = max(rows_within(ds.signal, SAMPLE_VALUES), _FEWEST_KEPT)
    marks = marks.iloc[np.argsort(pd.util.hash_array(marks.index.to_numpy() + 1))]
    given = marks.notna()
    return marks[(given & (given.cumsum() <= most)).any(axis=1)].sort_index()
