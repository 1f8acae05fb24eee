"""Outlier distances for rare classes, whose few series would otherwise be their own template."""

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
    """The distance of each series predicted as a rare group from the nearest other group's average.

    The result is indexed by position in `ds`. `drawn` is a sample by group. Groups are rare if each
    is smaller than `SMALL_GROUP` and together they make up at most `_RARE_SHARE` of the sample.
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
