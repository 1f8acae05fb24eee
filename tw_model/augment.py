"""Training batches: real series, distorted copies of them, and templates under known warps."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .network import Architecture
from .pool import Examples
from .recipe import TUNE
from .warps import basis, cosines, from_slopes, identity, interpolate, invert

N_WAVES = 12


class Batch(NamedTuple):
    """Rows are the real series, then as many distorted copies, then as many synthetic ones."""

    series: Tensor
    observed: Tensor
    """For the real series and their copies."""
    classes: Tensor
    known: Tensor
    """The warps that made the synthetic series from their templates."""


class Augmenter(nn.Module):
    """Distorts series about as much as the data itself varies, as the network now sees it."""

    def __init__(
        self,
        shape: Architecture,
        examples: Examples,
        templates: Tensor,
        n_bank: int,
        generator: torch.Generator,
    ) -> None:
        super().__init__()
        self.shape = shape
        self.generator = generator
        self.t = TUNE.__class__(**vars(TUNE))
        buffer = self.register_buffer
        buffer("expansion", basis(shape.cells, torch.linspace(0, 1, shape.length)))
        n_waves = min(N_WAVES, shape.cells - 1)
        buffer("slope_waves", cosines(n_waves, shape.cells))
        buffer(
            "level_waves", torch.cat([torch.ones(1, shape.length), cosines(N_WAVES, shape.length)])
        )
        buffer("frequency", torch.arange(1.0, n_waves + 1))
        n_ends = 2 * shape.free_ends
        buffer("deviations", torch.zeros(n_bank, shape.cells + n_ends))
        buffer("class_warps", torch.zeros(len(templates), shape.cells + n_ends))
        buffer("residuals", torch.zeros(n_bank, shape.n_channels, shape.length))
        buffer("bank_classes", torch.zeros(n_bank, dtype=torch.long))
        buffer("variation", torch.zeros(shape.n_channels, 1))
        roughness = (
            F.pad(examples.series, (1, 1), "replicate").diff(2).abs().transpose(0, 1).flatten(1)
        )
        buffer("noise", roughness.median(1).values[:, None] / (0.6745 * 6**0.5))
        self.to(examples.series.device)
        self.register_buffer("limit", self.noise.new_zeros(()))

    def _normal(self, *size: int) -> Tensor:
        return torch.randn(size, generator=self.generator, device=self.expansion.device)

    def _uniform(self, *size: int) -> Tensor:
        return torch.rand(size, generator=self.generator, device=self.expansion.device)

    def _smooth_warps(self, n: int) -> Tensor:
        """Log slopes of unit power, from nearly one bend to many; then any shift and stretch."""
        power = self.frequency ** -(0.5 + 1.5 * self._uniform(n, 1))
        weights = self._normal(n, len(self.frequency)) * F.normalize(power)
        ends = 0.15 * self._normal(n, 2 * self.shape.free_ends)
        return torch.cat([weights @ self.slope_waves, ends], 1)

    def _smooth_curves(self, n: int, channels: int) -> Tensor:
        return self._normal(n, channels, N_WAVES + 1) @ self.level_waves / (N_WAVES + 1) ** 0.5

    def _to_warp(self, code: Tensor) -> Tensor:
        warp = from_slopes(code[:, : self.shape.cells].softmax(1))
        if self.shape.free_ends:
            warp = (warp - 0.5) * code[:, -1:].exp() + 0.5 + code[:, -2:-1]
        return warp

    def _to_code(self, warp: Tensor) -> Tensor:
        log_slopes = warp.diff().log()
        code = log_slopes - log_slopes.mean(1, keepdim=True)
        if self.shape.free_ends:
            first, last = warp[:, :1], warp[:, -1:]
            code = torch.cat([code, (first + last - 1) / 2, (last - first).log()], 1)
        return code

    def _apply_warp(self, series: Tensor, warp: Tensor) -> Tensor:
        return interpolate(series, warp @ self.expansion)

    def observe(self, warps: Tensor, aligned: Tensor, classes: Tensor, templates: Tensor) -> None:
        """Take note of how real series differ from their templates, in timing and otherwise."""
        times = identity(warps.shape[1], warps).expand_as(warps)
        codes = self._to_code(invert(warps, times))
        members = F.one_hot(classes, len(templates)).float()
        self.class_warps.copy_(members.T @ codes / members.sum(0).clamp(min=1)[:, None])
        self.deviations.copy_(codes - self.class_warps[classes])
        self.limit.copy_(self.deviations.square().mean().sqrt() + self.t.generic_min)
        self.residuals.copy_(aligned - templates[classes])
        self.bank_classes.copy_(classes)
        self.variation.copy_(self.residuals.square().mean((0, 2)).sqrt()[:, None])

    def forward(self, real: Examples, templates: Tensor, progress: Tensor) -> Batch:
        t = self.t
        n, channels, length = real.series.shape
        n_bank = len(self.deviations)
        typical = self._normal(2 * n, n_bank) @ self.deviations / n_bank**0.5
        generic = self._smooth_warps(2 * n) * self._uniform(2 * n, 1) * 2 * self.limit
        source = (self._uniform(n) * n_bank).long()
        classes = self.bank_classes[source]
        copy_codes = t.aug_warp * typical[:n] + t.aug_generic * generic[:n]
        known_codes = t.inflate * typical[n:] + t.generic * generic[n:] + self.class_warps[classes]
        warps = self._to_warp(torch.cat([copy_codes, known_codes]))
        mix = t.residual * self._uniform(n, 1, 1)
        synthetic = templates[classes] + mix * self.residuals[source]
        series = torch.cat([real.series, synthetic])
        if t.swap:
            other = (self._uniform(2 * n) * n_bank).long()
            series = series + t.swap * self._normal(2 * n, 1, 1) * self.residuals[other]
        level = self.variation.mean().clamp(max=0.5) * 2
        series = series * (1 + t.aug_gain * level * self._smooth_curves(2 * n, 1))
        series = self._apply_warp(series, warps)
        series = series + t.aug_smooth * self.variation * self._smooth_curves(2 * n, channels)
        spread = t.aug_noise * self.variation * self._uniform(2 * n, 1, 1) * 2
        spread[n:] = (
            spread[n:].square() + self.noise.square() * (1 - mix.square()).clamp(min=0)
        ).sqrt()
        series = series + spread * self._normal(2 * n, channels, length)
        observed = torch.cat([real.observed, self._apply_warp(real.observed, warps[:n])])
        return Batch(
            torch.cat([real.series, series]),
            observed,
            torch.cat([real.classes, real.classes, classes]),
            warps[n:],
        )
