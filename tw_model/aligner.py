"""A trained network with all that it needs to align raw series."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from . import prepare
from .architecture import Architecture
from .network import Network
from .warps import basis, identity


@dataclass(frozen=True)
class Alignment:
    """Everything that one pass finds out, with one row per series."""

    aligned: np.ndarray
    warp: np.ndarray
    predicted: np.ndarray
    """Indices into `classes_`, or -1 where there is nothing to compare."""
    amplitude_distance: np.ndarray
    phase_distance: np.ndarray
    status: np.ndarray
    """Indices into STATUSES."""
    length: np.ndarray


class Aligner(nn.Module):
    """Raw series in, warps and aligned series out, on whichever device it has been moved to."""

    offset: Tensor
    scale: Tensor
    drivers: Tensor
    expansion: Tensor
    templates: Tensor

    def __init__(self, shape: Architecture, n_channels: int, n_classes: int) -> None:
        super().__init__()
        self.shape = shape
        self.network = Network(shape)
        self.register_buffer("offset", torch.zeros(n_channels, 1, dtype=torch.float64))
        self.register_buffer("scale", torch.ones(n_channels, 1, dtype=torch.float64))
        self.register_buffer("drivers", torch.arange(shape.n_channels))
        # Knots to samples. The correction that centres the template is part of this matrix.
        self.register_buffer("expansion", basis(shape.cells, torch.linspace(0, 1, shape.length)))
        templates = torch.zeros(n_classes, n_channels, shape.length, dtype=torch.float64)
        self.register_buffer("templates", templates)

    @property
    def device(self) -> torch.device:
        return self.offset.device

    def standardise(self, signal: Tensor) -> Tensor:
        # In the signal's own precision: a small float64 signal may sit on a huge offset.
        return (signal - self.offset.to(signal.dtype)).div_(self.scale.to(signal.dtype)).float()

    def network_input(self, signal: Tensor, lengths: Tensor) -> Tensor:
        """The driving channels, standardised and at the template's length. Gaps are still NaN."""
        series = self.standardise(prepare.resample(signal, lengths, self.shape.length))
        if self.shape.n_channels < len(self.offset):
            series = series[:, self.drivers]
        return series.clamp_(-prepare.CLIP, prepare.CLIP)

    def knots(self, signal: Tensor, lengths: Tensor) -> list[Tensor]:
        """γ₁…γ_L at the knots, before the template is centred."""
        return self.network(prepare.fill_gaps(self.network_input(signal, lengths))).warps

    def warps(
        self, signal: Tensor, lengths: Tensor, n_last: int = 1
    ) -> tuple[list[Tensor], Tensor]:
        """The warps after each of the last `n_last` blocks, and each series' status."""
        status = prepare.diagnose(signal)
        warps = [knots @ self.expansion for knots in self.knots(signal, lengths)[-n_last:]]
        if status.any():
            for warp in warps:
                warp[status != prepare.OK] = identity(self.shape.length, warp)
        return warps, status

    def forward(self, signal: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The aligned series, their warps and their status."""
        (warp,), status = self.warps(signal, lengths)
        aligned = prepare.sample(signal, lengths, warp, free_ends=self.shape.free_ends)
        if status.any():
            aligned[status >= prepare.ALL_MISSING] = torch.nan
        return aligned, warp, status

    def nearest(self, aligned: Tensor) -> tuple[Tensor, Tensor]:
        """The nearest template to each series over their common samples, and the RMS distance."""
        templates = self.standardise(self.templates).flatten(1)
        series = self.standardise(aligned).flatten(1)
        if len(templates) == 1:
            index = torch.zeros(len(series), dtype=torch.long, device=self.device)
        else:
            # float64, because the expanded square cancels when templates are nearly alike.
            index = _mean_squares(series.double(), templates.double()).argmin(1)
        squares = (series - templates[index]).square_()
        distance = squares.mean(1)
        if distance.isnan().any():
            distance = squares.nanmean(1)
        return index.masked_fill(distance.isnan(), -1), distance.sqrt()

    def describe(self, signal: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
        """The fields of an Alignment."""
        aligned, warp, status = self(signal, lengths)
        phase = (warp - identity(self.shape.length, warp)).square_().mean(1).sqrt()
        return aligned, warp, *self.nearest(aligned), phase, status, lengths


def _mean_squares(series: Tensor, templates: Tensor) -> Tensor:
    """Mean squared differences (series, template) where both are observed; inf where never."""
    if (series.sum() + templates.sum()).isfinite():
        cross = torch.addmm(templates.square().sum(1), series, templates.T, alpha=-2)
        return (cross + series.square().sum(1, keepdim=True)) / series.shape[1]
    seen, known = (~series.isnan()).double(), (~templates.isnan()).double()
    series, templates = series.nan_to_num(0), templates.nan_to_num(0)
    total = series.square() @ known.T - 2 * series @ templates.T + seen @ templates.square().T
    overlap = seen @ known.T
    return (total / overlap).masked_fill(overlap == 0, torch.inf)
