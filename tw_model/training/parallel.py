"""This process's place among the workers. Without torch.distributed it is the only one."""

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


def copy_from_first_worker(values: Tensor) -> Tensor:
    if dist.is_initialized():
        dist.broadcast(values, 0)
    return values
