"""Distances for the series of a class so rare that its template is little more than themselves."""

import numpy as np
import pandas as pd
import xarray as xr

from .averages import average
from .blocks import reduce_blocks, rows_within, take
from .sampling import SAMPLE_VALUES
from .selectable import usable

SMALL_GROUP = 10
_RARE_SHARE = 0.05


def distances_of_rare(ds: xr.Dataset, drawn: pd.DataFrame) -> pd.Series:
    """By position, for each series predicted as a rare group: its distance from the nearest other.

    `drawn` is a sample by group. Groups are rare if they are small and, together, an exception.
    """
    sizes = drawn.group.value_counts()
    rare = sizes[sizes < SMALL_GROUP]
    if not 0 < rare.sum() <= _RARE_SHARE * len(drawn):
        return pd.Series([], dtype=float)
    others = drawn[~drawn.group.isin(rare.index)].sort_values("draw").groupby("group")
    each = max(SMALL_GROUP, rows_within(ds.aligned, SAMPLE_VALUES // 8) // others.ngroups)
    templates = average(take(ds, others.head(each).index.sort_values().values)).average.values
    scale = np.array(ds.attrs["channel_scales"])[:, None]

    def predicted_rare(block: xr.Dataset) -> np.ndarray:
        return block.series.values[np.isin(block.predicted.values, rare.index) & usable(block)]

    def nearest(block: xr.Dataset) -> np.ndarray:
        squares = (((block.aligned - template) / scale) ** 2 for template in templates)
        return np.fmin.reduce([each.mean(["channel", "time"]) for each in squares]) ** 0.5

    rows = reduce_blocks(ds, ["predicted", "status"], predicted_rare, np.concatenate)
    return pd.Series(reduce_blocks(take(ds, rows), ["aligned"], nearest, np.concatenate), rows)
