"""A trained network with all that it needs to align raw series."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from .data import prepare
from .data.units import Limits
from .kernels import linear, normalise
from .likeness import Likeness
from .network.architecture import Architecture
from .network.blocks import Network
from .warps import basis, compose, identity, limit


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
    fits: np.ndarray
    """Whether the series is like those of training, so that its warp can be trusted."""


class Aligner(nn.Module):
    """Raw series in, warps and aligned series out, on whichever device it has been moved to."""

    offset: Tensor
    scale: Tensor
    drivers: Tensor
    balance: Tensor
    limits: Tensor
    expansion: Tensor
    templates: Tensor
    fences: Tensor

    def __init__(
        self,
        shape: Architecture,
        n_channels: int,
        n_classes: int,
        max_shift: float | None = None,
        n_shapes: int = 1,
    ) -> None:
        """`max_shift` is in samples of the template."""
        super().__init__()
        self.shape = shape
        self.max_shift = None if max_shift is None else max_shift / (shape.length - 1)
        self.network = Network(shape)
        self.register_buffer("offset", torch.zeros(n_channels, 1, dtype=torch.float64))
        self.register_buffer("scale", torch.ones(n_channels, 1, dtype=torch.float64))
        self.register_buffer("drivers", torch.arange(shape.n_channels))
        self.register_buffer("balance", torch.ones(shape.n_channels, 1, dtype=torch.float64))
        self.register_buffer("limits", torch.stack(Limits.none(n_channels)))
        # Maps a warp's knots to samples. It includes the correction that centres the mean warp.
        self.register_buffer("expansion", basis(shape.cells, torch.linspace(0, 1, shape.length)))
        templates = torch.zeros(n_classes, n_channels, shape.length, dtype=torch.float64)
        self.register_buffer("templates", templates)
        self.likeness = Likeness(shape.n_channels, shape.length, n_shapes)
        # The largest of each of the `scores` at which a series still fits.
        self.register_buffer("fences", torch.full((3,), torch.inf))

    def rebuild(self, shape: Architecture) -> None:
        """Replace the network by an untrained one of another size."""
        self.shape, self.network = shape, Network(shape)

    @property
    def device(self) -> torch.device:
        return self.offset.device

    def standardise(self, signal: Tensor) -> Tensor:
        # In the signal's own precision: a small float64 signal may sit on a huge offset.
        return (signal - self.offset.to(signal.dtype)).div_(self.scale.to(signal.dtype)).float()

    def driving(self, signal: Tensor) -> Tensor:
        return signal[:, self.drivers] if self.shape.n_channels < signal.shape[1] else signal

    def network_input(self, signal: Tensor, lengths: Tensor) -> Tensor:
        """The driving channels at the template's length, without units or gaps."""
        series = prepare.resample(signal, lengths, self.shape.length)
        if self.shape.normalised:
            return normalise(prepare.fill_gaps(self.driving(series)), self.balance)
        standard = self.driving(self.standardise(series))
        return prepare.fill_gaps(standard.clamp_(-prepare.CLIP, prepare.CLIP))

    def knots(self, signal: Tensor, lengths: Tensor) -> list[Tensor]:
        """The warp after each block, at its knots and before centring."""
        return self.network(self.network_input(signal, lengths)).warps

    def status(self, signal: Tensor) -> Tensor:
        return prepare.diagnose(signal, Limits(*self.limits))

    def warps(
        self, signal: Tensor, lengths: Tensor, n_last: int = 1
    ) -> tuple[list[Tensor], Tensor]:
        """The warps after each of the last `n_last` blocks, and each series' status."""
        status, stages = self.status(signal), self.knots(signal, lengths)[-n_last:]
        warps = [limit(linear(knots, self.expansion.T), self.max_shift) for knots in stages]
        if status.any():
            for warp in warps:
                warp[_shapeless(status)] = identity(self.shape.length, warp)
        return warps, status

    def forward(self, signal: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The aligned series, their warps and their status."""
        (warp,), status = self.warps(signal, lengths)
        aligned = prepare.sample(signal, lengths, warp, free_ends=self.shape.free_ends)
        if status.any():
            aligned[(status == prepare.ALL_MISSING) | (status == prepare.INFINITE)] = torch.nan
        return aligned, warp, status

    def locate(self, signal: Tensor, lengths: Tensor, places: Tensor) -> Tensor:
        """The samples of each series that the template's `places` (1, n) correspond to."""
        (warp,), status = self.warps(signal, lengths)
        found = compose(warp, places.to(warp).expand(len(warp), -1)) * (lengths[:, None] - 1)
        return found.masked_fill(_shapeless(status)[:, None], torch.nan)

    def nearest(self, aligned: Tensor) -> tuple[Tensor, Tensor]:
        """The nearest template to each series over their common samples, and the RMS distance."""
        templates = self.standardise(self.templates).flatten(1)
        series = self.standardise(aligned).flatten(1)
        if len(templates) == 1:
            index = torch.zeros(len(series), dtype=torch.long, device=self.device)
        else:
            # float64, because the expanded square cancels when templates are nearly alike.
            index = _mean_squares(series.double(), templates.double()).argmin(1)
            templates = templates[index]
        squares = series.sub_(templates).square_()
        distance = squares.mean(1)
        if distance.isnan().any():
            distance = squares.nanmean(1)
        return index.masked_fill(distance.isnan(), -1), distance.sqrt()

    def outline(self, aligned: Tensor) -> Tensor:
        """The aligned series' driving channels, normalised and without gaps."""
        return normalise(prepare.fill_gaps(self.driving(aligned)), self.balance)

    def scores(self, aligned: Tensor, warp: Tensor) -> tuple[Tensor, Tensor]:
        """The nearest template, and the distances (series, 3) in amplitude, phase and outline."""
        index, amplitude = self.nearest(aligned)
        phase = (warp - identity(self.shape.length, warp)).square_().mean(1).sqrt()
        return index, torch.stack([amplitude, phase, self.likeness(self.outline(aligned))], 1)

    def describe(self, signal: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
        """The fields of an Alignment."""
        aligned, warp, status = self(signal, lengths)
        index, scores = self.scores(aligned, warp)
        fits = (status == prepare.OK) & (scores <= self.fences).all(1)
        return aligned, warp, index, *scores.T.contiguous()[:2], status, lengths, fits


def _shapeless(status: Tensor) -> Tensor:
    return (status != prepare.OK) & (status != prepare.OUT_OF_RANGE)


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
