"""The global search: a hidden Markov model whose states are the points of a template.

Each point of a series is emitted once, by the state that it has reached, so no warp can gain by
squeezing a peak away. Each state has its own mean and variance for each feature, so what varies
between subjects counts for little there. A state may also emit its wave upside down. Baum–Welch
fits the states, starting from the unaligned mean.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from ..filters import noise_level
from ..recipe import Search
from ..warps import compose, identity, inverse
from .features import describe
from .markov import forward_backward
from .problem import Problem, class_means, class_sums

MAX_ADVANCE = 8
# A point that no state explains costs at most this many nats, and float32 does not underflow.
MAX_SURPRISE = 30.0
# Variances shrink to the pooled one with the weight of this many series, and have a floor.
PRIOR_SERIES, LEAST_VARIANCE = 3, 1e-3
BATCH = 256


class CoarseWarps(NamedTuple):
    """(series, point): the posterior mean of each warp, and its precision."""

    warps: Tensor
    precision: Tensor


def search(problem: Problem, recipe: Search) -> CoarseWarps:
    model = _Model(problem, recipe)
    fitted = _some_of_each_class(problem.classes, recipe.n_fitted)
    model.maximise(fitted, model.first_guess().expand(len(fitted), -1, -1))
    model.stiffness = 0
    noise = noise_level(problem.series).square().mean() / problem.series.square().mean()
    gentle = problem.reference is None and float(noise) < recipe.gentle_noise
    movable = problem.reference is None and not problem.free_ends
    for done in range(recipe.rounds):
        if gentle and done < recipe.gentle_rounds:
            model.soften()
        # Under large warps or heavy noise, a misplaced peak would pass for an unusual wave.
        is_tolerant = gentle and model.stiffness > 0
        model.inverted_odds = is_tolerant * recipe.inverted_odds
        has_outliers = is_tolerant and done >= recipe.gentle_rounds
        model.outlier_odds = has_outliers * max(0, 1 - len(problem.series) / recipe.outlier_series)
        posterior = torch.cat([model.posterior(rows) for rows in fitted.split(BATCH)])
        # Only series that need the loosest transitions move far enough to skip a feature.
        if movable and not model.stiffness and done in recipe.respacing_rounds:
            posterior = _respaced(posterior, problem.classes[fitted])
        model.maximise(fitted, posterior)
    parts = [model.warps(rows) for rows in torch.arange(len(problem.series)).split(BATCH)]
    return CoarseWarps(*map(torch.cat, zip(*parts, strict=True)))


def _some_of_each_class(classes: Tensor, n: int) -> Tensor:
    members = [(classes == k).nonzero()[:, 0] for k in classes.unique()]
    return torch.cat([rows[: max(16, n // len(members))] for rows in members])


def _respaced(posterior: Tensor, classes: Tensor) -> Tensor:
    """The posterior over new states that each class visits equally often.

    A state that most series skip would otherwise learn to hide the misplaced peaks of the rest.
    """
    visits = class_means(posterior.sum(1), classes)[:, :, None] + 1e-6
    ends, new = visits.cumsum(1), torch.arange(posterior.shape[2])
    overlap = ends.minimum(new + 1) - (ends - visits).maximum(new)
    return posterior @ (overlap.clamp(min=0) / visits)[classes]


class _Model:
    def __init__(self, problem: Problem, recipe: Search) -> None:
        self.problem, self.recipe = problem, recipe
        self.points = points = min(recipe.points, problem.series.shape[2])
        # With free ends, a series may begin before the template does, and end after it.
        self.margin = points // 2 * problem.free_ends
        self.states = torch.arange(-self.margin, points + self.margin).float()
        self.inverted_odds = self.outlier_odds = 0.0
        self.offsets = self.states - torch.arange(points)[:, None]

        series, n = problem.series, len(problem.series)
        series = torch.cat([series, 2 * series.median(2, keepdim=True).values - series])
        observed = problem.observed.repeat(2, 1, 1)
        if problem.reference is not None:
            series = torch.cat([series, problem.reference])
            observed = torch.cat([observed, torch.ones_like(problem.reference)])
        values, weights = describe(series, observed, points, recipe)
        self.reference = values[2 * n :]
        # A Gaussian's log-likelihood is linear in these, and they suffice to estimate it.
        moments = torch.cat([weights, weights * values, weights * values.square()], 1)
        self.moments, self.inverted_moments = moments[:n], moments[n : 2 * n]

    def first_guess(self) -> Tensor:
        """The posterior (point, state) of no warp: a Gaussian around the diagonal."""
        return (-((self.offsets / (self.recipe.first_blur * self.points)) ** 2) / 2).softmax(1)

    def maximise(self, rows: Tensor, posterior: Tensor) -> None:
        """Estimate each class's states, and how unevenly series advance through them."""
        if self.inverted_odds:
            shares = self._fits(rows).softmax(0).mul_(posterior)
            sums = self.moments[rows] @ shares[0] + self.inverted_moments[rows] @ shares[1]
        else:
            sums = self.moments[rows] @ posterior
        totals = class_sums(sums, self.problem.classes[rows])
        count, total, squares = totals.chunk(3, 1)
        count = count + 1e-6
        mean = total / count
        if len(self.reference):
            mean[:, :, self.margin : self.margin + self.points] = self.reference
        deviations = (squares - 2 * mean * total + count * mean.square()).clamp(min=0)
        pooled = deviations.sum((0, 2), keepdim=True) / count.sum((0, 2), keepdim=True)
        # A state that few series visit gives a poor estimate of its variance.
        prior = PRIOR_SERIES * count.mean((0, 2), keepdim=True) * len(count) / len(rows)
        variance = (deviations + prior * pooled) / (count + prior) + LEAST_VARIANCE
        self.coefficients = self._gaussian(mean, variance)
        count, total, squares = totals.sum((0, 2), keepdim=True).chunk(3, 1)
        mean, power = total / (count + 1e-6), squares / (count + 1e-6)
        variance = self.recipe.outlier_variance * (power - mean.square()).clamp(min=0)
        self.outlier_coefficients = self._gaussian(mean, variance + LEAST_VARIANCE)[0]

        moved = (posterior * self.offsets).sum(2)
        bent = moved - moved[:, :1].lerp(moved[:, -1:], identity(self.points, moved))
        # A random walk of n steps between fixed ends has n/6 times a step's variance, on average.
        step_variance = 6 * float(bent.square().mean()) / self.points + 1e-6
        self.stiffness = min(max(2 / step_variance - 1, 0), self.recipe.stiffest)
        # The loosest advances have a variance of two. Where series move further, the prior would
        # pull them back, so the evidence counts for more.
        self.coefficients *= max(1, step_variance / 2)

    def _gaussian(self, mean: Tensor, variance: Tensor) -> Tensor:
        """The coefficients that turn `moments` into a log-likelihood."""
        constant = -(mean.square() / variance + variance.log()) / 2
        # Short series are coarsely sampled. At full weight, they would be forced into one shape.
        weight = self.points / self.recipe.points
        return weight * torch.cat([constant, mean / variance, -0.5 / variance], 1)

    def _fits(self, rows: Tensor) -> Tensor:
        """(form, series, point, state): log-likelihoods as it is, inverted, and as an outlier.

        An outlier comes from one broad Gaussian that all states share. Without these forms, a wave
        that differs from the template's is squeezed into the state that suits it best.
        """
        states = self.coefficients[self.problem.classes[rows]]
        forms = [self.moments[rows].mT @ states]
        if self.inverted_odds:
            forms.append(self.inverted_moments[rows].mT @ states + math.log(self.inverted_odds))
        if self.outlier_odds:
            outlying = self.moments[rows].mT @ self.outlier_coefficients
            forms.append(outlying.expand_as(forms[0]) + math.log(self.outlier_odds))
        return torch.stack(forms)

    def soften(self) -> None:
        """Weigh signed features less, so that a wave and its inverted form share a state."""
        by_feature = self.coefficients.unflatten(1, (3, -1))
        by_feature[:, :, 0] *= self.recipe.gentle_evidence[0]
        by_feature[:, :, 1:] *= self.recipe.gentle_evidence[1]

    def posterior(self, rows: Tensor) -> Tensor:
        """(series, point, state): the probability that each point is in each state."""
        fits = self._fits(rows)
        best = fits.amax(3, keepdim=True).amax(0)
        likelihood = fits.sub_(best).clamp_(min=-MAX_SURPRISE).exp_().sum(0)
        if self.problem.max_shift is not None:
            likelihood *= self.offsets.abs() <= self.problem.max_shift * self.points + 1
        if self.problem.free_ends:
            likelihood[:, 0] *= (-((4 * self.offsets[0] / self.margin) ** 2) / 2).exp()
        else:
            likelihood[:, [0, -1]] = (self.offsets[[0, -1]] == 0).float()
        return torch.from_numpy(forward_backward(likelihood.numpy(), self._advances().numpy()))

    def warps(self, rows: Tensor) -> CoarseWarps:
        posterior, times = self.posterior(rows), identity(self.points, self.states)
        mean = posterior @ self.states
        variance = (posterior @ self.states.square() - mean.square()).clamp(min=0)
        warps = inverse((mean / (self.points - 1)).cummax(1).values.lerp(times, 0.01))
        # The spacing of the states limits the precision.
        precision = self.points**2 / (compose(variance, warps) + 0.1)
        return CoarseWarps(warps, precision * (warps == warps.clamp(0, 1)))

    def _advances(self) -> Tensor:
        """The states advanced per point follow a Conway–Maxwell–Poisson law with a mean of one."""
        advances = torch.arange(MAX_ADVANCE + 1.0)
        tilts = torch.linspace(-1, 2, 301)[:, None]
        candidates = (tilts * advances - self.stiffness * (advances + 1).lgamma()).softmax(1)
        return candidates[(candidates @ advances - 1).abs().argmin()]
