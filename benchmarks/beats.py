"""Two kinds of heartbeat, each of one shape: data that is quick to make and to learn."""

from pathlib import Path

import numpy as np

LENGTH = 128
_BLOCK = 50_000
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


def write_npy(file: Path, n: int, seed: int) -> Path:
    """Up to `_BLOCK` different series, repeated. The repeats are too far apart to compress."""
    block = generate(BEATS["normal"], min(n, _BLOCK), seed)
    array = np.lib.format.open_memmap(file, "w+", np.float32, (n, LENGTH))
    for start in range(0, n, len(block)):
        array[start : start + len(block)] = block[: n - start]
    array.flush()
    return file
