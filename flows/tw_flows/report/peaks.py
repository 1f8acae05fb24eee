"""Whether an alignment turns peaks into plateaus or spikes."""

import numpy as np

from tw_storage.toolkit.analysis import invert

_LEAST_FACTOR = 1.5
_DEVIATIONS = 2


def distorted_share(series: np.ndarray, warp: np.ndarray, weights: np.ndarray) -> float:
    """The share of the series' tallest peaks whose width is unusual only after alignment.

    Alignment should make widths more alike, not less. `weights` holds a weight for each channel.
    """
    feet, last = _half_height_points(series), series.shape[-1] - 1
    fraction = (feet.reshape(len(feet), -1) / last).clip(warp[:, :1], warp[:, -1:])
    moved = invert(warp, fraction).reshape(feet.shape)
    before, after = (np.log(np.diff(ends)[..., 0].clip(min=1)) for ends in (feet, moved))
    usual = np.median(before, axis=0)
    fence = np.maximum(_DEVIATIONS * before.std(axis=0), np.log(_LEAST_FACTOR))
    distorted = (abs(after - usual) > fence) & (abs(before - usual) <= fence)
    return float(distorted.mean(axis=0) @ weights / weights.sum()) if weights.any() else 0.0


def _half_height_points(series: np.ndarray) -> np.ndarray:
    """The samples (series, channel, 2) where the largest wave is halfway down to the median."""
    waves = np.nan_to_num(series - levels(series))
    peak, samples = abs(waves).argmax(axis=-1, keepdims=True), np.arange(series.shape[-1])
    height = np.take_along_axis(waves, peak, axis=-1)
    low = waves * np.sign(height) < abs(height) / 2
    left = np.where(low & (samples < peak), samples, 0).max(axis=-1)
    right = np.where(low & (samples > peak), samples, samples[-1]).min(axis=-1)
    return np.stack([left, right], axis=-1)


def levels(series: np.ndarray) -> np.ndarray:
    """Each curve's median over time."""
    return np.ma.filled(np.ma.median(np.ma.masked_invalid(series), axis=-1, keepdims=True), 0)
