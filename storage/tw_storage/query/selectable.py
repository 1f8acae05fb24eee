"""The per-series columns that queries can name: stored ones, `group`, and parts of dates."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..aligned.reader import group_of
from ..errors import InputError

DATE_PARTS = ("date", "year", "month", "day_of_week", "hour")

OUT_OF_RANGE = "out_of_range"

SEPARATOR = "\N{INFORMATION SEPARATOR ONE}"
"""Joins the values of several columns into one group's key."""
_ESCAPES = str.maketrans({"\x1e": "\x1e0", SEPARATOR: "\x1e1"})


def column_names(ds: xr.Dataset) -> list[str]:
    """The stored columns that mean something to a user."""
    return [
        str(name)
        for name, variable in ds.variables.items()
        if variable.dims == ("series",) and name not in ("series", "id_hash")
    ]


def sources(ds: xr.Dataset, names: Sequence[str]) -> list[str]:
    """The stored variables that the named columns come from."""
    return [source for name in names for source in _sources(ds, name)]


def _sources(ds: xr.Dataset, name: str) -> list[str]:
    stored = column_names(ds)
    if name in stored:
        return [name]
    if name == "group":
        return ["label", "predicted"]
    dates = [column for column in stored if ds[column].dtype.kind == "M"]
    stem, _, part = name.rpartition(".")
    if stem in dates and part in DATE_PARTS:
        return [stem]
    known = [*stored, "group", *(f"{date}.{{{','.join(DATE_PARTS)}}}" for date in dates)]
    raise InputError(f"there is no column {name!r}; the columns are {', '.join(known)}")


def column(block: xr.Dataset, name: str) -> np.ndarray:
    """The values of one column."""
    if name == "group":
        return group_of(block.label.values, block.predicted.values, block.attrs["ignore_labels"])
    (source,) = _sources(block, name)
    if source == name:
        return block[name].values
    times, part = pd.DatetimeIndex(block[source].values), name.rpartition(".")[2]
    return times.normalize().values if part == "date" else getattr(times, part).values


def group_keys(block: xr.Dataset, by: Sequence[str]) -> pd.Categorical:
    """Each series' group, as text. A missing value is the empty string."""
    codes = np.zeros(block.sizes["series"], int)
    keys: list[list[str]] = [[]]
    for name in by:
        inner, values = pd.factorize(column(block, name), use_na_sentinel=False)
        text = [value.translate(_ESCAPES) for value in _text(values)]
        codes, pairs = pd.factorize(codes * len(text) + inner)
        keys = [[*keys[pair // len(text)], text[pair % len(text)]] for pair in pairs]
    return pd.Categorical.from_codes(codes, [SEPARATOR.join(key) for key in keys])


def key_parts(key: str) -> list[str]:
    """The values that a group's key was joined from."""
    return [
        part.replace("\x1e1", SEPARATOR).replace("\x1e0", "\x1e") for part in key.split(SEPARATOR)
    ]


def group_name(key: str, by: Sequence[str]) -> str:
    return ", ".join(key_parts(key)) if by else "all"


def _text(values: np.ndarray) -> list[str]:
    text = (str(value) for value in pd.Index(values))
    suffix = {"f": ".0", "M": " 00:00:00"}.get(values.dtype.kind, "")
    return [
        "" if missing else value.removesuffix(suffix)
        for value, missing in zip(text, pd.isna(values), strict=True)
    ]


def usable(block: xr.Dataset) -> np.ndarray:
    """Which series enter statistics: those that were aligned, and are in range."""
    return block.status.values == "ok"


def has_warp(block: xr.Dataset) -> np.ndarray:
    """Which series have a valid warp. Warps do not depend on units, so out-of-range ones count."""
    return usable(block) | (block.status.values == OUT_OF_RANGE)


def has_fits(ds: xr.Dataset) -> bool:
    """Whether `ds` has the model's `fits` flag. In a version 1 store, `fits` is a user's column."""
    return "fits" in ds and ds.attrs["format_version"] > 1


def with_results(ds: xr.Dataset, results: Mapping[str, Any]) -> xr.Dataset:
    """Add a query's results. A user's column whose name is taken gets the prefix `user_`."""
    return ds.rename({name: f"user_{name}" for name in results if name in ds}).assign(results)
