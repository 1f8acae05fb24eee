"""Train a model on a series store, in this process or on Ray Train workers."""

import hashlib
import json
import posixpath
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from typing import Any

import numpy as np

import tw_model
from tw_model import Settings
from tw_storage import InputError, SeriesStore, StoreError
from tw_storage.toolkit.analysis import printable
from tw_storage.toolkit.base import Location, Progress, Snapshot, open_folder, public_location

from ..config import TrainConfig, refuse_credentials
from ..models import replaceable_model, save_model
from .train_checkpoint import CheckpointFile, keep_checkpoint
from .train_data import StoreCollection, read_reference
from .train_marks import read_marks

_LISTED_INPUTS = 100


@dataclass(frozen=True)
class TrainSummary:
    model: str
    n_series: int
    n_templates: int
    steps: int
    """Zero if the model was there already."""
    resumed: bool
    """Whether training went on from a checkpoint."""
    notes: tuple[str, ...] = ()
    """Messages about the marks: how well they were placed, and which are doubtful."""

    def __str__(self) -> str:
        if not self.steps:
            return f"Already trained on these series with these settings: {self.model}"
        templates = "one template" if self.n_templates == 1 else f"{self.n_templates:,} templates"
        resumed = ", resumed from a checkpoint" if self.resumed else ""
        learned = (
            f"Learned {templates} from {self.n_series:,} series "
            f"in {self.steps:,} step{'s' * (self.steps > 1)}{resumed}: {self.model}"
        )
        return "\n".join([learned, *self.notes])


def train(
    series: Location,
    out: Location,
    config: TrainConfig,
    *,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> TrainSummary:
    """Save a model in `out`. A run that was cut short goes on from its last checkpoint."""
    refuse_credentials(str(series), str(out), config.ray, config.marks_table)
    store, model = SeriesStore(series), public_location(out)
    collection = StoreCollection(
        store,
        ignore_labels=config.ignore_labels or bool(config.model.n_clusters),
        fixed_window=config.model.fixed_window,
    )
    marks, doubts = (
        read_marks(store.location, config, collection.shortest) if config.has_marks else (None, [])
    )
    run = _run_name(store, config, marks)
    if saved := replaceable_model(out):
        if saved.provenance_.get("run") == run:
            return TrainSummary(str(out), saved.n_series_, len(saved.classes_), 0, resumed=False)
        _check_unused(saved, model)
        if not overwrite:
            raise StoreError(
                f"{model} holds another model, which aligned stores elsewhere may need: "
                "train into another folder, or give --overwrite"
            )
    reference = None if config.reference is None else read_reference(store, config.reference)
    # Training does not take longer on more series, so no size of job calls for more workers.
    workers = config.workers or 1

    with keep_checkpoint(model, run) as checkpoint:
        provenance = _provenance(store, config) | {
            "run": run,
            "n_marked": len(marks.rows) if marks else 0,
        }
        job = _Job(collection, config.model, reference, marks, checkpoint, provenance, model)
        if workers == 1 and config.ray is None:
            summary = job(rank=0, device=config.model.device, progress=progress)
        else:
            from ..engines.ray_job import run_on_ray

            summary = run_on_ray(
                job,
                address=config.ray,
                workers=workers,
                device=config.model.device,
                locations=[f"{store.location}/zarr.json", checkpoint.lock_file],
                progress=progress,
            )
    notes = (*summary.notes, *doubts)
    return replace(summary, n_series=store.n_series, model=str(out), notes=notes)


@dataclass(frozen=True)
class _Job:
    """One worker's training job. All workers end with the same model, so only rank 0 saves it."""

    collection: StoreCollection
    settings: Settings
    reference: np.ndarray | None
    marks: tw_model.Marks | None
    checkpoint: CheckpointFile
    provenance: dict[str, Any]
    out: str

    def __call__(self, *, rank: int, device: str, progress: Progress | None) -> TrainSummary:
        model = tw_model.ResNetTW(
            **asdict(replace(self.settings, device=device)), reference=self.reference
        )
        state = self.checkpoint.load()
        save = self.checkpoint.save if rank == 0 else None
        try:
            model.fit_collection(self.collection, progress, save, state, marks=self.marks)
        except ValueError as refusal:  # The estimator refuses data or settings in this way.
            raise InputError(str(refusal)) from refusal
        model.provenance_ = self.provenance
        if rank == 0:
            save_model(model, self.out)
        steps = model.history_["step"][-1]
        notes = (_describe_marks(model),) if self.marks else ()
        return TrainSummary(
            self.out, model.n_series_, len(model.classes_), steps, bool(state), notes
        )


def _describe_marks(model: tw_model.ResNetTW) -> str:
    line = f"Placed {', '.join(model.marks_)} from {model.provenance_['n_marked']:,} marked series"
    if errors := list(model.mark_errors_.values()):
        line += (
            f"; on those that training did not see, the mean error is {np.mean(errors):.2g} samples"
        )
    return str(printable(line))


def _check_unused(saved: tw_model.ResNetTW, location: str) -> None:
    """Refuse to replace a model that an aligned store beside it needs for updates and reports."""
    parent = posixpath.dirname(location)
    for name in sorted(name for name in open_folder(parent).names() if name.endswith(".zarr")):
        try:
            store = Snapshot.open(open_folder(f"{parent}/{name}"), "aligned")
        except StoreError, OSError:
            continue
        if store.attrs["model_fingerprint"] == saved.fingerprint:
            raise StoreError(
                f"{location} holds the model that aligned {store.folder}: "
                "train into another folder, or remove that store first"
            )


def _run_name(store: SeriesStore, config: TrainConfig, marks: tw_model.Marks | None) -> str:
    """A hash of the data, settings and version, independent of the device and the workers."""
    anywhere = replace(config, ray=None, workers=None, model=replace(config.model, device="auto"))
    marked = marks and [marks.names, marks.rows.tolist(), marks.positions.tolist()]
    described = json.dumps([store.identity, asdict(anywhere), marked, version("resnet-tw")])
    return hashlib.sha256(described.encode()).hexdigest()[:16]


def _provenance(store: SeriesStore, config: TrainConfig) -> dict[str, Any]:
    inputs, table = list(store.sources), config.marks_table
    return {
        "series": store.location,
        "series_identity": store.identity,
        "inputs": inputs[:_LISTED_INPUTS],
        "digests": [record.get("digest") for record in store.sources.values()][:_LISTED_INPUTS],
        "n_inputs": len(inputs),
        "channels": list(store.channels),
        "units": [store.units.get(name, "") for name in store.channels],
        "config": asdict(replace(config, marks_table=table and public_location(table))),
        "package_version": version("resnet-tw"),
    }
