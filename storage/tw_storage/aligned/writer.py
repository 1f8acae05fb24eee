"""The driver side of writing the aligned store: plan the partitions, then commit."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from ..errors import StoreError
from ..limits import check_classes
from ..moments import Moments
from ..series.reader import SeriesStore
from ..store import layout
from ..store.array import TEXT, Array, split_rows
from ..store.erasure import RECEIPTS
from ..store.folder import PRIVATE, Location
from ..store.snapshot import FORMAT_VERSIONS, Snapshot
from ..store.transaction import Transaction, transaction
from .averages import stored_summary, write_summary
from .clock import rows_by_sample
from .partition import PartitionWriter
from .removal import commit_removals, stage_removals
from .summary import Summary

_SINCE_VERSION_2 = ("own_time", "fits")
"""Variables added in format version 2. Appends to a version 1 store leave them out."""


@dataclass(frozen=True)
class Provenance:
    """The model and settings that produced an aligned store, recorded in its attributes."""

    model: str
    model_fingerprint: str
    template_length: int
    channel_scales: list[float]
    ignore_labels: bool
    config: dict[str, Any]
    marks: dict[str, float] = field(default_factory=dict)
    """Each mark's place on the template."""
    classify: bool = False
    """Whether the model was trained to tell the labels apart."""


@contextmanager
def update_aligned(
    path: Location, series: SeriesStore, provenance: Provenance
) -> Iterator[AlignedUpdate]:
    """Lock the store, to update it to match `series`. Readers see no new rows before `commit`."""
    with transaction(path, "aligned") as held:
        if len(held.base):
            _check_continues(held.base, series, provenance)
        if len(held.base) == len(series):
            commit_removals(held, series)
        yield AlignedUpdate(held, series, provenance)


def _check_continues(store: Snapshot, series: SeriesStore, provenance: Provenance) -> None:
    attrs = store.attrs
    if attrs["model_fingerprint"] != provenance.model_fingerprint:
        cause = f"was aligned by another model ({attrs['model_fingerprint'][:12]})"
    elif not series.descends_from(attrs["series_identity"]):
        cause = f"holds other series than {series.location} does"
    elif attrs["ignore_labels"] != provenance.ignore_labels:
        cause = f"was grouped {'without' if attrs['ignore_labels'] else 'by'} labels"
    else:
        return
    raise StoreError(f"{store.folder} {cause}: align to a new store")


class AlignedUpdate:
    def __init__(self, held: Transaction, series: SeriesStore, provenance: Provenance) -> None:
        self._held, self._series, self._provenance = held, series, provenance
        added = _SINCE_VERSION_2 if held.base.format_version >= 2 else ()
        self._lacking = {*_SINCE_VERSION_2} - {*added}
        self._carried = {
            f"user_{name}" if name in added else name.removeprefix(f"{PRIVATE}/"): name
            for name in series.columns
        }
        del self._carried["length"]
        self._arrays = self._lay_out()
        self.new_rows = range(len(held.base), len(series))
        self.partitions = list(split_rows(self.new_rows, self._arrays["aligned"].shard_rows))
        """Row ranges, one per task. Each lies within one shard, which no other task writes."""

    def start(self) -> PartitionWriter:
        """Return the workers' writer. It skips partitions finished by a killed run of this job."""
        held, provenance = self._held, self._provenance
        types = {name: str(array.dtype) for name, array in self._arrays.items()}
        job = [provenance.model_fingerprint, provenance.ignore_labels, types, FORMAT_VERSIONS]
        job.append(len(self._series.removals))
        found = held.journal.get("resume", {})
        if found.get("job") != job or not self._series.descends_from(found["series"]):
            held.note(resume=None)
            held.folder.remove(RECEIPTS)
            self._copy_changed_columns()
            found = {"job": job, "receipts": f"{RECEIPTS}/{held.fence.owner}"}
        held.note(resume=found | {"series": self._series.identity})
        return PartitionWriter(
            self._series,
            held.fence,
            self._arrays,
            self._carried,
            provenance.ignore_labels,
            found["receipts"],
        )

    def commit(self, parts: Iterable[Summary]) -> Moments:
        """Commit the new rows, given each partition's statistics. Returns the store's moments."""
        held, series = self._held, self._series
        merged = stage_removals(held, series)
        for part in parts:
            merged += part
            check_classes(series.location, len(merged.aligned.groups))

        for name, array in self._arrays.items():
            held.draft.arrays[name] = replace(array, shape=(len(series), *array.shape[1:]))
        write_summary(held, merged)
        if not len(held.base):
            held.replace("channel", ["channel"], np.array(series.channels, object))
            held.replace("time", ["time"], np.linspace(0, 1, self._provenance.template_length))
        if "unit" in series.snapshot.arrays and "unit" not in series.columns:
            held.replace("unit", ["channel"], series.snapshot["unit"].read())
        held.draft.attrs |= asdict(self._provenance) | {
            "identity": held.fence.owner,
            "location": held.folder.location,
            "irregular": "timestamps" in series.snapshot.arrays,
            "rows_by_sample": rows_by_sample(held.base.attrs, len(held.base)),
            "series_store": series.location,
            "series_identity": series.identity,
        }
        held.commit()
        held.folder.remove(RECEIPTS)
        return merged.aligned

    def stored_moments(self) -> Moments:
        return stored_summary(self._held.base).aligned

    def count_fitting(self) -> int | None:
        """After the commit, how many new rows have `fits` true. None if `fits` is not stored."""
        if "fits" in self._lacking:
            return None
        fits = self._held.draft["fits"]
        return sum(int(fits.read(slice(rows.start, rows.stop)).sum()) for rows in self.partitions)

    def _lay_out(self) -> dict[str, Array]:
        """The per-series arrays: the store's own where name and dtype match, else new ones."""
        base, series = self._held.base, self._series
        row_shape = (len(series.channels), self._provenance.template_length)
        shard_rows = (
            base["aligned"].shard_rows
            if len(base)
            else layout.shard_rows_for(row_shape[0] * row_shape[1] * series.dtype.itemsize)
        )
        new = partial(layout.new_array, base.folder, shard_rows=shard_rows)
        single = np.dtype("float32")
        columns = {
            "length": np.dtype("int64"),
            "predicted": TEXT,
            "status": TEXT,
            **({} if "fits" in self._lacking else {"fits": np.dtype(bool)}),
            "amplitude_distance": single,
            "phase_distance": single,
            **{name: series.snapshot[at].dtype for name, at in self._carried.items()},
        }
        wanted = [
            new("aligned", ("series", "channel", "time"), series.dtype, row_shape=row_shape),
            new("warp", ("series", "time"), single, row_shape=row_shape[1:]),
            *(new(name, ("series",), dtype) for name, dtype in columns.items()),
        ]
        kept = {(array.name, array.dtype): array for array in base.arrays.values()}
        return {array.name: kept.get((array.name, array.dtype), array) for array in wanted}

    def _copy_changed_columns(self) -> None:
        """Backfill the already aligned rows of the columns that appends added or widened."""
        for name, source in self._carried.items():
            array = self._arrays[name]
            for rows in split_rows(range(len(array), self.new_rows.start), array.shard_rows):
                values = self._series.snapshot[source].read(slice(rows.start, rows.stop))
                self._held.fence.write_rows(array, rows.start, [values])
