"""The losses. Each returns this worker's share: the sum over workers is the global batch's loss."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..flow import MAX_SLOPE, Flow
from ..warps import identity
from .augment import Batch
from .parallel import sum_over_workers
from .recipe import Recipe
from .templates import Templates

KNOWN_WARP_WEIGHT = 0.5
MOVEMENT_WEIGHT, SLOPE_WEIGHT, BEND_WEIGHT = 0.05, 0.5, 0.3
SHIFT_WEIGHT = 1.0
CLASS_WEIGHT, SYNTHETIC_CLASS_SHARE = 6.0, 0.3
# Logits per unit of log distance. Much more, and classes chase templates that lag behind them.
SHARPNESS = 3.0
# A template is a running mean over at least this many series, and ten batches.
TEMPLATE_MEMORY = 32


class PaperObjective(nn.Module):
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

    def forward(self, batch: Batch, flow: Flow) -> Tensor:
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
        return (squares / sizes[classes]).sum() + prior / sizes.sum()


class DefaultObjective(nn.Module):
    """Fit each series in its own time, undo known warps, and keep the classes apart."""

    pace: Tensor
    shifts: Tensor
    mistakes: Tensor

    def __init__(self, templates: Templates, recipe: Recipe) -> None:
        super().__init__()
        self.templates, self.recipe = templates, recipe
        # Each class's mean warp less the identity, over the last few batches.
        self.register_buffer("shifts", torch.zeros(len(templates.values), len(templates.expansion)))
        # The share of real series that were lately nearest to another class's template.
        self.register_buffer("mistakes", torch.zeros(()))
        # 0 while the templates are the teacher's, 1 once they follow the network's alignments.
        self.register_buffer("pace", torch.zeros(()), persistent=False)

    def forward(self, batch: Batch, flow: Flow) -> Tensor:
        templates, recipe, n = self.templates, self.recipe, batch.n_real
        # Real series and their copies.
        measured = slice(len(batch.series) - len(batch.known))
        synthetic = slice(measured.stop, None)
        # Near narrow peaks the misfit's gradient is large and erratic, and would swamp what the
        # coarse blocks learn. So each block is asked only to improve on the warp that it is given.
        blockwise = flow.blockwise_warps()
        knots = blockwise[-1][measured]
        aligned, weight = templates.warp(batch.series[measured], batch.observed[measured], knots)
        classes = templates.assign(aligned[:n], weight[:n], batch.classes[:n])
        misfit = self._misfit(aligned, weight, knots, classes.repeat(len(aligned) // n))

        # Logarithms free each term of scale; the floor bounds their reward for a perfect fit.
        floor = 0.05 * _global_mean(misfit[:n].detach()) + 1e-8
        timing = self._timing_error(
            torch.stack(blockwise)[:, synthetic], batch.known, batch.classes[synthetic]
        )
        loss = n * (recipe.misfit * (misfit + floor).log().mean() + KNOWN_WARP_WEIGHT * timing)
        if recipe.prior:
            loss += n * self._prior(flow.warps[-1][measured])
        if recipe.holds_classes:
            loss += self._class_shifts(flow.warps[-1][:n], classes)
        if len(templates.values) > 1:
            errors = self._confusion(
                batch, (flow.warps if recipe.labels_steer else blockwise)[-1], floor
            )
            loss += (
                CLASS_WEIGHT
                * (self._urgency(aligned[:n], weight[:n], classes) if recipe.holds_classes else 1)
                * (errors[measured].sum() + SYNTHETIC_CLASS_SHARE * errors[synthetic].sum())
                / 2
            )
        if not templates.frozen:
            sums, counts = templates.batch_totals(aligned[:n], weight[:n], classes)
            memory = (10 * counts).clamp(min=TEMPLATE_MEMORY)
            templates.values.add_(self.pace * (sums - counts * templates.values) / memory)
        return loss / sum_over_workers(misfit.new_full((), n))

    def _misfit(self, aligned: Tensor, weight: Tensor, knots: Tensor, classes: Tensor) -> Tensor:
        """The mean square in each series' own time, where squeezing a peak away gains nothing."""
        steps = (knots @ self.templates.expansion).diff()
        mass = weight * (F.pad(steps, (1, 0)) + F.pad(steps, (0, 1)))[:, None]
        squares = mass * (aligned - self.templates.values[classes]).square()
        return squares.sum((1, 2)) / mass.sum((1, 2)).clamp(min=1e-3)

    def _prior(self, warps: Tensor) -> Tensor:
        """Small, smooth warps. Series that hardly differ in timing are held hardest in place."""
        offsets = (warps - identity(warps.shape[1], warps)) / self.recipe.movement
        log_slopes = (warps.diff() * (warps.shape[1] - 1)).log()
        return (
            MOVEMENT_WEIGHT * offsets.square().mean()
            + SLOPE_WEIGHT * log_slopes.square().mean()
            + BEND_WEIGHT * log_slopes.diff().square().mean()
        )

    def _class_shifts(self, warps: Tensor, classes: Tensor) -> Tensor:
        """Has the gradient of the squared mean shift of each series' class, most at its features.

        Moving whole classes apart would help to tell them apart, and falsify their averages.
        """
        offsets = (warps - identity(warps.shape[1], warps))[:, None]
        sums, counts = self.templates.batch_totals(offsets, torch.ones_like(offsets), classes)[
            :, :, 0
        ]
        self.shifts.add_((sums - counts * self.shifts) / (4 * counts).clamp(min=8))
        firmness = 1 + 2 * warps.shape[1] * F.normalize(self.templates.change(), p=1)
        unit = max(self.recipe.movement, 1 / self.templates.values.shape[2])
        pull = 2 * SHIFT_WEIGHT * firmness * self.shifts / unit**2
        return (pull[classes] * offsets[:, 0]).mean(1).sum()

    @torch.no_grad()
    def _urgency(self, aligned: Tensor, weight: Tensor, classes: Tensor) -> Tensor:
        """Full while one series in twelve is misclassified, and slight once one in twenty is.

        With classes held in place, pressing on regardless would misalign the series within them.
        """
        wrong = self.templates.distances(aligned, weight).argmin(1) != classes
        self.mistakes.lerp_(_global_mean(wrong.float()), 0.02)
        return (30 * (self.mistakes - 0.05)).clamp(0.07, 1)

    def _timing_error(self, warps: Tensor, known: Tensor, classes: Tensor) -> Tensor:
        """How far `warps` (block, series, knot) are from the known ones, in log samples."""
        templates = self.templates
        # Timing can be told only where the template changes.
        salience = F.normalize(templates.change().sqrt(), p=1) + 0.1 / warps.shape[2]
        samples = ((warps - known).abs() * salience[classes]).sum(2) * templates.values.shape[2]
        # The mean log refines the typical series; the log of the mean goes after the rare failure.
        by_block = ((samples + 0.5).log().mean(1) + _global_mean(samples + 0.5).log()) / 2
        return by_block[-1] + 3 * by_block[:-1].mean()

    def _confusion(self, batch: Batch, knots: Tensor, floor: Tensor) -> Tensor:
        """Each labelled series' cross-entropy over its log distances to the templates."""
        distances = self.templates.distances(
            *self.templates.warp(batch.series, batch.observed, knots)
        )
        logits = -SHARPNESS * (distances + floor).log()
        return F.cross_entropy(logits, batch.classes, ignore_index=-1, reduction="none")


def _global_mean(values: Tensor) -> Tensor:
    """The mean along the last axis over all workers, with the gradient of this worker's mean."""
    own = values.mean(-1)
    count = torch.full_like(own, values.shape[-1])
    total, count = sum_over_workers(torch.stack([own.detach() * count, count]))
    return own + (total / count - own).detach()
