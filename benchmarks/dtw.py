"""The DTW peers, on dtaidistance's C code."""

import numpy as np
from dtaidistance import dtw, dtw_barycenter, dtw_ndim


def dba(series: np.ndarray, passes: int = 10, **options: int) -> np.ndarray:
    """The barycentre of (series, time, channel), from the medoid of the first few."""
    series = np.ascontiguousarray(series, dtype=float)
    first = series[:16]
    costs = [sum(dtw_ndim.distance_fast(a, b, use_pruning=False) for b in first) for a in first]
    return _average(series, first[np.argmin(costs)], max_it=passes, **options)


def banded_pass(series: np.ndarray) -> None:
    """Align float64 (series, time, channel) to the first within a 10% band, and average."""
    _average(series, series[0], max_it=1, window=max(1, series.shape[1] // 10))


def _average(series: np.ndarray, start: np.ndarray, **options: int) -> np.ndarray:
    shape = start.shape
    if shape[1] == 1:
        series, start = series[:, :, 0], start[:, 0]
    average = dtw_barycenter.dba_loop(series, start.copy(), thr=None, use_c=True, **options)
    return np.reshape(average, shape)


def dtw_warps(template: np.ndarray, series: np.ndarray) -> np.ndarray:
    """Unbanded paths as warps: each template sample goes to the middle of those it matches."""
    warps = []
    for one in series.astype(float):
        in_template, in_series = np.array(dtw.warping_path_fast(template, one)).T
        warps.append(np.bincount(in_template, in_series) / np.bincount(in_template))
    return np.array(warps) / (series.shape[1] - 1)


def stretch(collection: list[np.ndarray], length: int) -> np.ndarray:
    """(series, time, channel) at one length, with gaps bridged, as the peers need it."""

    def one(values: np.ndarray) -> np.ndarray:
        seen = np.flatnonzero(~np.isnan(values))
        return np.interp(np.linspace(0, len(values) - 1, length), seen, values[seen])

    return np.array([np.stack([one(channel) for channel in series], 1) for series in collection])
