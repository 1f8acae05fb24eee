"""The part of a job that runs inside a Ray cluster."""

import os
import time
from tempfile import TemporaryDirectory
from typing import Any, Protocol

import ray
from ray.train import TrainingFailedError, get_context

from tw_storage.toolkit.base import Progress

from .ray_internals import FailureConfig, LeanTrainer, NodeAddressConfig, RunConfig, ScalingConfig

RESTARTS = 5
"""How often a run goes on after losing a worker."""
_START_SECONDS = 180
"""For room on the cluster, and for imports. A busy machine needs more than Ray's one minute."""
_START_RETRIES = 2
_REPORT_SECONDS = 0.2


class Job[Result](Protocol):
    """What each worker runs, in one torch.distributed group. A lost worker restarts it."""

    def __call__(self, *, rank: int, device: str, progress: Progress) -> Result: ...


def fit[Result](job: Job[Result], workers: int, device: str, supervisor: Any) -> Result:
    os.environ.setdefault("RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S", str(_START_SECONDS))
    # The job keeps its own checkpoint, so that it also resumes without Ray. This folder only gets
    # Ray's bookkeeping, and no worker needs to see it.
    with TemporaryDirectory() as scratch:
        trainer: Any = LeanTrainer(
            lambda: _work(job, device, supervisor),
            torch_config=NodeAddressConfig(backend="nccl" if device == "cuda" else "gloo"),
            scaling_config=ScalingConfig(
                num_workers=workers, use_gpu=device == "cuda", resources_per_worker={"CPU": 1}
            ),
            run_config=RunConfig(
                storage_path=scratch,
                failure_config=FailureConfig(
                    max_failures=RESTARTS, controller_failure_limit=_START_RETRIES
                ),
            ),
        )
        try:
            return trainer.fit().return_value
        except TrainingFailedError as error:
            cause = str(error).strip().rpartition("\n")[2]
            raise ConnectionError(f"Ray gave up on training: {cause}") from error


def _work[Result](job: Job[Result], device: str, supervisor: Any) -> Result | None:
    rank = get_context().get_world_rank()
    reported = 0.0

    def progress(done: int, total: int | None) -> None:
        nonlocal reported
        if rank == 0 and (done == total or time.monotonic() - reported > _REPORT_SECONDS):
            reported = time.monotonic()
            ray.get(supervisor.advance.remote(done, total))

    try:
        return job(rank=rank, device=device, progress=progress)
    except ConnectionError, TimeoutError:
        raise
    except (OSError, ValueError) as error:
        # Raised here, it would be retried in vain. The driver raises it, and ends the other ranks.
        ray.get(supervisor.refuse.remote(error))
        return None
