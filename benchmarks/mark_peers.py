"""The error in experts' marks with no alignment, with DTW and with fdasrsf."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from .cores import on_each_core
from .dtw import dba
from .marked_sets import SETS, load
from .table import Row

BAND = 0.15
# Series behind a template, and on each side of the split. fdasrsf takes too long for more.
N_AVERAGED, N_FOR_FDASRSF = 100, 300

Align = Callable[[np.ndarray], np.ndarray]


def rows(data: Path) -> Iterator[Row]:
    jobs = [(data, name, peer) for name in SETS for peer in PEERS]
    for (_, name, peer), error in zip(jobs, on_each_core(measure, jobs), strict=True):
        yield Row(f"mark error, {name}, {peer}", error)


def measure(data: Path, name: str, peer: str) -> float:
    random = np.random.default_rng(0)
    most = N_FOR_FDASRSF if peer == "fdasrsf" else None
    sides = [side.with_marks() for side in load(data, name)]
    train, test = (side.take(random.permutation(len(side.marks))[:most]) for side in sides)
    length = int(np.median(train.lengths))
    X, X_test = train.stretched(length), test.stretched(length)
    X, X_test = (part / X.std((0, 1)) for part in (X, X_test))
    align = PEERS[peer](X[:N_AVERAGED])
    return test.error(test.carry(train.places(align(X)), align(X_test)))


def unaligned(train: np.ndarray) -> Align:
    return lambda X: np.tile(np.linspace(0, 1, X.shape[1]), (len(X), 1))


def dtw(train: np.ndarray, normalised: bool) -> Align:
    """Banded paths to a DBA template."""
    from tslearn.metrics import dtw_path

    def prepared(X: np.ndarray) -> np.ndarray:
        centred = X - X.mean(1, keepdims=True)
        return centred / centred.std((1, 2), keepdims=True) if normalised else X

    length = train.shape[1]
    radius = round(BAND * length)
    template = dba(prepared(train), window=radius + 1)

    def warp(one: np.ndarray) -> np.ndarray:
        in_template, in_series = np.array(dtw_path(template, one, "sakoe_chiba", radius)[0]).T
        return np.bincount(in_template, in_series) / np.bincount(in_template) / (length - 1)

    return lambda X: np.stack([warp(one) for one in prepared(X)])


def elastic(train: np.ndarray) -> Align:
    """Square-root slope registration to a Karcher mean. It takes one channel: the first."""
    import fdasrsf

    time = np.linspace(0, 1, train.shape[1])
    fitted = fdasrsf.fdawarp(np.ascontiguousarray(train[:, :, 0].T), time)
    fitted.srsf_align(MaxItr=5, verbose=False)

    def warp(one: np.ndarray) -> np.ndarray:
        return fdasrsf.optimum_reparam(fitted.mqn, time, fdasrsf.f_to_srsf(one[:, 0].copy(), time))

    return lambda X: np.stack([warp(one) for one in X])


PEERS: dict[str, Callable[[np.ndarray], Align]] = {
    "no alignment": unaligned,
    "DTW": partial(dtw, normalised=False),
    "DTW, each series normalised": partial(dtw, normalised=True),
    "fdasrsf": elastic,
}
