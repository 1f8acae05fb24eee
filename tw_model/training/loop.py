"""The one training loop: for the estimator, one process or many, on the CPU or CUDA."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from ..aligner import Aligner
from ..data.marks import Marks
from ..recipe import Recipe
from ..settings import Settings
from . import calibration, objectives, parallel
from .checkpoint import Checkpoint
from .reading import BlockReader
from .start import prepare_start
from .step import Trainer
from .templates import Templates

ROUND_STEPS = 50


class Training:
    """Sets a run up; `rounds` then carries it out."""

    def __init__(
        self,
        reader: BlockReader,
        settings: Settings,
        recipe: Recipe,
        reference: Tensor | None,
        marks: Marks | None,
        seed: int,
        device: torch.device,
        checkpoint: Checkpoint | None = None,
    ) -> None:
        """`reference` is (1, channel, time)."""
        self.reader, self.seed, self.centred = reader, seed, reference is None
        n_series, n_marked = len(reader.collection), len(marks.rows) if marks else 0
        least_batch = recipe.optimisation.batch_size * parallel.n_workers()
        # A GPU takes thousands of series in the time that it takes a few.
        affordable = max(least_batch, n_series // 16 if device.type == "cuda" else 0)
        planned = settings.steps or default_steps(recipe, n_series, n_marked, classifier=False)
        drawn = planned * (settings.batch_size or affordable)
        self.n_taught = checkpoint.n_taught if checkpoint else _n_taught(recipe, drawn)
        self.start = start = parallel.from_first_worker(
            lambda: prepare_start(
                reader, settings, recipe, reference, marks, seed, self.n_taught, checkpoint
            )
        )
        targets = start.targets
        classifier = settings.labels_shape_the_loss and len(reader.labels) > 1
        steps = settings.steps or default_steps(recipe, n_series, targets.n_marked, classifier)
        # Varied series keep improving on unseen subjects long after the loss has become small.
        simple = not settings.labels_shape_the_loss and targets.variety <= recipe.varied_from
        self.may_stop_early = simple and not settings.steps and not targets.n_marked
        fitting = 2**19 // targets.templates[0].numel()
        self.batch_size = settings.batch_size or max(least_batch, min(affordable, fitting))

        templates = Templates(start.aligner.shape, targets.templates, frozen=reference is not None)
        objective: objectives.Timing | objectives.Paper
        if settings.objective == "paper":
            objective = objectives.Paper(templates, settings.lambda_var, settings.lambda_smooth)
        elif settings.classify:
            objective = objectives.Classification(templates, targets, recipe)
        else:
            objective = objectives.Timing(templates, targets, recipe)
        own_batch = -(-self.batch_size // parallel.n_workers())
        self.trainer = Trainer(
            start.network, objective, targets, start.pool, recipe, steps, own_batch
        )
        if checkpoint:
            self.trainer.load_state_dict(checkpoint.trainer)
        self.trainer.move_to(device, torch.Generator(device))
        start.aligner.to(device)
        self.losses = list(checkpoint.losses) if checkpoint else []

    @property
    def steps(self) -> int:
        """In the whole run, as it is now planned."""
        return int(self.trainer.end.minimum(self.trainer.steps))

    def rounds(self) -> Iterator[int]:
        """Train, pausing after each round with the number of steps done."""
        while (start := int(self.trainer.done)) < self.steps:
            stop = min(start + ROUND_STEPS, self.steps)
            entropy = np.random.SeedSequence([self.seed, start, parallel.rank()])
            self.losses.append(self.trainer.run(stop - start, int(entropy.generate_state(1)[0])))
            if self.may_stop_early:
                self.trainer.wind_down_if_converged(self.losses[-1])
            yield stop

    def finish(self) -> Aligner:
        """The trained aligner, centred and with its templates."""
        aligner = self.start.aligner
        self.trainer.network.bake()
        if self.centred:
            calibration.centre(aligner, self.reader)
        if self.start.clustered:
            calibration.settle_clusters(aligner, self.reader, self.start.clustered)
        calibration.average(aligner, self.reader)
        calibration.learn_likeness(aligner, self.start.targets.examples)
        return aligner

    def history(self) -> dict[str, list]:
        steps = [min(ROUND_STEPS * (index + 1), self.steps) for index in range(len(self.losses))]
        return {"step": steps, "loss": self.losses}

    def checkpoint(self) -> bytes:
        taught, state = Checkpoint.essentials(self.start.targets), self.trainer.state_dict()
        run = self.start.identity, self.seed, self.n_taught, self.losses
        return Checkpoint(*run, taught, state).to_bytes()


def _n_taught(recipe: Recipe, n_drawn: int) -> int:
    """A run that draws more series is taught more of them, or it would only learn them by heart."""
    effort = n_drawn / (recipe.optimisation.steps * recipe.optimisation.batch_size)
    return int(np.clip(effort * recipe.n_taught, recipe.n_taught, recipe.most_taught))


def default_steps(recipe: Recipe, n_series: int, n_marked: int, classifier: bool) -> int:
    steps = recipe.marking.steps if n_marked else recipe.optimisation.steps
    # Two workers see the same number of series in half the steps. Further ones add accuracy.
    steps //= min(2, parallel.n_workers())
    # A classifier soon overfits a small set.
    return int(np.clip(75 * n_series**0.5, 800, steps)) if classifier else steps
