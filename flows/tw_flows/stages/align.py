"""Align the rows of a series store that are not aligned yet, in this process or on Dask."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass
from functools import partial

from dask.system import CPU_COUNT

import tw_model
from tw_storage import SeriesStore
from tw_storage.toolkit.base import Location, Progress, ordered_results, public_location
from tw_storage.toolkit.stores import AlignedUpdate, Provenance, Summary, update_aligned

from ..config import AlignConfig
from ..engines.dask import dask_client, dask_map
from ..models import load_model
from .align_task import AlignTask, cores_shared_by, gpu_count, on_device
from .channels import ModelChannels

CLUSTER_VALUES = 2**28
"""The number of values above which a local cluster repays its start-up time."""

_CORES_PER_WORKER, _THREADS = 2, 3
"""One process keeps two cores or a GPU busy with this many tasks, as some wait for storage."""


@dataclass(frozen=True)
class AlignSummary:
    aligned: str
    new_rows: range
    n_new: int
    """The number of new rows, not counting removed series."""
    n_series: int
    n_groups: int
    n_unaligned: int
    """Series in the whole store whose status is not "ok"."""
    n_fit: int | None
    """New series whose warp can be trusted. None if the store does not record it."""
    workers: int
    """Dask workers. Zero if the job ran in this process."""

    def __str__(self) -> str:
        if not self.new_rows:
            return f"All {self.n_series:,} series are already aligned: {self.aligned}"
        notes = [f"{self.n_groups:,} group{'s' * (self.n_groups != 1)}"]
        notes += [] if self.n_fit is None else [f"{self.n_fit:,} fit the model"]
        notes += [f"{self.n_series:,} series in all"] * (self.new_rows.start > 0)
        notes += [f"{self.n_unaligned:,} left out, see `status`"] * (self.n_unaligned > 0)
        workers = f" on {self.workers} Dask worker{'s' * (self.workers > 1)}" * (self.workers > 0)
        return f"Aligned {self.n_new:,} series{workers} ({', '.join(notes)}): {self.aligned}"


def align(
    series: Location,
    model: Location,
    out: Location,
    config: AlignConfig,
    *,
    progress: Progress | None = None,
) -> AlignSummary:
    """Bring the aligned store `out` up to date. A killed run's finished partitions are kept."""
    store, loaded = SeriesStore(series), load_model(model)
    provenance = _provenance(store, loaded, public_location(model), config)
    with update_aligned(out, store, provenance) as update, ExitStack() as stack:
        rows, workers = update.new_rows, 0
        if rows:
            task = AlignTask(update.start(), provenance.model, loaded.fingerprint, config.device)
            parts, workers = _run(stack, task, loaded, update, config)
            total = update.commit(_reporting(parts, update, progress))
        else:
            total = update.stored_moments()
        n_fit = update.count_fitting()
    n_new = len(rows) - int((store.removals >= rows.start).sum())
    unaligned = store.n_series - int(total.n_series.sum())
    n_groups = len(total.groups)
    return AlignSummary(
        public_location(out), rows, n_new, store.n_series, n_groups, unaligned, n_fit, workers
    )


def _provenance(
    store: SeriesStore, model: tw_model.ResNetTW, location: str, config: AlignConfig
) -> Provenance:
    scales = ModelChannels.of(store, model).scales(model)
    # A label's series may lie in several clusters, whose templates share no time axis.
    unlabelled = model.n_clusters or model.provenance_.get("config", {}).get("ignore_labels")
    return Provenance(
        model=location,
        model_fingerprint=model.fingerprint,
        template_length=model.template_length_,
        channel_scales=scales.tolist(),
        ignore_labels=config.ignore_labels or bool(unlabelled),
        config=asdict(config) | {"dask": config.dask and public_location(config.dask)},
        marks=model.marks_,
        classify=model.separates_labels and not unlabelled,
    )


def _run(
    stack: ExitStack,
    task: AlignTask,
    model: tw_model.ResNetTW,
    update: AlignedUpdate,
    config: AlignConfig,
) -> tuple[Iterator[Summary], int]:
    """Each partition's statistics, and the number of Dask workers that compute them.

    They come in row order, so that the averages do not depend on which worker is first.
    """
    gpus = 0 if config.dask else gpu_count(config.device)
    workers = config.workers
    if workers is None and config.dask is None:
        values = len(update.new_rows) * model.n_channels_ * model.template_length_
        most = min(gpus or max(1, CPU_COUNT // _CORES_PER_WORKER), len(update.partitions))
        workers = most if values >= CLUSTER_VALUES else 1

    if workers == 1 and config.dask is None:
        stack.enter_context(cores_shared_by(_THREADS))
        pool = stack.enter_context(ThreadPoolExecutor(_THREADS))
        run = partial(task.run, on_device(model, config.device))
        parts = ordered_results(
            lambda rows: pool.submit(run, rows), update.partitions, 2 * _THREADS
        )
        workers = 0
    else:
        locations = [task.writer.series.location, task.model, task.writer.fence.folder.location]
        client = stack.enter_context(
            dask_client(config.dask, workers, threads=_THREADS, locations=locations)
        )
        parts, workers = dask_map(client, task, update.partitions), len(client.nthreads())
    return stack.enter_context(closing(parts)), workers


def _reporting(
    parts: Iterator[Summary], update: AlignedUpdate, progress: Progress | None
) -> Iterator[Summary]:
    report = progress or (lambda done, total: None)
    report(0, len(update.new_rows))
    for rows, part in zip(update.partitions, parts, strict=True):
        report(rows.stop - update.new_rows.start, len(update.new_rows))
        yield part
