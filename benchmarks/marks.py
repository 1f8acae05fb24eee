"""Where experts' marks are put on unseen subjects, and which of their series are said to fit."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from tw_model import ResNetTW
from tw_model.recipe import Recipe

from .cores import SEEDS, on_each_core
from .marked_sets import SETS, Marked, load
from .table import Row

ALL = 10**9
# The largest error in samples, without marks and with 100.
TARGETS = {
    "LUDB, lead II": (2.5, 2.1),
    "LUDB, 12 leads": (2.6, 2.1),
    "QTDB": (4.5, 3.9),
    "gait": (6.4, 4.5),
    "nylon": (0.4, None),
}


def rows(data: Path) -> Iterator[Row]:
    plain = {}
    for name, found in _means_over_seeds(data, list(TARGETS), 0):
        plain[name] = found["error"]
        yield _error_row(name, "no marks", found, TARGETS[name][0])
        yield from _fit_rows(name, found)
    for name, found in _means_over_seeds(data, ["QTDB"], 0, 4 * Recipe().optimisation.steps):
        yield _error_row(name, "no marks, four times the steps", found, plain[name])
    with_marks = {name: target for name, (_, target) in TARGETS.items() if target}
    for n, targets in {100: with_marks, 10: plain}.items():
        for name, found in _means_over_seeds(data, list(with_marks), n):
            yield _error_row(name, f"{n} marks", found, targets[name])
    for name, found in _means_over_seeds(data, list(with_marks), ALL, seeds=SEEDS[:1]):
        yield _error_row(name, "all marks, one seed", found, None)


def _means_over_seeds(
    data: Path, names: list[str], n_marks: int, steps: int | None = None, seeds: tuple = SEEDS
) -> Iterator[tuple[str, pd.Series]]:
    jobs = [(data, name, n_marks, seed, steps) for name in names for seed in seeds]
    table = pd.DataFrame(on_each_core(measure, jobs), [job[1] for job in jobs])
    return ((name, table.loc[[name]].mean().dropna()) for name in names)


def _error_row(name: str, case: str, found: pd.Series, target: float | None) -> Row:
    ms = SETS[name][2]
    detail = f"{ms * found['error']:.1f} ms" if np.isfinite(ms) else ""
    if "QT" in found:
        detail += f"; QT {ms * found['QT']:.1f} ms, one constant QT {ms * found['one QT']:.1f}"
    bound = ("<=", round(target, 3)) if target else None
    return Row(f"mark error, {name}, {case}", found["error"], detail, bound)


def _fit_rows(name: str, found: pd.Series) -> Iterator[Row]:
    yield Row(f"share that fit, {name}, unseen subjects", found["unseen"], "", (">=", 0.9))
    foreign = found.filter(like="foreign: ")
    detail = ", ".join(f"{kind[9:]} {share:.3f}" for kind, share in foreign.items())
    yield Row(f"share that fit, {name}, foreign, worst", foreign.max(), detail, ("<=", 0.1))
    if name == "QTDB":
        yield Row(f"mark error of misfits / the rest, {name}", found["misfits"], "", (">=", 2))


def fit(train: Marked, n_marks: int, seed: int, model: ResNetTW) -> np.ndarray:
    """Train with the marks of `n_marks` random series; return the marks' places on the template."""
    if not n_marks:
        marked = train.with_marks()
        return marked.places(model.fit(train.signal).warps(marked.signal))
    candidates = np.flatnonzero(np.isfinite(train.marks).any(1))
    shown = np.random.default_rng(seed).permutation(candidates)[:n_marks]
    marks = np.full_like(train.marks, np.nan)
    marks[shown] = train.marks[shown]
    model.fit(train.signal, marks=dict(zip(train.names, marks.T, strict=True)))
    return np.array(list(model.marks_.values()))


def measure(data: Path, name: str, n_marks: int, seed: int, steps: int | None) -> dict[str, float]:
    train, test = load(data, name)
    model = ResNetTW(random_state=seed, steps=steps)
    places = fit(train, n_marks, seed, model)
    alignment = model.align(test.signal)
    found, fits = test.carry(places, alignment.warp), alignment.fits
    results = {"error": test.error(found), "unseen": fits.mean()}
    for kind, series in foreign(data, name, test).items() if not n_marks else ():
        results[f"foreign: {kind}"] = model.align(series).fits.mean()
    if name == "QTDB":
        results["misfits"] = test.take(~fits).error(found[~fits]) / test.take(fits).error(
            found[fits]
        )
    if "mark_t_end" in test.names:
        qt = (np.array(test.names) == "mark_t_end") * 1 - (np.array(test.names) == "mark_qrs_onset")
        truth, usual = (marks[:, qt != 0] @ qt[qt != 0] for marks in (test.marks, train.marks))
        results["QT"] = np.nanmean(np.abs(found @ qt - truth))
        results["one QT"] = np.nanmean(np.abs(np.nanmedian(usual) - truth))
    return results


def foreign(data: Path, name: str, own: Marked) -> dict[str, list[np.ndarray]]:
    """Series of other kinds, at the height of the model's own, so that only their shape differs."""
    series = [one[:, :length] for one, length in zip(own.signal, own.lengths, strict=True)][:1000]
    level, spread = (f(own.signal, (0, 2))[:, None] for f in (np.nanmean, np.nanstd))
    random = np.random.default_rng(0)
    kinds = {
        "noise": [level + spread * random.normal(size=one.shape) for one in series],
        "reversed": [one[:, ::-1] for one in series],
        "first half": [one[:, : one.shape[1] // 2] for one in series],
    }
    if SETS[name][0] in ("ludb", "qtdb"):
        strides = load(data, "gait")[1].signal[::4, np.arange(len(level)) % 4]
        strides = (strides - np.nanmean(strides, (0, 2))[:, None]) / np.nanstd(strides, (0, 2))[
            :, None
        ]
        kinds["strides"] = list(level + spread * strides)
    return kinds
