"""Everything that a run starts from. One worker makes it, so that all start from one state."""

import hashlib
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..aligner import Aligner
from ..data import prepare
from ..data.batching import to_tensor
from ..data.marks import Marks
from ..data.series import Series
from ..data.units import channel_units
from ..network.architecture import Architecture
from ..recipe import Recipe
from ..settings import MAX_TEMPLATE_LENGTH, Settings
from . import shapes, teacher
from .checkpoint import Checkpoint
from .conditioning import Conditioned
from .examples import Examples, draw
from .reading import BlockReader, RowBlock

# Values in the series that batches are drawn from, and in those that the teacher registers.
POOL_SAMPLES, TAUGHT_SAMPLES = 2**23, 2**22
FEWEST_TAUGHT, TAUGHT_PER_CLASS = 64, 16


@dataclass(frozen=True)
class Start:
    aligner: Aligner
    network: Conditioned
    targets: teacher.Targets
    pool: Examples
    """What batches are drawn from."""
    clustered: list[RowBlock]
    """With `n_clusters`, some raw series and their clusters."""
    identity: str
    """A hash of the data, the seed and the settings."""


def prepare_start(
    reader: BlockReader,
    settings: Settings,
    recipe: Recipe,
    reference: Tensor | None,
    marks: Marks | None,
    seed: int,
    n_wanted: int,
    checkpoint: Checkpoint | None,
) -> Start:
    """The teacher registers up to `n_wanted` series, unless a checkpoint holds their warps."""
    collection = reader.collection
    n_channels = collection.read(slice(0, 1))[0].shape[1]
    typical = collection.median_length if reference is None else reference.shape[2]
    length = settings.template_length or min(typical, MAX_TEMPLATE_LENGTH)
    if length == 1:
        raise ValueError("There is nothing to train on: series of one sample (n_features = 1).")
    values = n_channels * max(length, 64)
    n_taught = int(np.clip(TAUGHT_SAMPLES // values, FEWEST_TAUGHT, n_wanted))
    blocks, limits = draw(reader, max(n_taught, POOL_SAMPLES // values), seed)
    arrays = [part for block in blocks for part in block]
    arrays += [marks.rows, marks.positions] if marks else []
    arrays += [] if reference is None else [reference.numpy()]
    identity = _identity(arrays, len(collection), replace(settings, device="auto"), recipe, seed)
    if checkpoint and checkpoint.identity != identity:
        raise ValueError("The checkpoint is of a run with other data, settings or another seed.")

    n_classes = len(reader.labels) or settings.n_clusters or 1
    aligner = _new_aligner(blocks, settings, length, n_classes)
    aligner.limits.copy_(torch.stack(limits))
    generator = torch.Generator().manual_seed(seed)
    pool = Examples.join(Examples.from_block(block, aligner) for block in blocks)
    order = torch.randperm(len(pool.series), generator=generator)
    pool, clustered = pool.take(order), []
    if reference is not None:
        pool.classes.zero_()
        reference = _network_reference(reference, aligner)
    elif n_classes == 1:
        pool.classes.zero_()
    elif settings.n_clusters:
        pool.classes.copy_(shapes.cluster(pool.series, n_classes, seed))
        clustered = _relabelled(blocks, pool.classes[order.argsort()].numpy())

    blind = bool(reader.labels) and reference is None and not settings.labels_shape_the_loss
    marked = None
    if marks and not settings.labels_shape_the_loss and not clustered:
        marked = _marked_examples(marks, aligner, min(n_taught, recipe.n_taught), generator)
    if marked:
        rows = np.concatenate([block.rows for block in blocks])[order]
        unmarked = pool.take(torch.from_numpy(~np.isin(rows, marked.rows))).take(slice(n_taught))
        taught = Examples.join([marked.examples, unmarked])
    else:
        taught = _to_teach(pool, n_taught, unlabelled_too=blind)

    if checkpoint:
        targets = checkpoint.targets(taught)
    elif marked:
        targets = teacher.teach_marked(taught, marked.fractions, aligner, recipe, reference)
    elif blind:
        targets = teacher.teach_blind(taught, aligner, recipe)
    else:
        targets = teacher.teach(taught, aligner, recipe, reference, n_classes)

    if not settings.labels_shape_the_loss:
        pool = targets.examples
        if targets.variety > recipe.varied_from:
            aligner.rebuild(aligner.shape.widened())
        elif len(targets.templates) == 1:
            aligner.rebuild(aligner.shape.narrowed())
    # Scale the outputs to the data's warps, or the optimiser's noise would move aligned series.
    reach = min(recipe.optimisation.reach, targets.movement / 4)
    network = Conditioned(aligner.network, taught.series, targets.templates, reach, generator)
    return Start(aligner, network, targets, pool, clustered, identity)


def _identity(arrays: list[np.ndarray], *choices: object) -> str:
    digest = hashlib.sha256(repr(choices).encode())
    for array in arrays:
        digest.update(array.tobytes())
    return digest.hexdigest()


def _new_aligner(
    blocks: list[RowBlock], settings: Settings, length: int, n_classes: int
) -> Aligner:
    n_channels = blocks[0].signal.shape[1]
    drivers = sorted(set(settings.channels or range(n_channels)))
    if drivers[0] < 0 or drivers[-1] >= n_channels:
        raise ValueError(
            f"channels={settings.channels}, but there are channels 0 to {n_channels - 1}."
        )
    shape = Architecture.for_series(len(drivers), length, settings.free_ends)
    # A classifier must see heights and baselines, which may be what tells classes apart.
    shape = replace(shape, normalised=not settings.labels_shape_the_loss)
    aligner = Aligner(shape, n_channels, n_classes, settings.max_shift)
    aligner.drivers.copy_(torch.tensor(drivers))
    aligner.offset, aligner.scale = channel_units([block.signal for block in blocks])
    spreads = [prepare.spread(aligner.driving(to_tensor(block.signal))) for block in blocks]
    aligner.balance.copy_(prepare.channel_balance(torch.cat(spreads)))
    return aligner


def _network_reference(reference: Tensor, aligner: Aligner) -> Tensor:
    if reference.shape[1] != len(aligner.scale):
        raise ValueError(
            f"The reference has {reference.shape[1]} channels, and the series {len(aligner.scale)}."
        )
    return aligner.network_input(reference, torch.tensor([reference.shape[2]]))


class _Marked(NamedTuple):
    examples: Examples
    rows: np.ndarray
    fractions: Tensor


def _marked_examples(
    marks: Marks, aligner: Aligner, most: int, generator: torch.Generator
) -> _Marked | None:
    marks = marks.take(torch.randperm(len(marks.rows), generator=generator)[:most].numpy())
    signal = Series.parse(marks.series).padded(slice(None))
    block = RowBlock(signal, marks.last_samples[:, 0] + 1, np.zeros(len(signal), int), marks.rows)
    usable = (aligner.status(to_tensor(signal)) == prepare.OK).numpy()
    if not usable.any():
        return None
    fractions = torch.from_numpy(marks.fractions[usable]).float()
    examples = Examples.from_block(block.take(usable), aligner)
    return _Marked(examples, marks.rows[usable], fractions[:, fractions.isfinite().any(0)])


def _to_teach(pool: Examples, n: int, *, unlabelled_too: bool) -> Examples:
    """The first `n` series, and the first few of each class."""
    eligible = (pool.classes >= 0) | unlabelled_too
    chosen = eligible & (eligible.cumsum(0) <= n)
    classes = pool.classes[eligible].unique()
    for k in classes:
        share = max(1, min(TAUGHT_PER_CLASS, n // len(classes)))
        chosen[(pool.classes == k).nonzero()[:share, 0]] = True
    return pool.take(chosen)


def _relabelled(blocks: list[RowBlock], classes: np.ndarray) -> list[RowBlock]:
    ends = np.cumsum([len(block.rows) for block in blocks])
    return [
        block._replace(classes=part).take(part >= 0)
        for block, part in zip(blocks, np.split(classes, ends[:-1]), strict=True)
        if (part >= 0).any()
    ]
