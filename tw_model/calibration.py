"""After training: centre the template in time, average each class, and note typical distances."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from . import parallel, prepare
from .aligner import Aligner
from .batching import to_tensor
from .collection import BlockReader, is_held_out
from .objectives import class_totals
from .warps import basis, identity, invert

# More series than this would change the averages too little to be worth reading.
MAX_AVERAGED = 2**18
MAX_BASELINE = 2**14


def _share(reader: BlockReader, device: torch.device) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    blocks = reader.covering(MAX_AVERAGED)[parallel.rank() :: parallel.n_workers()]
    for block in reader.read(blocks):
        signal, lengths, classes = (to_tensor(part, device) for part in block[:3])
        yield signal, lengths, classes


def retime(aligner: Aligner, mean_knots: Tensor, wanted: Tensor) -> None:
    """Compose every warp with the one fixed warp that turns their mean into `wanted`."""
    times = invert(mean_knots[None].double(), wanted[None].double())[0]
    if not aligner.shape.free_ends:
        times[0], times[-1] = 0, 1
    aligner.expansion.copy_(basis(aligner.shape.cells, times))


def total_knots(aligner: Aligner, signal: Tensor, lengths: Tensor) -> Tensor:
    """The sum of the alignable series' warps at the knots, followed by their number."""
    usable = prepare.diagnose(signal) == prepare.OK
    series = prepare.fill_gaps(aligner.network_input(signal, lengths))
    knots = aligner.network(series).warps[-1][usable].double()
    return torch.cat([knots.sum(0), usable.sum()[None]])


@torch.no_grad()
def centre(aligner: Aligner, reader: BlockReader) -> None:
    """Make the mean warp the identity, so that features stand at their mean times."""
    total = aligner.offset.new_zeros(aligner.shape.cells + 2)
    for signal, lengths, _ in _share(reader, aligner.device):
        total += total_knots(aligner, signal, lengths)
    parallel.sum_over_workers(total)
    retime(aligner, total[:-1] / total[-1], identity(aligner.shape.length, total))


@torch.no_grad()
def average(aligner: Aligner, reader: BlockReader) -> None:
    """Set the templates to each class's plain mean; without labels, to each cluster's."""
    n_classes = len(aligner.templates)
    totals = aligner.templates.new_zeros(2, *aligner.templates.shape)
    for signal, lengths, classes in _share(reader, aligner.device):
        aligned, _, status = aligner(signal, lengths)
        if not reader.labels:
            classes = aligner.nearest(aligned)[0]
        classes = classes.where(status == prepare.OK, -1)
        values = (aligned - aligner.offset).nan_to_num(0)
        totals += class_totals(values, (~aligned.isnan()).double(), classes, n_classes)
    sums, counts = parallel.sum_over_workers(totals)
    aligner.templates.copy_(sums / counts + aligner.offset)


@torch.no_grad()
def baseline(aligner: Aligner, reader: BlockReader) -> dict[str, list[float]]:
    """Percentiles of both distances on held-out series, or on all where none are."""
    parts = []
    for block in reader.read(reader.covering(MAX_BASELINE, min_blocks=16)):
        signal, lengths = (to_tensor(part, aligner.device) for part in block[:2])
        _, _, _, amplitude, phase, status, _ = (
            p.cpu().numpy() for p in aligner.describe(signal, lengths)
        )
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
