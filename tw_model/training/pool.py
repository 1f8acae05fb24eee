"""The bounded, shuffled samples of a collection that training steps draw from."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .. import prepare
from ..aligner import Aligner
from ..batching import to_tensor
from ..collection import is_held_out
from . import parallel
from .blocks import MIN_BLOCKS, Block, BlockReader

POOL_SAMPLES = 2**23


class Examples(NamedTuple):
    """Series as the network reads them."""

    series: Tensor
    observed: Tensor
    """1 where `series` holds a real sample, 0 where a gap was filled."""
    classes: Tensor
    """-1 is unlabelled."""

    @classmethod
    def from_block(cls, block: Block, aligner: Aligner) -> "Examples":
        series = aligner.network_input(to_tensor(block.signal), to_tensor(block.lengths))
        return cls(prepare.fill_gaps(series), (~series.isnan()).float(), to_tensor(block.classes))

    @classmethod
    def join(cls, parts: Iterable["Examples"]) -> "Examples":
        return cls(*map(torch.cat, zip(*parts, strict=True)))

    def take(self, rows: Tensor | slice) -> "Examples":
        return Examples(*(part[rows] for part in self))

    def to(self, device: torch.device) -> "Examples":
        return Examples(*(part.to(device) for part in self))


def capacity(n_series: int, n_channels: int, length: int) -> int:
    return min(n_series, max(64, POOL_SAMPLES // (n_channels * max(length, 64))))


def own_blocks(reader: BlockReader, size: int, turn: int) -> np.ndarray:
    """The blocks of this worker's pool number `turn`. A collection that fits is held whole."""
    if size == len(reader.collection) or len(reader.order) < parallel.n_workers():
        return reader.order
    share = reader.order[parallel.rank() :: parallel.n_workers()]
    count = min(len(share), max(MIN_BLOCKS, size // reader.collection.block_rows))
    return share.take(range(turn * count, (turn + 1) * count), mode="wrap")


def draw(reader: BlockReader, blocks: np.ndarray, size: int, seed: int) -> Iterator[Block]:
    """About `size` trainable series, evenly from `blocks` and with every class that they hold."""
    collection = reader.collection
    share = size / min(len(collection), len(blocks) * collection.block_rows)
    random = np.random.default_rng(seed)
    met: set[int] = set()
    for whole in reader.read(blocks):
        usable = (prepare.diagnose(to_tensor(whole.signal)) == prepare.OK).numpy()
        keep = usable & (random.random(len(usable)) < share)
        keep &= ~is_held_out(whole.rows, len(collection))
        met.update(whole.classes[keep].tolist())
        for missed in set(whole.classes[usable].tolist()) - met:
            keep[np.argmax(usable & (whole.classes == missed))] = True
            met.add(missed)
        if keep.any():
            signal, lengths, classes, rows = (part[keep] for part in whole)
            yield Block(signal[:, :, : lengths.max()], lengths, classes, rows)
