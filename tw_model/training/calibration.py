"""After training: set the template's time axis, average each class, and note typical distances."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from ..aligner import Aligner
from ..data import prepare
from ..data.batching import to_tensor
from ..data.collection import is_held_out
from ..kernels import interpolate, normalise
from ..recipe import Fit
from ..warps import basis, expand, identity, invert, limit
from . import parallel
from .examples import Examples
from .reading import BlockReader, RowBlock
from .templates import class_totals

# More series than this would change the averages too little to be worth reading.
MAX_AVERAGED = 2**18
MAX_BASELINE = 2**14


def _share(reader: BlockReader, device: torch.device) -> Iterator[list[Tensor]]:
    """This worker's part of the averaged series: signal, lengths and classes."""
    blocks = reader.covering(MAX_AVERAGED)[parallel.rank() :: parallel.n_workers()]
    for block in reader.read_joined(blocks):
        yield [to_tensor(part, device) for part in block[:3]]


def retime(aligner: Aligner, mean_knots: Tensor, wanted: Tensor) -> Tensor:
    """Compose every warp with the one fixed warp that turns their mean into `wanted`; return it."""
    knots = identity(aligner.shape.cells + 1, aligner.expansion)
    before = (knots @ aligner.expansion).double()
    times = invert(mean_knots[None], wanted[None])
    if not aligner.shape.free_ends:
        times[0, 0], times[0, -1] = 0, 1
    aligner.expansion.copy_(basis(aligner.shape.cells, times[0]))
    moved = invert(before[None], times)
    for curves in aligner.templates, aligner.likeness.means, aligner.likeness.variances:
        at = expand(moved, curves.shape[2]).to(curves.dtype)
        curves.copy_(interpolate(curves, at.expand(len(curves), -1)))
    return moved


@torch.no_grad()
def centre(aligner: Aligner, reader: BlockReader) -> None:
    """Make the mean warp the identity, so that features stand at their mean times."""
    total = aligner.offset.new_zeros(aligner.shape.cells + 2)
    for signal, lengths, _ in _share(reader, aligner.device):
        knots = aligner.knots(signal, lengths)[-1][aligner.status(signal) == prepare.OK]
        total[:-1] += knots.double().sum(0)
        total[-1] += len(knots)
    parallel.sum_over_workers(total)
    retime(aligner, total[:-1] / total[-1], identity(aligner.shape.length, total))


@torch.no_grad()
def average(aligner: Aligner, reader: BlockReader) -> None:
    """Set each template to the plain mean of its class, or else of the series nearest to it."""
    totals = aligner.templates.new_zeros(2, *aligner.templates.shape)
    for signal, lengths, classes in _share(reader, aligner.device):
        totals += _totals(aligner, signal, lengths, classes if reader.labels else None)
    sums, counts = parallel.sum_over_workers(totals)
    aligner.templates.copy_(sums / counts + aligner.offset)


def _totals(aligner: Aligner, signal: Tensor, lengths: Tensor, classes: Tensor | None) -> Tensor:
    aligned, _, status = aligner(signal, lengths)
    classes = aligner.nearest(aligned)[0] if classes is None else classes
    usable = status == prepare.OK
    values = aligned[usable] - aligner.offset
    observed = (~values.isnan()).double()
    return class_totals(values.nan_to_num(0), observed, classes[usable], len(aligner.templates))


@torch.no_grad()
def settle_clusters(aligner: Aligner, reader: BlockReader, clustered: list[RowBlock]) -> None:
    """Start from the means of the `clustered` series, and take two steps of k-means."""
    totals = aligner.templates.new_zeros(2, *aligner.templates.shape)
    for block in clustered:
        totals += _totals(aligner, *(to_tensor(part, aligner.device) for part in block[:3]))
    aligner.templates.copy_(totals[0] / totals[1] + aligner.offset)
    for _ in range(2):
        average(aligner, reader)


@torch.no_grad()
def learn_likeness(aligner: Aligner, examples: Examples) -> None:
    """From the taught series, as the finished model aligns them."""
    series, _, shapes, _ = examples.to(aligner.device)
    knots = torch.cat([aligner.network(part).warps[-1] for part in series.split(256)])
    aligned = interpolate(series, limit(knots @ aligner.expansion, aligner.max_shift))
    if not aligner.shape.normalised:
        aligned *= (aligner.scale[aligner.drivers] / aligner.balance).float()
    aligner.likeness.learn(normalise(aligned), shapes)


@torch.no_grad()
def baseline(aligner: Aligner, reader: BlockReader, recipe: Fit) -> dict[str, list[float]]:
    """Percentiles of both distances on held-out series, or on all where none are held out.

    The same series set the fences within which later ones fit.
    """
    parts = []
    for block in reader.read_joined(reader.covering(MAX_BASELINE, min_blocks=16)):
        aligned, warp, status = aligner(*(to_tensor(part, aligner.device) for part in block[:2]))
        scores = aligner.scores(aligned, warp)[1].cpu().numpy()
        unseen = is_held_out(block.rows, len(reader.collection))
        usable = (status.cpu().numpy() == prepare.OK) & np.isfinite(scores).all(1)
        parts.append(np.column_stack([scores, unseen])[usable])
    table = np.concatenate(parts)
    amplitude, phase, outline, _ = table[table[:, -1] == table[:, -1].max()].T
    # Heights and baselines may differ at will, and a shift of one sample is never a misfit.
    aligner.fences[1] = max(_fence(phase, recipe.phase_margin), 1 / aligner.shape.length)
    aligner.fences[2] = max(_fence(outline, recipe.outline_margin), recipe.least_outline)
    return {
        name: np.percentile(values, np.arange(101)).tolist()
        for name, values in (("amplitude_distance", amplitude), ("phase_distance", phase))
    }


def _fence(scores: np.ndarray, margin: float) -> float:
    median, high = np.percentile(scores, [50, 90])
    return float(high + margin * (high - median))
