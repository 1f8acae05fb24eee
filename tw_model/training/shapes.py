"""Which series share a template."""

import torch
from torch import Tensor
from torch.nn import functional as F

from ..recipe import Shapes
from ..registration.distances import all_distances

N_CLUSTERED = 600
POINTS = 64


def plainly_different(aligned: Tensor, labels: Tensor, recipe: Shapes) -> Tensor:
    """Each series' shape: one for each label that stands apart, and one for all the others.

    `aligned` must come from an alignment that did not see the labels, so that neither chance nor a
    difference in timing can set a label apart. Unlabelled series follow their nearest neighbour.
    """
    known = (labels >= 0).nonzero()[:, 0]
    if len(known) < 2 * recipe.fewest:
        return torch.zeros_like(labels)
    flat = _coarse(aligned).flatten(1)
    distances = torch.cdist(flat, flat[known])
    distances[known, torch.arange(len(known))] = torch.inf
    neighbours = labels[known][distances.argmin(1)]
    own, nearest = labels[known], neighbours[known]
    size = own.bincount()
    confused = torch.cat([own, nearest])[(own != nearest).repeat(2)].bincount(minlength=len(size))
    apart = (size >= recipe.fewest) & (confused <= 2 * (1 - recipe.purity) * size)
    labels = labels.where(labels >= 0, neighbours)
    return labels.where(apart[labels], -1).unique(return_inverse=True)[1]


def cluster(series: Tensor, n_clusters: int, seed: int) -> Tensor:
    """Spectral clustering of the first series under an elastic distance. Later ones get -1."""
    from sklearn.cluster import SpectralClustering  # It takes a second, and few fits need it.

    some = series[: max(N_CLUSTERED, 2 * n_clusters)]
    if len(some) <= n_clusters:
        raise ValueError(
            f"n_clusters={n_clusters} needs more than the {len(some)} series that there are."
        )
    distance = all_distances(_coarse(some)).double()
    # Zelnik-Manor and Perona's local scaling: dense and sparse clusters then count alike.
    local = distance.kthvalue(min(len(some), 8)).values.clamp(min=1e-6)
    affinity = (-distance.square() / torch.outer(local, local)).exp() + 1e-6
    parts = SpectralClustering(n_clusters, affinity="precomputed", random_state=seed)
    found = torch.from_numpy(parts.fit_predict(affinity.numpy())).long()
    return F.pad(found, (0, len(series) - len(some)), value=-1)


def _coarse(series: Tensor) -> Tensor:
    return F.adaptive_avg_pool1d(series, min(POINTS, series.shape[2]))
