"""The losses. Their mean over the workers, weighted by their series, is the global batch's loss."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..filters import slope
from ..network.velocity import MAX_SLOPE, Flow
from ..recipe import Recipe
from ..warps import basis, compose, extend, identity
from .examples import Examples
from .parallel import sum_over_workers
from .teacher import Targets
from .templates import Templates

# A template is a running mean over at least this many series, and ten batches.
TEMPLATE_MEMORY = 32


class Timing(nn.Module):
    """The default: find the known warps of real series, of their copies and of synthetic ones."""

    axes: Tensor
    emphasis: Tensor

    def __init__(self, templates: Templates, targets: Targets, recipe: Recipe) -> None:
        super().__init__()
        self.templates, self.recipe = templates, recipe
        self.register_buffer("axes", targets.axes)
        length, timing = targets.templates.shape[2], recipe.timing
        at_marks = basis(length - 1, targets.places).sum(1) / max(1, len(targets.places))
        anywhere = timing.flat_parts + timing.flat_parts_by_variety * max(0, targets.variety)
        self.register_buffer("emphasis", recipe.marking.emphasis * at_marks + anywhere / length)

    def forward(self, batch: Examples, flow: Flow) -> Tensor:
        return self._error(torch.stack(flow.blockwise_warps()), batch).mean()

    def samples_off(self, loss: float) -> float:
        """The typical error, over all blocks, that this value of the loss stands for."""
        recipe = self.recipe.timing
        return math.exp(loss / (1 + recipe.early_blocks)) - recipe.floor

    def _error(self, warps: Tensor, known: Examples) -> Tensor:
        """For each series, how far `warps` (block, series, knot) are from known, in log samples."""
        recipe, templates = self.recipe.timing, self.templates
        # Weigh errors by the template's slope: where it is flat, the timing is undetermined.
        change = slope(templates.values).norm(dim=1)
        salience = (
            F.normalize(compose(change, self.axes @ templates.expansion), p=1) + self.emphasis
        )
        offsets = (warps - extend(known.warps, self.axes[known.classes])) @ templates.expansion
        samples = (offsets.abs() * salience[known.classes]).sum(2) * change.shape[1] + recipe.floor
        # The mean of logs sharpens typical warps, and the log of the mean penalises rare failures.
        mean = _global_mean(samples.detach())[:, None]
        by_block = (samples.log() + mean.log() + samples / mean - 1) / 2
        return by_block[-1] + recipe.early_blocks * by_block[:-1].mean(0)


class Classification(Timing):
    """With `classify`: fit each series to its class's template, and keep the classes apart."""

    pace: Tensor

    def __init__(self, templates: Templates, targets: Targets, recipe: Recipe) -> None:
        super().__init__(templates, targets, recipe)
        self.movement = targets.movement
        # 0 while the templates are the teacher's, 1 once they follow the network's alignments.
        self.register_buffer("pace", torch.zeros(()), persistent=False)

    def forward(self, batch: Examples, flow: Flow) -> Tensor:
        templates, recipe, n = self.templates, self.recipe.classification, len(batch.series) // 3
        measured, synthetic = slice(2 * n), slice(2 * n, None)
        # Near narrow peaks the misfit's gradient is large and erratic, and would swamp what the
        # coarse blocks learn. So each block is asked only to improve on the warp that it is given.
        blockwise = torch.stack(flow.blockwise_warps())
        knots = blockwise[-1, measured]
        aligned, weight = templates.warp(batch.series[measured], batch.observed[measured], knots)
        classes = templates.assign(aligned[:n], weight[:n], batch.classes[:n])
        misfit = self._misfit(aligned, weight, knots, classes.repeat(2))
        # Logarithms make each term scale-free, and the floor bounds them at a perfect fit.
        floor = 0.05 * _global_mean(misfit[:n].detach()) + 1e-8
        confusion = self._confusion(batch, flow.warps[-1], floor)

        fit = recipe.misfit * (misfit + floor).log() + self._prior(flow.warps[-1][measured])
        loss = fit.view(2, n).mean(0)
        loss += recipe.timing * self._error(blockwise[:, synthetic], batch.take(synthetic))
        loss += recipe.cross_entropy * confusion[measured].view(2, n).sum(0)
        loss += recipe.cross_entropy * recipe.synthetic_share * confusion[synthetic]
        if not templates.frozen:
            sums, counts = templates.batch_totals(aligned[:n], weight[:n], classes)
            memory = (10 * counts).clamp(min=TEMPLATE_MEMORY)
            templates.values.add_(self.pace * (sums - counts * templates.values) / memory)
        return loss.mean()

    def _misfit(self, aligned: Tensor, weight: Tensor, knots: Tensor, classes: Tensor) -> Tensor:
        """The mean squared error in each series' own time, where pinching a peak gains nothing."""
        steps = (knots @ self.templates.expansion).diff()
        mass = weight * (F.pad(steps, (1, 0)) + F.pad(steps, (0, 1)))[:, None]
        squares = mass * (aligned - self.templates.values[classes]).square()
        return squares.sum((1, 2)) / mass.sum((1, 2)).clamp(min=1e-3)

    def _prior(self, warps: Tensor) -> Tensor:
        """A penalty on large or rough warps. It is strongest where the data's own are small."""
        recipe = self.recipe.classification
        offsets = (warps - identity(warps.shape[1], warps)) / self.movement
        log_slopes = (warps.diff() * (warps.shape[1] - 1)).log()
        return (
            recipe.movement * offsets.square().mean(1)
            + recipe.slopes * log_slopes.square().mean(1)
            + recipe.bends * log_slopes.diff().square().mean(1)
        )

    def _confusion(self, batch: Examples, knots: Tensor, floor: Tensor) -> Tensor:
        """Each labelled series' cross-entropy over its log distances to the templates."""
        aligned, weight = self.templates.warp(batch.series, batch.observed, knots)
        distances = self.templates.distances(aligned, weight)
        logits = -self.recipe.classification.sharpness * (distances + floor).log()
        return F.cross_entropy(logits, batch.classes, ignore_index=-1, reduction="none")


class Paper(nn.Module):
    """The sum of within-class variances, and a Gaussian prior on each block's slopes."""

    precision: Tensor

    def __init__(self, templates: Templates, lambda_var: float, lambda_smooth: float) -> None:
        super().__init__()
        self.templates = templates
        cells = len(templates.expansion) - 1
        centres = torch.arange(cells, dtype=torch.float64) / cells
        kernel = (-((centres[:, None] - centres) ** 2) / (2 * lambda_smooth**2)).exp()
        covariance = lambda_var * (kernel + 1e-4 * torch.eye(cells))
        self.register_buffer("precision", covariance.inverse(), persistent=False)

    def forward(self, batch: Examples, flow: Flow) -> Tensor:
        templates = self.templates
        aligned, weight = templates.warp(batch.series, batch.observed, flow.warps[-1])
        classes = templates.assign(aligned, weight, batch.classes)
        sizes = sum_over_workers(F.one_hot(classes, len(templates.values)).sum(0))
        if not templates.frozen:
            # A variance has no gradient through its own mean, so the mean may be detached.
            sums, counts = templates.batch_totals(aligned, weight, classes)
            templates.values.copy_(torch.where(counts > 0, sums / counts, templates.values))
        squares = (weight * (aligned - templates.values[classes]).square()).sum((1, 2))
        slopes = MAX_SLOPE * torch.cat([field.steepness for field in flow.fields]).double()
        prior = ((slopes @ self.precision) * slopes).sum().to(squares.dtype)
        return (sizes.sum() * (squares / sizes[classes]).sum() + prior) / len(classes)


def _global_mean(values: Tensor) -> Tensor:
    """The mean along the last axis, over all workers."""
    total = values.sum(-1)
    total, count = sum_over_workers(torch.stack([total, torch.full_like(total, values.shape[-1])]))
    return total / count
