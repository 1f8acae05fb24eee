"""Aligned datasets in memory, made from known curves and warps."""

import numpy as np
import xarray as xr

TIME = np.linspace(0, 1, 21)


def smooth_noise(random, *shape):
    waves = np.sin(np.pi * np.arange(1, 5)[:, None] * TIME + random.uniform(0, 6, (4, 1)))
    return random.normal(size=(*shape, 4)) @ waves


def bend(amount):
    """Warps that are late by `amount` in the middle."""
    return TIME + np.asarray(amount)[..., None] * np.sin(np.pi * TIME)


def dataset(aligned, warp=TIME, duration=1.0, classify=False, **columns):
    n, n_channels, _ = aligned.shape
    warp = np.broadcast_to(warp, (n, len(TIME))).astype("float32")
    columns = {
        "series_id": np.arange(n).astype(str).astype(object),
        "label": np.full(n, "", object),
        "predicted": np.full(n, "all", object),
        "status": np.full(n, "ok", object),
        "length": np.full(n, 101),
        "start": 1000.1 * np.arange(n),
        "end": 1000.1 * np.arange(n) + duration,
        "amplitude_distance": np.sqrt(np.mean((aligned - np.median(aligned, 0)) ** 2, (1, 2))),
        "phase_distance": np.sqrt(np.mean((warp - TIME) ** 2, 1)),
    } | columns
    return xr.Dataset(
        {
            "aligned": (("series", "channel", "time"), aligned),
            "warp": (("series", "time"), warp),
            **{name: ("series", values) for name, values in columns.items()},
        },
        {"channel": np.array([*"abc"[:n_channels]], object), "time": TIME, "series": range(n)},
        {
            "irregular": False,
            "ignore_labels": False,
            "classify": classify,
            "channel_scales": [1.0] * n_channels,
        },
    )
