"""The averages in an aligned store: read them, take series out of them, and write them."""

from functools import reduce
from operator import add

import numpy as np
import pandas as pd

from ..moments import Means, Moments
from ..store.array import split_rows
from ..store.snapshot import Snapshot
from ..store.transaction import Transaction
from .clock import Clock
from .reader import group_of
from .summary import Summary

_PER_GROUP = ("group", "channel", "time")


def stored_summary(store: Snapshot) -> Summary:
    if not len(store):
        return Summary()
    names = ("group", "n_series", "n_observed", "average", "spread")
    groups, n_series, count, mean, spread = (store[name].read() for name in names)
    m2 = np.where(count > 0, spread**2 * count, 0)
    aligned = Moments(groups, n_series, count.astype(np.float64), mean, m2)
    if store.format_version < 2:
        return Summary(aligned)
    own_time = store["own_time"].read()
    count = np.broadcast_to(n_series[:, None].astype(np.float64), own_time.shape)
    return Summary(aligned, Means(groups, count, own_time * count))


def write_summary(held: Transaction, summary: Summary) -> None:
    total = summary.aligned
    shape = (len(total.groups), *held.draft["aligned"].shape[1:])
    arrays: dict[str, tuple[tuple[str, ...], np.ndarray]] = {
        "group": (("group",), total.groups.astype(object)),
        "n_series": (("group",), total.n_series.astype(np.int64)),
        "average": (_PER_GROUP, total.mean.reshape(shape)),
        "spread": (_PER_GROUP, total.spread.reshape(shape)),
        "n_observed": (_PER_GROUP, total.count.astype(np.int64).reshape(shape)),
    }
    if held.draft.format_version >= 2:
        arrays["own_time"] = (("group", "time"), summary.own_time.mean.reshape(shape[::2]))
    list(held.pool.map(lambda name: held.replace(name, *arrays[name]), arrays))


def summary_without(store: Snapshot, rows: np.ndarray) -> Summary:
    """The stored statistics with these rows, given in ascending order, subtracted.

    Subtracting reads only those rows. If they made up most of a group's variance, as a faulty
    sensor's spikes do, rounding error dominates the result, so that group is recomputed.
    """
    whole = stored_summary(store)
    if not len(rows):
        return whole
    rest, inexact = whole.without(_summarise(store, rows))
    if len(inexact):
        others = np.setdiff1d(np.arange(len(store)), np.append(store.removed_rows(), rows))
        rest += _summarise(store, others, inexact)
    return rest


def _summarise(store: Snapshot, rows: np.ndarray, only: np.ndarray | None = None) -> Summary:
    """The statistics of these rows, restricted to the groups in `only` if it is given."""

    def of_shard(shard: range) -> Summary:
        some = rows[slice(*rows.searchsorted([shard.start, shard.stop]))]
        label, predicted, status = (store[n].take(some) for n in ("label", "predicted", "status"))
        groups = group_of(label, predicted, store.attrs["ignore_labels"])
        counts = (status == "ok") & (only is None or pd.Index(groups, object).isin(only))
        some, groups = some[counts], groups[counts]
        if not len(some):
            return Summary()
        aligned = Moments.of(store["aligned"].take(some), groups)
        if store.format_version < 2:
            return Summary(aligned)
        clock = Clock(*(store[name].take(some) for name in ("length", "start", "end")))
        return Summary(aligned, Means.of(clock.elapsed(store["warp"].take(some)), groups))

    shards = split_rows(range(len(store)), store["aligned"].shard_rows)
    return reduce(add, map(of_shard, shards))
