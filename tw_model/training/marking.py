"""Experts' marks correct the teacher's warps, and so what the network learns."""

import torch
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
    similarity = _similarity(examples, n)
    expected = torch.stack(
        [_regress(similarity, one, recipe) for one in offsets.clamp(-bound, bound).T], 1
    )
    expected[:n] = offsets.where(offsets.isfinite(), expected[:n])
    order = places.argsort()
    return extend(warps, _through(places[order], expected[:, order], warps.shape[1])), places


def _similarity(examples: Examples, n_marked: int) -> Tensor:
    """(series, marked series): how alike two are in warp and in aligned shape, from 0 to 1.

    The kernel is local. A linear model would learn each marked subject's quirks, and carry them
    to subjects that look nothing like it.
    """
    coarse = F.adaptive_avg_pool1d(examples.aligned(), 40).flatten(1)
    groups = examples.warps, examples.warps.diff().log(), coarse.sign() * coarse.abs().sqrt()
    scaled = torch.cat([part / (part.var(0).sum() + 1e-12).sqrt() for part in groups], 1).double()
    return (-torch.cdist(scaled, scaled[:n_marked]) / 2 / len(groups) ** 0.5).exp()


def _regress(similarity: Tensor, offsets: Tensor, recipe: Marking) -> Tensor:
    """Kernel ridge regression: each series' expected offset, from those that are known."""
    marked = offsets.isfinite().nonzero()[:, 0]
    kernel = similarity[:, marked]
    gram = kernel[marked] + recipe.ridge * torch.eye(len(marked))
    return (kernel @ torch.linalg.solve(gram, offsets[marked].double())).float()


def _through(places: Tensor, offsets: Tensor, n_knots: int) -> Tensor:
    """The smoothest warps with fixed ends that move `places` by `offsets`."""
    at, slopes = basis(n_knots - 1, places)[1:-1], torch.eye(n_knots).diff(dim=0)[:, 1:-1]
    inner = torch.linalg.solve(at @ at.T + 0.02 * slopes.T @ slopes, at @ offsets.T).T
    steps = (identity(n_knots, places) + F.pad(inner, (1, 1))).diff().clamp(min=0.2 / n_knots)
    return F.pad(steps.cumsum(1) / steps.sum(1, keepdim=True), (1, 0))
