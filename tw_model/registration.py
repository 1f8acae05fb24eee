"""Align a few series by optimising each warp. Too slow for millions, but a sound first teacher."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from .elastic import cheapest_paths
from .warps import basis, identity, interpolate, invert

# The cost of a change of pace in the search, relative to the misfit of unaligned series.
STIFFNESS = 0.03
# The smoothness prior: about 0.1 in slope, and bends over a seventh of the series.
SLOPE_PRECISION, BEND_PRECISION = 100.0, 2.0
MIN_SLOPE = 0.1


@dataclass(frozen=True)
class Registration:
    """The problem of warping `series` (batch, channel, time) onto one template per class."""

    series: Tensor
    classes: Tensor
    cells: int
    free_ends: bool

    def onto(self, templates: Tensor) -> Tensor:
        """Warps (batch, knot): a coarse global search, then refinement on ever sharper series."""
        n, _, length = self.series.shape
        # The search is quadratic, so the fewer the series, the finer it can afford to be.
        points = min(length, max(128, 1024 // n, min(length // 6, 512)))
        blur = 2 * length / points
        knots = self._search(templates, points, blur)
        while blur >= 1:
            knots = self._refine(self._refine(knots, templates, blur), templates, blur)
            blur /= 2
        return knots

    def jointly(self, templates: Tensor) -> tuple[Tensor, Tensor]:
        """Warps and templates, each the mean of its class at the class's mean timing."""
        members = F.normalize(F.one_hot(self.classes, len(templates)).T.float(), p=1)

        def means(knots: Tensor) -> Tensor:
            return torch.einsum(
                "kn,nct->kct", members, interpolate(self.series, self._expand(knots))
            )

        for _ in range(3):
            knots = self.onto(templates)
            mean_warps = (members @ knots)[self.classes]
            centring = invert(mean_warps, identity(self.cells + 1, knots).expand_as(knots))
            knots = torch.einsum(
                "nk,nkj->nj", knots, torch.vmap(lambda at: basis(self.cells, at))(centring)
            )
            for _ in range(2):
                knots = self._refine(knots, means(knots), blur=1)
            templates = means(knots)
        return knots, templates

    def _expand(self, knots: Tensor) -> Tensor:
        return knots @ basis(self.cells, identity(self.series.shape[2], knots))

    def _search(self, templates: Tensor, points: int, blur: float) -> Tensor:
        series, targets = (
            F.interpolate(_blur(values, blur), points, mode="linear", align_corners=True)
            for values in (self.series, templates)
        )
        own = targets[self.classes]
        stiffness = STIFFNESS * (series - own).square().mean().item()
        path = cheapest_paths(series, own, stiffness, self.free_ends) / (points - 1)
        information = _derivative(targets).square().mean(1)
        noise = (interpolate(series, path) - own).square().mean()
        return self._fit(information, information[self.classes] * path, noise)

    def _refine(self, knots: Tensor, templates: Tensor, blur: float) -> Tensor:
        """One Gauss–Newton step, linearised about the templates."""
        warp, targets = self._expand(knots), _blur(templates, blur)
        residual = targets[self.classes] - _blur(interpolate(self.series, warp), blur)
        change = _derivative(targets)
        information = change.square().mean(1)
        pull = (change[self.classes] * residual).mean(1) * _derivative(warp)
        # Blurred residuals are correlated, so each says that much less.
        noise = residual.square().mean() * blur
        return self._fit(information, information[self.classes] * warp + pull, noise)

    def _fit(self, information: Tensor, weighted: Tensor, noise: Tensor) -> Tensor:
        """The smooth warps closest to `weighted / information`, by weighted least squares.

        `information` (class, time) says how well each template sample pins the timing.
        """
        cells = self.cells
        line, eye = torch.linspace(0, 1, cells + 1).double(), torch.eye(cells + 1).double()
        expansion = basis(cells, identity(information.shape[1], line))
        slope, bend = eye.diff(dim=0) * cells, eye.diff(2, dim=0) * cells**2
        prior = BEND_PRECISION * bend.T @ bend + SLOPE_PRECISION * (slope.T @ slope + eye)
        prior *= (noise + 1e-10 * information.mean() + 1e-14) / cells
        normal = torch.stack([expansion * row @ expansion.T for row in information]) + prior
        target = weighted.double() @ expansion.T + prior @ line
        if not self.free_ends:
            normal[:, [0, -1]], target[:, [0, -1]] = eye[[0, -1]], line[[0, -1]]
        knots = (normal.inverse()[self.classes] @ target[:, :, None])[:, :, 0]

        # Raising and lowering by halves restores order, and moves only the knots that broke it.
        excess = knots - MIN_SLOPE * line
        if not self.free_ends:
            excess = excess.clamp(0, 1 - MIN_SLOPE)
            excess[:, 0], excess[:, -1] = 0, 1 - MIN_SLOPE
        ordered = (excess.cummax(1).values + excess.flip(1).cummin(1).values.flip(1)) / 2
        return (ordered + MIN_SLOPE * line).float()


def _derivative(values: Tensor) -> Tensor:
    return torch.gradient(values, dim=-1)[0] * (values.shape[-1] - 1)


def _blur(values: Tensor, width: float) -> Tensor:
    """Smooth over about `width` samples; a width of one changes nothing."""
    radius = round(width) - 1
    if radius < 1:
        return values
    window = torch.bartlett_window(2 * radius + 3, periodic=False)[1:-1]
    padded = F.pad(values, (radius, radius), "replicate").flatten(0, 1)[:, None]
    return F.conv1d(padded, (window / window.sum())[None, None]).view_as(values)
