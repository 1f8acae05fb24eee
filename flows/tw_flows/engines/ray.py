"""Start or join a Ray cluster, and check that it can do a job."""

import logging
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any
from urllib.parse import urlsplit

import psutil
import ray
from ray.exceptions import AuthenticationError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

import tw_model

from . import telemetry
from .preflight import ClusterError, Probe
from .ray_internals import on_loopback, without_api_server

logger = logging.getLogger(__name__)

_CONNECT_SECONDS = 10
_PROBE_SECONDS = 120
_LOCAL_WORKER_ENVIRONMENT = {
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",  # A process that only watches other machines.
    "RAY_worker_niceness": "0",  # At Ray's 15, any other busy program starves the workers.
}


@contextmanager
def ray_cluster(address: str | None, workers: int) -> Iterator[None]:
    """Be connected to the cluster at `address`, or to a private one on loopback."""
    if ray.is_initialized():
        raise ClusterError("this process is already connected to Ray: call ray.shutdown() first")
    telemetry.opt_out()
    with on_loopback() if address is None else nullcontext():
        try:
            if address is None:
                _start_local(workers)
            else:
                _join(address)
            yield
        finally:
            ray.shutdown()


def choose_device(device: str, workers: int, *, local: bool) -> str:
    """'cuda' or 'cpu', for workers that each take one CPU and, with 'cuda', one GPU."""
    if device not in ("auto", "cpu", "cuda"):
        raise ClusterError(f"Ray gives each worker its device: use 'cpu' or 'cuda', not {device!r}")
    resources = ray.cluster_resources()
    cpus, gpus = int(resources.get("CPU", 0)), int(resources.get("GPU", 0))
    if gpus and local:
        gpus = tw_model.count_gpus("auto")  # Ray also counts those that torch cannot use.

    place = "this machine" if local else "the Ray cluster"
    if workers > cpus:
        raise ClusterError(f"{workers} workers need a CPU each, but {place} has {cpus}")
    if workers > gpus:
        shortage = f"{workers} workers need a GPU each, but {place} has {gpus}"
        if device == "cuda":
            raise ClusterError(shortage)
        if device == "auto" and gpus:
            logger.warning("%s: training on CPUs", shortage)
        return "cpu"
    return "cuda" if device == "auto" else device


def run_on_each_node(probe: Probe) -> dict[str, str | None]:
    """The result of `probe` on every live node, by the node's address."""
    task: Any = ray.remote(num_cpus=0, max_retries=0)(probe)
    pending = {
        f"{node['NodeManagerAddress']}:{node['NodeManagerPort']}": task.options(
            scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
        ).remote()
        for node in ray.nodes()
        if node["Alive"]
    }
    results = {}
    for node, result in pending.items():
        try:
            results[node] = ray.get(result, timeout=_PROBE_SECONDS)
        except ray.exceptions.RayError as error:
            raise ConnectionError(f"Ray worker {node} does not answer") from error
    return results


def _start_local(workers: int) -> None:
    with without_api_server():
        try:
            ray.init(
                "local",
                num_cpus=min(workers, os.cpu_count() or 1),
                include_dashboard=False,
                object_store_memory=100 * 2**20,  # Workers read the store; only handles pass here.
                runtime_env={"env_vars": _LOCAL_WORKER_ENVIRONMENT},
            )
        except Exception as error:  # A machine that is too busy gets a bare Exception.
            raise ConnectionError(f"a local Ray did not start: {error}") from error


def _join(address: str) -> None:
    _check_reachable(address)
    try:
        ray.init(address)
    except AuthenticationError as error:
        raise ClusterError(
            f"Ray at {address} needs its token: set RAY_AUTH_TOKEN or RAY_AUTH_TOKEN_PATH"
        ) from error
    except ConnectionAbortedError as error:  # Its text is the server's traceback.
        raise ConnectionError(
            f"Ray at {address} could not open a session: see ray_client_server*.err on its head"
        ) from error
    except RuntimeError as error:  # Another version of Ray or Python.
        raise ClusterError(f"cannot use Ray at {address}: {error}") from error


def _check_reachable(address: str) -> None:
    """Ray itself keeps trying a wrong address for many minutes."""
    url = urlsplit(address if "://" in address else f"//{address}")
    if address != "auto":
        if url.scheme not in ("", "ray") or url.port is None:
            raise ClusterError(
                f"a Ray address is ray://HOST:PORT, HOST:PORT or auto, not {address}"
            )
        try:
            socket.create_connection((url.hostname, url.port), _CONNECT_SECONDS).close()
        except OSError as error:
            raise ConnectionError(f"cannot reach Ray at {address}: {error}") from error
    if not url.scheme and not any(
        p.info["name"] == "raylet" for p in psutil.process_iter(["name"])
    ):
        raise ClusterError(
            f"the Ray address {address} works only on one of the cluster's own machines: "
            f"from here, use ray://{url.hostname if url.port else 'HOST'}:10001"
        )
