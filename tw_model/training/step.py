"""The state of one training run, and one step of it."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from ..recipe import Recipe
from . import parallel
from .augmentation import BANK_SIZE, Augmenter
from .conditioning import Conditioned
from .examples import Examples, Sampler
from .objectives import Classification, Paper, Timing
from .optimiser import Optimiser
from .teacher import Targets

SAMPLES_PER_THREAD = 2**16


@contextmanager
def _threads_for(samples: int) -> Iterator[None]:
    """Use few threads on a small batch: on a busy machine, more can be ten times slower."""
    available = torch.get_num_threads()
    torch.set_num_threads(max(1, min(available, samples // SAMPLES_PER_THREAD)))
    try:
        yield
    finally:
        torch.set_num_threads(available)


@torch.enable_grad()
def loss_and_gradient(
    network: nn.Module, objective: nn.Module, batch: Examples
) -> tuple[Tensor, Tensor]:
    """The loss and flat gradient of the global batch, of which `batch` is this worker's part."""
    loss = objective(batch, network(batch.series))
    gradients = torch.autograd.grad(loss, list(network.parameters()))
    parts = loss.new_ones(()), loss.detach(), *gradients
    flat = torch.cat([part.flatten() for part in parts]).mul_(len(batch.series))
    parallel.sum_over_workers(flat)
    return flat[1] / flat[0], flat[2:] / flat[0]


class Trainer(nn.Module):
    """All state of a run. A step has fixed shapes and never synchronises with the device."""

    steps: Tensor
    done: Tensor
    end: Tensor
    loss: Tensor

    def __init__(
        self,
        network: Conditioned,
        objective: Timing | Paper,
        targets: Targets,
        pool: Examples,
        recipe: Recipe,
        steps: int,
        batch_size: int,
    ) -> None:
        """Batches of `batch_size`, which is this worker's, are drawn from `pool`."""
        super().__init__()
        self.network, self.objective, self.recipe = network, objective, recipe
        self.batch_size = batch_size
        self.optimiser = Optimiser(network, recipe.optimisation)
        # A batch of twice the usual size has less noise, and so bears longer steps.
        larger = batch_size * parallel.n_workers() / recipe.optimisation.batch_size
        self.top_rate = min(max(larger, 1), 2)
        shape, n_classes = network.network.shape, len(targets.templates)
        longer = max(1, shape.length / recipe.optimisation.long_from)
        self.last_steps = round(recipe.optimisation.last_steps * longer**0.5)
        augmentation = (
            recipe.classification if isinstance(objective, Classification) else recipe
        ).augmentation
        self.augmenter = Augmenter(shape, targets.examples.series, n_classes, augmentation)
        self.taught, self.pool = (
            Sampler.of(examples, targets.n_marked, recipe.marking.half_share)
            for examples in (targets.examples, pool)
        )
        # In the state, so that a run keeps its schedule when it resumes on other workers.
        self.register_buffer("steps", torch.tensor(float(steps)))
        self.register_buffer("done", torch.zeros(()))
        # The step at which the run ends, if that is before `steps`.
        self.register_buffer("end", torch.tensor(torch.inf))
        self.register_buffer("loss", torch.zeros(()), persistent=False)
        self.graph: torch.cuda.CUDAGraph | None = None

    def move_to(self, device: torch.device, generator: torch.Generator) -> None:
        self.to(device)
        self.generator = self.augmenter.generator = generator
        self.taught, self.pool = self.taught.to(device), self.pool.to(device)

    def run(self, n_steps: int, seed: int) -> float:
        """Take steps that depend on nothing but the state and the seed; return their loss."""
        # Collectives stay out of graphs, so several workers launch each kernel themselves.
        if self.loss.is_cuda and parallel.n_workers() == 1 and self.graph is None:
            self._capture()
        self.generator.manual_seed(seed)
        self._survey()
        self.loss.zero_()
        step = self.graph.replay if self.graph else self.step
        with _threads_for(self.batch_size * self.pool.examples.series[0].numel()):
            for _ in range(n_steps):
                step()
        return float(self.loss) / n_steps

    def wind_down_if_converged(self, loss: float) -> None:
        recipe, objective = self.recipe.optimisation, self.objective
        if isinstance(objective, Timing) and objective.samples_off(loss) < recipe.converged:
            self.end.clamp_(max=self.done + self.last_steps)

    @torch.no_grad()
    def _survey(self) -> None:
        """Refresh the augmenter's sample of real warps and residuals."""
        objective, templates = self.objective, self.objective.templates
        handover = self.recipe.classification.taught * self.steps
        if isinstance(objective, Classification) and self.done >= handover:
            objective.pace.fill_(1)
            bank = self.pool.draw(BANK_SIZE, self.generator)
            bank = bank._replace(warps=self.network(bank.series).warps[-1])
        else:
            bank = self.taught.draw(BANK_SIZE, self.generator)
        aligned, weight = templates.warp(bank.series, bank.observed, bank.warps)
        classes = templates.assign(aligned, weight, bank.classes)
        self.augmenter.observe(bank.warps, weight * (aligned - templates.values[classes]), classes)

    def step(self) -> None:
        batch = self.pool.draw(self.batch_size, self.generator)
        if not isinstance(self.objective, Paper):
            batch = self.augmenter(batch, self.objective.templates.values)
        loss, gradient = loss_and_gradient(self.network, self.objective, batch)
        recipe = self.recipe.optimisation
        falling = (1 - self.done / self.steps) / recipe.cool_down
        falling = falling.minimum((self.end - self.done) / self.last_steps)
        self.done += 1
        rising = self.done / self.steps / recipe.warm_up
        rate = self.top_rate * torch.minimum(rising, falling).clamp(max=1)
        self.optimiser.step(gradient, self.done, rate)
        self.loss += loss

    def _capture(self) -> None:
        """Record a step as a CUDA graph: its hundreds of tiny kernels then cost one launch."""
        state = {name: value.clone() for name, value in self.state_dict().items()}
        with torch.cuda.device(self.loss.device):
            stream = torch.cuda.Stream()
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                self.step()
            self.graph = torch.cuda.CUDAGraph()
            self.graph.register_generator_state(self.generator)
            with torch.cuda.graph(self.graph, stream=stream, capture_error_mode="thread_local"):
                self.step()
        self.load_state_dict(state)
