"""Run a pipeline's flows on their schedules."""

import asyncio
import hashlib
import posixpath
import signal
import threading
from datetime import timedelta
from typing import Any, cast

import fsspec
import prefect
from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
from prefect.deployments.runner import RunnerDeployment
from prefect.schedules import Cron, Interval
from prefect.settings import get_current_settings
from prefect.types.entrypoint import EntrypointType

from tw_storage import InputError

from .config import PipelineConfig, Schedule
from .engines.prefect import prefect_server
from .pipeline import run_pipeline
from .retraining import retrain


def serve(file: str, config: PipelineConfig) -> None:
    """Block until interrupted. Each run reads `file` anew, in a process of its own."""
    _, path = fsspec.url_to_fs(file)
    location = file if "://" in file else path
    deployments = [
        _deployment(run_pipeline, location, config.schedule),
        _deployment(retrain, location, config.retrain),
    ]
    with prefect_server(scheduler=True):
        print(f"Serving {file}. Its runs are at {get_current_settings().ui_url}", flush=True)
        asyncio.run(_serve(deployments))


async def _serve(deployments: list[RunnerDeployment]) -> None:
    # Ctrl-C also hits the processes of the runs, which would print tracebacks. They inherit this
    # thread's signal mask, so it is blocked here and received by an idle thread. Prefect then
    # cancels the runs in order, as it does on SIGTERM.
    loop = asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGINT, signal.raise_signal, signal.SIGTERM)
    threading.Thread(target=threading.Event().wait, daemon=True).start()
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    await prefect.aserve(*deployments, print_starting_message=False)


def _deployment(flow: prefect.Flow[Any, str], file: str, when: Schedule) -> RunnerDeployment:
    # Two files of one name, in different folders, must not replace each other's deployments.
    stem = posixpath.splitext(posixpath.basename(file))[0]
    name = f"{stem}-{hashlib.sha256(file.encode()).hexdigest()[:6]}"
    deployment = flow.to_deployment(
        name,
        schedules=_schedules(file, when),
        parameters={"config": file},
        # A run that falls due during another is dropped. The next one picks up its files.
        concurrency_limit=ConcurrencyLimitConfig(
            limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW
        ),
        entrypoint_type=EntrypointType.MODULE_PATH,
    )
    return cast(RunnerDeployment, deployment)


def _schedules(file: str, when: Schedule) -> list[prefect.schedules.Schedule]:
    try:
        if when.every:
            return [Interval(timedelta(seconds=when.every), timezone=when.timezone)]
        return [Cron(when.cron, timezone=when.timezone)] if when.cron else []
    except ValueError as error:
        raise InputError(f"{file}: {error}") from None
