"""What a worker does with one partition: apply the frozen model, on its own device."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from threading import Lock

import numpy as np
from threadpoolctl import threadpool_limits

import tw_model
from tw_storage import InputError, StoreError
from tw_storage.toolkit.stores import PartitionWriter, Summary

from ..models import load_model
from .channels import ModelChannels

_loading = Lock()


@dataclass(frozen=True)
class AlignTask:
    writer: PartitionWriter
    model: str
    fingerprint: str
    device: str

    def __call__(self, rows: range) -> Summary:
        """Run on a Dask worker."""
        from distributed import get_worker

        device = worker_device(self.device, get_worker().name)
        with _loading:
            model = _load(self.model, self.fingerprint, device)
        return self.run(model, rows)

    def run(self, model: tw_model.ResNetTW, rows: range) -> Summary:
        channels = ModelChannels.of(self.writer.series, model)
        return self.writer.write(rows, partial(_align, model, channels))


def gpu_count(device: str) -> int:
    """How many GPUs here a job on `device` may use."""
    try:
        return tw_model.count_gpus(device)
    except ValueError as refusal:
        raise InputError(str(refusal)) from refusal


def worker_device(device: str, worker: object) -> str:
    """A worker's device. Ours are numbered and get a GPU each; others use their first GPU."""
    if (gpus := gpu_count(device)) > 1:
        return f"cuda:{worker % gpus if isinstance(worker, int) else 0}"
    return device


@contextmanager
def cores_shared_by(n_tasks: int) -> Iterator[None]:
    """Keep torch and BLAS from giving each task a thread on every core, as on our Dask workers."""
    import torch

    available = torch.get_num_threads()
    share = max(1, available // n_tasks)
    with threadpool_limits(share, "blas"):
        torch.set_num_threads(share)
        try:
            yield
        finally:
            torch.set_num_threads(available)


def on_device(model: tw_model.ResNetTW, device: str) -> tw_model.ResNetTW:
    model.set_params(device=device)
    # The first call moves the weights, which threads must not do at the same time.
    model.align(np.zeros((1, model.n_channels_, 2), np.float32))
    return model


@lru_cache(maxsize=2)
def _load(location: str, fingerprint: str, device: str) -> tw_model.ResNetTW:
    model = load_model(location)
    if model.fingerprint != fingerprint:
        raise StoreError(f"{location} was replaced during the alignment: run it again")
    return on_device(model, device)


def _align(
    model: tw_model.ResNetTW, channels: ModelChannels, signal: np.ndarray, length: np.ndarray
) -> dict[str, np.ndarray]:
    found = model.align(channels.to_model(signal), length)
    # The index -1, for no prediction, takes the last name.
    classes = np.array([*map(str, model.classes_), ""], object)
    return vars(found) | {
        "aligned": channels.to_store(found.aligned),
        "predicted": classes[found.predicted],
        "status": np.array(tw_model.STATUSES, object)[found.status],
    }
