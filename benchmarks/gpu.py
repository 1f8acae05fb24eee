"""Speed on a CUDA device at length 128. Needs only tw_model: `python -m benchmarks.gpu`."""

import time
from collections.abc import Callable, Iterator

import numpy as np
import torch

from tw_model import ResNetTW

from .generated import generate, landmark_error
from .table import HEADER, Row

LENGTH = 128


def seconds(function: Callable[[], object]) -> float:
    times = []
    for _ in range(6):
        start = time.perf_counter()
        function()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return float(np.median(times[1:]))


def rows() -> Iterator[Row]:
    train, test = (generate("peaks", LENGTH, "large", 0.05, 100_000, seed) for seed in (0, 1))
    marks = []
    start = time.perf_counter()
    model = ResNetTW().fit(
        train.series,
        progress=lambda done, _: (
            torch.cuda.synchronize(),
            marks.append((done, time.perf_counter())),
        ),
    )
    whole = time.perf_counter() - start
    steps, elapsed = np.subtract(marks[-1], marks[0])
    error = landmark_error(train, model.warps(train.series), test, model.warps(test.series))
    detail = f"batches of {model.batch_size_}; whole fit {whole:.1f} s; landmark error {error:.2f}"
    yield Row(
        "training, million real series/s",
        steps * model.batch_size_ / elapsed / 1e6,
        detail,
        (">=", 1),
    )

    X = np.resize(test.series, (2**23, LENGTH))
    signal = torch.from_numpy(X[: 2**20, None]).cuda()
    lengths = torch.full((len(signal),), LENGTH, device="cuda")
    with torch.inference_mode():
        rate = len(signal) / seconds(lambda: model.aligner_(signal, lengths))
    yield Row(
        "aligning on the device, million series/s",
        rate / 1e6,
        torch.cuda.get_device_name(),
        (">=", 20),
    )
    rate = len(X) / seconds(lambda: model.transform(X))
    yield Row(
        "transform from host memory and back, million series/s",
        rate / 1e6,
        f"{torch.get_num_threads()} host threads",
        (">=", 5),
    )

    on_gpu = model.warps(test.series)
    gap = np.abs(model.set_params(device="cpu").warps(test.series) - on_gpu).max() * (LENGTH - 1)
    yield Row("largest difference from the CPU's warps, samples", gap, "", ("<=", 0.05))


if __name__ == "__main__":
    print(HEADER)
    for row in rows():
        print(row, flush=True)
