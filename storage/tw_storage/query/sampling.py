"""A bounded random sample, for statistics that cannot be merged from blocks."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from .blocks import reduce_blocks
from .selectable import group_keys, sources, usable

SAMPLE_VALUES = 2**25
"""Quantiles and modes are exact for up to this many values, and come from a sample beyond."""


def sample_rows(
    ds: xr.Dataset, size: int, *, by: Sequence[str] = (), per_group: int = 0
) -> pd.DataFrame:
    """Draw `size` aligned series, and more of any group that has fewer than `per_group` of them.

    The index holds the positions in `ds`, in order. The columns are `group`, and `draw`, which
    orders them at random. The sample does not depend on how `ds` is cut into blocks.
    """

    def first_drawn(parts: list[pd.DataFrame]) -> pd.DataFrame:
        drawn = pd.concat(parts).sort_values("draw")
        in_group = drawn.groupby("group").cumcount()
        return drawn[(np.arange(len(drawn)) < size) | (in_group < per_group)]

    def draw(block: xr.Dataset) -> pd.DataFrame:
        rows = block.series.values
        # The hash of 0 is 0, which would put the first series in every sample.
        columns = {"group": group_keys(block, by), "draw": pd.util.hash_array(rows + 1)}
        return first_drawn([pd.DataFrame(columns, index=rows)[usable(block)]])

    drawn = reduce_blocks(ds, ["status", *sources(ds, by)], draw, first_drawn)
    return drawn.astype({"group": object}).sort_index()
