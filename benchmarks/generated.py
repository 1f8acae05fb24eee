"""Series whose warps, and so whose landmarks, are known exactly."""

from dataclasses import dataclass

import numpy as np

# Each feature is (time, height, width in samples, kind). Widths do not grow with the length.
SHAPES = {
    "peaks": [(0.22, 1.0, 3.0, "peak"), (0.5, 0.6, 4.0, "peak"), (0.78, 0.8, 2.5, "peak")],
    "beat": [(0.2, 0.45, 4.0, "peak"), (0.45, 1.0, 1.5, "peak"), (0.75, -0.55, 4.0, "peak")],
    "mixed": [
        (0.17, 0.7, 3.0, "wave"),
        (0.4, 0.6, 3.0, "edge"),
        (0.62, -0.6, 3.0, "edge"),
        (0.83, 1.0, 3.0, "peak"),
    ],
}
KINDS = {
    "peak": lambda u: np.exp(-(u**2) / 2),
    "wave": lambda u: u * np.exp(0.5 - u**2 / 2),
    "edge": lambda u: (1 + np.tanh(u)) / 2,
}
# The standard deviation of a warp's log slope.
WARPS = {"none": 0.0, "mild": 0.12, "large": 0.4}


@dataclass(frozen=True)
class Generated:
    series: np.ndarray
    landmarks: np.ndarray
    """(series, feature): the sample at which each feature stands."""
    template: np.ndarray


def generate(shape: str, length: int, warp: str, noise: float, n: int, seed: int) -> Generated:
    """`n` warped copies of one shape, each feature's height varying by 15%."""
    random = np.random.default_rng(seed)
    time = np.linspace(0, 1, length)
    frequency = np.arange(1, 7)[:, None]
    waves = np.cos(np.pi * frequency * time) / frequency
    log_slope = (
        random.normal(size=(n, len(waves)))
        @ waves
        * WARPS[warp]
        / waves.std(1).dot(waves.std(1)) ** 0.5
    )
    gamma = np.exp(log_slope).cumsum(1)
    gamma = (gamma - gamma[:, :1]) / (gamma[:, -1:] - gamma[:, :1])
    template_time = np.stack([np.interp(time, g, time) for g in gamma])

    series, template = noise * random.normal(size=(n, length)), np.zeros(length)
    for at, height, width, kind in SHAPES[shape]:
        gain = 1 + 0.15 * random.normal(size=(n, 1))
        series += height * gain * KINDS[kind]((template_time - at) * (length - 1) / width)
        template += height * KINDS[kind]((time - at) * (length - 1) / width)
    times = [feature[0] for feature in SHAPES[shape]]
    landmarks = np.stack([np.interp(times, time, g) for g in gamma]) * (length - 1)
    return Generated(series.astype(np.float32), landmarks, template)


def landmark_error(
    train: Generated, train_warps: np.ndarray, test: Generated, test_warps: np.ndarray
) -> float:
    """The mean distance, in a series' own samples, from where a landmark is put to the truth.

    A landmark's place on the template is the median over the training series.
    """
    time = np.linspace(0, 1, train_warps.shape[1])
    last = train.series.shape[1] - 1
    places = [
        np.interp(at / last, g, time) for at, g in zip(train.landmarks, train_warps, strict=True)
    ]
    found = np.stack([np.interp(np.median(places, 0), time, g) for g in test_warps]) * last
    return float(np.abs(found - test.landmarks).mean())
