"""After training: set the template's time axis, average each class, and note typical distances."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from .. import prepare
from ..aligner import Aligner
from ..batching import to_tensor
from ..collection import is_held_out
from ..warps import basis, identity, interpolate, invert
from . import parallel
from .blocks import BlockReader
from .templates import class_totals

# More series than this would change the averages too little to be worth reading.
MAX_AVERAGED = 2**18
MAX_BASELINE = 2**14


def _share(reader: BlockReader, device: torch.device) -> Iterator[list[Tensor]]:
    """This worker's part of the averaged series: signal, lengths and classes."""
    blocks = reader.covering(MAX_AVERAGED)[parallel.rank() :: parallel.n_workers()]
    for block in reader.read(blocks):
        yield [to_tensor(part, device) for part in block[:3]]


def retime(aligner: Aligner, mean_knots: Tensor, wanted: Tensor) -> None:
    """Compose every warp with the one fixed warp that turns their mean into `wanted`."""
    knots = identity(aligner.shape.cells + 1, aligner.expansion)
    before = (knots @ aligner.expansion).double()
    times = invert(mean_knots[None], wanted[None])
    if not aligner.shape.free_ends:
        times[0, 0], times[0, -1] = 0, 1
    aligner.expansion.copy_(basis(aligner.shape.cells, times[0]))
    moved = invert(before[None], times).expand(len(aligner.templates), -1)
    aligner.templates.copy_(interpolate(aligner.templates, moved))


@torch.no_grad()
def centre(aligner: Aligner, reader: BlockReader) -> None:
    """Make the mean warp the identity, so that features stand at their mean times."""
    total = aligner.offset.new_zeros(aligner.shape.cells + 2)
    for signal, lengths, _ in _share(reader, aligner.device):
        knots = aligner.knots(signal, lengths)[-1][prepare.diagnose(signal) == prepare.OK]
        total[:-1] += knots.double().sum(0)
        total[-1] += len(knots)
    parallel.sum_over_workers(total)
    retime(aligner, total[:-1] / total[-1], identity(aligner.shape.length, total))


@torch.no_grad()
def average(aligner: Aligner, reader: BlockReader) -> None:
    """Set each template to the plain mean of its class, or else of the series nearest to it."""
    totals = aligner.templates.new_zeros(2, *aligner.templates.shape)
    for signal, lengths, classes in _share(reader, aligner.device):
        aligned, _, status = aligner(signal, lengths)
        if not reader.labels:
            classes = aligner.nearest(aligned)[0]
        usable = status == prepare.OK
        values = aligned[usable] - aligner.offset
        observed = (~values.isnan()).double()
        totals += class_totals(
            values.nan_to_num(0), observed, classes[usable], len(aligner.templates)
        )
    sums, counts = parallel.sum_over_workers(totals)
    aligner.templates.copy_(sums / counts + aligner.offset)


@torch.no_grad()
def settle_clusters(aligner: Aligner, reader: BlockReader, learned: Tensor) -> None:
    """Start from the templates of training, and take two steps of k-means on the aligned series."""
    drivers = aligner.drivers
    aligner.templates.fill_(torch.nan)
    aligner.templates[:, drivers] = learned * aligner.scale[drivers] + aligner.offset[drivers]
    for _ in range(2):
        average(aligner, reader)


@torch.no_grad()
def baseline(aligner: Aligner, reader: BlockReader) -> dict[str, list[float]]:
    """Percentiles of both distances on held-out series, or on all where none are held out."""
    parts = []
    for block in reader.read(reader.covering(MAX_BASELINE, min_blocks=16)):
        results = aligner.describe(*(to_tensor(part, aligner.device) for part in block[:2]))
        amplitude, phase, status = (result.cpu().numpy() for result in results[3:6])
        unseen = is_held_out(block.rows, len(reader.collection))
        parts.append(
            np.stack([amplitude, phase, unseen])[:, (status == prepare.OK) & np.isfinite(amplitude)]
        )
    amplitude, phase, unseen = np.concatenate(parts, axis=1)
    chosen = unseen == unseen.max()
    return {
        name: np.percentile(values[chosen], np.arange(101)).tolist()
        for name, values in (("amplitude_distance", amplitude), ("phase_distance", phase))
    }
