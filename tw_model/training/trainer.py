"""The state of one training run, and one step of it."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from ..settings import Settings
from . import parallel
from .augment import BANK_SIZE, Augmenter, Batch
from .conditioning import Conditioned
from .objectives import DefaultObjective, PaperObjective
from .optimiser import Optimiser
from .pool import Examples
from .recipe import Recipe
from .teacher import Lesson
from .templates import Templates

# Fractions of the run: raising the learning rate, and lowering it to zero.
WARM_UP, COOL_DOWN = 0.03, 0.6

SAMPLES_PER_THREAD = 2**16


@contextmanager
def _threads_for(samples: int) -> Iterator[None]:
    """Threads only wait for each other on a small batch: ten times as long on a busy machine."""
    available = torch.get_num_threads()
    torch.set_num_threads(max(1, min(available, samples // SAMPLES_PER_THREAD)))
    try:
        yield
    finally:
        torch.set_num_threads(available)


@torch.enable_grad()
def loss_and_gradient(
    network: nn.Module, objective: nn.Module, batch: Batch
) -> tuple[Tensor, Tensor]:
    """Those of the global batch, of which `batch` is this worker's part."""
    loss = objective(batch, network(batch.series))
    gradients = torch.autograd.grad(loss, list(network.parameters()))
    flat = torch.cat([loss.detach().view(1), *(gradient.flatten() for gradient in gradients)])
    parallel.sum_over_workers(flat)
    return flat[0], flat[1:]


class Trainer(nn.Module):
    """Its state_dict is a checkpoint. A step has fixed shapes and never waits for the device."""

    done: Tensor

    def __init__(
        self,
        network: Conditioned,
        templates: Templates,
        lesson: Lesson,
        settings: Settings,
        steps: int,
        batch_size: int,
        pool_size: int,
        device: torch.device,
    ) -> None:
        """`batch_size` is this worker's."""
        super().__init__()
        self.network, self.steps, self.batch_size = network, steps, batch_size
        self.recipe = Recipe.following(lesson)
        self.objective = (
            PaperObjective(templates, settings.lambda_var, settings.lambda_smooth)
            if settings.objective == "paper"
            else DefaultObjective(templates, self.recipe)
        )
        self.optimiser = Optimiser(network)
        self.generator = torch.Generator(device)
        self.augmenter = Augmenter(
            network.network.shape, lesson.examples.series, len(templates.values), self.generator
        )
        self.register_buffer("done", torch.zeros(()))
        self.to(device)
        self.taught, self.taught_warps = lesson.examples.to(device), lesson.warps.to(device)
        self.pool = Examples(
            *(part.new_zeros((pool_size, *part.shape[1:])) for part in self.taught)
        )
        self.odds = torch.ones(pool_size, device=device)
        self.loss = torch.zeros((), device=device)
        self.graph: torch.cuda.CUDAGraph | None = None

    def fill(self, examples: Examples) -> None:
        """Make `examples` the pool. Rare classes are drawn more often than their share."""
        examples = examples.take(slice(len(self.odds)))
        for slot, part in zip(self.pool, examples, strict=True):
            slot[: len(part)] = part
        sizes = (examples.classes + 1).bincount()[examples.classes + 1]
        cumulative = sizes.double().rsqrt().cumsum(0)
        self.odds.fill_(1)[: len(sizes)] = cumulative / cumulative[-1]

    def run(self, n_steps: int, seed: int) -> float:
        """Take steps that depend on nothing but the state, pool and seed; return their loss."""
        # Collectives stay out of graphs, so several workers launch each kernel themselves.
        if self.loss.is_cuda and parallel.n_workers() == 1 and self.graph is None:
            self._capture()
        self.generator.manual_seed(seed)
        if isinstance(self.objective, DefaultObjective):
            taught = bool(self.done < self.recipe.taught * self.steps)
            self.objective.pace.fill_(not taught)
            self._survey(taught)
        self.loss.zero_()
        step = self.graph.replay if self.graph else self._step
        with _threads_for(self.batch_size * self.pool.series[0].numel()):
            for _ in range(n_steps):
                step()
        return float(self.loss) / n_steps

    def _draw(self, n: int) -> Examples:
        chance = torch.rand(n, generator=self.generator, device=self.odds.device)
        return self.pool.take(torch.searchsorted(self.odds, chance))

    @torch.no_grad()
    def _survey(self, taught: bool) -> None:
        """Show the augmenter how real series vary, as the teacher or the network aligns them."""
        if taught:
            rows = torch.randint(
                len(self.taught_warps),
                (BANK_SIZE,),
                generator=self.generator,
                device=self.odds.device,
            )
            bank, warps = self.taught.take(rows), self.taught_warps[rows]
        else:
            bank = self._draw(BANK_SIZE)
            warps = self.network(bank.series).warps[-1]
        templates = self.objective.templates
        aligned, weight = templates.warp(bank.series, bank.observed, warps)
        classes = templates.assign(aligned, weight, bank.classes)
        self.augmenter.observe(warps, weight * (aligned - templates.values[classes]), classes)

    def _step(self) -> None:
        real = self._draw(self.batch_size)
        if isinstance(self.objective, DefaultObjective):
            batch = self.augmenter(real, self.objective.templates.values, self.recipe.distortion)
        else:
            batch = Batch(*real, self.batch_size, known=self.taught_warps[:0])
        loss, gradient = loss_and_gradient(self.network, self.objective, batch)
        remaining = 1 - self.done / self.steps
        self.done += 1
        rate = torch.minimum(self.done / self.steps / WARM_UP, remaining / COOL_DOWN).clamp(max=1)
        self.optimiser.step(gradient, self.done, rate)
        self.loss += loss

    def _capture(self) -> None:
        """Record a step as a CUDA graph: its hundreds of tiny kernels then cost one launch."""
        state = {name: value.clone() for name, value in self.state_dict().items()}
        with torch.cuda.device(self.loss.device):
            stream = torch.cuda.Stream()
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                self._step()
            self.graph = torch.cuda.CUDAGraph()
            self.graph.register_generator_state(self.generator)
            with torch.cuda.graph(self.graph, stream=stream, capture_error_mode="thread_local"):
                self._step()
        self.load_state_dict(state)
