"""The flow from input files to the report. Each run does only what earlier ones have not."""

from dataclasses import asdict
from typing import Any

from prefect import flow

from tw_storage.toolkit.base import public_location

from . import tasks
from .config import PipelineConfig, TrainConfig
from .engines.prefect_tasks import publish_summary
from .lifecycle.workspace import occupy
from .models import is_model, load_model
from .retraining import retrain
from .stages.report import is_made_with


@flow(name="resnet-tw", persist_result=False, validate_parameters=False)
def run_pipeline(config: PipelineConfig | str) -> str:
    """Ingest what is new, align it with the current model, and refresh averages and report."""
    config = PipelineConfig.load(config) if isinstance(config, str) else config
    with occupy(config.out) as at:
        at.keep_earlier(config.retrain.keep)
        ingested = tasks.ingest(at, config)
        at.erase_removed()
        if not ingested.total_series:
            return publish_summary(ingested)
        if has_model := is_model(at.model):
            trained = _keep(at.model, config.train)
        else:
            trained = tasks.train(at, config.train, wait_for=[ingested])
        aligned = tasks.align(at, config.align, wait_for=[ingested, trained])
        at.make_current()
        drift = None
        if has_model and aligned.new_rows:
            drift = tasks.drift(at, aligned.new_rows, wait_for=[aligned])
        if at.report_is_stale() or not is_made_with(at.report, config.report):
            reported = tasks.report(at, config.report, wait_for=[aligned])
        else:
            reported = f"Report (unchanged): {at.report}"
    summary = publish_summary(ingested, trained, aligned, drift, reported)
    if drift and drift.found and config.retrain.on_drift:
        summary += "\n" + retrain(config)
    return summary


def _keep(model: str, config: TrainConfig) -> str:
    """Say that the saved model stays, and which of the settings asked for it lacks."""
    saved = load_model(model)
    used = _choices(saved.provenance_.get("config", {}) | {"model": saved.get_params()})
    default = _choices(asdict(TrainConfig()))
    differences = [
        f"{name} is {used.get(name)}, not {value}"
        for name, value in _choices(asdict(config)).items()
        if value not in (default[name], used.get(name))
    ]
    if not differences:
        return f"Kept the model in {model}."
    return (
        f"Kept the model in {model}, whose settings differ from those asked for: "
        f"{'; '.join(differences)}. To apply them, use a new folder."
    )


def _choices(config: dict[str, Any]) -> dict[str, Any]:
    """The settings that shape a model, as against those that say where it trains."""
    flat = config["model"] | {name: config.get(name) for name in ("ignore_labels", "reference")}
    table = config.get("marks_table")
    flat |= {
        "marks": list(config.get("marks", ())),
        "marks_table": table and public_location(table),
    }
    del flat["device"]
    return flat | {"channels": flat["channels"] and list(flat["channels"])}
