"""Where training starts: one sharp template per class, and clusters when there are no labels."""

import torch
from sklearn.cluster import SpectralClustering
from torch import Tensor
from torch.nn import functional as F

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


def elastic_distances(series: Tensor, band: float = 0.1) -> Tensor:
    """Banded DTW between all pairs, at low resolution."""
    coarse = F.adaptive_avg_pool1d(series, min(COARSE_LENGTH, series.shape[2]))
    n, _, length = coarse.shape
    radius = max(1, round(band * length))
    frames = coarse.permute(2, 0, 1).contiguous()
    previous = {-1: coarse.new_zeros(n, n)}
    for i in range(length):
        row: dict[int, Tensor] = {}
        for j in range(max(0, i - radius), min(length, i + radius + 1)):
            steps = [
                d for d in (previous.get(j - 1), previous.get(j), row.get(j - 1)) if d is not None
            ]
            row[j] = torch.cdist(frames[i], frames[j]).square_() + torch.stack(steps).amin(0)
        previous = row
    return previous[length - 1].sqrt()


def find_clusters(series: Tensor, n_clusters: int, seed: int) -> Tensor:
    """Cut the graph of elastic neighbours into `n_clusters` parts."""
    if len(series) <= n_clusters:
        return torch.arange(len(series))
    distance = elastic_distances(series)
    neighbour = min(len(series) - 1, 7)
    local = distance.kthvalue(neighbour + 1).values.clamp(min=1e-6)
    affinity = (-distance.square() / (local[:, None] * local)).exp() + 1e-6
    affinity = (affinity + affinity.T) / 2
    clustering = SpectralClustering(n_clusters, affinity="precomputed", random_state=seed)
    return torch.from_numpy(clustering.fit_predict(affinity.double().numpy())).long()
