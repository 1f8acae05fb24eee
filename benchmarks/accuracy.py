"""Nearest-centroid accuracy and clustering on public data sets, with `classify=True`."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from dtaidistance import dtw_ndim
from sklearn.metrics import adjusted_rand_score

from tw_model import ResNetTW
from tw_storage import read_series

from .cores import SEEDS, on_each_core
from .dtw import dba, stretch
from .table import Row

N_CLUSTERED = 10


def rows(data: Path) -> Iterator[Row]:
    if not (data / "ucr").is_dir():
        yield Row("accuracy on public data", np.nan, f"skipped: {data} has no ucr/ folder")
        return
    yield from ucr_rows(data)
    yield from uneven_rows(data)
    yield from cluster_rows(data)
    paper = on_each_core(fit, [(folder, 0, "paper") for folder in (data / "ucr").iterdir()])
    yield Row('mean accuracy, UCR, objective="paper"', np.mean(paper, 0)[0], "one seed")


def ucr_rows(data: Path) -> Iterator[Row]:
    folders = sorted((data / "ucr").iterdir())
    fits = on_each_core(fit, [(folder, seed, "default") for folder in folders for seed in SEEDS])
    accuracy, seconds = np.moveaxis(np.reshape(fits, (len(folders), len(SEEDS), 2)), 2, 0)
    plain = np.array([centroid_accuracy(folder, elastic=False) for folder in folders])
    allowed = np.array([max(0.03, 2 / len(load(folder, "TEST")[1])) for folder in folders])
    for folder, ours, euclidean in zip(folders, accuracy.mean(1), plain, strict=True):
        yield Row(f"accuracy, {folder.name}", ours, f"Euclidean {euclidean:.3f}")
    by_seed = ", ".join(f"{mean:.3f}" for mean in accuracy.mean(0))
    yield Row("mean accuracy, UCR", accuracy.mean(), f"by seed {by_seed}", (">=", 0.81))
    yield Row("mean accuracy, UCR, Euclidean", plain.mean())
    below = [
        f.name
        for f, gap in zip(folders, plain - accuracy.mean(1) - allowed, strict=True)
        if gap > 1e-9
    ]
    yield Row("sets clearly below Euclidean", len(below), ", ".join(below), ("<=", 0))
    yield Row(
        "median fit, CPU seconds", np.median(seconds), f"longest {seconds.max():.0f}", ("<=", 60)
    )


def uneven_rows(data: Path) -> Iterator[Row]:
    for family in ("multivariate", "irregular"):
        folders = sorted((data / family).iterdir())
        ours = np.array(on_each_core(fit, [(folder, 0, "default") for folder in folders]))[:, 0]
        jobs = [(folder, elastic) for folder in folders for elastic in (False, True)]
        peers = np.reshape(on_each_core(centroid_accuracy, jobs), (-1, 2))
        for folder, accuracy, (plain, elastic) in zip(folders, ours, peers, strict=True):
            yield Row(
                f"accuracy, {folder.name}", accuracy, f"Euclidean {plain:.3f}, DBA {elastic:.3f}"
            )
        plain, elastic = peers.mean(0)
        detail = f"Euclidean {plain:.3f}, DBA {elastic:.3f}"
        yield Row(
            f"mean accuracy, {family}", ours.mean(), detail, (">=", round(max(plain, elastic), 3))
        )


def cluster_rows(data: Path) -> Iterator[Row]:
    folders = sorted((data / "ucr").iterdir(), key=lambda folder: load(folder, "TRAIN")[0][0].size)
    ours, theirs = np.mean(on_each_core(cluster, [(f,) for f in folders[:N_CLUSTERED]]), 0)
    name = f"mean adjusted Rand index, {N_CLUSTERED} shortest UCR sets"
    yield Row(name, ours, f"tslearn's DTW k-means {theirs:.3f}", (">=", round(theirs, 3)))


def load(folder: Path, split: str) -> tuple[list[np.ndarray], np.ndarray]:
    batches = list(read_series(sorted(folder.glob(f"*_{split}.*"))))
    series = [
        x[:, :n] for batch in batches for x, n in zip(batch.signal, batch.length, strict=True)
    ]
    return series, np.array([label for batch in batches for label in batch.label.tolist()])


def fit(folder: Path, seed: int, objective: str) -> tuple[float, float]:
    """Test accuracy, and the CPU seconds of the fit."""
    train = load(folder, "TRAIN")
    start = time.process_time()
    model = ResNetTW(random_state=seed, objective=objective, classify=True).fit(*train)
    return model.score(*load(folder, "TEST")), time.process_time() - start


def centroid_accuracy(folder: Path, elastic: bool) -> float:
    """Plain means with Euclidean distance, or DBA centroids with DTW."""
    (train, labels), (test, truth) = load(folder, "TRAIN"), load(folder, "TEST")
    length = int(np.median([series.shape[1] for series in train]))
    X, X_test = stretch(train, length), stretch(test, length)
    scale = X.std((0, 1))
    X, X_test, classes = X / scale, X_test / scale, np.unique(labels)
    if elastic:
        centroids = [dba(X[labels == k]) for k in classes]
        distances = [
            [dtw_ndim.distance_fast(x, c, use_pruning=False) for c in centroids] for x in X_test
        ]
    else:
        distances = np.stack(
            [((X_test - X[labels == k].mean(0)) ** 2).sum((1, 2)) for k in classes], 1
        )
    return float(np.mean(classes[np.argmin(distances, 1)] == truth))


def cluster(folder: Path) -> tuple[float, float]:
    """Our adjusted Rand index on the test split and tslearn's, both fitted without labels."""
    from tslearn.clustering import TimeSeriesKMeans

    (train, labels), (test, truth) = load(folder, "TRAIN"), load(folder, "TEST")
    k, length = len(set(labels)), train[0].shape[1]
    ours = ResNetTW(n_clusters=k).fit(train).predict(test)
    peer = TimeSeriesKMeans(k, metric="dtw", max_iter=10, max_iter_barycenter=10, random_state=0)
    theirs = peer.fit(stretch(train, length)).predict(stretch(test, length))
    return adjusted_rand_score(truth, ours), adjusted_rand_score(truth, theirs)
