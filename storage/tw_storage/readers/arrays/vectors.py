"""Ids, labels, times and user columns that come as arrays."""

import unicodedata
from typing import Any

import numpy as np

from ...errors import InputError


def decode_strings(values: Any) -> np.ndarray:
    """The values as text, spelled as in a table: 1.0 is "1", and a missing value is ""."""
    flat = np.asarray(values).ravel()
    if flat.dtype.kind in "OSUT":
        return np.array([_spell(value) for value in flat.tolist()], dtype=object)
    distinct, index = np.unique(flat, return_inverse=True)
    return np.array([_spell(value) for value in distinct], dtype=object)[index]


def as_times(values: Any, file: str) -> np.ndarray:
    times = np.asarray(values)
    if times.dtype.kind == "m":
        return times / np.timedelta64(1, "s")
    if times.dtype.kind in "fiu":
        return times.astype(np.float64)
    if times.size and hasattr(times.flat[0], "calendar"):
        # A climate model's calendar may lack leap days, or have a 30 February.
        try:
            times = times.astype(str).astype("M8[us]")
        except ValueError:
            raise InputError(
                f"{file}: its calendar has days that ours lacks; give --time-column none"
            ) from None
    dates, exact = times.astype("M8[us]"), times.astype("M8[ns]")
    if (beyond := (exact.astype("M8[us]") != dates) & ~np.isnat(dates)).any():
        raise InputError(f"{file}: the time {dates[beyond][0]} is not between 1678 and 2261")
    return exact


def as_column(values: Any) -> np.ndarray:
    column = np.asarray(values)
    if column.dtype.kind == "m":
        return column / np.timedelta64(1, "s")
    return column if column.dtype.kind in "fiubM" else decode_strings(column)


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
