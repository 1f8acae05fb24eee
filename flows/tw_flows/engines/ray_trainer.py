"""The part of a job that runs inside a Ray cluster: `TorchTrainer` and its process group."""

import os
import socket
import time
from datetime import timedelta
from tempfile import TemporaryDirectory
from typing import Any

import psutil
import ray
import torch.distributed as dist
from ray.train import TrainingFailedError, get_context
from ray.train.backend import Backend
from ray.train.torch import TorchConfig

# ray.train exports these too, but a type checker finds their predecessors there.
from ray.train.v2.api.config import FailureConfig, RunConfig, ScalingConfig
from ray.train.v2.torch.torch_trainer import TorchTrainer

from .ray_job import Job, Result

RESTARTS = 5
"""How often a run goes on after losing a worker."""
_START_SECONDS = 180
"""For room on the cluster, and for imports. A busy machine needs more than Ray's one minute."""
_START_RETRIES = 2
_REPORT_SECONDS = 0.2


def fit(job: Job[Result], workers: int, device: str, supervisor: Any) -> Result:
    os.environ.setdefault("RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S", str(_START_SECONDS))
    # The job keeps its own checkpoint, so that it also resumes without Ray. This folder only gets
    # Ray's bookkeeping, and no worker needs to see it.
    with TemporaryDirectory() as scratch:
        trainer: Any = _LeanTrainer(
            lambda: _work(job, device, supervisor),
            torch_config=_NodeAddressConfig(backend="nccl" if device == "cuda" else "gloo"),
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
            cause = str(error).strip().splitlines()[-1]
            raise ConnectionError(f"Ray gave up on training: {cause}") from error


def _work(job: Job[Result], device: str, supervisor: Any) -> Result | None:
    rank = get_context().get_world_rank()
    reported = 0.0

    def progress(done: int, total: int | None) -> None:
        nonlocal reported
        if rank == 0 and (done == total or time.monotonic() - reported > _REPORT_SECONDS):
            reported = time.monotonic()
            ray.get(supervisor.advance.remote(done, total))

    try:
        return job(rank=rank, device=device, progress=progress)
    except (ConnectionError, TimeoutError):
        raise
    except (OSError, ValueError) as error:
        # Raised here, it would be retried in vain. The driver raises it, and ends the other ranks.
        ray.get(supervisor.refuse.remote(error))
        return None


class _LeanTrainer(TorchTrainer):
    """Without two helpers that cost a process each.

    Workers read the store themselves, so they need no dataset manager. Their resources are freed
    when the driver disconnects, so they need no cleaner, which stalls where there is no dashboard.
    """

    def _create_default_callbacks(self) -> list[Any]:
        return [
            callback
            for callback in super()._create_default_callbacks()
            if type(callback).__name__ not in ("DatasetsCallback", "PlacementGroupCleanerCallback")
        ]


class _NodeAddressConfig(TorchConfig):
    @property
    def backend_cls(self) -> type[Backend]:
        return _NodeAddressBackend


class _NodeAddressBackend(Backend):
    """Forms the process group on each node's Ray address, which is loopback in a local cluster.

    Left to itself, torch's rendezvous listens on every interface, and gloo on whatever the host's
    name resolves to.
    """

    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        host, port = worker_group.execute_single(0, _open_rendezvous)
        size, backend = len(worker_group), backend_config.backend
        ray.get(
            [
                worker_group.execute_single_async(rank, _join, host, port, rank, size, backend)
                for rank in range(size)
            ]
        )


_rendezvous: dist.TCPStore | None = None  # Rank 0 serves it for as long as its process lives.


def _open_rendezvous() -> tuple[str, int]:
    global _rendezvous
    host = ray.util.get_node_ip_address()
    listener = socket.create_server(
        (host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET
    )
    port = listener.getsockname()[1]
    _rendezvous = dist.TCPStore(host, port, is_master=True, master_listen_fd=listener.detach())
    return host, port


def _join(host: str, port: int, rank: int, size: int, backend: str) -> None:
    own_address = ray.util.get_node_ip_address()
    for interface, addresses in psutil.net_if_addrs().items():
        if any(entry.address == own_address for entry in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
            os.environ.setdefault("NCCL_SOCKET_IFNAME", interface)
    store = dist.TCPStore(host, port)
    dist.init_process_group(
        backend, store=store, rank=rank, world_size=size, timeout=timedelta(minutes=10)
    )
