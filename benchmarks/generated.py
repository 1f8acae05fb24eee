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


def subjects(length: int, n: int, seed: int) -> Generated:
    """Beats of `n` subjects, each with its own gain and baseline. A third have an inverted wave."""
    random, time = np.random.default_rng(seed), np.linspace(0, 1, length)
    centres = random.normal([0.2, 0.42, 0.72], [0.03, 0.01, 0.04], (n, 3))
    heights = random.lognormal(np.log([0.2, 1, 0.35]), 0.4, (n, 3))
    heights[:, 2] *= random.choice([1, 1, -1], n)
    waves = KINDS["peak"]((time - centres[..., None]) / np.array([[0.025], [0.015], [0.045]]))
    series = (heights[..., None] * waves).sum(1) + random.normal(0, 0.01, (n, length))
    series += random.normal(0, 0.1, (n, 1)) * np.sin(3 * time + random.uniform(0, 7, (n, 1)))
    series = random.lognormal(0, 0.5, (n, 1)) * series + random.normal(size=(n, 1))
    return Generated(series.astype(np.float32), centres * (length - 1), series.mean(0))


def labelled_shapes(length: int, n: int, n_shapes: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Shapes of three bumps each, in turn, under mild warps; and their labels.

    With an odd seed, bumps also point down.
    """
    random, time = np.random.default_rng(seed), np.linspace(0, 1, length)
    labels, size = np.arange(n) % n_shapes, (n_shapes, 3, 1)
    centres, widths = random.uniform(0.15, 0.85, size), random.uniform(0.02, 0.05, size)
    heights = random.uniform(0.5, 1.5, size) * random.choice([1, (-1) ** seed], size)
    frequency = np.arange(1, 4)[:, None]
    warped = time + random.normal(0, 0.03, (n, 3)) @ (np.sin(np.pi * frequency * time) / frequency)
    bumps = heights[labels] * KINDS["peak"]((warped[:, None] - centres[labels]) / widths[labels])
    return (bumps.sum(1) + random.normal(0, 0.02, (n, length))).astype(np.float32), labels
