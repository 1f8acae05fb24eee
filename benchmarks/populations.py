"""Whether warps hold timing only: whatever the heights, the labels, the budget or stray values."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.stats import binom, permutation_test, ttest_ind

from tw_model import ResNetTW, align_pair

from .cores import SEEDS, on_each_core
from .generated import generate, labelled_shapes, landmark_error, subjects
from .marked_sets import load
from .table import Row

SHUFFLES, ALPHA = 40, 0.05
# The muscle's first peak lies in these samples. A second, late one is higher in a few curves.
STANCE = slice(60)


def rows(data: Path) -> Iterator[Row]:
    model, pair = np.max(on_each_core(invariance, [(data, seed) for seed in SEEDS]), 0)
    yield Row("change of warp under gain and baseline, samples", model, "worst", ("<=", 0.05))
    yield Row("the same for align_pair", pair, "worst", ("<=", 0.05))
    scatter, weak, strong = _mean_over_seeds(muscle_peaks, data)
    yield Row("muscle forces, SD of peak times, samples", scatter, "", ("<=", 1))
    ratio, widths = max(weak, strong) / min(weak, strong), f"{weak:.1f} and {strong:.1f} samples"
    yield Row("peak widths of the ten weakest and strongest, ratio", ratio, widths, ("<=", 1.25))
    yield from label_rows(data)
    for steps in 300, 2_500, 10_000:
        lost = _mean_over_seeds(variance_lost, steps)
        yield Row(f"variance lost by ten shapes, {steps:,} steps", lost, "", (">=", 0.95))
    for kind in "one shape", "subjects":
        clean = _mean_over_seeds(error_beside_strays, kind, None)
        for stray in -9999, 20:
            ratio = _mean_over_seeds(error_beside_strays, kind, stray) / clean
            yield Row(
                f"error with {stray} in 1% of series / without, {kind}", ratio, "", ("<=", 1.1)
            )
    correlation = _mean_over_seeds(chromatograms, data)
    yield Row("chromatograms, mean correlation of pairs", correlation, "", (">=", 0.99))


def _mean_over_seeds(function, *arguments):
    return np.mean(on_each_core(function, [(*arguments, seed) for seed in SEEDS]), 0)


def invariance(data: Path, seed: int) -> tuple[float, float]:
    """Unseen two-lead beats, times 0.001 to 1,000 and plus up to 100 of their heights."""
    train, test = (side.signal for side in load(data, "QTDB"))
    random, X = np.random.default_rng(seed), test[::10]
    gains = 10 ** random.uniform(-3, 3, (len(X), 1, 1))
    changed = (gains * (X + random.uniform(-100, 100, (len(X), 2, 1)))).astype(np.float32)
    model = ResNetTW(random_state=seed).fit(train)
    pairs = [
        align_pair(X[i], X[i + 1]) - align_pair(changed[i], changed[i + 1]) for i in range(0, 40, 2)
    ]
    last = X.shape[2] - 1
    return np.abs(model.warps(changed) - model.warps(X)).max() * last, np.abs(pairs).max() * last


def muscle_forces(data: Path) -> tuple[np.ndarray, np.ndarray]:
    table = np.loadtxt(data / "curves/Besier2009-vastus.csv", delimiter=",")
    return table[:, 1:], table[:, 0].astype(int)


def muscle_peaks(data: Path, seed: int) -> tuple[float, float, float]:
    """The scatter of peak times; the samples above 90% of the weakest and the strongest peaks."""
    X, _ = muscle_forces(data)
    aligned = ResNetTW(random_state=seed).fit(X).transform(X)[:, STANCE]
    heights = aligned.max(1)
    widths = (aligned >= 0.9 * heights[:, None]).sum(1)[heights.argsort()]
    return aligned.argmax(1).std(), widths[:10].mean(), widths[-10:].mean()


def label_rows(data: Path) -> Iterator[Row]:
    X, y = muscle_forces(data)
    generated = generate("beat", 128, "mild", 0.05, 30, seed=0).series, np.arange(30) % 2
    # What chance alone exceeds in one benchmark of twenty.
    most = binom.ppf(1 - ALPHA, SHUFFLES, ALPHA)
    for name, (series, labels) in {"muscle forces": (X, y), "30 generated": generated}.items():
        shuffled = [np.random.default_rng(seed).permutation(labels) for seed in range(SHUFFLES)]
        jobs = [(series, labels, SEEDS[i % len(SEEDS)]) for i, labels in enumerate(shuffled)]
        found = (np.array(on_each_core(p_values, jobs)) <= ALPHA).sum(0)
        for aspect, count in zip(("amplitude", "timing"), found, strict=True):
            detail = f"of {SHUFFLES}; chance gives {ALPHA * SHUFFLES:g} on average"
            yield Row(f"shuffles that differ in {aspect}, {name}", count, detail, ("<=", most))
    with_labels, without = (_mean_over_seeds(largest_ts, X, y, shown) for shown in (True, False))
    change = np.abs(with_labels / without - 1).max()
    detail = f"amplitude and timing: {with_labels.round(2)} and {without.round(2)}"
    yield Row("change of the largest t from the true labels", change, detail, ("<=", 0.25))


def _largest_t(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of curves (…, point, series)."""
    return np.abs(ttest_ind(first, second, axis=-1).statistic).max(-1)


def _aspects(X: np.ndarray, y: np.ndarray | None, seed: int) -> list[np.ndarray]:
    """The aligned curves, and the warps without their fixed ends, as (point, series)."""
    model = ResNetTW(random_state=seed).fit(X, y)
    return [model.transform(X).T.astype(float), model.warps(X)[:, 1:-1].T.astype(float)]


def largest_ts(X: np.ndarray, y: np.ndarray, shown: bool, seed: int) -> list[np.ndarray]:
    aspects = _aspects(X, y if shown else None, seed)
    return [_largest_t(curves[:, y == 0], curves[:, y == 1]) for curves in aspects]


def p_values(X: np.ndarray, y: np.ndarray, seed: int) -> list[float]:
    """Of SciPy's permutation test on the largest t, after training with the labels `y`."""

    def p_value(curves: np.ndarray) -> float:
        def statistic(first: np.ndarray, second: np.ndarray, axis: int) -> np.ndarray:
            return _largest_t(*(np.moveaxis(curves[:, rows], 0, -2) for rows in (first, second)))

        groups = [np.flatnonzero(y == label) for label in (0, 1)]
        options = {"n_resamples": 999, "alternative": "greater", "rng": seed}
        return permutation_test(groups, statistic, **options).pvalue

    return [p_value(curves) for curves in _aspects(X, y, seed)]


def variance_lost(steps: int, seed: int) -> float:
    X, y = labelled_shapes(128, 2000, 10, seed)
    aligned = ResNetTW(steps=steps, random_state=seed).fit(X, y).transform(X)
    before, after = (sum(Z[y == k].var(0).sum() for k in range(10)) for Z in (X, aligned))
    return 1 - after / before


def error_beside_strays(kind: str, stray: float | None, seed: int) -> float:
    """The landmark error on unseen series, after training on 300 of which 3 have a stray sample."""
    train, test = (
        subjects(128, 300, s) if kind == "subjects" else generate("beat", 128, "mild", 0.05, 300, s)
        for s in (0, 1)
    )
    X, random = train.series.copy(), np.random.default_rng(seed)
    if stray is not None:
        X[random.choice(300, 3, replace=False), random.integers(128, size=3)] = stray
    model = ResNetTW(random_state=seed).fit(X)
    return landmark_error(train, model.warps(train.series), test, model.warps(test.series))


def chromatograms(data: Path, seed: int) -> float:
    X = np.load(data / "curves/gaschrom.npz")["signal"]
    correlations = np.corrcoef(ResNetTW(random_state=seed).fit(X).transform(X))
    return correlations[np.triu_indices(len(X), 1)].mean()
