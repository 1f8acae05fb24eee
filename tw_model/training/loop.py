"""The one training loop: for the estimator, one process or many, on the CPU or CUDA."""

import copy
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from .. import persistence, prepare
from ..aligner import Aligner
from ..architecture import Architecture
from ..settings import MAX_TEMPLATE_LENGTH, Settings
from . import calibration, parallel, pool, teacher
from .blocks import Block, BlockReader
from .conditioning import Conditioned
from .pool import Examples
from .templates import Templates
from .trainer import Trainer

ROUND_STEPS = 50
MAX_STEPS = 2_500
N_POOLS = 4
N_SEEDS = 2_048


class Training:
    """Sets a run up from a sample that all workers share; `rounds` then carries it out."""

    def __init__(
        self,
        reader: BlockReader,
        settings: Settings,
        reference: Tensor | None,
        seed: int,
        device: torch.device,
    ) -> None:
        """`reference` is (1, channel, time)."""
        self.reader, self.seed, self.centred = reader, seed, reference is None
        n_series, n_channels = (
            len(reader.collection),
            reader.collection.read(slice(0, 1))[0].shape[1],
        )
        typical = reader.collection.median_length if reference is None else reference.shape[2]
        length = settings.template_length or min(typical, MAX_TEMPLATE_LENGTH)
        self.pool_size = pool.capacity(n_series, n_channels, length)
        blocks = list(pool.draw(reader, reader.covering(0), min(N_SEEDS, self.pool_size), seed))
        if length == 1:
            raise ValueError("There is nothing to train on: series of one sample (n_features = 1).")
        if not blocks:
            raise ValueError(
                "There is nothing to train on: each series is constant, infinite or missing."
            )
        n_classes = len(reader.labels) or settings.n_clusters or 1
        self.aligner = _new_aligner(blocks, settings, length, n_classes)
        # Pools are prepared on the CPU, whichever device trains.
        self.preparer = copy.deepcopy(self.aligner)

        generator = torch.Generator().manual_seed(seed)
        self.n_templates = n_classes if reference is None else 1
        seeds = self._examples(blocks)
        self.seeds = seeds = seeds.take(torch.randperm(len(seeds.series), generator=generator))
        self.clustered = self.n_templates > 1 and not reader.labels
        if self.clustered:
            self.seeds = teacher.cluster(seeds, n_classes, seed)
        if reference is not None:
            reference = _standardise_reference(reference, self.aligner)
        lesson = teacher.teach(self.seeds, self.aligner.shape, self.n_templates, reference)

        # A small labelled set is learned sooner; beyond a thousand series, more no longer helps.
        needed = (
            np.clip(75 * n_series**0.5, 800, MAX_STEPS) if len(reader.labels) > 1 else MAX_STEPS
        )
        self.steps = settings.steps or int(needed)
        # A GPU takes thousands of series in the time that it takes a few.
        affordable = (
            min(n_series // 16, 2**19 // (n_channels * length)) if device.type == "cuda" else 0
        )
        self.batch_size = settings.batch_size or max(32, 16 * parallel.n_workers(), affordable)
        self.trainer = Trainer(
            Conditioned(self.aligner.network, seeds.series, lesson, generator),
            Templates(self.aligner.shape, lesson.templates, frozen=reference is not None),
            lesson,
            settings,
            self.steps,
            -(-self.batch_size // parallel.n_workers()),
            self.pool_size + self.clustered * len(self.seeds.series),
            device,
        )
        self.aligner.to(device)
        self.losses: list[float] = []

    def rounds(self) -> Iterator[int]:
        """Train, pausing after each round with the number of steps done."""
        starts = range(int(self.trainer.done), self.steps, ROUND_STEPS)
        n_pools = N_POOLS if self.pool_size < len(self.reader.collection) else 1
        turns = [start * n_pools // self.steps for start in starts]
        with ThreadPoolExecutor(1) as background:
            # The next pool is read while this one trains.
            loading = {turn: background.submit(self._load_pool, turn) for turn in turns[:1]}
            for start, turn in zip(starts, turns, strict=True):
                if turn in loading:
                    self.trainer.fill(loading.pop(turn).result())
                    if later := next((other for other in turns if other > turn), None):
                        loading[later] = background.submit(self._load_pool, later)
                stop = min(start + ROUND_STEPS, self.steps)
                entropy = np.random.SeedSequence([self.seed, start, parallel.rank()])
                self.losses.append(
                    self.trainer.run(stop - start, int(entropy.generate_state(1)[0]))
                )
                yield stop

    def finish(self) -> Aligner:
        """The trained aligner, centred and with its templates."""
        aligner = self.aligner
        self.trainer.network.bake()
        if self.centred:
            calibration.centre(aligner, self.reader)
        if self.clustered:
            calibration.settle_clusters(
                aligner, self.reader, self.trainer.objective.templates.values
            )
        calibration.average(aligner, self.reader)
        return aligner

    def history(self) -> dict[str, list]:
        steps = [min(ROUND_STEPS * (index + 1), self.steps) for index in range(len(self.losses))]
        return {"step": steps, "loss": self.losses}

    def checkpoint(self) -> bytes:
        losses = torch.tensor(self.losses, dtype=torch.float64)
        return persistence.serialise({**self.trainer.state_dict(), "losses": losses})

    def restore(self, checkpoint: bytes) -> None:
        state = safetensors.torch.load(checkpoint)
        self.losses = state.pop("losses").tolist()
        self.trainer.load_state_dict(state)

    def _examples(self, blocks: list[Block]) -> Examples:
        examples = Examples.join(Examples.from_block(block, self.preparer) for block in blocks)
        if self.n_templates == 1:
            examples.classes.zero_()
        return examples

    def _load_pool(self, turn: int) -> Examples:
        chosen = pool.own_blocks(self.reader, self.pool_size, turn)
        blocks = list(pool.draw(self.reader, chosen, self.pool_size, self.seed + turn))
        if not blocks:
            return self.seeds
        # The clustered series keep their labels, and hold the templates apart for the rest.
        return Examples.join([self.seeds] * self.clustered + [self._examples(blocks)])


def _new_aligner(blocks: list[Block], settings: Settings, length: int, n_classes: int) -> Aligner:
    n_channels = blocks[0].signal.shape[1]
    drivers = sorted(set(settings.channels or range(n_channels)))
    if drivers[0] < 0 or drivers[-1] >= n_channels:
        raise ValueError(
            f"channels={settings.channels}, but there are channels 0 to {n_channels - 1}."
        )
    aligner = Aligner(
        Architecture.for_series(len(drivers), length, settings.free_ends), n_channels, n_classes
    )
    aligner.drivers.copy_(torch.tensor(drivers))
    aligner.offset, aligner.scale = prepare.channel_units([block.signal for block in blocks])
    return aligner


def _standardise_reference(reference: Tensor, aligner: Aligner) -> Tensor:
    if reference.shape[1] != len(aligner.scale):
        raise ValueError(
            f"The reference has {reference.shape[1]} channels, and the series {len(aligner.scale)}."
        )
    return prepare.fill_gaps(aligner.network_input(reference, torch.tensor([reference.shape[2]])))
