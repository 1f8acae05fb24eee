"""Read a store's marked series for training, and report marks that look wrong."""

import re

import numpy as np
import pandas as pd
import xarray as xr

import tw_model
from tw_storage import InputError, ReadOptions, open_series
from tw_storage.toolkit.analysis import (
    marked_series,
    marks_in_columns,
    marks_in_table,
    printable,
    take,
)
from tw_storage.toolkit.base import listed

from ..config import TrainConfig

_FIRST_SAMPLES = 2


def read_marks(series: str, config: TrainConfig, shortest: int) -> tuple[tw_model.Marks, list[str]]:
    """The marks, and a line about each kind of doubtful one. Series are padded to `shortest`."""
    ds = open_series(series, chunks=None)
    marks = _read(ds, config)
    marked = take(ds, marks.index.to_numpy())
    length, ids = marked.length.values.clip(min=shortest), marked.series_id.values

    # Times that were rounded may put a mark just past an end.
    outside = (marks < -0.5) | marks.gt(length - 0.5, axis=0)
    _refuse_other_units(marks, outside, length)
    marks = marks.mask(outside).clip(0, pd.Series(length - 1, marks.index), axis=0)
    usual = marks[marks.div(length, axis=0).median().sort_values().index]
    disordered = usual < usual.cummax(axis=1)
    doubtful = {
        "outside the series, which are left out": outside.any(axis=1),
        f"out of their usual order ({', '.join(usual)})": disordered.any(axis=1),
    }
    notes = [
        str(printable(f"{rows.sum():,} series with marks {fault}: {listed(ids[rows])}"))
        for fault, rows in doubtful.items()
        if rows.any()
    ]

    marks = marks.dropna(how="all")
    signals, positions = marked_series(ds, marks)
    padding = ([(0, 0), (0, max(shortest - x.shape[1], 0))] for x in signals)
    signals = [np.pad(*pair, constant_values=np.nan) for pair in zip(signals, padding, strict=True)]
    return tw_model.Marks(tuple(marks), ds.series.values[marks.index], signals, positions), notes


def _read(ds: xr.Dataset, config: TrainConfig) -> pd.DataFrame:
    wanted = list(dict.fromkeys(config.marks))
    if config.marks_table is None:
        return marks_in_columns(ds, wanted)
    options = ReadOptions(
        time_format=config.marks_time_format,
        decimal=config.marks_decimal,
        encoding=config.marks_encoding,
    )
    try:
        return marks_in_table(ds, config.marks_table, wanted, options)
    except InputError as error:
        # The reader's advice names the flags of `ingest`.
        message = re.sub("--(time-format|decimal|encoding)", r"--marks-\1", str(error))
        raise InputError(re.sub("; [^;]*--missing$", "", message)) from None


def _refuse_other_units(marks: pd.DataFrame, outside: pd.DataFrame, length: np.ndarray) -> None:
    advice = (
        "samples count from 0 in each series, and real times belong in a column named time or "
        "ending in _time"
    )
    for name in marks:
        if not marks[name].count():
            raise InputError(f"no series has the mark {name!r}")
        if 2 * outside[name].sum() >= marks[name].count():
            raise InputError(f"most {name!r} marks lie outside their series: {advice}")
    if marks.max(axis=None) < _FIRST_SAMPLES < np.median(length) / 10:
        raise InputError(f"all marks are below {_FIRST_SAMPLES}, like seconds or shares: {advice}")
