import numpy as np

from tw_storage.batch import SeriesBatch
from tw_storage.series.writer import append_series


def shifted_shapes(n=120, length=48):
    """Peaks, then troughs, each at its own time. So the classes come sorted."""
    random = np.random.default_rng(0)
    centres = random.uniform(0.35, 0.65, (n, 1))
    labels = np.repeat(["peak", "trough"], n // 2)
    bumps = np.exp(-(((np.linspace(0, 1, length) - centres) / 0.06) ** 2))
    signed = bumps * np.where(labels == "peak", 1, -1)[:, None]
    return (signed + random.normal(0, 0.02, bumps.shape)).astype(np.float32)[:, None], labels


def write_store(location, signal, labels, name="shapes", **columns):
    n, _, length = signal.shape
    ids = np.array([f"{name}:{row}" for row in range(n)])
    with append_series(location) as writer:
        times = np.zeros(n), np.full(n, length - 1.0)
        writer.write(
            SeriesBatch(
                signal, ("volts",), np.full(n, length), ids, labels, *times, columns=columns
            )
        )
        writer.add_source(name, {})
    return location
