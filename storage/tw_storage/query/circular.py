"""Refuse circular comparisons, in which the model itself created the difference being tested."""

from itertools import combinations

import numpy as np
import pandas as pd
import xarray as xr

from ..errors import InputError
from .blocks import reduce_blocks, take
from .selectable import column, group_keys, sources

_ROWS_FOR_CLASSES = 1024


def separates_labels(ds: xr.Dataset) -> bool:
    """Whether the model was trained to tell the labels apart."""
    if "classify" in ds.attrs:
        return ds.attrs["classify"]
    # Stores without the attribute come from models that separated any labels they trained on.
    trained_without = ds.attrs["ignore_labels"] and not ds.attrs["config"].get("ignore_labels")
    predicted = take(ds[["predicted"]], slice(_ROWS_FOR_CLASSES)).predicted.values
    return not trained_without and "all" not in predicted


def refuse_predicted(ds: xr.Dataset, by: str) -> None:
    def is_predicted(block: xr.Dataset) -> bool:
        return bool((column(block, "group") != block.label.values).any())

    names = sources(ds, ["group"])
    if by == "predicted" or (by == "group" and reduce_blocks(ds, names, is_predicted, any)):
        raise InputError(
            f"the model chose series' {by} by their shape, so these groups differ in any data: "
            "compare by label, or by a column of your own"
        )


def refuse_separated(ds: xr.Dataset, by: str) -> None:
    """Raise if the model was trained to separate labels and two groups have no label in common.

    This also catches a column that is the label under another name.
    """
    if not separates_labels(ds):
        return

    def distinct(parts: list[pd.DataFrame]) -> pd.DataFrame:
        return pd.concat(parts).drop_duplicates()

    def labels_in(block: xr.Dataset) -> pd.DataFrame:
        group, label = np.asarray(group_keys(block, [by])), block.label.values
        return distinct(
            [pd.DataFrame({"group": group, "label": label})[(group != "") & (label != "")]]
        )

    found = reduce_blocks(ds, ["label", *sources(ds, [by])], labels_in, distinct)
    labels = [set(own) for _, own in found.groupby("group").label]
    if any(first.isdisjoint(second) for first, second in combinations(labels, 2)):
        same = "" if by == "label" else f", which {by} follows"
        raise InputError(
            f"the model was trained to tell the labels apart{same}, so these groups would differ "
            "even if the data did not: train a new model without --classify, and align again"
        )
