"""Run a function of tensors over NumPy series of any number, a batch at a time."""

import warnings
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from .series import Series

# Samples per batch: a CPU's work stays in its cache, and a GPU's hides the cost of launching it.
BATCH_SAMPLES = {"cpu": 2**19, "cuda": 2**23}


def to_tensor(array: np.ndarray, device: torch.device) -> Tensor:
    with warnings.catch_warnings():
        # Nothing here writes to its input, so memory maps and other read-only arrays are safe.
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return torch.from_numpy(np.ascontiguousarray(array)).to(device)


@torch.inference_mode()
def map_batches(
    function: Callable[[Tensor, Tensor], Sequence[Tensor]],
    series: Series,
    lengths_of: Callable[[np.ndarray, slice], np.ndarray],
    template_length: int,
    device: torch.device,
) -> list[np.ndarray]:
    """Call `function(signal, lengths)` on each batch, and join each of its results by row."""
    torch.empty(30 * 2**20, dtype=torch.uint8)
    outputs: list[np.ndarray] = []
    dtype = series.dtype
    for rows in series.batches(BATCH_SAMPLES[device.type], template_length):
        signal = series.padded(rows).astype(dtype, copy=False)
        lengths = lengths_of(signal, rows)
        if (short := lengths.max() - signal.shape[2]) > 0:
            signal = np.pad(signal, ((0, 0), (0, 0), (0, short)), constant_values=np.nan)
        signal = signal[:, :, : max(1, lengths.max())]
        results = function(to_tensor(signal, device), to_tensor(lengths, device))
        if not outputs:
            dtypes = [result[:0].cpu().numpy().dtype for result in results]
            outputs = [
                np.empty((len(series), *r.shape[1:]), d)
                for r, d in zip(results, dtypes, strict=True)
            ]
        for output, result in zip(outputs, results, strict=True):
            torch.from_numpy(output[rows]).copy_(result)
    return outputs
