"""The demo's data: two kinds of heartbeat."""

from pathlib import Path

import numpy as np

LENGTH = 128
BEATS = {
    # Each wave is (time, width, height).
    "normal": [(0.2, 0.03, 0.25), (0.42, 0.012, 1.0), (0.46, 0.012, -0.3), (0.72, 0.05, 0.4)],
    "inverted": [(0.2, 0.03, 0.25), (0.42, 0.02, 0.7), (0.49, 0.02, -0.5), (0.74, 0.04, -0.35)],
}


def generate(waves: list[tuple[float, float, float]], n: int, seed: int) -> np.ndarray:
    """Noisy copies (series, time) of one shape, each at its own varying speed."""
    random = np.random.default_rng(seed)
    harmonics = np.arange(1, 5)[:, None]
    swings = np.cos(np.pi * harmonics * np.linspace(0, 1, LENGTH)) / harmonics
    time = np.exp(random.normal(0, 0.25, (n, len(swings))) @ swings).cumsum(1)
    time = (time - time[:, :1]) / (time[:, -1:] - time[:, :1])
    series = random.normal(0, 0.02, time.shape)
    for centre, width, height in waves:
        series += random.normal(height, 0.05, (n, 1)) * np.exp(
            -(((time - centre) / width) ** 2) / 2
        )
    return series.astype(np.float32)


def write_inputs(folder: Path, n_series: int) -> None:
    """One file for each label, in a folder of that name. Files from an earlier run are kept."""
    for seed, (label, waves) in enumerate(BEATS.items()):
        file = folder / label / "beats.npy"
        if not file.exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            draft = file.with_name(".draft.npy")
            np.save(draft, generate(waves, n_series // len(BEATS), seed))
            draft.rename(file)
