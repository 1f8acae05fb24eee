"""Align a few series by optimising each warp. Too slow for millions, but a sound first teacher."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from .elastic import cheapest_paths
from .filters import blur, derivative, whiten
from .warps import basis, identity, interpolate, invert

# The cost of a change of pace in the search, relative to the misfit of unaligned series.
STIFFNESS = 0.03
# The smoothness prior: about 0.1 in slope, and bends over a seventh of the series.
SLOPE_PRECISION, BEND_PRECISION = 100.0, 2.0
MIN_SLOPE = 0.1
# A template that changes with less than this share of the noise's power is taken to be flat there.
NOISE_IMPRINT = 1 / 32


@dataclass
class Registration:
    """The problem of warping `series` (batch, channel, time) onto one template per class."""

    series: Tensor
    classes: Tensor
    cells: int
    free_ends: bool
    rigidity: float = 1.0
    """Multiplies the prior. It grows when series of one class turn out to differ little in time."""

    def onto(self, templates: Tensor) -> Tensor:
        """Warps (batch, knot): a coarse global search, then refinement on ever sharper series."""
        n, _, length = self.series.shape
        # The search is quadratic, so the fewer the series, the finer it can afford to be.
        points = min(length, max(128, 1024 // n, min(length // 6, 512)))
        width = 2 * length / points
        knots = self._search(templates, points, width)
        while width >= 1:
            knots = self._refine(self._refine(knots, templates, width), templates, width)
            width /= 2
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
            for _ in range(3):
                knots = self._polish(knots, means(knots))
            templates = means(knots)
        return knots, templates

    def _expand(self, knots: Tensor) -> Tensor:
        return knots @ basis(self.cells, identity(self.series.shape[2], knots))

    def _search(self, templates: Tensor, points: int, width: float) -> Tensor:
        series, targets = (
            F.interpolate(blur(values, width), points, mode="linear", align_corners=True)
            for values in (self.series, templates)
        )
        own = targets[self.classes]
        stiffness = STIFFNESS * (series - own).square().mean().item()
        path = cheapest_paths(series, own, stiffness, self.free_ends) / (points - 1)
        information = derivative(targets).square().mean(1)
        noise = (interpolate(series, path) - own).square().mean()
        return self._fit(information, information[self.classes] * path, noise)[0]

    def _refine(self, knots: Tensor, templates: Tensor, width: float) -> Tensor:
        """One Gauss–Newton step on series that are blurred over `width` samples."""
        residual = blur(self._residual(knots, templates), width)
        # Blurred residuals are correlated, so each says that much less.
        noise = residual.square().mean() * width
        return self._step(knots, derivative(blur(templates, width)), residual, noise)[0]

    def _polish(self, knots: Tensor, templates: Tensor) -> Tensor:
        """A step that does not take other ways in which series differ for differences in time."""
        # Unwhitened, an edge that is only taller than the template's would seem to come early.
        raw = self._residual(knots, templates)
        change, residual = derivative(whiten(templates, raw)), whiten(raw, raw)
        # Series line their noise up with the template's, and their mean then keeps that pattern.
        imprint = NOISE_IMPRINT * derivative(residual).square().mean((0, 2))[:, None]
        trust = (1 - imprint / (blur(change.square(), 4) + 1e-20)).clamp(min=0)
        knots, evidence = self._step(knots, change, residual, residual.square().mean(), trust)
        if len(templates) == 1:
            self.rigidity = min(max(self.rigidity * evidence, 1), 1e6)
        return knots

    def _residual(self, knots: Tensor, templates: Tensor) -> Tensor:
        return templates[self.classes] - interpolate(self.series, self._expand(knots))

    def _step(
        self,
        knots: Tensor,
        change: Tensor,
        residual: Tensor,
        noise: Tensor,
        trust: Tensor | int = 1,
    ) -> tuple[Tensor, float]:
        """Linearised about the templates, whose derivative is `change`."""
        warp, information = self._expand(knots), (trust * change.square()).mean(1)
        pull = ((trust * change)[self.classes] * residual).mean(1) * derivative(warp)
        return self._fit(information, information[self.classes] * warp + pull, noise)

    def _fit(self, information: Tensor, weighted: Tensor, noise: Tensor) -> tuple[Tensor, float]:
        """The smooth warps closest to `weighted / information`, by weighted least squares.

        `information` (class, time) says how well each template sample pins the timing. The second
        result is the factor by which the prior should tighten, by MacKay's evidence rule.
        """
        cells = self.cells
        line, eye = torch.linspace(0, 1, cells + 1).double(), torch.eye(cells + 1).double()
        expansion = basis(cells, identity(information.shape[1], line))
        slope, bend = eye.diff(dim=0) * cells, eye.diff(2, dim=0) * cells**2
        prior = BEND_PRECISION * bend.T @ bend + SLOPE_PRECISION * (slope.T @ slope + eye)
        noise = noise + 1e-10 * information.mean() + 1e-14
        prior *= self.rigidity * noise / cells
        normal = torch.stack([expansion * row @ expansion.T for row in information]) + prior
        target = weighted.double() @ expansion.T + prior @ line
        if not self.free_ends:
            normal[:, [0, -1]], target[:, [0, -1]] = eye[[0, -1]], line[[0, -1]]
        inverse = normal.inverse()
        knots = (inverse[self.classes] @ target[:, :, None])[:, :, 0]

        free = slice(None) if self.free_ends else slice(1, -1)
        pinned = len(line[free]) - (inverse * prior)[:, free, free].sum((1, 2)).mean()
        energy = ((knots - line) @ prior * (knots - line)).sum(1).mean() / noise

        # Raising and lowering by halves restores order, and moves only the knots that broke it.
        excess = knots - MIN_SLOPE * line
        if not self.free_ends:
            excess = excess.clamp(0, 1 - MIN_SLOPE)
            excess[:, 0], excess[:, -1] = 0, 1 - MIN_SLOPE
        ordered = (excess.cummax(1).values + excess.flip(1).cummin(1).values.flip(1)) / 2
        return (ordered + MIN_SLOPE * line).float(), float(pinned / (energy + 1e-12))
