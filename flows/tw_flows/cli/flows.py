"""The commands that start Prefect."""

import pkgutil
from pathlib import Path
from typing import Annotated

from tw_storage import ReadOptions

from ..config import AlignConfig, IngestConfig, PipelineConfig, ReadFlags, ReportConfig, TrainConfig
from ..display.progress import progress_bar
from .stages import FLAT
from .terminal import quiet_engines

RUN = "tw_flows.pipeline:run_pipeline"


def demo(*, out: Path = Path("resnet-tw-demo"), series: int = 100_000, workers: int = 2) -> str:
    """Push generated heartbeats through the whole pipeline, and draw them before and after.

    Args:
        out: The folder for everything that the demo writes.
        series: How many series to generate.
        workers: How many Ray Train workers, and how many Dask workers.
    """
    from ..report import plot_before_after
    from .demo_data import write_inputs

    config = PipelineConfig(
        inputs=(str(out / "inputs"),),
        out=str(out),
        settle_seconds=0,
        set_aside=False,
        ingest=IngestConfig(read=ReadOptions(label_from_folder=True)),
        train=TrainConfig(workers=workers),
        align=AlignConfig(workers=workers),
    )
    write_inputs(out / "inputs", series)
    summary = _call_flow(RUN, config)
    picture = out / "before-and-after.png"
    plot_before_after(out).savefig(picture, dpi=110)
    return f"{summary}\nPicture: {picture.resolve()}"


def run(
    inputs: list[str],
    /,
    *,
    out: str,
    train: Annotated[TrainConfig, FLAT] = TrainConfig(),
    dask: str | None = None,
    read: ReadFlags = ReadOptions(),
    report: Annotated[ReportConfig, FLAT] = ReportConfig(),
) -> str:
    """Ingest, train, align and report. Run again, it adds what is new, with the same model.

    Args:
        inputs: Files, folders or globs, local or at a URL.
        out: The folder for series.zarr, model/, aligned.zarr and report.html.
        dask: Address of a Dask scheduler. Default: this machine.
    """
    from tw_storage.toolkit.inputs import find_files

    find_files(inputs, read)  # A mistyped path is refused before Prefect is started.
    config = PipelineConfig(
        inputs=tuple(inputs),
        out=out,
        settle_seconds=0,
        set_aside=False,
        ingest=IngestConfig(read=read, workers=train.workers, dask=dask),
        train=train,
        align=AlignConfig(workers=train.workers, dask=dask, device=train.model.device),
        report=report,
    )
    return _call_flow(RUN, config)


def serve(pipeline: str, /, *, once: bool = False) -> str | None:
    """Run a pipeline on its schedule, until interrupted.

    Args:
        pipeline: The TOML file that describes it.
        once: Do one run now and exit.
    """
    config = PipelineConfig.load(pipeline)
    if once:
        return _call_flow(RUN, config)

    from ..serving import serve

    serve(pipeline, config)
    return None


def retrain(pipeline: str, /) -> str:
    """Train on all of a pipeline's series, and switch to the new model if it is better.

    Args:
        pipeline: The TOML file that describes it.
    """
    return _call_flow("tw_flows.retraining:retrain", PipelineConfig.load(pipeline))


def rollback(pipeline: str, /) -> str:
    """Switch a pipeline back to its previous model and aligned store.

    Args:
        pipeline: The TOML file that describes it.
    """
    return _call_flow("tw_flows.retraining:rollback", PipelineConfig.load(pipeline))


def _call_flow(name: str, config: PipelineConfig) -> str:
    def warm_up() -> None:
        with progress_bar("Starting"):
            pkgutil.resolve_name(name)
            pkgutil.resolve_name("tw_model:ResNetTW")

    with quiet_engines():
        from ..engines.prefect import prefect_server

        with prefect_server(meanwhile=warm_up):
            return pkgutil.resolve_name(name)(config)
