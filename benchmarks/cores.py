"""Run independent fits side by side, each on one core."""

import multiprocessing
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from typing import Any

import threadpoolctl
import torch

SEEDS = (0, 1, 2)


def use_one_core() -> None:
    torch.set_num_threads(1)
    threadpoolctl.threadpool_limits(1)


@cache
def _pool() -> ProcessPoolExecutor:
    context = multiprocessing.get_context("spawn")
    return ProcessPoolExecutor(mp_context=context, initializer=use_one_core)


def on_each_core(function: Callable[..., Any], jobs: Iterable[tuple]) -> list:
    return list(_pool().map(function, *zip(*jobs, strict=True)))
