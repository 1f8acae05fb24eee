"""The operations that take most of a forward pass, each by the fastest route for its inputs.

On the CPU, where no gradient is needed, they run as compiled loops or in oneDNN.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from . import loops

# With fewer multiplications than this, calling oneDNN costs more than it saves.
LEAST_FOR_ONEDNN = 2**21
_ACTIVATION: dict[bool, tuple[str, list, str]] = {False: ("none", [], ""), True: ("relu", [], "")}


def interpolate(values: Tensor, times: Tensor, lengths: Tensor | None = None) -> Tensor:
    """Read `values` (batch, channel, time) at `times` (batch, n); beyond [0, 1] the ends hold.

    With `lengths`, each series spans [0, 1] over its own length, and may have gaps.
    """
    if _plain_cpu(values, times):
        return _interpolate_on_cpu(values, times, lengths)
    if lengths is not None:
        # A whole position must read one sample alone, or NaN would spread from its neighbour.
        position = (times.clamp(0, 1) * (lengths[:, None] - 1).clamp(min=0))[:, None]
        return gather(values, position).lerp(gather(values, position.ceil()), position.frac())
    if _plain_cpu(times) and _lies_by_point(values):
        return _ReadPoints.apply(values, times)
    # grid_sample is torch's one fused interpolation. In an image one pixel high the second
    # coordinate is immaterial, so the first, 2·times − 1, can stand in for it without a copy.
    grid = torch.rsub(times, -1, alpha=-2).reshape(-1, 1, times.shape[1], 1).expand(-1, -1, -1, 2)
    return F.grid_sample(values.unsqueeze(2), grid, "bilinear", "border", True).squeeze(2)


def gather(values: Tensor, positions: Tensor) -> Tensor:
    """The samples of (batch, channel, time) at or before `positions`."""
    # Two casts, because CPUs vectorise these and not the direct one.
    return values.gather(2, positions.int().long().expand(-1, values.shape[1], -1))


def extremes(signal: Tensor) -> tuple[Tensor, Tensor]:
    """The lowest and highest value (series, channel). With no value they are inf and −inf."""
    if _plain_cpu(signal):
        values, bits = _array(signal.flatten(0, 1)), f"i{signal.element_size()}"
        found = loops.extremes(values.view(bits), values.dtype.type(np.inf).view(bits))
        low, high = torch.from_numpy(found.view(values.dtype)).view(2, *signal.shape[:2])
        return low, high
    low, high = signal.amin(2), signal.amax(2)
    if high.isnan().any():
        low = signal.nan_to_num(torch.inf, torch.inf, -torch.inf).amin(2)
        high = signal.nan_to_num(-torch.inf, torch.inf, -torch.inf).amax(2)
    return low, high


def normalise(series: Tensor, balance: Tensor | None = None) -> Tensor:
    """Centre each channel and divide it by `balance`, then scale each series to unit power."""
    if _plain_cpu(series):
        own = np.ones(series.shape[1]) if balance is None else _array(balance.double()[:, 0])
        return torch.from_numpy(loops.normalise(_array(series), own))
    # In the series' own precision: a small float64 signal may sit on a huge offset.
    means, precision = series.mean(2, keepdim=True), torch.finfo(series.dtype)
    centred, units = series - means, 1 if balance is None else balance.to(series.dtype)
    # Scale to about 1 first, so that no square overflows or underflows.
    heights = centred.amax(2, keepdim=True).abs_() + precision.eps * means.abs_()
    largest = (heights / units).amax(1, keepdim=True)
    flat = centred.div_((largest * units).clamp_(min=precision.tiny)).flatten(1).float()
    size = torch.linalg.vector_norm(flat, dim=1, keepdim=True).clamp_(min=1e-9)
    return flat.mul_(flat.shape[1] ** 0.5 / size).view(series.shape)


def linear(
    values: Tensor, weight: Tensor, bias: Tensor | None = None, relu: bool = False
) -> Tensor:
    """`F.linear`, then a ReLU if asked."""
    if _suits_onednn(values, weight):
        return torch.ops.mkldnn._linear_pointwise(values, weight, bias, *_ACTIVATION[relu])
    result = F.linear(values, weight, bias)
    return result.relu_() if relu else result


def convolve(
    values: Tensor, weight: Tensor, bias: Tensor | None, spacing: int = 1, padding: int = 0
) -> Tensor:
    """A convolution over time and a ReLU, giving (batch, time, filter).

    `values` is (batch, row, time, channel) and `weight` (filter, row, tap, channel): images with
    their channels last, which oneDNN and cuDNN take without a copy.
    """
    image, taps = values.permute(0, 3, 1, 2), weight.contiguous().permute(0, 3, 1, 2)
    padded, stride, dilation = [0, padding], [1, 1], [1, spacing]
    if _suits_onednn(values, weight):
        arguments = image, taps, bias, padded, stride, dilation, 1, *_ACTIVATION[True]
        return torch.ops.mkldnn._convolution_pointwise(*arguments).squeeze(2).mT
    return F.conv2d(image, taps, bias, stride, padded, dilation).relu_().squeeze(2).mT


def _plain_cpu(*tensors: Tensor) -> bool:
    needs_gradient = torch.is_grad_enabled() and any(part.requires_grad for part in tensors)
    return tensors[0].is_cpu and not needs_gradient


def _suits_onednn(values: Tensor, weight: Tensor) -> bool:
    # For products, torch's own choice is MKL, which runs at half the speed on AMD's processors.
    large = values.numel() * len(weight) >= LEAST_FOR_ONEDNN and values.dtype == torch.float32
    return large and _plain_cpu(values, weight) and torch.backends.mkldnn.is_available()


def _interpolate_on_cpu(values: Tensor, times: Tensor, lengths: Tensor | None) -> Tensor:
    """The result lies in memory as `values` do: channel by channel, or point by point."""
    batch, _, width = values.shape
    # The loops check no bounds, so each input is given the batch's size here.
    at = _array(times.to(values.dtype).expand(batch, -1))
    own = np.full(batch, width) if lengths is None else _array(lengths.long().expand(batch))
    if _lies_by_point(values):
        return torch.from_numpy(loops.read_points(_array(values.mT), at, own)).mT
    return torch.from_numpy(loops.read_channels(_array(values), at, own))


def _lies_by_point(values: Tensor) -> bool:
    return values.shape[1] > 1 and values.stride(1) == 1


class _ReadPoints(torch.autograd.Function):
    """Interpolation at fixed times. Unlike grid_sample, it keeps the convolutions' layout."""

    @staticmethod
    def forward(context: Any, values: Tensor, times: Tensor) -> Tensor:
        context.times, context.width = times.to(values.dtype), values.shape[2]
        return _interpolate_on_cpu(values, times, None)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        at = _array(context.times.expand(len(gradient), -1))
        spread = loops.spread_points(_array(gradient.mT), at, context.width)
        return torch.from_numpy(spread).mT, None


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.contiguous().numpy(force=True)
