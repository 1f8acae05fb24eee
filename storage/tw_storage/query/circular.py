"""Refuse to test for a difference that the model itself has made."""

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
    # A store that does not say was aligned by a model that separated any labels it trained on.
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
    """The labels are refused under any name: so are all groups that have no label in common."""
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
