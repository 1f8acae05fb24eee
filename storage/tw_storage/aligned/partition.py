"""The worker side of writing the aligned store: one shard of every array, then a receipt."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from ..moments import Means, Moments
from ..series.reader import SeriesStore
from ..store.array import Array
from ..store.fence import Fence
from .clock import Clock
from .reader import group_of
from .summary import Summary

AlignFunction = Callable[[np.ndarray, np.ndarray], Mapping[str, np.ndarray]]
"""Maps a signal and its lengths to the computed variables, including the `length` that it used."""

_IO_THREADS = 4


@dataclass(frozen=True)
class PartitionWriter:
    """Aligns and writes partitions. It holds no data, so it is cheap to send to a worker."""

    series: SeriesStore
    fence: Fence
    arrays: dict[str, Array]
    carried: dict[str, str]
    """Maps each column copied from the series store to its name there."""
    ignore_labels: bool
    receipts: str

    def write(self, rows: range, align: AlignFunction) -> Summary:
        """Align and write one partition, unless it has a receipt, and return its statistics."""
        receipt = f"{self.receipts}/{rows.start}-{rows.stop}.npz"
        if (summary := Summary.from_bytes(self.fence.folder.read(receipt))) is not None:
            return summary

        summary = Summary()
        pieces: dict[str, list[np.ndarray]] = {name: [] for name in self.arrays}
        whole = slice(rows.start, rows.stop)
        columns = {name: self.series.snapshot[at].read(whole) for name, at in self.carried.items()}
        own_length = self.series.snapshot["length"].read(whole)
        for batch in self.series.batches(whole):
            within = slice(batch.start - rows.start, batch.stop - rows.start)
            values = {name: column[within] for name, column in columns.items()}
            signal, length = self.series.read_signal(batch)
            # Copied columns win: in a version 1 store, a user's column may be named `fits`.
            values = {**align(signal, length), **values}
            values["end"] = _end_at(values["length"], length, values["start"], values["end"])
            groups = group_of(values["label"], values["predicted"], self.ignore_labels)
            counts = (values["status"] == "ok") & ~self.series.is_removed(batch)
            groups = np.where(counts, groups, np.array(None))
            # An irregular series is aligned on a uniform grid; store its original sample count.
            values["length"] = values["length"] - length + own_length[within]
            clock = Clock(values["length"], values["start"], values["end"])
            own_time = Means.of(clock.elapsed(values["warp"]), groups)
            summary += Summary(Moments.of(values["aligned"], groups), own_time)
            for name in pieces:
                pieces[name].append(values[name])

        def write(name: str) -> None:
            self.fence.write_rows(self.arrays[name], rows.start, pieces[name])

        with ThreadPoolExecutor(_IO_THREADS) as pool:
            list(pool.map(write, pieces))
        self.fence.put(receipt, [summary.to_bytes()])
        return summary


def _end_at(used: np.ndarray, length: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """The end times, extrapolated where a fixed window is longer than the stored series."""
    if np.array_equal(used, length):
        return end
    return end + (end - start) * ((used - length) / np.maximum(length - 1, 1))
