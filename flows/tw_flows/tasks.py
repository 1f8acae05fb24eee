"""The stages as Prefect tasks over one workspace."""

from dataclasses import replace

from tw_storage import IngestSummary, InputError
from tw_storage.toolkit.inputs import find_files, locate

from .config import AlignConfig, PipelineConfig, ReportConfig, TrainConfig
from .engines.prefect_tasks import shown_progress, stage_task
from .lifecycle.drift import Drift, measure_drift
from .lifecycle.workspace import Workspace
from .models import is_model, load_model
from .stages import align as aligning
from .stages import ingest as ingesting
from .stages import report as reporting
from .stages import train as training


@stage_task
def ingest(at: Workspace, config: PipelineConfig) -> IngestSummary:
    stage = config.ingest
    _refuse_marks_as_input(config)
    if (load_model(at.model) if is_model(at.model) else config.train.model).fixed_window:
        stage = replace(stage, read=replace(stage.read, keep_length=True))
    with shown_progress("Reading") as progress:
        return ingesting.ingest(
            config.inputs,
            at.series,
            stage,
            progress=progress,
            settle_seconds=config.settle_seconds,
            set_aside=config.set_aside,
        )


def _refuse_marks_as_input(config: PipelineConfig) -> None:
    if table := config.train.marks_table:
        inputs = find_files(config.inputs, config.ingest.read, may_be_empty=True)
        if locate(table)[1] in {file.path for file in inputs}:
            raise InputError(f"{table} would be read as series: move it out of the inputs")


@stage_task
def train(at: Workspace, config: TrainConfig) -> str:
    """Only ever asked for a folder's first model, or for a candidate in place of the last one."""
    with shown_progress("Training") as progress:
        return str(training.train(at.series, at.model, config, overwrite=True, progress=progress))


@stage_task
def align(at: Workspace, config: AlignConfig) -> aligning.AlignSummary:
    with shown_progress("Aligning") as progress:
        return aligning.align(at.series, at.model, at.aligned, config, progress=progress)


@stage_task
def drift(at: Workspace, new_rows: range) -> Drift:
    return measure_drift(at.aligned, at.model, new_rows)


@stage_task
def report(at: Workspace, config: ReportConfig) -> str:
    return str(reporting.report(at.aligned, at.report, config, model=at.model))
