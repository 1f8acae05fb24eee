"""The one training loop: for the estimator, one process or many, on the CPU or CUDA."""

import copy
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from . import parallel, prepare, seeding
from .aligner import Aligner
from .collection import Block, BlockReader
from .architecture import Architecture
from .conditioning import Conditioned
from .pool import Examples, draw, to_examples
from .recipe import TUNE
from .registration import register
from .settings import Settings
from .trainer import Trainer

ROUND_STEPS = 50
CHECKPOINT_ROUNDS = 5
POOL_SAMPLES = 2**23
POOL_BLOCKS = 64
N_POOLS = 4
N_SEEDS = 2048


class Training:
    """Sets a run up from a sample that all workers share; `rounds` then carries it out."""

    def __init__(
        self,
        reader: BlockReader,
        settings: Settings,
        reference: np.ndarray | None,
        seed: int,
        device: torch.device,
    ) -> None:
        self.reader, self.seed = reader, seed
        collection = reader.collection
        length = settings.template_length or (
            collection.median_length if reference is None else reference.shape[1]
        )
        n_channels = collection.read(slice(0, 1))[0].shape[1]
        self.capacity = min(
            len(collection), max(256, POOL_SAMPLES // (n_channels * max(length, 64)))
        )
        blocks = list(draw(reader, reader.covering(0), min(N_SEEDS, self.capacity), seed))
        if not blocks or length < 2:
            raise ValueError(
                "There is nothing to train on: every series is constant, infinite, missing or "
                "has only one sample (n_features = 1)."
            )
        drivers = sorted(set(settings.channels or range(n_channels)))
        if drivers[0] < 0 or drivers[-1] >= n_channels:
            raise ValueError(
                f"channels={settings.channels}, but there are channels 0 to {n_channels - 1}."
            )
        n_classes = len(reader.labels) or settings.n_clusters or 1
        shape = Architecture.for_series(len(drivers), length, settings.free_ends)
        aligner = Aligner(shape, n_channels, n_classes)
        aligner.drivers.copy_(torch.tensor(drivers))
        aligner.offset, aligner.scale = prepare.channel_units([block.signal for block in blocks])
        self.preparer = copy.deepcopy(aligner)
        seeds = to_examples(blocks, aligner)
        assert seeds
        seeds = seeds.take(
            torch.from_numpy(np.random.default_rng(seed).permutation(len(seeds.series)))
        )
        self.clustered = None
        if reference is not None:
            raw = torch.from_numpy(reference)[None]
            templates = prepare.fill_gaps(aligner.network_input(raw, torch.tensor([raw.shape[2]])))
            seeds.classes.zero_()
        else:
            if not reader.labels:
                seeds.classes.zero_()
                if n_classes > 1:
                    seeds = seeds.take(slice(max(seeding.MAX_CLUSTERED, 2 * n_classes)))
                    seeds.classes.copy_(seeding.find_clusters(seeds.series, n_classes, seed))
                    self.clustered = seeds
            templates = seeding.exemplars(seeds, n_classes)
        self.seeds = seeds
        self.taught = seeds.take(seeding.few_of_each(seeds.classes, 256))
        self.teacher, templates = register(
            self.taught.series,
            self.taught.classes,
            templates,
            shape.cells,
            free_ends=shape.free_ends,
            frozen=reference is not None,
        )
        self.taught, self.teacher = self.taught.to(device), self.teacher.to(device)
        self.single = len(templates) == 1
        network = Conditioned(aligner.network, seeds.series, torch.Generator().manual_seed(seed))
        self.aligner = aligner.to(device)
        self.steps = settings.steps or TUNE.steps
        batch_size = -(-(settings.batch_size or TUNE.batch) // parallel.n_workers())
        self.trainer = Trainer(
            network,
            settings,
            seeds,
            templates,
            reference is not None,
            self.steps,
            batch_size,
            self.capacity,
            seed,
            device,
        )
        self.history: list[float] = []

    def _load_pool(self, index: int) -> Examples:
        """This worker's share of the blocks; a collection that fits is simply held whole."""
        order, workers = self.reader.order, parallel.n_workers()
        if self.capacity < len(self.reader.collection) and len(order) >= workers:
            share = order[parallel.rank() :: workers]
            count = min(
                len(share), max(POOL_BLOCKS, self.capacity // self.reader.collection.block_rows)
            )
            order = share.take(range(index * count, (index + 1) * count), mode="wrap")
        pool = (
            to_examples(draw(self.reader, order, self.capacity, self.seed + index), self.preparer)
            or self.seeds
        )
        if self.single:
            pool.classes.zero_()
        return self.clustered or pool

    def rounds(self) -> Iterator[int]:
        """Train, pausing after each round with the number of steps done."""
        trainer = self.trainer
        n_pools = N_POOLS if self.capacity < len(self.reader.collection) else 1
        start = int(trainer.done)
        loaded = -1
        with ThreadPoolExecutor(1) as background:
            upcoming = background.submit(self._load_pool, start * n_pools // self.steps)
            for first in range(start, self.steps, ROUND_STEPS):
                if (index := first * n_pools // self.steps) != loaded:
                    trainer.fill(upcoming.result())
                    loaded = index
                    if index + 1 < n_pools:
                        upcoming = background.submit(self._load_pool, index + 1)
                if trainer.odds.is_cuda and parallel.n_workers() == 1 and not trainer.graph:
                    trainer.capture()
                entropy = np.random.SeedSequence([self.seed, first, parallel.rank()])
                trainer.begin_round(
                    int(entropy.generate_state(1)[0]),
                    (self.taught, self.teacher) if first < TUNE.warm * self.steps else None,
                )
                last = min(first + ROUND_STEPS, self.steps)
                for _ in range(first, last):
                    trainer.step()
                self.history.append(trainer.loss / (last - first))
                yield last

    def checkpoint(self) -> bytes:
        state = {**self.trainer.state_dict(), "history": torch.tensor(self.history)}
        return safetensors.torch.save(state)

    def restore(self, checkpoint: bytes) -> None:
        state = safetensors.torch.load(checkpoint)
        self.history = state.pop("history").tolist()
        self.trainer.load_state_dict(state)
