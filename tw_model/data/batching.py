"""Run a function of tensors over NumPy series of any number, a batch at a time."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
import torch
from torch import Tensor

from ..device import CPU, full_precision
from .series import Series

# Values per batch: enough to hide the cost of each call, and on a CPU few enough to stay in cache.
BATCH_VALUES = {"cpu": 3 * 2**20, "cuda": 2**25}
# The network's own arrays take about as much memory as this many more channels would.
NETWORK_CHANNELS = 4


def to_tensor(array: np.ndarray, device: torch.device = CPU) -> Tensor:
    tensor = torch.from_numpy(np.require(array, requirements=["C_CONTIGUOUS", "WRITEABLE"]))
    return tensor if device == CPU else tensor.pin_memory().to(device, non_blocking=True)


@torch.inference_mode()
@full_precision()
def map_batches(
    function: Callable[..., Sequence[Tensor]],
    series: Series,
    inputs: Callable[[np.ndarray, slice], Sequence[np.ndarray]],
    template_length: int,
    device: torch.device,
) -> list[np.ndarray]:
    """Call `function(signal, *inputs(signal, rows))` on each batch, and join its results by row.

    The first of those inputs is the series' lengths.
    """
    outputs: list[np.ndarray] = []
    dtype, n_channels = series.dtype, series.n_channels
    samples = BATCH_VALUES[device.type] * n_channels // (n_channels + NETWORK_CHANNELS)
    _keep_freed_memory()
    for rows in series.batches(samples, template_length):
        signal = series.padded(rows).astype(dtype, copy=False)
        lengths, *others = inputs(signal, rows)
        longest = max(2, lengths.max())
        if longest > signal.shape[2]:
            signal = np.pad(
                signal, ((0, 0), (0, 0), (0, longest - signal.shape[2])), constant_values=np.nan
            )
        batch = (to_tensor(part, device) for part in (signal[:, :, :longest], lengths, *others))
        results = [_to_host(result) for result in function(*batch)]
        if len(signal) == len(series):
            return [result.numpy() for result in results]
        outputs = outputs or [
            np.empty((len(series), *r.shape[1:]), r.numpy().dtype) for r in results
        ]
        for output, result in zip(outputs, results, strict=True):
            torch.from_numpy(output[rows]).copy_(result)
    return outputs


@cache
def _keep_freed_memory() -> None:
    """glibc returns freed memory between batches, and faulting it in again can double the time.

    Once one large block has been freed, it keeps twice that much at hand.
    """
    torch.empty(31 * 2**20, dtype=torch.uint8)


def _to_host(tensor: Tensor) -> Tensor:
    return (
        torch.empty_like(tensor, device=CPU, pin_memory=True).copy_(tensor)
        if tensor.is_cuda
        else tensor
    )
