import errno
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from matplotlib.image import imread
from prefect import flow
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.sorting import FlowRunSort

from tests.flows.beats import drop, write_pipeline
from tw_flows.cli import demo_data
from tw_flows.engines.prefect_tasks import stage_task
from tw_flows.lifecycle.workspace import occupy
from tw_model import ResNetTW
from tw_storage import InputError, open_aligned

pytestmark = pytest.mark.usefixtures("prefect")


def written(folder):
    """When each file was written, but for the locks' journals."""
    files = (file for file in folder.rglob("*") if file.is_file() and file.name != "journal.json")
    return {file: file.stat().st_mtime_ns for file in files}


def test_running_again_adds_only_what_is_new_with_the_same_model(cli, tmp_path):
    inbox, out = tmp_path / "inbox", tmp_path / "out"
    files = [drop(inbox, seed=0)]
    cli("run", inbox, "--out", out, "--steps", 30)
    first = written(out)

    assert "differ" not in cli("run", inbox, "--out", out, "--steps", 30)
    assert written(out) == first

    files.append(drop(inbox, seed=1))
    said = cli("run", inbox, "--out", out, "--steps", 60, "--free-ends", "--ignore-labels")
    for difference in ("steps is 30, not 60", "free_ends is False", "ignore_labels is False"):
        assert difference in said
    assert written(out / "model").items() <= first.items()
    assert written(out)[out / "report.html"] > first[out / "report.html"]
    expected = ResNetTW.load(out / "model").transform(np.concatenate([np.load(f) for f in files]))
    np.testing.assert_allclose(
        xr.open_zarr(out / "aligned.zarr").aligned[:, 0], expected, atol=1e-3
    )


def test_the_ui_gets_the_stage_graph_progress_and_a_summary(cli, tmp_path, prefect, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
    said = cli("run", drop(tmp_path, seed=0), "--out", tmp_path / "out", "--steps", 30)

    (run,) = prefect.read_flow_runs(sort=FlowRunSort.START_TIME_DESC, limit=1)
    of_run = FlowRunFilter(id={"any_": [run.id]})
    deadline = time.monotonic() + 60
    while len(tasks := prefect.read_task_runs(flow_run_filter=of_run)) < 4:
        assert time.monotonic() < deadline
        time.sleep(0.2)
    names = {task.id: task.name.split("-")[0] for task in tasks}
    edges = {
        (names[source.id], names[task.id])
        for task in tasks
        for sources in task.task_inputs.values()
        for source in sources
    }
    assert edges >= {("ingest", "train"), ("train", "align"), ("align", "report")}

    artifacts = prefect.read_artifacts(flow_run_filter=of_run)
    assert [a.data for a in artifacts if a.type == "progress"] == [100.0] * 3
    (summary,) = [a.data for a in artifacts if a.type == "markdown"]
    assert all(line.strip() in said for line in summary.splitlines())
    assert "aligned.zarr" in summary
    assert "hunter2" not in f"{run.parameters} {artifacts} {said}"


def test_a_fixed_window_keeps_trailing_gaps_in_later_runs_too(cli, tmp_path):
    inbox, out = tmp_path / "inbox", tmp_path / "out"
    for seed, flags in enumerate([("--fixed-window", "--steps", 30), ()]):
        file = drop(inbox, seed)
        series = np.load(file)
        series[::2, -9:] = np.nan
        np.save(file, series)
        cli("run", inbox, "--out", out, *flags)
    assert xr.open_zarr(out / "series.zarr").length.values.tolist() == [64] * 80


def test_a_scheduled_run_leaves_a_fresh_file_to_settle(cli, tmp_path):
    pipeline = write_pipeline(tmp_path)
    pipeline.write_text(pipeline.read_text().replace("settle_seconds = 0", "settle_seconds = 3600"))
    assert "No file matches" in cli("serve", pipeline, "--once")
    drop(tmp_path / "inbox", seed=0)
    said = cli("serve", pipeline, "--once")
    assert "Nothing new" in said
    assert "settle_seconds: 1" in said
    assert not (tmp_path / "out" / "model").exists()


def test_a_run_waits_for_the_one_that_is_using_the_folder(tmp_path):
    def second_run():
        with occupy(str(tmp_path)):
            order.append("second")

    order = []
    with ThreadPoolExecutor() as pool, occupy(str(tmp_path)):
        waiting = pool.submit(second_run)
        assert not wait([waiting], timeout=0.5).done
        order.append("first")
    assert order == ["first", "second"]


def test_the_demo_leaves_a_picture_and_can_be_run_again(cli, tmp_path):
    demo_data.write_inputs(tmp_path / "inputs", 100)
    # The demo keeps this model, which spares the test a full training.
    cli("run", tmp_path / "inputs", "--out", tmp_path, "--label-from-folder", "--steps", 30)

    cli("demo", "--out", tmp_path, "--series", 100, "--workers", 1)

    assert open_aligned(tmp_path).n_series.values.tolist() == [50, 50]
    assert imread(tmp_path / "before-and-after.png").std() > 0


def test_prefect_yaml_deploys_both_flows_to_a_work_pool(tmp_path, prefect):
    prefect.create_work_pool(WorkPoolCreate(name="resnet-tw", type="process"))
    shutil.copy(Path(__file__).parents[2] / "deploy" / "prefect.yaml", tmp_path)
    subprocess.run(
        [sys.executable, "-m", "prefect", "--no-prompt", "deploy", "--all"],
        cwd=tmp_path,
        env=os.environ | {"PREFECT_API_URL": str(prefect.api_url)},
        check=True,
    )
    for name in ("resnet-tw", "resnet-tw-retrain"):
        deployment = prefect.read_deployment_by_name(f"{name}/pipeline")
        assert deployment.work_pool_name == "resnet-tw"
        assert deployment.global_concurrency_limit.limit == 1


@pytest.mark.parametrize(
    ("fault", "tries"),
    [
        (ConnectionResetError(), 3),
        (InputError("bad file"), 1),
        (OSError(errno.ENOSPC, "full disk"), 1),
    ],
)
def test_only_passing_faults_are_retried(fault, tries):
    calls = []

    @stage_task
    def stage():
        calls.append(fault)
        raise fault

    with pytest.raises(type(fault)):
        flow(lambda: stage.with_options(retry_delay_seconds=0)(), name="faulty")()
    assert len(calls) == tries
