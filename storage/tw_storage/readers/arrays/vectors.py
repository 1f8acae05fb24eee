"""Ids, labels, times and user columns that come as arrays."""

import unicodedata
from typing import Any

import numpy as np


def as_text(values: Any) -> np.ndarray:
    """As a table would spell them: 1.0 is "1", and a missing value is ""."""
    flat = np.asarray(values).ravel()
    if flat.dtype.kind in "OSUT":
        return np.array([_spell(value) for value in flat.tolist()], dtype=object)
    distinct, index = np.unique(flat, return_inverse=True)
    return np.array([_spell(value) for value in distinct], dtype=object)[index]


def as_times(values: Any) -> np.ndarray:
    times = np.asarray(values)
    if times.dtype.kind == "m":
        return times / np.timedelta64(1, "s")
    return times.astype(np.float64 if times.dtype.kind in "fiu" else "datetime64[ns]")


def as_column(values: Any) -> np.ndarray:
    column = np.asarray(values)
    if column.dtype.kind in "Mm":
        return as_times(column)
    return column if column.dtype.kind in "fiub" else as_text(column)


def _spell(value: object) -> str:
    if isinstance(value, bytes):
        value = value.decode()
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value.strip())
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, float | np.floating):
        return "" if np.isnan(value) else np.format_float_positional(value, trim="-")
    return "" if value is None else str(value)
