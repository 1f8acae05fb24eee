"""Piecewise-linear warps, held as their values at evenly spaced knots: (batch, cells + 1)."""

import torch
from torch import Tensor
from torch.nn import functional as F

from .kernels import interpolate


def identity(n_knots: int, like: Tensor) -> Tensor:
    return torch.linspace(0, 1, n_knots, dtype=like.dtype, device=like.device)


def from_slopes(slopes: Tensor) -> Tensor:
    """The warp of [0, 1] onto itself whose slope in each cell is proportional to `slopes`."""
    total = slopes.cumsum(-1)
    return F.pad(total / total.narrow(-1, -1, 1), (1, 0))


def extend(outer: Tensor, inner: Tensor) -> Tensor:
    """outer∘inner for warps with free ends: beyond [0, 1], `outer` goes on at its mean slope."""
    beyond = inner - inner.clamp(0, 1)
    return compose(outer, inner) + beyond * (outer[:, -1:] - outer[:, :1])


def compose(outer: Tensor, inner: Tensor) -> Tensor:
    """outer∘inner at the knots of `inner`."""
    return interpolate(outer.unsqueeze(1), inner).squeeze(1)


def invert(warp: Tensor, at: Tensor) -> Tensor:
    """warp⁻¹ at the times `at` (batch, n), exactly; the end cells continue beyond the ends."""
    cells = warp.shape[1] - 1
    cell = (torch.searchsorted(warp.contiguous(), at.contiguous()) - 1).clamp(0, cells - 1)
    left, right = warp.gather(1, cell), warp.gather(1, cell + 1)
    return (cell + (at - left) / (right - left)) / cells


def inverse(warps: Tensor) -> Tensor:
    """warp⁻¹ at the same knots."""
    return invert(warps, identity(warps.shape[1], warps).expand_as(warps))


def limit(warps: Tensor, max_shift: float | None) -> Tensor:
    """Move no time further than `max_shift`. An increasing warp stays so."""
    if max_shift is None:
        return warps
    times = identity(warps.shape[-1], warps)
    return warps.clamp(times - max_shift, times + max_shift)


def basis(cells: int, at: Tensor) -> Tensor:
    """The matrix that evaluates warps at the fixed times `at`: `warp @ basis(cells, at)`."""
    position = at * cells
    cell = position.floor().clamp(0, cells - 1)
    knot = torch.arange(cells + 1, device=at.device)[:, None]
    return (knot == cell) * (cell + 1 - position) + (knot == cell + 1) * (position - cell)


def cosines(n_waves: int, n_points: int) -> Tensor:
    """The first `n_waves` cosines with zero mean and unit power, for building smooth curves."""
    centres = (torch.arange(n_points) + 0.5) / n_points
    return 2**0.5 * torch.cos(torch.pi * torch.arange(1, n_waves + 1)[:, None] * centres)


def expand(knots: Tensor, length: int) -> Tensor:
    """The same warps at `length` even steps."""
    return F.interpolate(knots[:, None], length, mode="linear", align_corners=True)[:, 0]
