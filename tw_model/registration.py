"""Align a few series by optimising each warp. Too slow for millions, but a sound first teacher."""

import torch
from torch import Tensor
from torch.nn import functional as F

from .elastic import cheapest_paths
from .recipe import TUNE
from .warps import basis, identity, interpolate, invert

SEARCH_LENGTH = 192


def register(
    series: Tensor, classes: Tensor, templates: Tensor, cells: int, *, free_ends: bool, frozen: bool
) -> tuple[Tensor, Tensor]:
    """Warps (series, knot) onto each class's template, and the templates, which become the means
    of the aligned series at their mean timing unless they are frozen.
    """
    length = series.shape[2]
    members = F.normalize(F.one_hot(classes, len(templates)).T.float(), p=1)
    times = torch.linspace(0, 1, length)
    expansion = basis(cells, times)
    coarse_length = min(length, max(128, min(length // 6, 512)))
    coarse_times = torch.linspace(0, 1, coarse_length)
    coarsening = length / coarse_length

    def coarse(values: Tensor) -> Tensor:
        return interpolate(
            _blur(values, TUNE.cblur * coarsening), coarse_times.expand(len(values), -1)
        )

    def averaged(knots: Tensor) -> Tensor:
        means = torch.einsum("kn,nct->kct", members, interpolate(series, knots @ expansion))
        return templates if frozen else means

    def refine(knots: Tensor, blur: float, templates: Tensor) -> Tensor:
        """One Gauss–Newton step, which linearises about the template."""
        warp, targets = knots @ expansion, _blur(templates, blur)
        residual = targets[classes] - _blur(interpolate(series, warp), blur)
        change = torch.gradient(targets, dim=2)[0] * (length - 1)
        information = change.square().mean(1)
        pull = (change[classes] * residual).mean(1) * torch.gradient(warp, dim=1)[0] * (length - 1)
        noise = residual.square().mean() * blur
        return _fit(
            information, classes, information[classes] * warp + pull, expansion, noise, free_ends
        )

    own = coarse(series)
    for _ in range(1 if frozen else 3):
        targets = coarse(templates)
        stiffness = TUNE.stiff * (own - targets[classes]).square().mean().item()
        path = cheapest_paths(own, targets[classes], stiffness, free_ends) / (coarse_length - 1)
        information = (torch.gradient(targets, dim=2)[0] * (coarse_length - 1)).square().mean(1)
        noise = (interpolate(own, path) - targets[classes]).square().mean()
        knots = _fit(
            information,
            classes,
            information[classes] * path,
            basis(cells, coarse_times),
            noise,
            free_ends,
        )
        blur = 2 * coarsening
        while blur >= 1:
            knots = refine(refine(knots, blur, templates), blur, templates)
            blur /= 2
        if not frozen:
            centred = invert(members @ knots, identity(cells + 1, knots).expand(len(members), -1))
            cell_basis = torch.stack([basis(cells, at.nan_to_num(0)) for at in centred])
            knots = torch.einsum("nk,nkj->nj", knots, cell_basis[classes])
        for _ in range(2):
            knots = refine(knots, 1, averaged(knots))
        templates = averaged(knots)
    return knots, templates


def _blur(values: Tensor, width: float) -> Tensor:
    """Smooth over about `width` samples; a width of one changes nothing."""
    radius = round(width) - 1
    if radius < 1:
        return values
    window = torch.bartlett_window(2 * radius + 3, periodic=False)[1:-1]
    padded = F.pad(values, (radius, radius), "replicate").flatten(0, 1)[:, None]
    return F.conv1d(padded, (window / window.sum())[None, None]).view_as(values)


def _fit(
    information: Tensor,
    classes: Tensor,
    weighted: Tensor,
    expansion: Tensor,
    noise: Tensor,
    free_ends: bool,
) -> Tensor:
    """The smooth, increasing warps closest to `weighted / information`, by weighted least squares.

    `information` (class, time) says how well each template sample pins the timing.
    """
    cells = len(expansion) - 1
    expansion, line = expansion.double(), identity(cells + 1, expansion).double()
    eye = torch.eye(cells + 1, dtype=torch.float64)
    slope, bend = eye.diff(dim=0) * cells, eye.diff(2, dim=0) * cells**2
    prior = (TUNE.bendy * bend.T @ bend + slope.T @ slope + eye) / cells
    prior = prior * (TUNE.lam * noise + 1e-8 * information.mean() + 1e-12)
    normal = torch.einsum("it,kt,jt->kij", expansion, information.double(), expansion) + prior
    target = weighted.double() @ expansion.T + prior @ line
    if not free_ends:
        normal[:, [0, -1]], target[:, [0, -1]] = eye[[0, -1]], line[[0, -1]]
    knots = (normal.inverse()[classes] @ target[:, :, None])[:, :, 0]
    # Raising and lowering in turn restores order while moving as few knots as possible.
    excess = knots - 0.1 * line
    if not free_ends:
        excess = excess.clamp(0, 0.9)
    ordered = (excess.cummax(1).values + excess.flip(1).cummin(1).values.flip(1)) / 2
    return (ordered + 0.1 * line).float()
