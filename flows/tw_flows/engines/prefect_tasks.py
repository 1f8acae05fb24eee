"""How a stage becomes a Prefect task: its retries, its progress and its summary."""

import errno
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, cast
from uuid import UUID

import botocore.exceptions
import httpx
from prefect import get_run_logger, task
from prefect.artifacts import (
    create_markdown_artifact,
    create_progress_artifact,
    update_progress_artifact,
)
from prefect.cache_policies import NO_CACHE
from prefect.states import State

from tw_storage.toolkit.base import Progress

from ..display.escaping import without_controls
from ..display.progress import progress_bar

SECONDS_BETWEEN_UPDATES = 2


def is_passing(fault: BaseException) -> bool:
    """Whether a second try could end otherwise: a lost connection or a busy service."""
    from distributed import KilledWorker
    from distributed.comm import CommClosedError

    lost = (
        ConnectionError,
        TimeoutError,
        CommClosedError,
        KilledWorker,
        botocore.exceptions.ConnectionError,
        botocore.exceptions.HTTPClientError,
    )
    return isinstance(fault, lost) or getattr(fault, "errno", None) in (errno.EBUSY, errno.ESTALE)


def _should_retry(task: Any, task_run: Any, state: State) -> bool:
    return is_passing(state.result(raise_on_failure=False))


# The stores know what is already done, so Prefect neither hashes arguments nor keeps results.
stage_task = task(
    cache_policy=NO_CACHE,
    persist_result=False,
    retries=2,
    retry_delay_seconds=[2, 20],
    retry_condition_fn=_should_retry,
)


@contextmanager
def shown_progress(description: str) -> Iterator[Progress]:
    """Progress on the terminal, if there is one, and in the Prefect UI."""
    artifact = cast(UUID, create_progress_artifact(0.0, description=description))
    updated = time.monotonic()

    def show(done: int, total: int | None) -> None:
        nonlocal updated
        bar(done, total)
        if total and time.monotonic() > updated + SECONDS_BETWEEN_UPDATES:
            with suppress(httpx.HTTPError):  # Hours of training must not die of a missed update.
                update_progress_artifact(artifact, 100 * done / total)
            updated = time.monotonic()

    with progress_bar(description) as bar:
        yield show
    update_progress_artifact(artifact, 100.0)


def publish_summary(*parts: object) -> str:
    summary = without_controls("\n".join(str(part) for part in parts if part))
    # Indented, it is a code block, so that users' file names and labels are not read as Markdown.
    block = "\n".join(f"    {line}" for line in summary.splitlines())
    create_markdown_artifact(block, key="resnet-tw-summary")
    get_run_logger().info(summary)
    return summary
