"""From coarse warps to exact ones, by Gauss–Newton steps on ever sharper series.

Each step weighs three things: the search's result, the samples, and a smoothness prior. The
samples count by how closely the series agree, so they decide where all share one shape, and
change little where subjects differ.
"""

import torch
from torch import Tensor

from ..filters import blur, noise_level, slope, whiten
from ..kernels import interpolate
from ..recipe import Recipe
from ..warps import basis, compose, expand, identity, inverse, limit
from .problem import Problem, class_means
from .search import CoarseWarps, search

Equations = tuple[Tensor, Tensor]
N_INVERTED = 128


def register(problem: Problem, recipe: Recipe) -> Tensor:
    """Warps (series, knot). Without a reference, each class keeps its own mean timing."""
    coarse = search(problem, recipe.search)
    if problem.reference is None:
        mean = class_means(coarse.warps, problem.classes)
        centring = inverse(mean)[problem.classes]
        coarse = CoarseWarps(*(compose(part, centring) for part in coarse))
    points = coarse.warps.shape[1]
    # A few series estimate the search's states poorly.
    support = len(coarse.warps) / (len(coarse.warps) + 10)
    information = recipe.refinement.search_weight * support * coarse.precision
    searched = _normal_equations(information, information * coarse.warps, problem.cells)

    solver = _Solver(problem, recipe)
    knots = solver.solve(*searched)
    width, widths = problem.series.shape[2] / points, []
    while width > 0.8:
        widths += [width, width]
        width /= 2
    # Where series differ by white noise alone, the search knows nothing that the samples do not.
    share = max(_unlike_noise(problem, coarse) ** 3, recipe.refinement.least_search_share)
    for width in widths + [0] * recipe.refinement.sharp_steps:
        normal, target = _linearise(problem, knots, width, recipe)
        knots = solver.solve(normal.add_(searched[0], alpha=share), target + share * searched[1])
    return knots


def _unlike_noise(problem: Problem, coarse: CoarseWarps) -> float:
    """The share of the residual power after the search that is not white noise."""
    aligned = interpolate(problem.series, expand(coarse.warps, problem.series.shape[2]))
    templates = problem.reference
    if templates is None:
        templates = class_means(aligned, problem.classes)
    left = (aligned - templates[problem.classes]).square().mean((1, 2)).median()
    # Linear interpolation keeps two thirds of the power of white noise.
    noise = 2 / 3 * noise_level(problem.series).square().mean()
    return float((1 - noise / (left + 1e-20)).clamp(min=0))


def _linearise(problem: Problem, knots: Tensor, width: float, recipe: Recipe) -> Equations:
    """The Gauss–Newton equations of each warp, from the series smoothed over `width`."""
    _, n_channels, length = problem.series.shape
    classes, warp = problem.classes, expand(knots, length)
    aligned = interpolate(problem.series, warp)
    weight = interpolate(problem.observed, warp) * (warp == warp.clamp(0, 1))[:, None]
    templates = problem.reference
    if templates is None:
        templates = class_means(aligned, classes, weight)
    raw = blur(weight * _unexplained(aligned, templates[classes], weight), width)
    # Unwhitened, an edge that is only taller than the template's would seem to come early.
    powers = raw.square().mean((1, 2), keepdim=True) + 1e-20
    damping = (recipe.refinement.stray_power * powers.median() / powers).clamp(max=1).sqrt()
    typical = damping * raw
    residual, change = whiten(raw, typical), slope(whiten(blur(templates, width), typical))

    def local_power(values: Tensor) -> Tensor:
        power = (damping * values).square().mean(0)
        return (blur(power, 2 + 2 * width) + power.mean(1, keepdim=True)) / 2 + 1e-10

    noise, roughness = local_power(residual), local_power(slope(residual))
    # Ignore the template's slopes at the level of noise: aligning to them would reinforce them.
    imprint = recipe.refinement.noise_imprint * roughness
    trust = (1 - imprint / blur(change.square(), 2 + width).clamp(min=1e-20)).clamp(min=0)
    # Correlated residuals hold less information per sample, and so do series that fit badly.
    span = (noise.mean() / roughness.mean() / 2).clamp(min=1).sqrt()
    misfit = (residual.square() / noise).mean((1, 2)).clamp(min=1)[:, None]
    share = 1 / (span * misfit * n_channels**recipe.search.channel_overlap)

    change *= length - 1
    gain = weight * (trust * change / noise)[classes]
    information = share * (gain * change[classes]).sum(1)
    pull = share * (gain * residual).sum(1) * slope(warp) * (length - 1)
    return _normal_equations(information, information * warp + pull, problem.cells)


def _unexplained(aligned: Tensor, templates: Tensor, weight: Tensor) -> Tensor:
    """templates − aligned, after fitting each series' gain and baselines, which warps change."""
    count = weight.sum(2, keepdim=True) + 1e-6
    series, template = (v - (weight * v).sum(2, keepdim=True) / count for v in (aligned, templates))
    shared, own = ((weight * template * v).sum((1, 2), keepdim=True) for v in (series, template))
    return template - series / (shared / (own + 1e-6)).clamp(0.5, 2)


def _normal_equations(information: Tensor, weighted: Tensor, cells: int) -> Equations:
    """The normal equations that fit knots to `weighted / information`, both (series, time)."""
    hats = basis(cells, identity(information.shape[1], information)).double()
    beside = information.double() @ (hats[1:] * hats[:-1]).T
    normal = (information.double() @ hats.square().T).diag_embed()
    for side in 1, -1:
        normal.diagonal(side, 1, 2).copy_(beside)
    return normal, weighted.double() @ hats.T


class _Solver:
    """Adds a smoothness prior, which tightens by MacKay's evidence rule when series hardly move."""

    def __init__(self, problem: Problem, recipe: Recipe) -> None:
        self.problem, self.min_slope = problem, recipe.refinement.min_slope
        cells, eye = problem.cells, torch.eye(problem.cells + 1, dtype=torch.float64)
        slopes, bends = eye.diff(dim=0) * cells, eye.diff(2, dim=0) * cells**2
        self.prior = recipe.refinement.bend_precision * bends.T @ bends / cells
        self.prior += recipe.refinement.slope_precision * (slopes.T @ slopes + eye) / cells
        self.line, self.rigidity = identity(cells + 1, eye), 1.0
        self.free = slice(None) if problem.free_ends else slice(1, -1)

    def solve(self, normal: Tensor, target: Tensor) -> Tensor:
        free, prior = self.free, self.rigidity * self.prior[self.free, self.free]
        precision = normal[:, free, free] + prior
        offsets = torch.linalg.solve(precision, (target - normal @ self.line)[:, free])
        # Inverting is slow, and some of the series give the mean well enough.
        covariance = precision[:: -(-len(precision) // N_INVERTED)].inverse()
        determined = len(prior) - (covariance * prior).sum((1, 2)).mean()
        energy = (offsets @ prior * offsets).sum(1).mean()
        self.rigidity = min(max(self.rigidity * float(determined / (energy + 1e-12)), 1), 1e6)
        knots = self.line.repeat(len(offsets), 1)
        knots[:, free] += offsets
        return limit(self._ordered(knots), self.problem.max_shift).float()

    def _ordered(self, knots: Tensor) -> Tensor:
        """Make knots increase: the mean of their running maximum and reverse running minimum."""
        excess = knots - self.min_slope * self.line
        if not self.problem.free_ends:
            excess = excess.clamp(0, 1 - self.min_slope)
        ordered = (excess.cummax(1).values + excess.flip(1).cummin(1).values.flip(1)) / 2
        return ordered + self.min_slope * self.line
