"""Where training starts: a few series aligned directly, and clusters when there are no labels."""

from typing import NamedTuple

import torch
from sklearn.cluster import SpectralClustering
from torch import Tensor
from torch.nn import functional as F

from ..architecture import Architecture
from ..elastic import all_distances
from ..registration import Registration
from ..warps import basis, identity, interpolate
from .pool import Examples

N_TAUGHT = 256
N_CLUSTERED = 600


class Lesson(NamedTuple):
    """Series with their warps onto sharp templates.

    Gradients alone cannot bring narrow peaks together, and the mean of unaligned series is a blur.
    """

    examples: Examples
    warps: Tensor
    templates: Tensor
    n_labelled: int
    """How many series these were chosen from."""

    @property
    def movement(self) -> float:
        """The RMS distance of the warps from the identity, but at least a tenth of a sample."""
        offsets = self.warps - identity(self.warps.shape[1], self.warps)
        return max(float(offsets.square().mean().sqrt()), 0.1 / self.templates.shape[2])

    @property
    def has_narrow_features(self) -> bool:
        """Whether the series are alike once aligned, but their features lie many widths apart."""
        own = self.templates[self.examples.classes]
        width = (own.var(2).sum() / own.diff().square().mean(2).sum()).sqrt()
        left = self._residuals().square().mean() / (self.examples.series - own).square().mean()
        return bool(self.movement * own.shape[2] > 5 * width and left < 0.5)

    @property
    def noisiness(self) -> float:
        """About the share of white noise in what is left once the series are aligned."""
        residuals = self._residuals()
        # Interpolated white noise has steps of one and a half times its own power.
        share = residuals.diff().square().mean() / (1.5 * residuals.square().mean() + 1e-20)
        return min(float(share), 1)

    def _residuals(self) -> Tensor:
        own = self.templates[self.examples.classes]
        expansion = basis(self.warps.shape[1] - 1, identity(own.shape[2], own))
        return interpolate(self.examples.series, self.warps @ expansion) - own


def teach(
    examples: Examples, shape: Architecture, n_classes: int, reference: Tensor | None
) -> Lesson:
    """Register a few labelled series of each class, onto `reference` if there is one."""
    per_class = max(10, N_TAUGHT // n_classes)
    rows = [(examples.classes == k).nonzero()[:per_class, 0] for k in range(n_classes)]
    taught = examples.take(torch.cat(rows))
    weights = _channel_weights(taught.series)
    registration = Registration(
        weights * taught.series, taught.classes, shape.cells, shape.free_ends
    )
    n_labelled = int((examples.classes >= 0).sum())
    if reference is not None:
        return Lesson(taught, registration.onto(weights * reference), reference, n_labelled)
    starts = torch.stack([_most_central(examples.take(members)) for members in rows])
    warps, templates = registration.jointly(weights * starts)
    return Lesson(taught, warps, templates / weights, n_labelled)


def _channel_weights(series: Tensor) -> Tensor:
    """One, but less for an idle sensor, whose white noise standardising has made as loud as any."""
    centred = series - series.mean(2, keepdim=True)
    lagged = (centred[..., 1:] * centred[..., :-1]).mean((0, 2))
    persistence = (lagged / centred.square().mean((0, 2)).clamp(min=1e-12)).clamp(min=0.01)
    return (4 * persistence / persistence.max()).clamp(max=1)[:, None]


def _most_central(members: Examples) -> Tensor:
    if not len(members.series):
        return members.series.sum(0)
    # Running sums of squares differ in proportion to a shift, however narrow the peaks are.
    views = members.series.flatten(1), members.series.square().cumsum(2).flatten(1)
    rank = sum(torch.cdist(view, view).mean(1).argsort().argsort() for view in views)
    missing = 1 - members.observed.mean((1, 2))
    return members.series[(rank + 10 * len(missing) * missing).argmin()]


def cluster(examples: Examples, n_clusters: int, seed: int) -> Examples:
    """Some of `examples`, labelled by cutting the graph of their elastic neighbours into parts."""
    some = examples.take(slice(max(N_CLUSTERED, 2 * n_clusters)))
    n, _, length = some.series.shape
    if n <= n_clusters:
        raise ValueError(f"n_clusters={n_clusters} needs more than the {n} series that there are.")
    distance = all_distances(F.adaptive_avg_pool1d(some.series, min(64, length))).double()
    # Zelnik-Manor and Perona's local scaling: dense and sparse clusters then count alike.
    local = distance.kthvalue(min(n, 8)).values.clamp(min=1e-6)
    affinity = (-distance.square() / torch.outer(local, local)).exp() + 1e-6
    parts = SpectralClustering(n_clusters, affinity="precomputed", random_state=seed)
    return some._replace(classes=torch.from_numpy(parts.fit_predict(affinity.numpy())).long())
