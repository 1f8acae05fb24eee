"""The state of one training run, and one step of it."""

import torch
from torch import Tensor, nn

from . import parallel
from .augment import Augmenter, Batch
from .network import Network
from .objectives import DefaultObjective, Objective, PaperObjective
from .optimiser import Optimiser
from .pool import Examples
from .recipe import TUNE
from .settings import Settings

BANK_SIZE = 256


def loss_and_gradient(
    network: Network, objective: Objective, batch: Batch, progress: Tensor
) -> tuple[Tensor, Tensor]:
    """Those of the global batch, of which `batch` is this worker's part."""
    loss = objective(batch, network(batch.series), progress)
    gradients = torch.autograd.grad(loss, list(network.parameters()))
    flat = torch.cat([loss.detach().view(1), *(gradient.flatten() for gradient in gradients)])
    parallel.sum_over_workers(flat)
    return flat[0], flat[1:]


class Trainer(nn.Module):
    """Its state_dict is a checkpoint. A step has fixed shapes and never waits for the device."""

    def __init__(
        self,
        network: Network,
        settings: Settings,
        seeds: Examples,
        templates: Tensor,
        frozen: bool,
        steps: int,
        batch_size: int,
        capacity: int,
        seed: int,
        device: torch.device,
    ) -> None:
        super().__init__()
        self.network, self.steps, self.batch_size = network, steps, batch_size
        self.generator = torch.Generator(device).manual_seed(seed)
        self.t = TUNE.__class__(**vars(TUNE))
        shared = (
            network.network.shape,
            templates,
            frozen,
            capacity > len(seeds.series) or not seeds.observed.all(),
        )
        self.paper = settings.objective == "paper"
        self.objective = (
            PaperObjective(
                *shared, lambda_var=settings.lambda_var, lambda_smooth=settings.lambda_smooth
            )
            if self.paper
            else DefaultObjective(*shared)
        )
        self.optimiser = Optimiser(network)
        self.register_buffer("done", torch.zeros(()))
        self.to(device)
        augmenter = Augmenter(
            network.network.shape, seeds.to(device), templates.to(device), BANK_SIZE, self.generator
        )
        self.augmenter = [augmenter]
        self.pool = Examples(
            *(part.new_zeros((capacity, *part.shape[1:]), device=device) for part in seeds)
        )
        self.odds = torch.ones(capacity, device=device)
        self.loss = torch.zeros((), device=device)
        self.graph: torch.cuda.CUDAGraph | None = None

    def fill(self, examples: Examples) -> None:
        """Make `examples` the pool. Rare classes are drawn more often than their share."""
        examples = examples.take(slice(len(self.odds)))
        for slot, part in zip(self.pool, examples, strict=True):
            slot[: len(part)] = part
        sizes = (examples.classes + 1).bincount()[examples.classes + 1]
        odds = (sizes**-self.t.balance).cumsum(0)
        self.odds.fill_(1)[: len(odds)] = odds / odds[-1]

    def _draw(self, n: int) -> Examples:
        chance = torch.rand(n, generator=self.generator, device=self.odds.device)
        return self.pool.take(torch.searchsorted(self.odds, chance))

    @torch.no_grad()
    def begin_round(self, seed: int, taught) -> None:
        """Reseed and look at the data afresh, so that a round depends on nothing but a checkpoint."""
        self.generator.manual_seed(seed)
        self.loss.zero_()
        if taught:
            rows = torch.randint(
                len(taught[1]), (BANK_SIZE,), generator=self.generator, device=self.odds.device
            )
            bank, warps = taught[0].take(rows), taught[1][rows]
        else:
            bank = self._draw(BANK_SIZE)
            warps = self.network(bank.series).warps[-1]
        aligned, weight = self.objective.warp(bank.series, bank.observed, warps)
        classes = bank.classes.where(
            bank.classes >= 0, self.objective.distances(aligned, weight).argmin(1)
        )
        templates = self.objective.templates
        self.augmenter[0].observe(
            warps, torch.lerp(templates[classes], aligned, weight), classes, templates
        )

    def _step(self) -> None:
        progress = self.done / self.steps
        real = self._draw(self.batch_size)
        if self.paper:
            batch = Batch(*real, known=real.series[:0, 0])
        else:
            batch = self.augmenter[0](real, self.objective.templates, progress)
        loss, gradient = loss_and_gradient(self.network, self.objective, batch, progress)
        self.done += 1
        rate = torch.minimum(self.done / (0.03 * self.steps), (1 - progress) / 0.6).clamp(max=1)
        self.optimiser.step(gradient, rate)
        self.loss += loss

    def step(self) -> None:
        if self.graph:
            self.graph.replay()
        else:
            self._step()

    def capture(self) -> None:
        """Record a step as a CUDA graph: its hundreds of tiny kernels then cost one launch."""
        state = {name: value.clone() for name, value in self.state_dict().items()}
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            self._step()
        graph = torch.cuda.CUDAGraph()
        graph.register_generator_state(self.generator)
        with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            self._step()
        self.load_state_dict(state)
        self.graph = graph
