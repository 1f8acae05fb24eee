"""Test two sets of curves for a difference in their means, at all points at once.

The largest |t| over the points is compared with its distribution under relabelling, which controls
the family-wise error (Westfall and Young 1993; Nichols and Holmes 2002).
"""

import warnings
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import stdtrit

_VALUES_AT_ONCE = 2**15
_DRAWS_FOR_BANDS = 1000
_TIE = 1e-6
"""The relative tolerance within which two statistics count as tied."""
_LEAST_VARIANCE = 1e-12
"""The variance floor, relative to the mean square. It keeps t finite where neither group varies."""


@dataclass(frozen=True)
class Contrast:
    """The result of comparing two sets of curves. Each array has a value for each point."""

    first: np.ndarray
    second: np.ndarray
    difference: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    effect: np.ndarray
    t: np.ndarray
    p: np.ndarray


@dataclass(frozen=True)
class _Estimate:
    difference: np.ndarray
    """The difference in means (draw, point), where a draw is one relabelling."""
    variance: np.ndarray
    """The squared standard error (kind, draw, point): Student's, then Welch's if it is used."""
    freedom: np.ndarray

    @property
    def z(self) -> np.ndarray:
        """|t| as an approximate normal deviate for its degrees of freedom (Wallace 1959)."""
        ratio = self.difference**2 / (self.variance * self.freedom)
        return np.sqrt((self.freedom - 0.5) * np.log1p(ratio))

    def margin(self, z: np.ndarray, alpha: float) -> np.ndarray:
        """The half-width of the band at the critical value `z`; at least that of a t interval."""
        t = np.sqrt(self.freedom * np.expm1(z**2 / (self.freedom - 0.5)))
        # With very few units there are too few distinct relabellings to estimate the tail.
        return np.maximum(t, stdtrit(self.freedom, 1 - alpha / 2)) * np.sqrt(self.variance)


class _Independent:
    """The unpaired design, in which a permutation reassigns units to groups.

    Student's t gives false positives if the smaller group varies more, so a difference must also
    hold with Welch's t (Welch 1947), on the degrees of freedom of Satterthwaite (1946).
    """

    def __init__(self, values: np.ndarray, in_first: np.ndarray, equal_variances: bool) -> None:
        self.observed, self.n_points = in_first.astype(float), values.shape[1]
        self._equal_variances = equal_variances
        self._values = values - np.nanmean(values, axis=0)
        self._seen, self._filled = _split_missing(self._values)
        self._squares = self._filled**2
        self.freedom = self._seen.sum(axis=0) - 2
        n_first = self.observed @ self._seen
        self.effect_per_t = np.sqrt(1 / n_first + 1 / (self.freedom + 2 - n_first))

    def draw(self, random: np.random.Generator, count: int) -> np.ndarray:
        return random.permuted(np.tile(self.observed, (count, 1)), axis=1)

    def estimate(self, in_first: np.ndarray) -> _Estimate:
        sums = [(in_first @ a, a.sum(axis=0)) for a in (self._seen, self._filled, self._squares)]
        n, total, squares = (np.stack([first, both - first]) for first, both in sums)
        n[n < 2] = np.nan
        mean = total / n
        least = _LEAST_VARIANCE * sums[2][1] / len(self._filled)
        scatter = np.maximum(squares - total * mean, least)
        student = scatter.sum(axis=0) * ((1 / n).sum(axis=0) / self.freedom)
        if self._equal_variances:
            return _Estimate(mean[0] - mean[1], student[None], self.freedom)
        each = scatter / (n * (n - 1))
        welch = each.sum(axis=0)
        satterthwaite = 1 / ((each / welch) ** 2 / (n - 1)).sum(axis=0)
        freedom = np.stack(np.broadcast_arrays(self.freedom, satterthwaite))
        return _Estimate(mean[0] - mean[1], np.stack([student, welch]), freedom)

    def residuals(self) -> Self:
        values, in_first = self._values.copy(), self.observed > 0
        for rows in in_first, ~in_first:
            values[rows] -= np.nanmean(values[rows], axis=0)
        return type(self)(values, in_first, self._equal_variances)


class _Paired:
    """The paired design, in which a permutation flips the signs of the units' differences."""

    def __init__(self, differences: np.ndarray) -> None:
        self.observed, self.n_points = np.ones(len(differences)), differences.shape[1]
        self._differences = differences
        seen, self._filled = _split_missing(differences)
        self._n, self._squares = seen.sum(axis=0), np.square(self._filled).sum(axis=0)
        self.freedom = self._n - 1
        self.effect_per_t = 1 / np.sqrt(self._n)

    def draw(self, random: np.random.Generator, count: int) -> np.ndarray:
        return random.choice([-1.0, 1.0], (count, len(self.observed)))

    def estimate(self, signs: np.ndarray) -> _Estimate:
        mean, mean_square = signs @ self._filled / self._n, self._squares / self._n
        variance = np.maximum(mean_square - mean**2, _LEAST_VARIANCE * mean_square) / self.freedom
        return _Estimate(mean, variance[None], self.freedom)

    def residuals(self) -> Self:
        return type(self)(self._differences - np.nanmean(self._differences, axis=0))


_Design = _Independent | _Paired


# A point that cannot be tested is NaN throughout.
@np.errstate(divide="ignore", invalid="ignore")
def contrast(
    first: np.ndarray,
    second: np.ndarray,
    *,
    paired: bool,
    equal_variances: bool = False,
    bias: np.ndarray | float = 0.0,
    precision: float,
    alpha: float,
    permutations: int,
    random: np.random.Generator,
) -> Contrast:
    """Compare two sets of curves (unit, point), in which NaN is missing.

    The band holds the true difference at all points with probability 1 − `alpha`. A point is not
    tested if most units lack it, or if its range is at most `precision` times its magnitude. Only
    the part of a difference that exceeds `bias` counts. The effect size is Hedges' g (Hedges 1981).
    """
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        if paired:
            first, second = first + 0 * second, second + 0 * first
        both = np.concatenate([first, second])
        flat = np.nanmax(both, 0) - np.nanmin(both, 0) <= precision * np.nanmax(abs(both), 0)
        both[:, flat | (np.isnan(both).mean(axis=0) > 0.5)] = np.nan
        design: _Design = (
            _Paired(np.subtract(*np.split(both, 2)))
            if paired
            else _Independent(both, np.arange(len(both)) < len(first), equal_variances)
        )
        residuals, means = design.residuals(), (np.nanmean(first, 0), np.nanmean(second, 0))

    found = design.estimate(design.observed[None])
    maxima = _null_maxima(design, permutations, random)
    t, p = found.difference[0] / np.sqrt(found.variance[0, 0]), _adjusted_p(found, maxima)
    # Apply `bias` only if some point is significant, so that otherwise p is the standard test's.
    bias = bias * (p <= alpha).any()
    p = _adjusted_p(replace(found, difference=(abs(found.difference) - bias).clip(min=0)), maxima)

    # A real difference makes relabelled curves smoother than the noise, so their maxima give too
    # narrow a band. Also permute the residuals (ter Braak 1992), and use the larger critical value.
    without_effect = _null_maxima(residuals, min(permutations, _DRAWS_FOR_BANDS), random)
    critical = np.maximum(_critical(maxima, alpha), _critical(without_effect, alpha))
    margin = np.where(flat, 0, found.margin(critical[:, None, None], alpha).max(axis=0)[0] + bias)
    difference = means[0] - means[1]
    return Contrast(
        *means,
        difference=difference,
        lower=difference - margin,
        upper=difference + margin,
        effect=t * design.effect_per_t * (1 - 3 / (4 * design.freedom - 1)),
        t=t,
        p=p,
    )


def _null_maxima(design: _Design, count: int, random: np.random.Generator) -> np.ndarray:
    """The maximum z over the points for each of `count` relabellings, sorted: (kind, draw)."""
    step = max(_VALUES_AT_ONCE // max(len(design.observed), design.n_points), 32)
    maxima = []
    for done in range(0, count, step):
        z = design.estimate(design.draw(random, min(step, count - done))).z
        maxima.append(np.fmax.reduce(z, axis=-1, initial=0))
    return np.sort(np.concatenate(maxima, axis=1))


def _adjusted_p(found: _Estimate, maxima: np.ndarray) -> np.ndarray:
    """The family-wise adjusted p at each point: the largest over the kinds of standard error.

    The observed labelling counts as one draw, so p is never zero (Phipson and Smyth 2010).
    """
    z, draws = found.z[:, 0] * (1 - _TIE), maxima.shape[1] + 1
    smaller = np.min([np.searchsorted(*pair) for pair in zip(maxima, z, strict=True)], axis=0)
    return np.where(np.isnan(z).any(axis=0), np.nan, (draws - smaller) / draws)


def _critical(maxima: np.ndarray, alpha: float) -> np.ndarray:
    """The critical z, above which p is at most `alpha`."""
    return maxima[:, -max(int(alpha * (maxima.shape[1] + 1)), 1)]


def _split_missing(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A 0/1 mask of the observed values, and the values with zeros in place of NaN.

    If no tested point has missing values, the mask is one column of ones, which is cheaper to use.
    """
    seen = ~np.isnan(values)
    filled = np.where(seen, values, 0)
    complete = (seen == seen[0]).all()
    return (np.ones((len(values), 1)) if complete else seen.astype(float)), filled
