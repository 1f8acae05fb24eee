"""Training on two Ray workers beside one: the time, start-up aside, and the mark error."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tw_flows.engines.ray_job import run_on_ray
from tw_model import ResNetTW

from .cores import SEEDS
from .marked_sets import load
from .marks import fit
from .table import Row


@dataclass(frozen=True)
class Fits:
    data: Path
    seeds: tuple[int, ...]

    def __call__(self, *, rank: int, device: str, progress: object) -> np.ndarray:
        """The mean seconds and mark error of a fit on QTDB."""
        train, test = load(self.data, "QTDB")
        ResNetTW(steps=1).fit(train.signal[:20])  # Loads the libraries.
        found = []
        for seed in self.seeds:
            model, start = ResNetTW(random_state=seed, device=device), time.perf_counter()
            places = fit(train, 0, seed, model)
            seconds = time.perf_counter() - start
            found.append((seconds, test.error(test.carry(places, model.warps(test.signal)))))
        return np.mean(found, 0)


def rows(data: Path, seeds: tuple[int, ...] = SEEDS) -> Iterator[Row]:
    job = Fits(data.resolve(), seeds)
    (one, error), (two, error_of_two) = (
        run_on_ray(job, address=None, workers=n, device="cpu", locations=()) for n in (1, 2)
    )
    detail = f"{two:.1f} s against {one:.1f} s"
    yield Row("training time on QTDB, two Ray workers / one", two / one, detail, ("<=", 0.65))
    yield Row("mark error on QTDB, two Ray workers", error_of_two, "", ("<=", round(error, 3)))
