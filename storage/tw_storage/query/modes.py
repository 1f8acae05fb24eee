"""The main ways in which series differ: principal components of amplitude or of phase."""

import math
from typing import Literal

import numpy as np
import xarray as xr
from sklearn.decomposition import PCA

from ..errors import InputError
from .blocks import map_blocks, rows_within, take
from .sampling import SAMPLE_VALUES, sample_rows
from .selectable import usable

_VARIABLES = {"amplitude": "aligned", "phase": "warp"}


def principal_modes(
    ds: xr.Dataset, kind: Literal["amplitude", "phase"] = "amplitude", *, count: int = 3
) -> xr.Dataset:
    """Find the main modes of variation, by PCA of the aligned series or of their warps.

    All series are treated as one set, so select a group first to see the variation within it. A
    missing value counts as the average. Beyond 2²⁴ values, the PCA is fitted to a random sample.

    Args:
        ds: An aligned store, or a selection from one.
        kind: "amplitude" for the aligned series, with each channel in units of its training scale,
            or "phase" for the warps.
        count: The number of components.

    Returns:
        A dataset with `average`, `mode`, `score(series, component)` and `explained`, which is each
        component's share of the variance. A series is approximately
        `average + (score * mode).sum("component")`, in its own units. `score` is lazy, and NaN for
        a series whose status is not "ok".

    Examples:
        >>> import tw_storage as tw
        >>> ds = tw.open_aligned("results/aligned.zarr")
        >>> modes = tw.principal_modes(ds, "amplitude", count=2)
        >>> modes.mode.shape, modes.score.shape
        ((2, 1, 128), (120, 2))
    """
    if kind not in _VARIABLES:
        raise InputError(f"modes are of 'amplitude' or of 'phase', not of {kind!r}")
    curves = ds[name := _VARIABLES[kind]]
    dims, shape = curves.dims[1:], curves.shape[1:]
    scale = np.array(ds.attrs["channel_scales"])[:, None] if kind == "amplitude" else 1.0
    rows = sample_rows(ds, max(rows_within(curves, SAMPLE_VALUES // 2), count + 1)).index.values
    most = min(len(rows) - 1, math.prod(shape))
    if not 1 <= count <= most:
        raise InputError(f"the number of modes of these series is {max(most, 0)}, not {count}")

    sample = take(ds[[name]], rows)[name].compute()
    average = sample.mean("series", dtype=float).values

    def centred(values: np.ndarray) -> np.ndarray:
        scaled = np.nan_to_num((values - average) / scale, copy=False)
        return scaled.reshape(len(values), average.size)

    pca = PCA(count, random_state=0).fit(centred(sample.values))
    components = pca.components_

    def scores(block: xr.Dataset) -> dict[str, np.ndarray]:
        score = centred(block[name].values) @ components.T
        return {"score": np.where(usable(block)[:, None], score, np.nan)}

    found = ds[["series_id", "label"]].assign(
        score=(("series", "component"), map_blocks(ds, [name, "status"], scores)["score"]),
        mode=(("component", *dims), components.reshape(count, *shape) * scale),
        explained=("component", pca.explained_variance_ratio_),
        average=(dims, average),
    )
    return found.assign_coords({"component": np.arange(1, count + 1)} | {d: ds[d] for d in dims})
