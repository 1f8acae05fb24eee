"""Choose series by id or by a filter, without reading their signals."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from ..errors import InputError
from ..series.reader import hash_ids
from .blocks import BLOCK_VALUES, direct, reduce_blocks, take
from .filters import Filter
from .selectable import sources


def select(
    ds: xr.Dataset, where: str | None = None, *, ids: str | Sequence[str] | None = None
) -> xr.Dataset:
    """Select series by a filter, by id, or both, without reading their signals.

    Args:
        ds: An aligned store, or a selection from one.
        where: Conditions on columns, joined by `and` and `or`, such as
            `"label = N, V and phase_distance < 0.1"`. It is parsed, and never run as code.
        ids: The id or ids of the series to take, in the order wanted.

    Returns:
        A lazy dataset that any query accepts. Its `series` coordinate holds the rows in the store.
        The stored averages are left out, because they describe the whole store.

    Raises:
        InputError: If the filter is invalid, or an id or column is unknown.

    Examples:
        >>> import tw_storage as tw
        >>> ds = tw.open_aligned("results/aligned.zarr")
        >>> tw.select(ds, "label = 'long QT' and status = ok").sizes["series"]
        60
    """
    if ids is not None:
        ds = take(ds, find(ds, [ids] if isinstance(ids, str) else ids))
    if where is not None:
        passes = Filter.parse(where, ds)
        ds = keep_rows(ds, sources(ds, passes.columns), passes)
    return ds.drop_dims("group", errors="ignore")


def keep_rows(
    ds: xr.Dataset, names: list[str], passes: Callable[[xr.Dataset], np.ndarray]
) -> xr.Dataset:
    """The series for which `passes`, given a block of the named variables, is true."""
    rows = reduce_blocks(
        ds, names, lambda block: block.series.values[passes(block)], np.concatenate
    )
    return take(ds, rows)


def find(ds: xr.Dataset, ids: Sequence[str]) -> np.ndarray:
    """The position in `ds` of each id. Hashes narrow the search, so few ids are read as text."""
    wanted = np.array(ids, dtype=object)
    variables = direct(ds[["id_hash", "series_id"]]).variables
    hashes, stored = hash_ids(wanted), variables["id_hash"]
    rows = np.concatenate(
        [
            start + np.flatnonzero(np.isin(stored[start : start + BLOCK_VALUES].values, hashes))
            for start in range(0, len(stored) + 1, BLOCK_VALUES)
        ]
    )
    found = pd.Series(rows, variables["series_id"][rows].values)
    found = found[~found.index.duplicated()].reindex(wanted)
    if found.hasnans:
        raise InputError(f"there is no series with the id {found.index[found.isna()][0]!r}")
    return found.to_numpy()
