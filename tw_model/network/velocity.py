"""From the blocks' velocity fields to warps: the Euler steps of a flow."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..warps import compose, from_slopes, identity

# A block's slopes aⁱ lie in (0, MAX_SLOPE), so no weights can make its step flat or vertical.
MAX_SLOPE = 40.0
# The share of the identity in every warp. It keeps neighbouring samples apart in float32.
MIN_SLOPE = 0.02


class Field(NamedTuple):
    """A continuous piecewise-affine velocity field, less the offset that rescaling cancels."""

    steepness: Tensor
    """The slopes a¹…aᴺ as fractions of MAX_SLOPE."""
    ends: Tensor | None
    """With free ends, what it adds to the whole warp's shift and stretch."""

    @classmethod
    def from_output(cls, output: Tensor, cells: int) -> Field:
        if output.shape[1] == cells:
            return cls(output.sigmoid(), None)
        return cls(output[:, :cells].sigmoid(), output[:, cells:])


class PartialWarp(NamedTuple):
    """The warp after some of the blocks: a part with fixed ends, and a shift and stretch."""

    bend: Tensor
    ends: Tensor | None

    def warp(self) -> Tensor:
        warp = self.bend.lerp(identity(self.bend.shape[1], self.bend), MIN_SLOPE)
        if self.ends is None:
            return warp
        shift, stretch = (torch.tanh(2 * self.ends) / 2).chunk(2, 1)
        return (warp - 0.5) * stretch.exp() + 0.5 + shift

    def detach(self) -> PartialWarp:
        return PartialWarp(self.bend.detach(), None if self.ends is None else self.ends.detach())


def advance(partial: PartialWarp | None, field: Field) -> PartialWarp:
    """Add one step id + v, rescaled to [0, 1]: its slope in cell i is proportional to 1 + aⁱ."""
    step = from_slopes(field.steepness + 1 / MAX_SLOPE)
    if partial is None:
        return PartialWarp(step, field.ends)
    ends = None if partial.ends is None or field.ends is None else partial.ends + field.ends
    return PartialWarp(compose(partial.bend, step), ends)


class Flow(NamedTuple):
    """The network's output: each block's velocity field, and the warp after it."""

    fields: list[Field]
    warps: list[Tensor]
    """γ₁…γ_L at the knots."""

    def blockwise_warps(self) -> list[Tensor]:
        """The same warps, but the gradient of each reaches only the field that was added last."""
        partial, warps = None, []
        for field in self.fields:
            partial = advance(partial and partial.detach(), field)
            warps.append(partial.warp())
        return warps
