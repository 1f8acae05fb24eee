"""The independent units of a comparison, each reduced to its mean curves in each group."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from ..errors import InputError
from ..moments import Means
from ..readers.names import first_named
from .blocks import add_each, reduce_blocks, rows_within
from .sampling import SAMPLE_VALUES
from .selectable import SEPARATOR, column_names, group_keys, key_parts, sources, usable
from .selection import keep_rows
from .timing import clock_of, with_timestamps

MOST_GROUPS = 24

_SAMPLED = (100, 10_000)
"""Lower and upper bounds on the number of units sampled from a large group."""
_INDIVIDUALS = ("subject", "patient", "participant", "person", "animal", "record", "recording")


@dataclass(frozen=True)
class Units:
    """The mean curves of a comparison's units: a row for each (unit, group) that has series."""

    column: str
    unit: np.ndarray
    group: np.ndarray
    aligned: np.ndarray
    timing: np.ndarray
    """The share of the duration that has passed at each point of the template."""
    duration: np.ndarray
    sampled: bool


def likely_unit(ds: xr.Dataset, by: str | None = None) -> str:
    """The default unit: a column such as `subject` that has several values, else `series_id`."""
    others = [name for name in column_names(ds) if name != by]
    for kind in _INDIVIDUALS:
        name = first_named(others, [kind, f"{kind}_id"])
        if name and len(reduce_blocks(ds, [name], partial(_two_values, name), _two_of)) > 1:
            return name
    return "series_id"


def _two_values(name: str, block: xr.Dataset) -> list[str]:
    return _two_of([list(group_keys(block, [name]).categories)])


def _two_of(parts: list[list[str]]) -> list[str]:
    return sorted({value for part in parts for value in part} - {""})[:2]


def unit_means(ds: xr.Dataset, by: str, unit: str) -> Units:
    """Average each unit's series within each group, sampling the units if there are very many.

    Series that lack a group or a unit are left out.
    """
    columns = ["status", *sources(ds, [by, unit])]
    most = int(np.clip(rows_within(ds.aligned, SAMPLE_VALUES // 8), *_SAMPLED))
    cells = reduce_blocks(
        ds, columns, partial(_cells, by, unit, most), partial(_first_drawn, by, most)
    )
    if cells.empty:
        raise InputError(f"no aligned series has both a {by} and a {unit} to compare by")
    drawn = pd.Index(cells.unit.unique())

    def is_drawn(block: xr.Dataset) -> np.ndarray:
        keys = group_keys(block, [unit])
        return (drawn.get_indexer(keys.categories) >= 0)[keys.codes]

    if sampled := bool(cells.group.value_counts().max() > most):
        ds = keep_rows(ds, sources(ds, [unit]), is_drawn)
    ds, clock = with_timestamps(ds)
    aligned, timing, duration = reduce_blocks(
        ds, ["aligned", *clock, *columns], partial(_means, by, unit), add_each
    )
    group, name = np.array([key_parts(key) for key in aligned.groups], object).T
    return Units(unit, name, group, aligned.mean, timing.mean, duration.mean, sampled)


def _keys(block: xr.Dataset, by: str, unit: str) -> pd.Categorical:
    """Each series' (group, unit) key, which is missing for a series that is left out."""
    keys = group_keys(block, [by, unit])
    names = keys.categories.astype(str).str
    incomplete = names.startswith(SEPARATOR) | names.endswith(SEPARATOR)
    keys[incomplete[keys.codes] | ~usable(block)] = None
    return keys.remove_unused_categories()


def _cells(by: str, unit: str, most: int, block: xr.Dataset) -> pd.DataFrame:
    keys = [key_parts(key) for key in _keys(block, by, unit).categories.tolist()]
    cells = pd.DataFrame(keys, columns=["group", "unit"], dtype=object)
    return _first_drawn(by, most, [cells.assign(draw=pd.util.hash_array(cells.unit.values))])


def _first_drawn(by: str, most: int, parts: list[pd.DataFrame]) -> pd.DataFrame:
    """Keep each group's first `most + 1` units in random order; the extra one shows an excess."""
    cells = pd.concat(parts).drop_duplicates(["group", "draw"]).sort_values("draw")
    if cells.group.nunique() > MOST_GROUPS:
        raise InputError(f"{by} has more than {MOST_GROUPS} values: select the groups to compare")
    return cells.groupby("group").head(most + 1)


def _means(by: str, unit: str, block: xr.Dataset) -> list[Means]:
    keys, clock, timing = _keys(block, by, unit), clock_of(block), block.warp.values
    if clock.timestamps is not None:
        timing = clock.elapsed(timing) / np.where(clock.duration > 0, clock.duration, np.nan)
    return [Means.of(values, keys) for values in (block.aligned.values, timing, clock.duration)]
