"""The estimator's speed beside the DTW libraries', in CPU time on one core."""

import time
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from tw_model import ResNetTW

from . import vector_dtw
from .cores import use_one_core
from .dtw import banded_pass
from .generated import generate, subjects
from .marked_sets import SETS, load
from .table import Row

SAMPLES = 2**24


def rows(data: Path) -> Iterator[Row]:
    use_one_core()
    yield from length_rows(data)
    yield from varied_rows(data)
    yield from other_peer_rows()
    yield from channel_rows()
    yield from uneven_rows()
    yield from count_rows()
    yield from_scratch_row()


def seconds(function: Callable[[], object], repeat: int = 5) -> float:
    return min(timeit.repeat(function, timer=time.process_time, number=1, repeat=repeat))


def collection(n: int, length: int, channels: int = 1) -> np.ndarray:
    """Generated beats. The channels of one share its warp, and differ in gain and noise."""
    beats, random = (
        generate("beat", length, "mild", 0, 500, seed=0).series,
        np.random.default_rng(0),
    )
    distinct = beats[:, None] * np.linspace(1, 2, channels)[:, None]
    distinct += random.normal(0, 0.05, distinct.shape)
    return np.resize(distinct.astype(np.float32), (n, channels, length))


def fitted(X: np.ndarray | list) -> ResNetTW:
    """The default network. Its cost does not depend on how long it has trained."""
    return ResNetTW(steps=20, device="cpu").fit(X[:200])


def our_rate(X: np.ndarray | list, model: ResNetTW | None = None) -> float:
    model = model or fitted(X)
    return len(X) / seconds(lambda: model.transform(X))


def peer_rate(X: np.ndarray) -> float:
    n = max(4, 2**25 // X[0].size // X.shape[2])
    some = np.ascontiguousarray(X[:n].transpose(0, 2, 1), dtype=float)
    return len(some) / seconds(lambda: banded_pass(some))


def against_peer(name: str, ours: float, X: np.ndarray, target: float | None) -> Row:
    theirs = peer_rate(X)
    detail = f"{ours:,.0f} and {theirs:,.0f} series/s; {1e9 / ours / X[0].size:.1f} ns a sample"
    return Row(
        f"transform / dtaidistance, {name}", ours / theirs, detail, target and (">=", target)
    )


def length_rows(data: Path) -> Iterator[Row]:
    vector_pass = vector_dtw.build(data.parent / "peers/vector_dba.c")
    targets = {32: (1, None), 128: (3, 0.6), 512: (20, 3), 2048: (None, 10), 4096: (None, None)}
    for length, (target, vector_target) in targets.items():
        X = collection(SAMPLES // length, length)
        ours = our_rate(X)
        yield against_peer(f"length {length}", ours, X, target)
        name = f"transform / vector DBA, length {length}"
        if vector_pass is None:
            yield Row(name, np.nan, "skipped: it needs peers/vector_dba.c and a C compiler")
            continue
        some = X[: 2**31 // length**2, 0]
        theirs = len(some) / seconds(partial(vector_pass, some))
        bound = vector_target and (">=", vector_target)
        yield Row(name, ours / theirs, f"{theirs:,.0f} series/s", bound)


def varied_rows(data: Path) -> Iterator[Row]:
    """Series of many subjects, which get the larger network."""
    X = np.resize(subjects(128, 500, seed=0).series, (SAMPLES // 128, 1, 128))
    yield against_peer("generated subjects, length 128", our_rate(X), X, 3)
    for name in list(SETS)[:-1] if (data / "marked").is_dir() else ():
        train, test = load(data, name)
        X = np.resize(test.signal, (SAMPLES // test.signal[0].size, *test.signal.shape[1:]))
        ours = our_rate(X, ResNetTW(steps=20, device="cpu").fit(train.signal))
        # dtaidistance is spared the work of finding each series' length and stretching it.
        even = test.take(slice(500)).stretched(int(np.median(train.lengths)))
        yield against_peer(name, ours, even.transpose(0, 2, 1), 3)


def channel_rows() -> Iterator[Row]:
    for channels in (3, 12, 60):
        X = collection(SAMPLES // 128 // channels, 128, channels)
        yield against_peer(f"128 × {channels} channels", our_rate(X), X, 3)


def other_peer_rows() -> Iterator[Row]:
    from aeon.distances import dtw_alignment_path
    from tslearn.metrics import dtw_path

    X = collection(SAMPLES // 128, 128)
    ours, some = our_rate(X), X[:300, 0].astype(float)
    peers = {
        "aeon": lambda: [dtw_alignment_path(some[0], x, window=0.1) for x in some],
        "tslearn": lambda: [dtw_path(some[0], x, "sakoe_chiba", 12) for x in some],
    }
    for name, paths in peers.items():
        theirs = len(some) / seconds(paths)
        yield Row(
            f"transform / {name}'s banded paths, length 128",
            ours / theirs,
            f"{theirs:,.0f} series/s",
        )


def uneven_rows() -> Iterator[Row]:
    random = np.random.default_rng(0)
    X = collection(SAMPLES // 128, 128)
    model = fitted(X)
    plain = our_rate(X, model)
    gappy = np.where(random.random(X.shape) < 0.05, np.float32("nan"), X)
    lengths = random.integers(96, 161, len(X))
    padded = np.where(
        np.arange(160) < lengths[:, None, None], collection(len(X), 160), np.float32("nan")
    )
    listed = [series[:, :length] for series, length in zip(padded, lengths, strict=True)]
    cases = {
        "5% gaps": gappy,
        "unequal lengths, padded": padded,
        "unequal lengths, as a list": listed,
    }
    for name, uneven in cases.items():
        yield Row(
            f"cost of {name} / plain", plain / our_rate(uneven, model), "length 128", ("<=", 2)
        )


def count_rows() -> Iterator[Row]:
    X = collection(10**6, 128)
    model = fitted(X)
    one = seconds(lambda: [model.transform(X[:1]) for _ in range(100)]) / 100
    yield Row("transform of one series, ms", one * 1e3, "length 128", ("<=", 1))
    for n in (10**2, 10**4, 10**6):
        yield Row(
            f"transform of {n:,} series, thousands a second",
            our_rate(X[:n], model) / 1e3,
            "length 128",
        )


def from_scratch_row() -> Row:
    X = collection(10**6, 512)
    ours = seconds(lambda: ResNetTW(device="cpu").fit(X).transform(X), repeat=1)
    theirs = 10 * len(X) / peer_rate(X)
    detail = f"{ours:.0f} s and {theirs:.0f} s; DBA timed on a subset and scaled"
    return Row("ten DBA passes / fit and transform, 10⁶ × 512", theirs / ours, detail, (">=", 20))
