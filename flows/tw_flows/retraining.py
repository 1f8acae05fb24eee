"""The flow that replaces a pipeline's model with a better one, and the way back."""

from dataclasses import replace

from prefect import flow

import tw_model
from tw_storage import SeriesStore, StoreError
from tw_storage.toolkit.base import Pointer, Release

from . import tasks
from .config import PipelineConfig, TrainConfig
from .engines.prefect_tasks import publish_summary, stage_task
from .lifecycle import promotion
from .lifecycle.workspace import Workspace, occupy
from .models import load_model, save_model

CANDIDATE = Release(model="candidate", aligned="")


@flow(name="resnet-tw-retrain", persist_result=False, validate_parameters=False)
def retrain(config: PipelineConfig | str) -> str:
    """Train on all series so far. If that model is better, realign them and make it current."""
    config = PipelineConfig.load(config) if isinstance(config, str) else config
    with occupy(config.out) as at:
        if (n_series := len(SeriesStore(at.series))) < tw_model.HOLD_OUT_FROM:
            return publish_summary(
                f"Not retrained: {at.series} has {n_series:,} series, and it takes "
                f"{tw_model.HOLD_OUT_FROM:,} to spare held-out ones to compare two models on."
            )
        # The same samples on the same axis, so that users' landmarks keep their meaning.
        current = load_model(at.model)
        length = config.train.model.template_length or current.template_length_
        settings = replace(config.train.model, template_length=length)
        candidate = replace(at, release=CANDIDATE)
        trained = tasks.train(
            candidate, replace(_with_marks(config.train, current), model=settings)
        )
        contest = compare(at, candidate, wait_for=[trained])
        if not contest.won:
            return publish_summary(contest, f"Kept the model in {at.model}.")
        promoted = anchor(at, candidate, wait_for=[contest])
        return publish_summary(contest, *_switch_to(promoted, config))


@flow(name="resnet-tw-rollback", persist_result=False, validate_parameters=False)
def rollback(config: PipelineConfig | str) -> str:
    """Make the previous model and store current again, with the series that they have missed."""
    config = PipelineConfig.load(config) if isinstance(config, str) else config
    with occupy(config.out) as at:
        pointer = Pointer.read(at.folder)
        if pointer is None or pointer.previous is None:
            raise StoreError(f"{at.folder} has no previous model to go back to")
        return publish_summary(*_switch_to(replace(at, release=pointer.previous), config))


def _with_marks(config: TrainConfig, current: tw_model.ResNetTW) -> TrainConfig:
    """A pipeline that names no marks keeps those that its model was trained with."""
    if config.has_marks:
        return config
    used = current.provenance_.get("config", {})
    kept = {name: value for name, value in used.items() if name.startswith("marks")}
    kept["marks"] = tuple(kept.get("marks", ()))
    return replace(config, **kept)


@stage_task
def compare(at: Workspace, candidate: Workspace) -> promotion.Contest:
    return promotion.compare(load_model(at.model), load_model(candidate.model), at.series)


@stage_task
def anchor(at: Workspace, candidate: Workspace) -> Workspace:
    """Put the candidate on the current model's time axis, and save it under a name of its own."""
    current = load_model(at.model)
    model = load_model(candidate.model).anchor_to(current, promotion.familiar(current, at.series))
    # On the same axis, the places of marks that were given in Python still hold.
    model.marks_ = current.marks_ | model.marks_
    tag = model.fingerprint[:8]
    promoted = replace(at, release=Release(f"model-{tag}", f"aligned-{tag}.zarr"))
    save_model(model, promoted.model)
    return promoted


def _switch_to(at: Workspace, config: PipelineConfig) -> list[object]:
    aligned = tasks.align(at, config.align)
    at.make_current()
    at.keep_earlier(config.retrain.keep)
    return [
        aligned,
        f"The current model is {at.model}.",
        tasks.report(at, config.report, wait_for=[aligned]),
    ]
