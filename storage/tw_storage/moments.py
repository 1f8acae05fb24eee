"""Means and spreads per group that can be computed in parts and merged."""

import math
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

_BLOCK_VALUES = 2**16
"""Values per block: few enough float64 to stay in the CPU cache for the second pass."""


def _nothing() -> np.ndarray:
    return np.empty(0)


@dataclass(frozen=True)
class Moments:
    """The count, mean and variance of each group of series, in a form that can be merged.

    Compute them with `Moments.of`, and merge two with `+`, which uses the pairwise update of Chan,
    Golub and LeVeque (1979). The first axis of each array is the group. NaN values are ignored.

    Args:
        groups: The names of the groups, sorted.
        n_series: The number of series in each group.
        count: The number of observed values at each point, or their total weight.
        mean: The mean at each point; NaN where nothing was observed.
        m2: The sum of squared differences from the mean.

    Examples:
        >>> import numpy as np
        >>> from tw_storage import Moments
        >>> first = Moments.of(np.array([[1.0, 2.0], [5.0, 5.0]]), np.array(["a", "b"]))
        >>> second = Moments.of(np.array([[3.0, np.nan]]), np.array(["a"]))
        >>> (first + second).mean.tolist()
        [[2.0, 2.0], [5.0, 5.0]]
    """

    groups: np.ndarray = field(default_factory=_nothing)
    n_series: np.ndarray = field(default_factory=_nothing)
    count: np.ndarray = field(default_factory=_nothing)
    mean: np.ndarray = field(default_factory=_nothing)
    m2: np.ndarray = field(default_factory=_nothing)

    @property
    def spread(self) -> np.ndarray:
        """The standard deviation, with ddof 0."""
        return np.sqrt(_divide(self.m2, self.count, np.nan))

    @classmethod
    def of(cls, values: np.ndarray, groups: np.ndarray, weights: np.ndarray | None = None) -> Self:
        """Compute the moments of each group of rows.

        Args:
            values: An array with one row for each series.
            groups: The group of each row. A row whose group is None is left out.
            weights: The weight of each row. By default all are 1.

        Returns:
            The moments in float64, with the groups sorted.
        """
        codes, names = pd.factorize(groups, sort=True)
        # The narrowest integer type lets NumPy use radix sort, which takes linear time.
        order = np.argsort(codes.astype(np.min_scalar_type(-len(names) - 1)), kind="stable")
        left_out, *sizes = np.bincount(codes + 1, minlength=1)
        count, mean, m2 = np.zeros((3, len(names), *values.shape[1:]))
        step = max(1, _BLOCK_VALUES // max(1, values[:1].size))
        for group, stop in enumerate(left_out + np.cumsum(sizes, dtype=int)):
            members = order[stop - sizes[group] : stop]
            total = None
            for start in range(0, len(members), step):
                rows = members[start : start + step]
                weight = np.ones(len(rows)) if weights is None else weights[rows].astype(float)
                part = _of_block(values[rows], weight)
                total = part if total is None else _merge(total, part)
            assert total is not None
            count[group], mean[group], m2[group] = total
        mean[count == 0] = np.nan
        return cls(np.asarray(names), np.array(sizes, np.int64), count, mean, m2)

    def __add__(self, other: Self) -> Self:
        if not (len(self.groups) and len(other.groups)):
            return self if len(self.groups) else other
        groups = np.union1d(self.groups, other.groups)
        (n_a, *a), (n_b, *b) = self._padded(groups), other._padded(groups)
        count, mean, m2 = _merge(a, b)
        return type(self)(groups, n_a + n_b, count, np.where(count > 0, mean, np.nan), m2)

    def without(self, part: Self) -> Self:
        """Subtract the moments of a subset of the series, by reversing the pairwise update.

        Args:
            part: The moments of the series to take out.

        Returns:
            The moments of the remaining series. They lose precision through cancellation if `part`
            holds most of the variance.
        """
        n_part, count_part, mean_part, m2_part = part._padded(self.groups)
        count = self.count - count_part
        step = np.where(count_part > 0, mean_part - self.mean, 0)
        mean = np.where(count > 0, self.mean - step * _divide(count_part, count, 0), np.nan)
        m2 = self.m2 - m2_part - step**2 * count_part * _divide(self.count, count, 0)
        return type(self)(
            self.groups, self.n_series - n_part, count, mean, np.where(count > 0, m2, 0)
        )

    def __getitem__(self, groups: np.ndarray) -> Self:
        return type(self)(*(values[groups] for values in vars(self).values()))

    def _padded(self, groups: np.ndarray) -> list[np.ndarray]:
        """`n_series`, `count`, `mean` and `m2` reindexed to `groups`, with zeros if unobserved."""
        parts = self.n_series, self.count, np.where(self.count > 0, self.mean, 0), self.m2
        return [_spread_over(groups, self.groups, part) for part in parts]


@dataclass(frozen=True)
class Means:
    """Mergeable per-group means. Unlike `Moments`, one pass computes them for all groups."""

    groups: np.ndarray = field(default_factory=_nothing)
    count: np.ndarray = field(default_factory=_nothing)
    total: np.ndarray = field(default_factory=_nothing)

    @property
    def mean(self) -> np.ndarray:
        return _divide(self.total, self.count, np.nan)

    @classmethod
    def of(
        cls,
        values: np.ndarray,
        groups: np.ndarray | pd.Categorical,
        weights: np.ndarray | None = None,
    ) -> Self:
        codes, names = pd.factorize(groups)
        names, rank = np.unique(np.asarray(names), return_inverse=True)
        rows = np.flatnonzero(codes >= 0)
        weight = np.ones(len(rows)) if weights is None else weights[rows].astype(float)
        members = csr_array((weight, (rank[codes[rows]], rows)), (len(names), len(values)))
        x = values.reshape(len(values), math.prod(values.shape[1:]))
        total = members @ x
        count = np.broadcast_to(members.sum(axis=1)[:, None], total.shape)
        if np.isnan(total).any():
            total, count = members @ np.where(np.isnan(x), 0, x), members @ ~np.isnan(x)
        return cls(names, *(a.reshape(len(names), *values.shape[1:]) for a in (count, total)))

    def __add__(self, other: Self) -> Self:
        if not (len(self.groups) and len(other.groups)):
            return self if len(self.groups) else other
        groups = np.union1d(self.groups, other.groups)
        count, total = (
            _spread_over(groups, self.groups, a) + _spread_over(groups, other.groups, b)
            for a, b in ((self.count, other.count), (self.total, other.total))
        )
        return type(self)(groups, count, total)

    def without(self, part: Self) -> Self:
        count, total = (_spread_over(self.groups, part.groups, a) for a in (part.count, part.total))
        return type(self)(self.groups, self.count - count, self.total - total)

    def __getitem__(self, groups: np.ndarray) -> Self:
        return type(self)(self.groups[groups], self.count[groups], self.total[groups])


def _spread_over(groups: np.ndarray, own: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Reindex `values` from the groups `own` to the superset `groups`, filling with zeros."""
    if len(own) == len(groups):
        return values
    padded = np.zeros((len(groups), *values.shape[1:]), values.dtype)
    padded[np.searchsorted(groups, own)] = values
    return padded


def _of_block(values: np.ndarray, weight: np.ndarray) -> list[np.ndarray]:
    """Count, mean and M2 by the two-pass algorithm, which stays accurate under a large offset."""
    x = values.reshape(len(values), -1).astype(np.float64)
    total = weight @ x
    count = np.full_like(total, weight.sum())
    missing = np.isnan(x) if np.isnan(total).any() else None
    if missing is not None:
        x[missing] = 0
        total, count = weight @ x, weight @ ~missing
    mean = _divide(total, count, 0)
    x -= mean
    if missing is not None:
        x[missing] = 0
    m2 = weight @ np.square(x, out=x)
    return [part.reshape(values.shape[1:]) for part in (count, mean, m2)]


def _merge(a: list[np.ndarray], b: list[np.ndarray]) -> list[np.ndarray]:
    """Merge two [count, mean, M2] (Chan et al. 1979). Means must be finite even at count zero."""
    (count_a, mean_a, m2_a), (count_b, mean_b, m2_b) = a, b
    count, step = count_a + count_b, mean_b - mean_a
    share = _divide(count_b, count, 0)
    return [count, mean_a + step * share, m2_a + m2_b + step * count_a * share * step]


def _divide(a: np.ndarray, b: np.ndarray, otherwise: float) -> np.ndarray:
    return np.divide(a, b, out=np.full(np.shape(a), otherwise, np.float64), where=b > 0)
