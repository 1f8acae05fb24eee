"""The choices in training that follow from the data, by way of the teacher's lesson."""

from typing import NamedTuple

from .teacher import Lesson

STEERING_LABELS, STEERING_MOVEMENT = 200, 0.01
HOLDING_LABELS_PER_CLASS = 50


class Recipe(NamedTuple):
    movement: float
    """How far series typically need to move, as a fraction of their length."""
    labels_steer: bool
    """Whether labels reach the coarse blocks, which would only learn a few of them by heart."""
    holds_classes: bool
    """Whether each class is held at its own mean timing, which a few series do not show."""
    taught: float
    """The share of the run in which templates and synthetic warps are the teacher's."""
    misfit: float
    """The weight of real series' misfit. It also rewards chasing noise, as known warps do not."""
    prior: bool
    """Whether real series' warps are kept small and smooth by a penalty."""
    distortion: float
    """How much more than real series the synthetic ones vary. It costs precision."""

    @classmethod
    def following(cls, lesson: Lesson) -> "Recipe":
        n_classes, movement = len(lesson.templates), lesson.movement
        steer = lesson.n_labelled >= STEERING_LABELS or movement >= STEERING_MOVEMENT
        hold = n_classes > 1 and lesson.n_labelled >= HOLDING_LABELS_PER_CLASS * n_classes
        # Templates that follow the network can blur, which misleads it and blurs them more; only
        # labels are worth that risk. Under the teacher, its warps are the prior: a penalty on real
        # series alone would teach the network to spot them, and leave narrow peaks where they are.
        if n_classes == 1 or lesson.has_narrow_features:
            misfit = max(0.05, 0.5 - 0.8 * lesson.noisiness)
            return cls(movement, steer, hold, taught=1, misfit=misfit, prior=False, distortion=0.3)
        return cls(movement, steer, hold, taught=0.2, misfit=0.5, prior=True, distortion=1)
