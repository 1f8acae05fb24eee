"""The demo's data: heartbeats of subjects who differ in height, baseline, shape and timing."""

from pathlib import Path

import numpy as np

LENGTH = 128
MOST_SUBJECTS, FEWEST_BEATS = 200, 5
# The P, Q, R, S and T waves: their times and widths as fractions of a beat, and their heights.
TIMES = np.array([0.17, 0.335, 0.37, 0.405, 0.66])
WIDTHS = np.array([0.028, 0.012, 0.013, 0.013, 0.05])
HEIGHTS = np.array([0.16, -0.1, 1.0, -0.25, 0.33])
T_WAVE_DELAYS = {"control": 0.0, "long QT": 0.06}


def heartbeats(n: int, t_wave_delay: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """`n` beats (series, time) of one cohort, and the number of each one's subject."""
    random = np.random.default_rng(seed)
    n_subjects = np.clip(n // FEWEST_BEATS, 1, MOST_SUBJECTS)
    subject = np.arange(n) * n_subjects // n

    def by_subject(spread: float, size: int) -> np.ndarray:
        return random.normal(0, spread, (n_subjects, size))[subject]

    heights = HEIGHTS * np.exp(by_subject(0.25, 1) + by_subject(0.3, len(HEIGHTS)))
    heights[subject % 8 == 7, -1] *= -1  # Some T waves are inverted.
    widths = WIDTHS * np.exp(by_subject(0.12, len(WIDTHS)))
    times = TIMES + t_wave_delay * (np.arange(len(TIMES)) == len(TIMES) - 1)

    # Each subject has a pace of their own, and each beat departs from it a little.
    harmonics, clock = np.arange(1, 5)[:, None], np.linspace(0, 1, LENGTH)
    swings = by_subject(0.17, len(harmonics)) + random.normal(0, 0.08, (n, len(harmonics)))
    phase = np.exp(swings @ (np.cos(np.pi * harmonics * clock) / harmonics)).cumsum(1)
    phase = (phase - phase[:, :1]) / (phase[:, -1:] - phase[:, :1])

    beats = by_subject(0.05, 1) + random.normal(0, 0.03, (n, 1)) * clock
    for time, width, height in zip(times, widths.T, heights.T, strict=True):
        beats += height[:, None] * np.exp(-(((phase - time) / width[:, None]) ** 2) / 2)
    return (beats + random.normal(0, 0.012, beats.shape)).astype(np.float32), subject


def write_inputs(folder: Path, n_series: int) -> None:
    """Write one file for each cohort, in a folder of its name. Files that exist are kept."""
    for seed, (cohort, delay) in enumerate(T_WAVE_DELAYS.items()):
        file = folder / cohort / "beats.npz"
        if not file.exists():
            beats, subject = heartbeats(n_series // len(T_WAVE_DELAYS), delay, seed)
            file.parent.mkdir(parents=True, exist_ok=True)
            draft = file.with_name(".draft.npz")
            np.savez(draft, signal=beats, subject=subject + seed * MOST_SUBJECTS)
            draft.rename(file)
