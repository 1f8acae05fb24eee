"""The DTW peers, on dtaidistance's C code."""

import numpy as np
from dtaidistance import dtw, dtw_barycenter


def dba(series: np.ndarray, passes: int = 10, window: int | None = None) -> np.ndarray:
    """The DTW barycentre, started from the medoid of the first few series."""
    series = np.ascontiguousarray(series, dtype=float)
    distances = dtw.distance_matrix_fast(series[:16], window=window, parallel=False)
    medoid = series[distances.sum(1).argmin()].copy()
    return np.asarray(
        dtw_barycenter.dba_loop(series, medoid, max_it=passes, thr=None, use_c=True, window=window)
    )


def dtw_warps(template: np.ndarray, series: np.ndarray) -> np.ndarray:
    """Unbanded paths as warps: each template sample goes to the middle of the samples it matches."""
    warps = []
    for one in series.astype(float):
        in_template, in_series = np.array(dtw.warping_path_fast(template, one)).T
        warps.append(np.bincount(in_template, in_series) / np.bincount(in_template))
    return np.array(warps) / (series.shape[1] - 1)
