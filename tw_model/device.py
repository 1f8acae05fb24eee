"""Where the model runs, and at what precision."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from threading import Lock
from typing import Any

import torch

from .settings import DEVICE_NAME

CPU = torch.device("cpu")

logger = logging.getLogger(__name__)


@cache
def usable_gpus() -> int:
    """How many GPUs there are, if a kernel runs. torch also counts those that it cannot use."""
    if not (found := torch.cuda.device_count()):
        return 0
    try:
        torch.ones(1, device="cuda").add_(1).item()
    except (RuntimeError, AssertionError) as error:
        logger.warning("Using the CPU, since a kernel failed on the GPU: %s", error)
        return 0
    return found


def count_gpus(device: str) -> int:
    """Count the GPUs on this machine that a job may use.

    Args:
        device: "auto", "cpu", "cuda" or "cuda:N". A CUDA device that does not work is refused.

    Examples:
        >>> count_gpus("cpu")
        0
    """
    if device == "cpu":
        return 0
    if not DEVICE_NAME.fullmatch(device):
        raise ValueError(f"the device must be auto, cpu, cuda or cuda:N, not {device!r}")
    found = usable_gpus()
    if device != "auto" and found <= int(device.partition(":")[2] or 0):
        raise ValueError(f"the device is {device}, but this machine has {found} GPUs that run CUDA")
    return min(found, 1) if ":" in device else found


def choose_device(device: str) -> torch.device:
    if not count_gpus(device):
        return CPU
    return torch.device(device if ":" in device else f"cuda:{torch.cuda.current_device()}")


class _FullFloat32:
    """Holds torch's process-wide precision settings for as long as any thread needs them."""

    def __init__(self) -> None:
        backends: Any = torch.backends
        self.settings = [
            *(backends.cuda.matmul, backends.cudnn.conv),
            *(backends.mkldnn.matmul, backends.mkldnn.conv),
        ]
        self.lock, self.users = Lock(), 0
        self.before: list[str] = []

    def __enter__(self) -> None:
        with self.lock:
            if not self.users:
                self.before = [setting.fp32_precision for setting in self.settings]
                self._set(["ieee"] * len(self.settings))
            self.users += 1

    def __exit__(self, *error: object) -> None:
        with self.lock:
            self.users -= 1
            if not self.users:
                self._set(self.before)

    def _set(self, precisions: list[str]) -> None:
        for setting, precision in zip(self.settings, precisions, strict=True):
            setting.fp32_precision = precision


_full_float32 = _FullFloat32()


@contextmanager
def full_precision() -> Iterator[None]:
    """No TF32, bfloat16 or autocast: their rounding moves long warps by samples, out of order."""
    autocasts = [kind for kind in ("cpu", "cuda") if torch.is_autocast_enabled(kind)]
    for kind in autocasts:
        torch.set_autocast_enabled(kind, False)
    try:
        with _full_float32:
            yield
    finally:
        for kind in autocasts:
            torch.set_autocast_enabled(kind, True)
