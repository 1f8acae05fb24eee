"""How exactly features are put in place, where their true times are known. No labels are used."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import wfdb

from tw_model import ResNetTW

from .cores import on_each_core
from .dtw import dba, dtw_warps
from .generated import SHAPES, Generated, generate, landmark_error
from .table import Row

NOISE = 0.12
CASES = [
    ("peaks", 64, "large"),
    ("beat", 128, "mild"),
    ("peaks", 128, "large"),
    ("mixed", 128, "large"),
    ("beat", 512, "large"),
    ("mixed", 512, "mild"),
    ("beat", 2048, "mild"),
    ("peaks", 2048, "large"),
]
N_TRAIN, N_TEST = 1000, 200


def rows(data: Path) -> Iterator[Row]:
    jobs = [(*case, noise) for case in CASES for noise in (0, NOISE)]
    ours, theirs, heights, spikes, drifts = np.transpose(on_each_core(measure, jobs))
    for (shape, length, warp, noise), error, peer in zip(jobs, ours, theirs, strict=True):
        name = f"landmark error / DTW's, {shape} {length} {warp} {'noisy' if noise else 'clean'}"
        yield Row(
            name, error / peer, f"{error:.2f} and {peer:.2f} samples", ("<=", 0.5 if noise else 1)
        )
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


def measure(shape: str, length: int, warp: str, noise: float) -> tuple[float, ...]:
    """Our landmark error and DTW's; then the average's faults in height, spikes and timing."""
    train = generate(shape, length, warp, noise, N_TRAIN, seed=0)
    test = generate(shape, length, warp, noise, N_TEST, seed=1)
    model = ResNetTW().fit(train.series)
    warps = model.warps(train.series)
    ours = landmark_error(train, warps, test, model.warps(test.series))

    # DBA costs length² per series, and a hundred series give it a settled template.
    n = 100 if length <= 512 else 40
    few = Generated(train.series[:n], train.landmarks[:n], train.template)
    template = dba(few.series[:, :, None], passes=5)[:, 0].copy()
    theirs = landmark_error(
        few, dtw_warps(template, few.series), test, dtw_warps(template, test.series)
    )

    drift = np.abs(warps.mean(0, dtype=float) - np.linspace(0, 1, length)).max() * (length - 1)
    return ours, theirs, *average_faults(shape, train, model.templates_[0, 0]), drift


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
