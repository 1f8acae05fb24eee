"""Tell timing from noise.

Any flexible warp lowers the variance of noise, so a gain means something only beside the gain on
surrogates: series with the same group means and the same noise spectrum, but no shared features.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.fft import dct, idct

Errors = tuple[np.ndarray, np.ndarray]
"""Each series' squared error before and after alignment, ignoring constant offsets."""

ErrorFunction = Callable[[np.ndarray, np.ndarray], Errors]
"""Takes series (n, channel, time) and each one's group index, and returns their errors."""

_TRIALS = 200
_MOST_VALUES = 2**20
_SIGNIFICANT_Z = 2.5
_MATCH_SAMPLES = 128


@dataclass(frozen=True)
class Comparison:
    gain: float
    """The share of the error that an aligner removes."""
    surrogate_gain: float
    """The share that it removes from surrogates."""
    lead: np.ndarray
    """For each series, the log ratio of the share of error left in its surrogates to its own."""

    def exceeds(self, margin: float) -> bool:
        """Whether the mean `lead` is above `margin` and statistically significant."""
        if len(self.lead) < 2:
            return False
        luck = _SIGNIFICANT_Z * self.lead.std(ddof=1) / np.sqrt(len(self.lead))
        return bool(self.lead.mean() > max(margin, luck))


def compare(aligner: ErrorFunction, series: np.ndarray, group: np.ndarray) -> Comparison:
    """Run an aligner on the series and their surrogates, several each if the series are few."""
    rounds = max(min(-(-_TRIALS // len(series)), _MOST_VALUES // series.size), 1)
    group = (group + (group.max() + 1) * np.arange(rounds)[:, None]).ravel()
    series = np.tile(series, (rounds, 1, 1))
    real, fake = aligner(series, group), aligner(surrogates(series, group), group)
    with np.errstate(divide="ignore", invalid="ignore"):
        lead = np.log(fake[1] / fake[0]) - np.log(real[1] / real[0])
        lead = lead.reshape(rounds, -1).mean(axis=0)
    return Comparison(_gain(*real), _gain(*fake), lead[np.isfinite(lead)])


def surrogates(series: np.ndarray, group: np.ndarray) -> np.ndarray:
    """Surrogates that keep each group's mean and each residual's spectrum, but not its timing."""
    mean = group_means(series, group)
    residual = np.nan_to_num(series - mean)
    # Unlike the FFT, the DCT does not wrap around. Channels share signs, to stay correlated.
    signs = np.random.default_rng(0).choice([-1, 1], (len(series), 1, series.shape[-1]))
    signs[..., 0] = 1
    scrambled = idct(dct(residual) * signs)
    # Random signs make the noise Gaussian, so restore each channel's distribution by rank.
    for real, fake in zip(residual.swapaxes(0, 1), scrambled.swapaxes(0, 1), strict=True):
        fake.flat[fake.argsort(axis=None)] = np.sort(real, axis=None)
    return np.where(np.isnan(series), np.nan, mean + scrambled)


def match_pairs(series: np.ndarray, group: np.ndarray) -> Errors:
    """The errors of aligning each series to another of its group by dynamic time warping."""
    order = np.random.default_rng(0).permutation(len(series))
    rows = pd.Series(order, index=order).groupby(group[order])
    partner = rows.shift(-1).fillna(rows.transform("first")).sort_index().to_numpy(int)
    filled = np.nan_to_num(np.where(np.isnan(series), group_means(series, group), series))
    step = -(-series.shape[-1] // _MATCH_SAMPLES)
    filled -= filled.mean(axis=-1, keepdims=True)
    first = np.add.reduceat(filled, np.arange(0, series.shape[-1], step), axis=-1)
    second = first[partner]

    # Each sample of `first` advances `second` by 0, 1 or 2, so a row needs only the row before.
    cost = np.full((len(series), first.shape[-1] + 2), np.inf)
    cost[:, 0] = 0
    for sample in np.moveaxis(first, -1, 0):
        cheapest = np.minimum(np.minimum(cost[:, 2:], cost[:, 1:-1]), cost[:, :-2])
        cost[:, 2:] = cheapest + np.square(second - sample[..., None]).sum(axis=1)
        cost[:, 0] = np.inf
    return np.square(first - second).sum(axis=(1, 2)), cost[:, -1]


def group_means(series: np.ndarray, group: np.ndarray) -> np.ndarray:
    """For each series, the mean of its group."""
    flat = pd.DataFrame(series.reshape(len(series), -1))
    return flat.groupby(group).transform("mean").to_numpy().reshape(series.shape)


def _gain(before: np.ndarray, after: np.ndarray) -> float:
    return float(1 - after.sum() / before.sum()) if before.any() else 0.0
