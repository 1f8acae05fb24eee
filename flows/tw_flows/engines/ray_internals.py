"""Every use of Ray beyond its documented interface. Check these when raising its bound."""

import os
import socket
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import timedelta
from typing import Any
from unittest.mock import patch

import psutil
import ray
import torch.distributed as dist
from ray.train.backend import Backend
from ray.train.torch import TorchConfig

# ray.train exports these too, but a type checker finds their predecessors there.
from ray.train.v2.api.config import FailureConfig as FailureConfig
from ray.train.v2.api.config import RunConfig as RunConfig
from ray.train.v2.api.config import ScalingConfig as ScalingConfig
from ray.train.v2.torch.torch_trainer import TorchTrainer

HEAD_NODE = "node:__internal_head__"
"""The resource that only the head has."""


@contextmanager
def on_loopback() -> Iterator[None]:
    """Despite its name, this variable keeps a Ray that is started here on loopback on any platform.

    Ray has read it already in this process, so its constant is set too.
    """
    with (
        patch.dict(os.environ, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0"),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
    ):
        yield


def without_api_server() -> AbstractContextManager[object]:
    """Even with the dashboard and usage statistics off, Ray starts a process for them.

    It asks the cloud providers' metadata addresses where it is, and no option prevents that.
    """
    return patch("ray._private.node.Node.start_api_server")


class LeanTrainer(TorchTrainer):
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


class NodeAddressConfig(TorchConfig):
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
