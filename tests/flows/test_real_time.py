"""Times and units, from a user's table through to the aligned store."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import tw_storage as tw
from tw_flows.config import AlignConfig, TrainConfig
from tw_flows.stages.align import align
from tw_flows.stages.train import train
from tw_model.settings import Settings


def curve(time):
    return np.exp(-(((time - 3) / 0.8) ** 2)) + 0.5 * np.exp(-(((time - 7) / 1.2) ** 2))


def write(path, unit="mV", factor=1, channel="ecg"):
    """One curve, sampled more densely early in some series and late in others."""
    rows = []
    for number, power in enumerate(np.geomspace(0.7, 1.5, 24)):
        time = 10 * np.linspace(0, 1, 80) ** power
        rows.append(pd.DataFrame({"id": number, "time": time, channel: factor * curve(time)}))
    table = pd.concat(rows).assign(unit="north").to_csv(index=False)
    path.write_text(table.replace("\n", f"\n,s,{unit},\n", 1))
    tw.ingest(path, path.with_suffix(".zarr"))
    return path.with_suffix(".zarr")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("uneven")
    series = write(folder / "series.csv")
    train(series, folder / "model", replace(TrainConfig(workers=1), model=Settings(steps=30)))
    align(series, folder / "model", folder / "aligned.zarr", AlignConfig())
    return folder


def test_one_curve_at_different_uneven_times_has_the_identity_warp(folder):
    ds = tw.open_aligned(folder / "aligned.zarr").load()
    assert abs(ds.warp - ds.time).max() < 0.01
    assert_allclose(ds.average.squeeze(), curve(10 * ds.time), atol=0.03)
    peaks = tw.to_series_time(ds, {"peak": 0.3})
    assert_allclose(peaks.peak_time, 3, atol=0.1)
    assert_allclose(peaks.peak_sample, 79 * 0.3 ** (1 / np.geomspace(0.7, 1.5, 24)), atol=1)


def test_units_reach_the_averages(folder):
    ds = tw.open_aligned(folder / "aligned.zarr")
    bare = xr.open_zarr(folder / "aligned.zarr")
    for found in (ds, bare, tw.average(ds, "user_unit"), tw.open_series(folder / "series.zarr")):
        assert found.coords["unit"].values.tolist() == ["mV"]


def test_a_model_takes_its_channel_in_another_unit(folder, tmp_path):
    series = write(tmp_path / "micro.csv", "µV", 1000)
    align(series, folder / "model", tmp_path / "aligned.zarr", AlignConfig())
    micro, milli = (tw.open_aligned(at / "aligned.zarr") for at in (tmp_path, folder))
    assert_allclose(micro.warp, milli.warp, atol=1e-4)
    assert_allclose(micro.aligned / 1000, milli.aligned, atol=1e-3)


@pytest.mark.parametrize(
    ("other", "message"),
    [({"unit": "K"}, "cannot be converted"), ({"channel": "temp"}, "--rename")],
)
def test_a_model_refuses_another_quantity(folder, tmp_path, other, message):
    with pytest.raises((tw.InputError, tw.StoreError), match=message):
        align(write(tmp_path / "x.csv", **other), folder / "model", tmp_path / "out", AlignConfig())
