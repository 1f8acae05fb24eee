"""The whole pipeline with its inputs, stores, model and report in a bucket."""

from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

import fsspec
import numpy as np
import pytest
import xarray as xr

from tests.flows.beats import drop
from tw_flows.config import PipelineConfig, TrainConfig
from tw_flows.models import load_model
from tw_flows.pipeline import run_pipeline
from tw_model import Settings

pytestmark = pytest.mark.usefixtures("prefect")


@pytest.fixture
def upload(s3, tmp_path):
    def upload(seed):
        file = drop(tmp_path, seed)
        fsspec.filesystem("s3").put_file(file, f"{s3}/inbox/{file.name}")
        return np.load(file)

    return upload


def assert_aligned_once(out, series):
    stored = xr.open_zarr(f"{out}/aligned.zarr").load()
    expected = load_model(f"{out}/model").transform(np.concatenate(series))
    np.testing.assert_allclose(stored.aligned[:, 0], expected, atol=1e-3)
    np.testing.assert_allclose(stored.average[0, 0], expected.mean(0), atol=1e-3)
    assert stored.n_series.values.tolist() == [len(expected)]


def test_runs_add_what_is_new_and_the_results_can_be_queried(cli, s3, upload):
    run, out = ("run", f"{s3}/inbox", "--steps", 30, "--out"), f"{s3}/out"
    series = [upload(0)]
    cli(*run, out)
    fingerprint = load_model(f"{out}/model").fingerprint
    assert "already aligned" in cli(*run, out)

    series.append(upload(1))
    assert "Aligned 40 series" in cli(*run, out)

    assert load_model(f"{out}/model").fingerprint == fingerprint
    assert_aligned_once(out, series)
    assert "is intact" in cli("info", out, "--verify")
    assert ".npy:" in cli("query", "outliers", out)
    assert b"<html" in fsspec.filesystem("s3").cat_file(f"{out}/report.html")


def test_of_two_racing_runs_one_does_the_work(s3, upload):
    series = [upload(0), upload(1)]
    config = PipelineConfig(
        inputs=(f"{s3}/inbox",),
        out=f"{s3}/out",
        settle_seconds=0,
        train=TrainConfig(model=Settings(steps=30)),
    )
    with ThreadPoolExecutor(2) as pool:
        runs = [pool.submit(copy_context().run, run_pipeline, config) for _ in range(2)]
        assert sorted("Aligned 80 series" in run.result() for run in runs) == [False, True]
    assert_aligned_once(config.out, series)
