"""The bounded, shuffled sample of a collection that all workers train on."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..aligner import Aligner
from ..data import prepare
from ..data.batching import to_tensor
from ..data.collection import is_held_out
from ..data.units import Limits
from ..kernels import extremes, interpolate
from ..warps import expand, identity
from .reading import BlockReader, RowBlock


class Examples(NamedTuple):
    """Series as the network reads them."""

    series: Tensor
    observed: Tensor
    """1 where `series` holds a real sample, 0 where a gap was filled."""
    classes: Tensor
    """-1 is unlabelled."""
    warps: Tensor
    """The knots that align each series; the identity until they are known."""

    @classmethod
    def from_block(cls, block: RowBlock, aligner: Aligner) -> Examples:
        signal, lengths, classes = map(to_tensor, block[:3])
        series = aligner.network_input(signal, lengths)
        gaps = aligner.driving(prepare.resample(signal, lengths, aligner.shape.length)).isnan()
        warps = identity(aligner.shape.cells + 1, series).expand(len(series), -1)
        return cls(series, (~gaps).float(), classes, warps)

    @classmethod
    def join(cls, parts: Iterable[Examples]) -> Examples:
        return cls(*map(torch.cat, zip(*parts, strict=True)))

    def aligned(self) -> Tensor:
        return interpolate(self.series, expand(self.warps, self.series.shape[2]))

    def take(self, rows: Tensor | slice) -> Examples:
        return Examples(*(part[rows] for part in self))

    def to(self, device: torch.device) -> Examples:
        return Examples(*(part.to(device) for part in self))


class Sampler(NamedTuple):
    """Examples to draw at random."""

    examples: Examples
    cumulative_odds: Tensor

    @classmethod
    def of(cls, examples: Examples, n_marked: int, half_share: int) -> Sampler:
        """Oversample rare classes, and the first `n_marked` examples."""
        odds = (examples.classes + 1).bincount()[examples.classes + 1].double().rsqrt()
        odds[:n_marked] *= max(1, (len(odds) - n_marked) / max(half_share, n_marked))
        cumulative = odds.cumsum(0)
        return cls(examples, (cumulative / cumulative[-1]).float())

    def draw(self, n: int, generator: torch.Generator) -> Examples:
        chance = torch.rand(n, generator=generator, device=self.cumulative_odds.device)
        return self.examples.take(torch.searchsorted(self.cumulative_odds, chance))

    def to(self, device: torch.device) -> Sampler:
        return Sampler(self.examples.to(device), self.cumulative_odds.to(device))


def draw(reader: BlockReader, size: int, seed: int) -> tuple[list[RowBlock], Limits]:
    """About `size` series to train on, with every class; and the limits that they lie within."""
    blocks = list(_trainable(reader, size, seed))
    if not blocks:
        raise ValueError(
            "There is nothing to train on: each series is constant, infinite or missing."
        )
    ranges = [extremes(to_tensor(block.signal)) for block in blocks]
    limits = Limits.around(*map(torch.cat, zip(*ranges, strict=True)))
    within = [~limits.exceeded(*pair).numpy() for pair in ranges]
    return [b.take(keep) for b, keep in zip(blocks, within, strict=True) if keep.any()], limits


def _trainable(reader: BlockReader, size: int, seed: int) -> Iterator[RowBlock]:
    collection, blocks = reader.collection, reader.covering(size)
    share = size / min(len(collection), len(blocks) * collection.block_rows)
    random = np.random.default_rng(seed)
    met: set[int] = set()
    for block in reader.read(blocks):
        usable = (prepare.diagnose(to_tensor(block.signal)) == prepare.OK).numpy()
        usable &= ~is_held_out(block.rows, len(collection))
        keep = usable & (random.random(len(usable)) < share)
        met.update(block.classes[keep].tolist())
        for missed in set(block.classes[usable].tolist()) - met:
            keep[np.argmax(usable & (block.classes == missed))] = True
            met.add(missed)
        if keep.any():
            yield block.take(keep)
