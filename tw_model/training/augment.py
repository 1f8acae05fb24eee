"""Training batches: real series, distorted copies of them, and templates under known warps."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..architecture import Architecture
from ..warps import basis, cosines, from_slopes, identity, interpolate, invert
from .pool import Examples

BANK_SIZE = 256
N_WAVES = 12
# Strengths of the two kinds of random warp, relative to how much real series differ in timing:
# those that resemble the data's own, and arbitrary smooth ones that prepare for the unusual.
COPY_WARPS = (0.45, 0.2)
SYNTHETIC_WARPS = (1.3, 1.0)
# Noise, drift and another series' residual, relative to how much aligned series differ.
NOISE, DRIFT, BORROWED = 0.3, 0.6, 0.6


class Batch(NamedTuple):
    """Rows are the real series, then any distorted copies of them, then the synthetic ones."""

    series: Tensor
    observed: Tensor
    classes: Tensor
    n_real: int
    known: Tensor
    """The warps that align the synthetic series."""


class Augmenter(nn.Module):
    """Distorts series about as much as the data itself varies, going by a bank of aligned series.

    A warp is handled as a code: its log slopes, then any shift and log stretch.
    """

    expansion: Tensor
    slope_waves: Tensor
    level_waves: Tensor
    noise: Tensor
    class_codes: Tensor
    deviations: Tensor
    residuals: Tensor
    classes: Tensor
    variation: Tensor

    def __init__(
        self, shape: Architecture, series: Tensor, n_classes: int, generator: torch.Generator
    ) -> None:
        super().__init__()
        self.shape, self.generator = shape, generator
        code_size = shape.cells + 2 * shape.free_ends
        # Second differences leave little but white noise, and their median ignores sharp peaks.
        roughness = F.pad(series, (1, 1), "replicate").diff(2).abs().transpose(0, 1).flatten(1)
        buffers = {
            "expansion": basis(shape.cells, torch.linspace(0, 1, shape.length)),
            "slope_waves": cosines(min(N_WAVES, shape.cells - 1), shape.cells),
            "level_waves": F.pad(cosines(N_WAVES, shape.length), (0, 0, 1, 0), value=1),
            "noise": roughness.median(1).values[:, None] / (0.6745 * 6**0.5),
            "class_codes": torch.zeros(n_classes, code_size),
            "deviations": torch.zeros(BANK_SIZE, code_size),
            "residuals": torch.zeros(BANK_SIZE, *series.shape[1:]),
            "classes": torch.zeros(BANK_SIZE, dtype=torch.long),
            "variation": torch.zeros(shape.n_channels, 1),
        }
        for name, buffer in buffers.items():
            self.register_buffer(name, buffer, persistent=False)

    def observe(self, warps: Tensor, residuals: Tensor, classes: Tensor) -> None:
        """Fill the bank with how real series differ from their templates, in time and otherwise."""
        codes = self._encode(_inverse(warps))
        members = F.normalize(F.one_hot(classes, len(self.class_codes)).T.float(), p=1)
        self.class_codes.copy_(members @ codes)
        self.deviations.copy_(codes - self.class_codes[classes])
        self.residuals.copy_(residuals)
        self.classes.copy_(classes)
        self.variation.copy_(residuals.square().mean((0, 2)).sqrt()[:, None])

    def forward(self, real: Examples, templates: Tensor, distortion: float) -> Batch:
        """`distortion` scales what the synthetic series get beyond the data's own variation."""
        # Copies teach which distortions leave the class as it is. With one class, they add little.
        n_real = len(real.series)
        copied = real.take(slice(n_real if len(templates) > 1 else 0))
        copy_warps = self._warps(len(copied.series), COPY_WARPS)
        copies = self._distort(copied.series, copy_warps, 1)

        source = self._bank_rows(2 * n_real - len(copies))
        classes, share = self.classes[source], self._uniform(len(source), 1, 1)
        warps = self._warps(len(source), SYNTHETIC_WARPS, self.class_codes[classes])
        synthetic = self._distort(
            templates[classes] + share * self.residuals[source], warps, distortion
        )
        noise = torch.minimum(self.noise, self.variation)
        synthetic += noise * (1 - share.square()).sqrt() * self._normal(*synthetic.shape)

        observed = interpolate(copied.observed, copy_warps @ self.expansion)
        return Batch(
            torch.cat([real.series, copies, synthetic]),
            torch.cat([real.observed, observed, torch.ones_like(synthetic)]),
            torch.cat([real.classes, copied.classes, classes]),
            n_real,
            _inverse(warps),
        )

    def _warps(self, n: int, strengths: tuple[float, float], mean: Tensor | float = 0) -> Tensor:
        typical = self._normal(n, BANK_SIZE) @ self.deviations / BANK_SIZE**0.5
        typical *= 0.5 + self._uniform(n, 1)
        # From nearly a single bend to many, and from none at all to twice the typical strength.
        frequency = torch.arange(1, len(self.slope_waves) + 1, device=typical.device)
        power = F.normalize(frequency ** -(0.5 + 1.5 * self._uniform(n, 1)))
        bends = (self._normal(*power.shape) * power) @ self.slope_waves
        arbitrary = torch.cat([bends, 0.15 * self._normal(n, 2 * self.shape.free_ends)], 1)
        arbitrary *= 2 * self._uniform(n, 1) * (self.deviations.square().mean().sqrt() + 0.002)
        return self._decode(mean + strengths[0] * typical + strengths[1] * arbitrary)

    def _distort(self, series: Tensor, warps: Tensor, strength: float) -> Tensor:
        n, channels, _ = series.shape
        if n == 0:
            return series
        borrowed = self._normal(n, 1, 1) * self.residuals[self._bank_rows(n)]
        series = series + strength * BORROWED * borrowed
        gain = 1 + 0.2 * self.variation.mean().clamp(max=0.5) * self._curves(n, 1)
        series = interpolate(series * gain, warps @ self.expansion)
        noise = 2 * self._uniform(n, 1, 1) * self._normal(*series.shape)
        drift = self._curves(n, channels)
        return series + strength * self.variation * (NOISE * noise + DRIFT * drift)

    def _encode(self, warps: Tensor) -> Tensor:
        log_slopes = warps.diff().log()
        codes = log_slopes - log_slopes.mean(1, keepdim=True)
        if not self.shape.free_ends:
            return codes
        first, last = warps[:, :1], warps[:, -1:]
        return torch.cat([codes, (first + last - 1) / 2, (last - first).log()], 1)

    def _decode(self, codes: Tensor) -> Tensor:
        warps = from_slopes(codes[:, : self.shape.cells].clamp(-3, 3).exp())
        if not self.shape.free_ends:
            return warps
        return (warps - 0.5) * codes[:, -1:].exp() + 0.5 + codes[:, -2:-1]

    def _curves(self, n: int, channels: int) -> Tensor:
        return self._normal(n, channels, N_WAVES + 1) @ self.level_waves / (N_WAVES + 1) ** 0.5

    def _bank_rows(self, n: int) -> Tensor:
        return torch.randint(BANK_SIZE, (n,), generator=self.generator, device=self.noise.device)

    def _normal(self, *size: int) -> Tensor:
        return torch.randn(size, generator=self.generator, device=self.noise.device)

    def _uniform(self, *size: int) -> Tensor:
        return torch.rand(size, generator=self.generator, device=self.noise.device)


def _inverse(warps: Tensor) -> Tensor:
    return invert(warps, identity(warps.shape[1], warps).expand_as(warps))
