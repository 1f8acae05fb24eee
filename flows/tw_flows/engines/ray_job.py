"""Run one job on several Ray Train workers, and follow it from the driver."""

from collections.abc import Iterable
from typing import Any

import ray

from tw_storage.toolkit.base import Progress

from .preflight import check_workers
from .ray import choose_device, ray_cluster, run_on_each_node
from .ray_internals import HEAD_NODE
from .ray_trainer import Job, fit

_POLL_SECONDS = 0.25
_ON_HEAD_NODE = {HEAD_NODE: 0.001}


def run_on_ray[Result](
    job: Job[Result],
    *,
    address: str | None,
    workers: int,
    device: str,
    locations: Iterable[str],
    progress: Progress | None = None,
) -> Result:
    """Return rank 0's result. Every worker must be able to see `locations`."""
    with ray_cluster(address, workers):
        device = choose_device(device, workers, local=address is None)
        if address is not None:
            check_workers("Ray", run_on_each_node, locations)
        supervisor: Any = (
            ray.remote(_Supervisor)
            .options(num_cpus=0, resources=_ON_HEAD_NODE, max_concurrency=2)
            .remote()
        )
        try:
            return _follow(supervisor, supervisor.fit.remote(job, workers, device), progress)
        except ray.exceptions.RayTaskError as error:
            raise error.cause from error
        except ray.exceptions.RayError as error:
            raise ConnectionError("lost the Ray cluster; run again to resume") from error
        finally:
            ray.kill(supervisor)  # The workers end with it.


def _follow(supervisor: Any, result: ray.ObjectRef, progress: Progress | None) -> Any:
    while True:
        finished, _ = ray.wait([result], timeout=_POLL_SECONDS)
        reached, refusal = ray.get(supervisor.status.remote())
        if refusal:
            raise refusal
        if progress and reached:
            progress(*reached)
        if finished:
            return ray.get(result)


class _Supervisor:
    """Runs the trainer inside the cluster, which a driver that joined by ray:// could not."""

    def __init__(self) -> None:
        self._reached: tuple[int, int | None] | None = None
        self._refusal: Exception | None = None

    def fit[Result](self, job: Job[Result], workers: int, device: str) -> Result:
        return fit(job, workers, device, supervisor=ray.get_runtime_context().current_actor)

    def advance(self, done: int, total: int | None) -> None:
        self._reached = done, total

    def refuse(self, error: Exception) -> None:
        self._refusal = self._refusal or error

    def status(self) -> tuple[tuple[int, int | None] | None, Exception | None]:
        return self._reached, self._refusal
