"""How exactly features are put in place, where their true times are known. No labels are used."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import wfdb

from tw_model import ResNetTW

from .cores import SEEDS, on_each_core
from .dtw import dba, dtw_warps
from .generated import SHAPES, Generated, generate, landmark_error
from .table import Row

NOISE = 0.12
# The errors of release 0.1.0, clean and noisy, which no later one may exceed by more than 15%.
CASES = {
    ("peaks", 64, "large"): (0.1205, 0.31),
    ("beat", 128, "mild"): (0.0907, 0.335),
    ("peaks", 128, "large"): (0.1226, 0.287),
    ("mixed", 128, "large"): (0.4369, 0.3869),
    ("beat", 512, "large"): (0.1119, 0.5785),
    ("mixed", 512, "mild"): (0.4932, 0.3966),
    ("beat", 2048, "mild"): (0.0302, 0.3474),
    ("peaks", 2048, "large"): (0.2571, 2.8065),
}
N_TRAIN, N_TEST = 1000, 200


def rows(data: Path) -> Iterator[Row]:
    faults = []
    for case, released in CASES.items():
        for noise, before in zip((0, NOISE), released, strict=True):
            jobs = [(*case, noise, seed) for seed in SEEDS]
            error, *others = np.mean(on_each_core(measure, jobs), 0)
            faults.append(others)
            name = f"{' '.join(map(str, case))} {'noisy' if noise else 'clean'}"
            yield Row(f"landmark error, {name}", error, "", ("<=", round(1.15 * before, 4)))
            peer = dtw_error(*case, noise)
            target = "<=", 0.5 if noise else 1
            yield Row(f"landmark error / DTW's, {name}", error / peer, f"DTW {peer:.2f}", target)
    heights, spikes, drifts = np.transpose(faults)
    yield Row("peak height error of the average, worst case", heights.max(), "", ("<=", 0.05))
    yield Row("largest stray value in the average / tallest peak", spikes.max(), "worst case")
    yield Row("mean warp from the identity, samples, worst case", drifts.max(), "", ("<=", 0.5))
    still = [(*case, noise) for case in (("peaks", 128), ("beat", 512)) for noise in (0, NOISE)]
    moves = on_each_core(movement, still)
    detail = "clean and noisy at 128, then at 512: " + ", ".join(f"{move:.2f}" for move in moves)
    yield Row("movement of aligned series, samples, worst case", max(moves), detail, ("<=", 0.5))
    if (record := data / "ecg/MITBIH_100/100.hea").exists():
        spreads = on_each_core(r_peak_spread, [(record, False), (record, True)])
        for option, spread in zip(("", ", free_ends"), spreads, strict=True):
            yield Row(
                f"R peaks of record 100, SD in samples{option}",
                spread,
                "±40 ms of jitter",
                ("<=", 1),
            )


def split(*case: Any) -> tuple[Generated, Generated]:
    return generate(*case, N_TRAIN, seed=0), generate(*case, N_TEST, seed=1)


def measure(shape: str, length: int, warp: str, noise: float, seed: int) -> tuple[float, ...]:
    """The landmark error; then the average's faults in height, spikes and timing."""
    train, test = split(shape, length, warp, noise)
    model = ResNetTW(random_state=seed).fit(train.series)
    warps = model.warps(train.series)
    error = landmark_error(train, warps, test, model.warps(test.series))
    drift = np.abs(warps.mean(0, dtype=float) - np.linspace(0, 1, length)).max() * (length - 1)
    return error, *average_faults(shape, train, model.templates_[0, 0]), drift


def dtw_error(shape: str, length: int, warp: str, noise: float) -> float:
    train, test = split(shape, length, warp, noise)
    # DBA costs length² per series, and a hundred series give it a settled template.
    n = 100 if length <= 512 else 40
    few = Generated(train.series[:n], train.landmarks[:n], train.template)
    template = dba(few.series[:, :, None], passes=5)[:, 0].copy()
    warps = dtw_warps(template, few.series), dtw_warps(template, test.series)
    return landmark_error(few, warps[0], test, warps[1])


def average_faults(shape: str, truth: Generated, average: np.ndarray) -> tuple[float, float]:
    """The worst relative error in a peak's height, and the largest departure away from features."""
    samples, quiet = np.arange(len(average)), np.ones(len(average), bool)
    true_times = np.array([feature[0] for feature in SHAPES[shape]]) * samples[-1]
    mean_times = truth.landmarks.mean(0)
    expected = np.interp(
        np.interp(samples, [0, *mean_times, samples[-1]], [0, *true_times, samples[-1]]),
        samples,
        truth.template,
    )
    errors = []
    for at, (_, height, width, kind) in zip(mean_times, SHAPES[shape], strict=True):
        quiet &= np.abs(samples - at) > 5 * width
        if kind == "peak":
            near = np.abs(samples - at) <= width
            errors.append(abs((average[near] / height).max() / (expected[near] / height).max() - 1))
    return max(errors), np.abs(average - expected)[quiet].max(initial=0)


def movement(shape: str, length: int, noise: float) -> float:
    train, test = (generate(shape, length, "none", noise, N_TRAIN, seed).series for seed in (0, 1))
    return np.abs(ResNetTW().fit(train).warps(test) - np.linspace(0, 1, length)).mean() * (
        length - 1
    )


def r_peak_spread(header: Path, free_ends: bool) -> float:
    """Train on the first half of the beats; where do the other half's annotated R peaks land?"""
    name = str(header.with_suffix(""))
    record, notes = wfdb.rdrecord(name), wfdb.rdann(name, "atr")
    before, length, jitter = (round(seconds * record.fs) for seconds in (0.25, 0.7, 0.04))
    is_beat = (
        (np.array(notes.symbol) != "+")
        & (notes.sample > length)
        & (notes.sample < record.sig_len - length)
    )
    peaks, normal = notes.sample[is_beat], np.array(notes.symbol)[is_beat] == "N"
    offsets = before + np.random.default_rng(0).integers(-jitter, jitter + 1, len(peaks))
    beats = np.stack([record.p_signal[start : start + length].T for start in peaks - offsets])
    later = np.arange(len(beats)) >= len(beats) // 2
    warps = ResNetTW(free_ends=free_ends).fit(beats[~later]).warps(beats[later & normal])
    places = zip(offsets[later & normal] / (length - 1), warps, strict=True)
    return float(np.std([np.interp(at, warp, np.arange(length)) for at, warp in places]))
