"""Experts' marks correct the teacher's warps, and so what the network learns."""

import numpy as np
import torch
from sklearn.linear_model import RidgeCV
from torch import Tensor
from torch.nn import functional as F

from ..recipe import Marking
from ..warps import basis, extend, identity, invert
from .examples import Examples


def bring_together(examples: Examples, marks: Tensor, recipe: Marking) -> tuple[Tensor, Tensor]:
    """Warps that put each mark at one place, and those places.

    `marks` (series, mark) are fractions of the first few examples. Where one is missing, a
    regression on the marked series says how far off the teacher probably is.
    """
    warps, n = examples.warps, len(marks)
    found = invert(warps[:n], marks.nan_to_num(0)).where(marks.isfinite(), torch.nan)
    places = found.nanquantile(0.5, 0)
    offsets = found - places
    bound = recipe.outlier * offsets.abs().nanmedian(0).values
    predictors = _predictors(examples)
    expected = torch.stack(
        [_regress(predictors, one, recipe) for one in offsets.clamp(-bound, bound).T], 1
    )
    expected[:n] = offsets.where(offsets.isfinite(), expected[:n])
    order = places.argsort()
    return extend(warps, _through(places[order], expected[:, order], warps.shape[1])), places


def _predictors(examples: Examples) -> np.ndarray:
    coarse = F.adaptive_avg_pool1d(examples.aligned(), 40).flatten(1)
    groups = examples.warps, examples.warps.diff().log(), coarse.sign() * coarse.abs().sqrt()
    scaled = [(part - part.mean(0)) / (part.var(0).sum() + 1e-12).sqrt() for part in groups]
    return torch.cat(scaled, 1).double().numpy()


def _regress(predictors: np.ndarray, offsets: Tensor, recipe: Marking) -> Tensor:
    marked = offsets.isfinite().nonzero()[:, 0].numpy()
    if len(marked) < 3:
        return torch.zeros(len(predictors))
    ridge = RidgeCV(recipe.least_ridge * np.geomspace(1, 1e4, 9), fit_intercept=False)
    ridge.fit(predictors[marked], offsets[marked].double().numpy())
    return torch.from_numpy(ridge.predict(predictors)).float()


def _through(places: Tensor, offsets: Tensor, n_knots: int) -> Tensor:
    """The smoothest warps with fixed ends that move `places` by `offsets`."""
    at, slopes = basis(n_knots - 1, places)[1:-1], torch.eye(n_knots).diff(dim=0)[:, 1:-1]
    inner = torch.linalg.solve(at @ at.T + 0.02 * slopes.T @ slopes, at @ offsets.T).T
    steps = (identity(n_knots, places) + F.pad(inner, (1, 1))).diff().clamp(min=0.2 / n_knots)
    return F.pad(steps.cumsum(1) / steps.sum(1, keepdim=True), (1, 0))
