"""Where training starts: one sharp template per class, and clusters when there are no labels."""

import torch
from sklearn.cluster import SpectralClustering
from torch import Tensor
from torch.nn import functional as F

from .elastic import all_distances
from .pool import Examples

MAX_CANDIDATES = 256
MAX_CLUSTERED = 600
COARSE_LENGTH = 64


def exemplars(examples: Examples, n_classes: int) -> Tensor:
    """Each class's most central series. Unlike the mean of unaligned series, it is not blurred."""
    chosen = examples.series.new_zeros(n_classes, *examples.series.shape[1:])
    for k in range(n_classes):
        members = examples.take((examples.classes == k).nonzero()[:MAX_CANDIDATES, 0])
        if len(members.series):
            # Running sums of squares differ in proportion to a shift, however narrow the peaks.
            energy = members.series.square().cumsum(2).flatten(1)
            shape = members.series.flatten(1)
            ranks = sum(
                torch.cdist(part, part).mean(1).argsort().argsort() for part in (energy, shape)
            )
            gaps = 1 - members.observed.mean((1, 2))
            chosen[k] = members.series[(ranks + 10 * len(shape) * gaps).argmin()]
    return chosen


def find_clusters(series: Tensor, n_clusters: int, seed: int) -> Tensor:
    """Cut the graph of elastic neighbours into `n_clusters` parts."""
    if len(series) <= n_clusters:
        return torch.arange(len(series))
    distance = all_distances(F.adaptive_avg_pool1d(series, min(COARSE_LENGTH, series.shape[2])))
    neighbour = min(len(series) - 1, 7)
    local = distance.kthvalue(neighbour + 1).values.clamp(min=1e-6)
    affinity = (-distance.square() / (local[:, None] * local)).exp() + 1e-6
    affinity = (affinity + affinity.T) / 2
    clustering = SpectralClustering(n_clusters, affinity="precomputed", random_state=seed)
    return torch.from_numpy(clustering.fit_predict(affinity.double().numpy())).long()


def few_of_each(classes: Tensor, total: int) -> Tensor:
    """About `total` labelled rows, shared among the classes, with ten of each where it has them."""
    found = classes[classes >= 0].unique()
    return torch.cat([(classes == k).nonzero()[: max(10, total // len(found)), 0] for k in found])
