"""The commands in processes of their own, each with the Prefect server that it starts."""

from itertools import pairwise

import httpx
import numpy as np
import pytest
import xarray as xr

from tests.flows.beats import drop, write_pipeline
from tests.flows.processes import launch
from tw_model import ResNetTW


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Prefect's records, shared because setting up its database is slow."""
    return str(tmp_path_factory.mktemp("prefect"))


def test_a_served_pipeline_aligns_each_series_once(tmp_path, home):
    pipeline = write_pipeline(tmp_path, "[schedule]\nevery = 4")
    out, files, weights = tmp_path / "out", [], set()
    settings = {"PREFECT_SERVER_API_PORT": "0", "PREFECT_RUNNER_POLL_FREQUENCY": "2"}

    with launch("serve", pipeline, cwd=tmp_path, PREFECT_HOME=home, **settings) as serving:
        serving.until(lambda: serving.listening)
        ((host, port),) = serving.listening
        api = httpx.Client(base_url=f"http://{host}:{port}/api", timeout=300, trust_env=False)

        def runs_that_added_series():
            summaries = api.post(
                "/artifacts/filter", json={"artifacts": {"type": {"any_": ["markdown"]}}}
            )
            return [s["flow_run_id"] for s in summaries.json() if "Added" in s["data"]]

        for seed in range(3):
            files.append(drop(tmp_path / "inbox", seed))
            serving.until(lambda: len(runs_that_added_series()) == len(files))
            weights.add((out / "model" / "weights.safetensors").read_bytes())

        runs = [api.get(f"/flow_runs/{run}").json() for run in runs_that_added_series()]
        serving.press_ctrl_c()
        assert "Traceback" not in serving.finish()

    assert serving.exposed() == set()
    assert all(run["auto_scheduled"] for run in runs)
    runs.sort(key=lambda run: run["start_time"])
    assert all(one["end_time"] <= next_one["start_time"] for one, next_one in pairwise(runs))
    assert len(weights) == 1
    stored = xr.open_zarr(out / "aligned.zarr")
    assert stored.series_id.values.tolist() == [f"{f.name}:{i}" for f in files for i in range(40)]
    expected = ResNetTW.load(out / "model").transform(np.concatenate([np.load(f) for f in files]))
    np.testing.assert_allclose(stored.aligned[:, 0], expected, atol=1e-3)
    np.testing.assert_allclose(stored.average[0, 0], expected.mean(0), atol=1e-4)


def test_ctrl_c_in_the_middle_of_a_served_run_prints_no_traceback(tmp_path, home):
    pipeline = write_pipeline(tmp_path, "[schedule]\nevery = 4", model="steps = 1_000_000")
    drop(tmp_path / "inbox", seed=0)
    settings = {"PREFECT_SERVER_API_PORT": "0", "PREFECT_RUNNER_POLL_FREQUENCY": "2"}
    with launch("serve", pipeline, cwd=tmp_path, PREFECT_HOME=home, **settings) as serving:
        serving.until((tmp_path / "out" / "model").exists)
        serving.press_ctrl_c()
        said = serving.finish()
    assert "Traceback" not in said, said


def test_run_with_every_engine_listens_on_loopback_and_leaves_no_process(tmp_path, home):
    arguments = drop(tmp_path, seed=0), "--out", "out", "--steps", 5, "--workers", 2
    with launch("run", *arguments, cwd=tmp_path, PREFECT_HOME=home) as running:
        said = running.finish()

    assert running.process.returncode == 0, said
    assert len(said.splitlines()) < 12
    assert len(running.listening) > 5
    assert running.exposed() == set()


def test_ctrl_c_stops_everything(tmp_path, home):
    arguments = drop(tmp_path, seed=0), "--out", "out", "--steps", 10**6
    with launch("run", *arguments, cwd=tmp_path, PREFECT_HOME=home) as running:
        running.until((tmp_path / "out" / "series.zarr" / "zarr.json").exists)
        running.press_ctrl_c()
        assert running.finish() == "resnet-tw: interrupted\n"
    assert running.process.returncode == 130
