"""The losses. Each returns this worker's share: the sum over workers is the global batch's loss."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .augment import Batch
from .architecture import Architecture
from .flow import Flow
from .parallel import sum_over_workers
from .recipe import TUNE
from .warps import basis, compose, identity, interpolate, invert


def class_totals(values: Tensor, weights: Tensor, classes: Tensor, n_classes: int) -> Tensor:
    """Weighted sums and total weights per class: (2, class, channel, time)."""
    members = (classes == torch.arange(n_classes, device=classes.device)[:, None]).to(values.dtype)
    totals = members @ torch.stack([values * weights, weights]).detach().flatten(2)
    return totals.unflatten(2, values.shape[1:])


class Objective(nn.Module):
    """What both objectives share: the templates, and how series are warped and compared to them."""

    templates: Tensor
    expansion: Tensor

    def __init__(self, shape: Architecture, templates: Tensor, frozen: bool, gappy: bool) -> None:
        super().__init__()
        self.shape = shape
        self.frozen = frozen
        self.gappy = gappy
        self.t = TUNE.__class__(**vars(TUNE))
        self.register_buffer("templates", templates.clone())
        expansion = basis(shape.cells, torch.linspace(0, 1, shape.length))
        self.register_buffer("expansion", expansion, persistent=False)

    def warp(self, series: Tensor, observed: Tensor, knots: Tensor) -> tuple[Tensor, Tensor]:
        """The aligned series, and how far each of its samples is real."""
        warp = knots @ self.expansion
        aligned = interpolate(series, warp)
        weight = torch.ones_like(aligned)
        if self.gappy:
            n = len(observed)
            weight[:n] = interpolate(observed, warp[:n].detach())
        if self.shape.free_ends:
            weight = weight * ((warp >= 0) & (warp <= 1))[:, None]
        return aligned, weight

    def distances(self, aligned: Tensor, weight: Tensor) -> Tensor:
        """Mean squared differences (series, class)."""
        # Centred first, or the expanded square cancels when templates are nearly alike.
        centre = self.templates.mean(0)
        series, templates = (aligned - centre).flatten(1), (self.templates - centre).flatten(1)
        weight = weight.flatten(1)
        weighted = weight * series
        total = (weighted * series).sum(1, keepdim=True) - 2 * weighted @ templates.T
        total = total + weight @ templates.square().T
        return total.clamp(min=0) / weight.sum(1, keepdim=True).clamp(min=1)


class PaperObjective(Objective):
    """The sum of within-class variances, and a Gaussian prior on each block's slopes."""

    precision: Tensor

    def __init__(self, *args, lambda_var: float, lambda_smooth: float) -> None:
        super().__init__(*args)
        centres = torch.arange(self.shape.cells, dtype=torch.float64) / self.shape.cells
        kernel = (-((centres[:, None] - centres) ** 2) / (2 * lambda_smooth**2)).exp()
        covariance = lambda_var * (kernel + 1e-4 * torch.eye(self.shape.cells))
        self.register_buffer("precision", covariance.inverse().float(), persistent=False)

    def forward(self, batch: Batch, flow: Flow, progress: Tensor) -> Tensor:
        aligned, weight = self.warp(batch.series, batch.observed, flow.warps[-1])
        classes = batch.classes.where(batch.classes >= 0, self.distances(aligned, weight).argmin(1))
        n_classes = len(self.templates)
        sizes = sum_over_workers(F.one_hot(classes, n_classes).sum(0))
        if not self.frozen:
            # The variance has no gradient through its own mean, so the mean may be detached.
            sums, counts = sum_over_workers(class_totals(aligned, weight, classes, n_classes))
            self.templates.copy_(torch.where(counts > 0, sums / counts, self.templates))
        squares = (weight * (aligned - self.templates[classes]).square()).sum((1, 2))
        prior = sum(((slopes @ self.precision) * slopes).sum() * 40**2 for slopes, _ in flow.fields)
        return (squares / sizes[classes]).sum() + prior / sizes.sum()


class DefaultObjective(Objective):
    """Fit in each series' own time, tell the classes apart, and undo known warps."""

    def forward(self, batch: Batch, flow: Flow, progress: Tensor) -> Tensor:
        t = self.t
        n = len(batch.known)
        blockwise = flow.blockwise_warps()
        knots = flow.warps[-1] if t.full_data else blockwise[-1]
        aligned, weight = self.warp(batch.series, batch.observed, knots)
        started = (progress >= t.start).float()
        n_classes = len(self.templates)
        classes = batch.classes.clamp(min=0)
        if n_classes > 1:
            distances = self.distances(
                aligned
                if t.full_data
                else self.warp(batch.series, batch.observed, flow.warps[-1])[0],
                weight,
            )
            classes = batch.classes.where(batch.classes >= 0, distances[:n].argmin(1).repeat(3))
        templates = self.templates[classes]

        # Weighting by the warp's slope measures the misfit in the series' own time, where
        # squeezing a peak away gains nothing.
        slope = (knots @ self.expansion).diff()
        own_time = F.pad(slope, (1, 0)) + F.pad(slope, (0, 1))
        mass = weight * own_time[:, None]
        misfit = (mass * (aligned - templates).square()).sum((1, 2)) / mass.sum((1, 2)).clamp(
            min=1e-3
        )
        n_real, typical = sum_over_workers(
            torch.stack([misfit.new_full((), n), misfit[:n].detach().sum()])
        )
        floor = t.floor * typical / n_real + 1e-8
        loss = t.w_data * started * (misfit[: 2 * n] + floor).log().sum() / 2

        if n_classes > 1:
            logs = (distances + floor).log()
            contrast = logs[:n].detach().var(1).mean().sqrt()
            logits = -t.tau * logs * (0.5 / contrast.clamp(0.02, 0.5)) ** t.adapt
            errors = F.cross_entropy(
                logits,
                batch.classes,
                ignore_index=-1,
                reduction="none",
                label_smoothing=t.smoothing,
            )
            loss = (
                loss
                + t.w_ce
                * started
                * (errors[: 2 * n].sum() + t.dream_ce * errors[2 * n :].sum())
                / 2
            )

        log_slopes = (flow.warps[-1][: 2 * n].diff() * self.shape.cells).log()
        loss = (
            loss
            + (
                t.w_prior * log_slopes.square().mean(1).sum()
                + t.w_rough * log_slopes.diff().square().mean(1).sum()
            )
            / 2
        )

        # Timing can be known only where the template changes.
        change = F.pad(self.templates.diff().square().sum(1), (1, 0)) @ self.expansion.T
        change = change**t.sal
        salience = change / change.sum(1, keepdim=True).clamp(min=1e-12) + 0.1 / (
            self.shape.cells + 1
        )
        salience = salience[classes[2 * n :]]
        target = invert(batch.known, identity(knots.shape[1], knots).expand(n, -1))
        errors = (torch.stack(blockwise)[:, 2 * n :] - target) * self.shape.length
        spread = (errors.abs() * salience).sum(2)
        known = (spread + t.soft).log().sum(1)
        loss = loss + t.w_known * (known[-1] + known[:-1].mean() * t.deep)

        if not self.frozen:
            sums, counts = sum_over_workers(
                class_totals(aligned[:n], weight[:n], classes[:n], n_classes)
            )
            rate = (progress >= t.warm) / (10 * counts).clamp(min=t.memory)
            self.templates.add_(rate * (sums - counts * self.templates))
        return loss / n_real
