"""Random stores, written by the real writers, beside the same data as plain NumPy arrays."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from tests.storage.stores import append, provenance, small_shards
from tw_storage import SeriesBatch, SeriesStore, open_aligned
from tw_storage.aligned.writer import update_aligned

N, T = 70, 9
EPOCH = np.datetime64("2024-03-01", "ns")
CASES = {
    "ragged-gappy": {"ragged": True, "gaps": 0.2, "channels": 3, "dtype": "float32"},
    "irregular-no-dask": {"irregular": True, "opener": lambda path: open_aligned(path, None)},
    "irregular-dates": {"irregular": True, "dates": True, "ragged": True, "gaps": 0.1},
}


@pytest.fixture(autouse=True)
def several_blocks(monkeypatch):
    small_shards(monkeypatch)


@pytest.fixture(scope="session", params=CASES)
def case(request, tmp_path_factory):
    return make_case(tmp_path_factory.mktemp("case"), **CASES[request.param])


@pytest.fixture(scope="session")
def dated(tmp_path_factory):
    return make_case(tmp_path_factory.mktemp("dated"), dates=True, gaps=0.1, channels=2)


def make_case(folder, opener=open_aligned, **traits):
    random = np.random.default_rng(len(str(traits)))
    batch = random_batch(random, **traits)
    scale = 1000.0 ** np.arange(len(batch.channels))
    results = random_results(random, batch)

    def aligner(signal, length):
        rows = [next(remaining) for _ in signal]
        return {name: values[rows] for name, values in results.items()} | {"length": length}

    remaining, path = iter(range(N)), folder / "aligned.zarr"
    made_with = replace(provenance(), template_length=T, channel_scales=scale.tolist())
    with pytest.MonkeyPatch.context() as patch:
        small_shards(patch)
        append(folder / "series.zarr", batch)
        with update_aligned(path, SeriesStore(folder / "series.zarr"), made_with) as update:
            writer = update.start()
            update.commit(writer.write(rows, aligner) for rows in update.partitions)
    return SimpleNamespace(
        **(vars(batch) | batch.columns | results),
        path=path,
        ds=opener(path),
        scale=scale,
        ok=results["status"] == "ok",
        group=np.where(batch.label == "", results["predicted"], batch.label),
    )


def random_batch(
    random, channels=1, ragged=False, gaps=0.0, dates=False, irregular=False, dtype="float64"
):
    length = random.integers(4, 21, N) if ragged else np.full(N, 20)
    padding = np.arange(20) >= length[:, None]
    signal = random.normal(size=(N, channels, 20)) * 1000.0 ** np.arange(channels)[:, None]
    signal[..., 1:][random.random((N, channels, 19)) < gaps] = np.nan
    signal[np.arange(N), 0, length - 1] = 1
    steps = random.uniform(1, 900, (N, 20) if irregular else (N, 1)).round() * np.ones(20)
    times = 7200 * np.arange(N)[:, None] + steps.cumsum(1)
    times = EPOCH + times.astype("m8[s]") if dates else times
    stamps = np.where(padding, np.datetime64("NaT", "ns") if dates else np.nan, times)
    return SeriesBatch(
        signal=np.where(padding[:, None], np.nan, signal).astype(dtype),
        channels=tuple("abc"[:channels]),
        length=length,
        series_id=np.array(["007", "=1+1", "é <b>", *(f"s{row}" for row in range(3, N))], object),
        label=random.choice(np.array(["2", "10", "", "-1"], object), N, p=[0.45, 0.35, 0.12, 0.08]),
        start=times[:, 0],
        end=times[np.arange(N), length - 1],
        timestamps=stamps if irregular else None,
        columns={
            "subject": random.integers(1, 12, N),
            "site": random.choice(np.array(["Oslo", "New York", "", "@home"], object), N),
            "mass": np.where(random.random(N) < 0.1, np.nan, random.integers(0, 5, N) / 2),
            "sober": random.random(N) < 0.5,
        },
    )


def random_results(random, batch):
    """What a model would give, with random warps."""
    warp = random.uniform(0.2, 1, (N, T)).cumsum(1)
    warp = ((warp - warp[:, :1]) / (warp[:, -1:] - warp[:, :1])).astype("float32")
    aligned = [
        [np.interp(gamma, np.linspace(0, 1, length), channel[:length]) for channel in series]
        for series, length, gamma in zip(batch.signal, batch.length, warp, strict=True)
    ]
    failed = np.arange(N) % 13 == 12
    return {
        "aligned": np.array(aligned, batch.signal.dtype),
        "warp": warp,
        "predicted": random.choice(np.array(["2", "10"], object), N),
        "status": np.where(failed, "constant", "ok").astype(object),
        "amplitude_distance": np.where(failed, 99, random.lognormal(size=N)).astype("float32"),
        "phase_distance": np.where(failed, 99, random.random(N)).astype("float32"),
        "fits": ~failed & (np.arange(N) % 4 > 0),
        "length": batch.length,
    }
