"""The DTW peers, on dtaidistance's C code."""

import numpy as np
from dtaidistance import dtw, dtw_barycenter, dtw_ndim


def dba(series: np.ndarray, passes: int = 10) -> np.ndarray:
    """The unbanded barycentre of (series, time, channel), from the medoid of the first few."""
    series = np.ascontiguousarray(series, dtype=float)
    first = series[:16]
    costs = [sum(dtw_ndim.distance_fast(a, b, use_pruning=False) for b in first) for a in first]
    medoid = first[np.argmin(costs)].copy()
    return np.asarray(dtw_barycenter.dba_loop(series, medoid, max_it=passes, thr=None, use_c=True))


def banded_pass(series: np.ndarray) -> None:
    """Align float64 (series, time[, channel]) to the first within a 10% band, and average."""
    window = max(1, series.shape[1] // 10)
    dtw_barycenter.dba_loop(series, series[0].copy(), max_it=1, thr=None, use_c=True, window=window)


def dtw_warps(template: np.ndarray, series: np.ndarray) -> np.ndarray:
    """Unbanded paths as warps: each template sample goes to the middle of those it matches."""
    warps = []
    for one in series.astype(float):
        in_template, in_series = np.array(dtw.warping_path_fast(template, one)).T
        warps.append(np.bincount(in_template, in_series) / np.bincount(in_template))
    return np.array(warps) / (series.shape[1] - 1)
