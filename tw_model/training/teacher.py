"""Where training starts: some series are registered directly, for the network to learn from."""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from ..aligner import Aligner
from ..filters import noise_level
from ..recipe import Recipe
from ..registration.problem import Problem, class_means
from ..registration.refinement import register
from ..warps import extend, identity, limit
from .examples import Examples
from .marking import bring_together
from .shapes import plainly_different


class Targets(NamedTuple):
    """What the network is trained to reproduce: series with their warps onto class templates."""

    examples: Examples
    templates: Tensor
    axes: Tensor
    """(class, knot): the warp from the model's one time axis to each template's."""
    n_marked: int = 0
    """How many of the first examples have marks."""
    places: Tensor = torch.empty(0)
    """Where on the model's time axis the marks lie."""

    @property
    def movement(self) -> float:
        """The RMS distance of the warps from the identity, but at least a tenth of a sample."""
        warps = extend(self.examples.warps, self.axes[self.examples.classes])
        offsets = warps - identity(warps.shape[1], warps)
        return max(float(offsets.square().mean().sqrt()), 0.1 / self.templates.shape[2])

    @property
    def variety(self) -> float:
        """The share of the series' power that is neither the templates' nor white noise."""
        series, observed, classes, _ = self.examples
        left = (observed * (self.examples.aligned() - self.templates[classes]).square()).mean()
        noise = noise_level(series).square().mean()
        return float((left - noise) / (series.square().mean() - noise).clamp(min=1e-6))


def teach(
    examples: Examples,
    aligner: Aligner,
    recipe: Recipe,
    reference: Tensor | None = None,
    n_classes: int = 0,
) -> Targets:
    """Register each class onto its own template, at its own mean timing; or onto `reference`."""
    weights, shape = _channel_weights(examples.series), aligner.shape
    series, observed, classes, _ = examples
    problem = Problem(weights * series, observed, classes, shape.cells, shape.free_ends)
    problem = replace(problem, max_shift=aligner.max_shift)
    if reference is not None:
        problem = replace(problem, reference=weights * reference)
    examples = examples._replace(warps=register(problem, recipe))
    templates = _means(examples, n_classes) if reference is None else reference
    return Targets(examples, templates, identity(shape.cells + 1, series).repeat(len(templates), 1))


def teach_blind(examples: Examples, aligner: Aligner, recipe: Recipe) -> Targets:
    """Register without the labels. Then those that are plainly different get their own templates.

    Each of these keeps the mean warp that it had, so labels cannot move one group against another.
    """
    blind = teach(examples._replace(classes=torch.zeros_like(examples.classes)), aligner, recipe)
    shapes = plainly_different(blind.examples.aligned(), examples.classes, recipe.shapes)
    if not shapes.any():
        return blind
    targets = teach(examples._replace(classes=shapes), aligner, recipe)
    return targets._replace(axes=class_means(blind.examples.warps, shapes))


def teach_marked(
    examples: Examples, marks: Tensor, aligner: Aligner, recipe: Recipe, reference: Tensor | None
) -> Targets:
    """Register onto one template, then correct the warps by the first examples' `marks`."""
    examples = examples._replace(classes=torch.zeros_like(examples.classes))
    targets = teach(examples, aligner, recipe, reference)
    warps, places = bring_together(targets.examples, marks, recipe.marking)
    examples = examples._replace(warps=limit(warps, aligner.max_shift))
    templates = _means(examples, 1) if reference is None else reference
    return Targets(examples, templates, targets.axes, len(marks), places)


def _means(examples: Examples, n_classes: int) -> Tensor:
    weight = examples._replace(series=examples.observed).aligned()
    return class_means(examples.aligned(), examples.classes, weight, n_classes)


def _channel_weights(series: Tensor) -> Tensor:
    """1 for each channel, but less for an idle sensor whose noise normalising has amplified."""
    centred = series - series.mean(2, keepdim=True)
    lagged = (centred[..., 1:] * centred[..., :-1]).mean((0, 2))
    persistence = (lagged / centred.square().mean((0, 2)).clamp(min=1e-12)).clamp(min=0.01)
    return (4 * persistence / persistence.max()).clamp(max=1)[:, None]
