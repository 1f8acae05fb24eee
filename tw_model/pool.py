"""The bounded, shuffled sample of a collection that training steps draw from."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from . import prepare
from .aligner import Aligner
from .batching import to_tensor
from .collection import Block, BlockReader, is_held_out


class Examples(NamedTuple):
    """Series as the network reads them."""

    series: Tensor
    observed: Tensor
    """1 where `series` holds a real sample, 0 where a gap was filled."""
    classes: Tensor
    """-1 is unlabelled."""

    def take(self, rows: Tensor | slice) -> "Examples":
        return Examples(*(part[rows] for part in self))

    def to(self, device: torch.device) -> "Examples":
        return Examples(*(part.to(device) for part in self))


def draw(reader: BlockReader, blocks: np.ndarray, capacity: int, seed: int) -> Iterator[Block]:
    """About `capacity` trainable series, evenly from `blocks` and with every class in them."""
    collection = reader.collection
    share = capacity / min(len(collection), len(blocks) * collection.block_rows)
    random = np.random.default_rng(seed)
    met: set[int] = set()
    for block in reader.read(blocks):
        usable = (prepare.diagnose(to_tensor(block.signal)) == prepare.OK).numpy()
        block = Block(*(part[usable] for part in block))
        keep = (random.random(len(block.rows)) < share) & ~is_held_out(block.rows, len(collection))
        for found, row in zip(*np.unique(block.classes, return_index=True), strict=True):
            keep[row] |= found not in met and not keep[block.classes == found].any()
            met.add(found)
        if keep.any():
            signal, *rest = (part[keep] for part in block)
            yield Block(signal[:, :, : rest[0].max()], *rest)


def to_examples(blocks: Iterable[Block], aligner: Aligner) -> Examples | None:
    parts = []
    for block in blocks:
        series = aligner.network_input(to_tensor(block.signal), to_tensor(block.lengths))
        observed = (~series.isnan()).float()
        parts.append((prepare.fill_gaps(series), observed, torch.from_numpy(block.classes)))
    return Examples(*map(torch.cat, zip(*parts, strict=True))) if parts else None
