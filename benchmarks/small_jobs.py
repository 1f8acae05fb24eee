"""What the command line and the flow cost as a user runs them, start-up included."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil

from tw_model import ResNetTW

from .beats import BEATS, generate
from .table import Row

SMALL = 1_000
EMPTY_FLOW = "from prefect import flow; flow(lambda: None, name='empty')()"


@dataclass(frozen=True)
class Cost:
    seconds: float
    children: int


def rows(
    data: Path, sizes: tuple[int, ...] = (1, SMALL, 1_000_000), steps: int | None = None
) -> Iterator[Row]:
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        environment = {k: v for k, v in os.environ.items() if not k.startswith("PREFECT_API_")}
        environment["PREFECT_HOME"] = f"{folder}/prefect"
        environment["PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS"] = "600"

        def python(*arguments: str) -> Cost:
            return _measure([sys.executable, *arguments], folder, environment)

        def cli(command: str) -> Cost:
            return python("-m", "tw_flows", *command.split())

        yield Row("CLI: --help, s", cli("run --help").seconds, target=("<=", 1))

        series = generate(BEATS["normal"], SMALL, seed=0)
        np.save(folder / "small.npy", series)
        start = time.perf_counter()
        ResNetTW(steps=steps).fit(series)
        fit = time.perf_counter() - start
        python("-c", EMPTY_FLOW)  # Prefect sets up its database once.
        prefect = python("-c", EMPTY_FLOW).seconds
        run = cli(f"run small.npy --out out {f'--steps {steps}' if steps else ''}").seconds
        yield Row(
            f"flow: run on {SMALL:,} series, s beyond fit and Prefect",
            run - fit - prefect,
            f"run {run:.1f} s, fit {fit:.1f} s, an empty flow {prefect:.1f} s",
            ("<=", 5),
        )
        yield Row("flow: run with nothing new, s", cli("run small.npy --out out").seconds)

        for n in sizes:
            np.save(folder / f"{n}.npy", _many(n))
            stages = {
                "ingest": cli(f"ingest {n}.npy --out {n}.zarr"),
                "align": cli(f"align {n}.zarr --model out/model --out {n}-aligned.zarr"),
            }
            for name, cost in stages.items():
                yield Row(f"CLI: {name} {n:,} series of length 128, s", cost.seconds)
            if n == SMALL:
                started = sum(cost.children for cost in stages.values())
                yield Row("CLI: processes that those two started", started, target=("<=", 0))
            added = cli(f"run {n}.npy --out out").seconds
            yield Row(f"flow: run that adds {n:,} series, s", added, "with drift and report")


def _many(n: int, block: int = 100_000) -> np.ndarray:
    starts = range(0, n, block)
    return np.concatenate([generate(BEATS["normal"], min(block, n - i), n + i) for i in starts])


def _measure(command: list[str], folder: Path, environment: dict[str, str]) -> Cost:
    children: set[psutil.Process] = set()
    start = time.perf_counter()
    process = psutil.Popen(
        command, cwd=folder, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )
    while True:
        with suppress(subprocess.TimeoutExpired):
            _, errors = process.communicate(timeout=0.2)
            break
        with suppress(psutil.NoSuchProcess):
            children.update(process.children())
    if process.returncode:
        raise RuntimeError(f"{command} failed: {errors.decode()}")
    return Cost(time.perf_counter() - start, len(children))
