"""New series with known warps: distorted copies of real ones, and synthetic ones."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..filters import noise_level
from ..kernels import interpolate, normalise
from ..network.architecture import Architecture
from ..recipe import Augmentation, Distortion
from ..registration.problem import class_sums
from ..warps import basis, cosines, from_slopes, inverse, invert
from .examples import Examples

BANK_SIZE = 256
N_WAVES = 12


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
        self, shape: Architecture, series: Tensor, n_classes: int, recipe: Augmentation
    ) -> None:
        super().__init__()
        self.shape, self.recipe, self.generator = shape, recipe, torch.Generator()
        code_size = shape.cells + 2 * shape.free_ends
        buffers = {
            "expansion": basis(shape.cells, torch.linspace(0, 1, shape.length)),
            "slope_waves": cosines(min(N_WAVES, shape.cells - 1), shape.cells),
            "level_waves": F.pad(cosines(N_WAVES, shape.length), (0, 0, 1, 0), value=1),
            "noise": noise_level(series),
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
        codes, n_classes = self._encode(inverse(warps)), len(self.class_codes)
        sizes = class_sums(torch.ones_like(codes), classes, n_classes).clamp(min=1)
        self.class_codes.copy_(class_sums(codes, classes, n_classes) / sizes)
        self.deviations.copy_(codes - self.class_codes[classes])
        self.residuals.copy_(residuals)
        self.classes.copy_(classes)
        # The median, so that a few wild series do not set how much all are distorted.
        self.variation.copy_(residuals.square().mean(2).median(0).values.sqrt()[:, None])

    def forward(self, real: Examples, templates: Tensor) -> Examples:
        """The real series, a copy of each, and as many synthetic ones."""
        return Examples.join(
            [real, self._copies(real), self._synthetic(len(real.series), templates)]
        )

    def _copies(self, real: Examples) -> Examples:
        warps = self._warps(len(real.series), self.recipe.copies)
        series = self._distort(real.series, warps, self.recipe.copies.shape)
        observed = interpolate(real.observed, warps @ self.expansion)
        return Examples(self._scaled(series), observed, real.classes, invert(warps, real.warps))

    def _synthetic(self, n: int, templates: Tensor) -> Examples:
        """Templates plus a random share of a real residual, under new warps and fresh noise."""
        source = self._bank_rows(n)
        classes, share = self.classes[source], self._uniform(n, 1, 1).sqrt()
        warps = self._warps(n, self.recipe.synthetic, self.class_codes[classes])
        shapes = templates[classes] + share * self.residuals[source]
        series = self._distort(shapes, warps, self.recipe.synthetic.shape)
        noise = torch.minimum(self.noise, self.variation) * (1 - share.square()).sqrt()
        series += noise * self._normal(*series.shape)
        return Examples(self._scaled(series), torch.ones_like(series), classes, inverse(warps))

    def _scaled(self, series: Tensor) -> Tensor:
        return normalise(series) if self.shape.normalised else series

    def _warps(self, n: int, distortion: Distortion, mean: Tensor | float = 0) -> Tensor:
        typical = self._normal(n, BANK_SIZE) @ self.deviations / BANK_SIZE**0.5
        typical *= 0.5 + self._uniform(n, 1)
        # Random smooth warps, of varying roughness and up to twice the typical strength.
        frequency = torch.arange(1, len(self.slope_waves) + 1, device=typical.device)
        power = F.normalize(frequency ** -(0.5 + 1.5 * self._uniform(n, 1)))
        bends = (self._normal(*power.shape) * power) @ self.slope_waves
        arbitrary = torch.cat([bends, 0.15 * self._normal(n, 2 * self.shape.free_ends)], 1)
        arbitrary *= 2 * self._uniform(n, 1) * (self.deviations.square().mean().sqrt() + 0.002)
        return self._decode(
            mean + distortion.typical_warps * typical + distortion.arbitrary_warps * arbitrary
        )

    def _distort(self, series: Tensor, warps: Tensor, strength: float) -> Tensor:
        recipe, (n, channels, _) = self.recipe, series.shape
        borrowed = self._normal(n, 1, 1) * self.residuals[self._bank_rows(n)]
        series = series + strength * recipe.borrowed * borrowed
        gain = (recipe.gain * self.variation.mean().clamp(max=0.5) * self._curves(n, 1)).exp()
        series = interpolate(series * gain, warps @ self.expansion)
        noise = 2 * self._uniform(n, 1, 1) * self._normal(*series.shape)
        drift = self._curves(n, channels)
        return series + strength * self.variation * (recipe.noise * noise + recipe.drift * drift)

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
