"""What it costs to take a few series out of many, in CPU time."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from tw_flows.config import AlignConfig, TrainConfig
from tw_flows.stages.align import align
from tw_flows.stages.remove import remove
from tw_flows.stages.train import train
from tw_model import Settings
from tw_storage import ingest

from .beats import BEATS, generate
from .table import Row


def rows(data: Path, n: int = 1_000_000) -> Iterator[Row]:
    with TemporaryDirectory() as scratch:
        file, series, model = (f"{scratch}/{name}" for name in ("in.npy", "series.zarr", "model"))
        block = generate(BEATS["normal"], n // 20, 0)
        np.save(
            file, np.concatenate([block * scale for scale in np.linspace(1, 2, 20, dtype="f4")])
        )
        full = _cpu_seconds(lambda: ingest(file, series))
        train(series, model, TrainConfig(model=Settings(steps=5)))
        out, config = f"{scratch}/aligned.zarr", AlignConfig(workers=1)
        full += _cpu_seconds(lambda: align(series, model, out, config))
        ids = [f"in.npy:{row}" for row in range(n // 2, n // 2 + 100)]
        spent = _cpu_seconds(lambda: remove(scratch, ids=ids))
    detail = f"{spent:.2f} s against {full:.1f} s to ingest and align them all"
    yield Row(f"removing 100 neighbours of {n:,} series: share", spent / full, detail, ("<=", 0.05))


def _cpu_seconds(job: Callable[[], object]) -> float:
    start = time.process_time()
    job()
    return time.process_time() - start
