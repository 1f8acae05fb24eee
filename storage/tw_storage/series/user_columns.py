"""The names and types under which a user's columns are stored."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from ..store.array import TEXT, TIME
from .reader import STANDARD_COLUMNS

_FLOAT = np.dtype("float64")
_YEARS = np.timedelta64(291, "Y")
"""The range of datetime64[ns] on either side of 1970. Dates beyond it would overflow."""

_TAKEN = {
    *STANDARD_COLUMNS,
    *("series", "channel", "time", "group", "signal", "timestamps", "id_hash", "zarr.json"),
    *("aligned", "warp", "predicted", "amplitude_distance", "phase_distance", "status"),
    *("average", "spread", "n_observed", "n_series"),
}


def stored_names(names: Iterable[str], taken: Sequence[str] = ()) -> dict[str, str]:
    """Map each column to a name that is unused in both stores and valid as a folder name."""
    stored: dict[str, str] = {}
    used = set(map(str.lower, taken))
    # Names that are valid as they are go first, so that a renamed column cannot take them.
    for name in sorted(names, key=lambda name: (_usable(name) != name, name)):
        candidate = _usable(name)
        # Some file systems ignore case.
        while candidate.lower() in used:
            candidate = f"user_{candidate}"
        stored[name] = candidate
        used.add(candidate.lower())
    return stored


def _usable(name: str) -> str:
    name = re.sub(r"[/\\\x00-\x1f]", "_", name)[:60]
    return f"user_{name}" if name.lower() in _TAKEN or name[:1] in ("", ".", "_") else name


def storable(values: np.ndarray) -> np.ndarray:
    """`values` as text, times, booleans, int64 or float64."""
    kind = values.dtype.kind
    if kind in "iu" and values.max(initial=0) < 2**63:
        return values.astype(np.int64, copy=False)
    if kind in "bf":
        return values.astype(_FLOAT if kind == "f" else bool, copy=False)
    if kind == "M" and not (abs(values.astype("M8[Y]") - np.datetime64("1970")) > _YEARS).any():
        return values.astype(TIME, copy=False)
    return as_text(values)


def as_text(values: np.ndarray) -> np.ndarray:
    """The values as Python strings, with "" for a missing value."""
    if values.dtype.kind in "UT":
        return values.astype(object)
    if values.dtype == object and pd.api.types.infer_dtype(values, skipna=False) == "string":
        return values
    if values.dtype.kind == "f":
        # An integer column with missing values is float, but its 7 must still be "7", not "7.0".
        text = [str(value).removesuffix(".0") for value in values.tolist()]
    else:
        text = [str(value) for value in pd.Series(values)]
    return np.where(pd.isna(values), "", np.array(text, object))


def common_type(dtypes: set[np.dtype], gaps: bool, exact_as_float: bool) -> np.dtype:
    """The narrowest type that holds values of all `dtypes` and, with `gaps`, missing ones."""
    if len(dtypes) == 1 and not (gaps and next(iter(dtypes)).kind in "bi"):
        return next(iter(dtypes))
    return _FLOAT if exact_as_float and all(d.kind in "bif" for d in dtypes) else TEXT


def is_exact_as_float(values: np.ndarray) -> bool:
    return values.dtype.kind != "i" or bool(((values > -(2**53)) & (values < 2**53)).all())


def cast(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return as_text(values) if dtype == TEXT else values.astype(dtype, copy=False)
