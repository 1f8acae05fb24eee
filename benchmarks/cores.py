"""Run independent fits side by side, each on one core."""

import multiprocessing
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import threadpoolctl
import torch


def use_one_core() -> None:
    torch.set_num_threads(1)
    threadpoolctl.threadpool_limits(1)


def on_each_core(function: Callable[..., Any], jobs: Iterable[tuple]) -> list:
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(mp_context=context, initializer=use_one_core) as pool:
        return list(pool.map(function, *zip(*jobs, strict=True)))
