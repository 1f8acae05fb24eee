"""This process's place among the workers. Without torch.distributed it is the only one."""

from collections.abc import Callable
from typing import Any

import torch.distributed as dist
from torch import Tensor


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def n_workers() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def sum_over_workers(values: Tensor) -> Tensor:
    """Replace `values` by their sum over all workers."""
    if dist.is_initialized():
        dist.all_reduce(values)
    return values


def from_first_worker[T](make: Callable[[], T]) -> T:
    """What `make` returns on the first worker, or its refusal of the input, on every worker."""
    if not dist.is_initialized():
        return make()
    outcome: list[Any] = [None]
    if rank() == 0:
        try:
            outcome = [make()]
        except ValueError as refusal:
            outcome = [refusal]
    dist.broadcast_object_list(outcome, 0)
    if isinstance(outcome[0], ValueError):
        raise outcome[0]
    return outcome[0]
