"""What is to be registered, and under which constraints."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F


@dataclass(frozen=True)
class Problem:
    """Warp `series` (series, channel, time) onto one template for each class."""

    series: Tensor
    observed: Tensor
    """1 where `series` holds a real sample, 0 where a gap was filled."""
    classes: Tensor
    cells: int
    free_ends: bool = False
    max_shift: float | None = None
    """As a fraction of the length."""
    reference: Tensor | None = None
    """(1, channel, time): the template, where it is not to be estimated."""


def class_sums(values: Tensor, classes: Tensor, n_classes: int = 0) -> Tensor:
    """The sum of the rows of `values` in each class."""
    members = F.one_hot(classes, n_classes or -1).T.to(values.dtype)
    return torch.tensordot(members, values, 1)


def class_means(
    values: Tensor, classes: Tensor, weights: Tensor | None = None, n_classes: int = 0
) -> Tensor:
    """Zero where a class has no weight."""
    weights = torch.ones_like(values) if weights is None else weights
    totals = class_sums(weights, classes, n_classes).clamp(min=1e-6)
    return class_sums(weights * values, classes, n_classes) / totals
