import shutil

import numpy as np
import pytest

from tests.flows.beats import drop, marked_peaks, write_pipeline
from tw_flows.config import PipelineConfig
from tw_flows.lifecycle.drift import Drift
from tw_flows.lifecycle.promotion import Contest
from tw_flows.pipeline import run_pipeline
from tw_model import ResNetTW
from tw_storage import open_aligned, to_series_time
from tw_storage.pointer import Pointer

pytestmark = pytest.mark.usefixtures("prefect")

TRAINED = "steps = 150"


@pytest.fixture(scope="module")
def established(tmp_path_factory, prefect):
    folder = tmp_path_factory.mktemp("established")
    drop(folder / "inbox", seed=0, n=1000)
    run_pipeline(PipelineConfig.load(str(write_pipeline(folder, model=TRAINED))))
    return folder


@pytest.fixture
def folder(established, tmp_path):
    """A pipeline whose model has seen a thousand normal beats."""
    shutil.copytree(established / "inbox", tmp_path / "inbox")
    shutil.copytree(established / "out" / "model", tmp_path / "out" / "model")
    return tmp_path


def current_model(folder):
    return ResNetTW.load(folder / "out" / Pointer.read(str(folder / "out")).current.model)


def test_only_a_new_shape_is_drift(cli, folder):
    pipeline = write_pipeline(folder)
    drop(folder / "inbox", seed=1, n=200)
    assert "No drift" in cli("serve", pipeline, "--once")
    drop(folder / "inbox", seed=2, n=5, shape="inverted")
    drop(folder / "inbox", seed=3, n=5, shape="inverted")
    assert "Drift:" in cli("serve", pipeline, "--once")
    assert Pointer.read(str(folder / "out")).previous is None


def test_drift_promotes_a_better_model_and_rollback_restores_the_old(cli, folder):
    pipeline = write_pipeline(folder, "[retrain]\non_drift = true", f"{TRAINED}\nn_clusters = 2")
    old = ResNetTW.load(folder / "out" / "model")
    drop(folder / "inbox", seed=1, n=500, shape="inverted")

    assert "is better" in cli("serve", pipeline, "--once")

    new, now = current_model(folder), open_aligned(folder / "out")
    before = open_aligned(folder / "out" / "aligned.zarr")
    assert new.fingerprint != old.fingerprint
    np.testing.assert_allclose(sorted(now.n_series.values), [500, 1000], atol=25)
    # The normal beat's tallest wave is still where a user would have marked it.
    peaks = [np.median(store.aligned[:1000, 0].values.argmax(1)) for store in (before, now)]
    assert abs(peaks[0] - peaks[1]) <= 1

    drop(folder / "inbox", seed=2, shape="inverted")
    assert "No drift" in cli("serve", pipeline, "--once")

    cli("rollback", pipeline)
    assert current_model(folder).fingerprint == old.fingerprint
    assert open_aligned(folder / "out").n_series.values.tolist() == [1540]


def test_retraining_keeps_the_marks_that_the_pipeline_does_not_name(cli, tmp_path):
    signal, truth = marked_peaks(1000)
    pipeline = write_pipeline(tmp_path, model=TRAINED)
    np.save(tmp_path / "inbox" / "x.npy", signal)
    truth[:30].assign(id=[f"x.npy:{row}" for row in range(30)]).to_csv(
        table := tmp_path / "inbox" / "marks.csv"
    )
    first = "run", tmp_path / "inbox", "--out", tmp_path / "out", "--steps", 1, "--marks-table"
    assert "move it out of the inputs" in cli(*first, table, status=1)
    cli(*first, table.rename(tmp_path / "marks.csv"))

    assert "is better" in cli("retrain", pipeline)

    assert current_model(tmp_path).provenance_["n_marked"] == 30
    late = to_series_time(open_aligned(tmp_path / "out")).late_sample.values
    assert np.abs(late - truth.late).mean() < 1


def test_a_worse_model_is_refused(cli, folder):
    pipeline = write_pipeline(folder, model="steps = 1\nobjective = 'paper'")
    cli("serve", pipeline, "--once")
    pointer = Pointer.read(str(folder / "out"))

    assert "is not better" in cli("retrain", pipeline)

    assert Pointer.read(str(folder / "out")) == pointer
    assert "no previous model" in cli("rollback", pipeline, status=1)


def test_retraining_needs_held_out_series(cli, tmp_path):
    pipeline = write_pipeline(tmp_path)
    drop(tmp_path / "inbox", seed=0)
    cli("serve", pipeline, "--once")
    assert "held-out" in cli("retrain", pipeline)
    assert Pointer.read(str(tmp_path / "out")).previous is None


@pytest.mark.parametrize(
    ("n_series", "unusual", "found"),
    [(20, 0, False), (20, 3, False), (20, 10, True), (10**5, 7_000, False), (10**5, 11_000, True)],
)
def test_drift_is_both_large_and_unlikely(n_series, unusual, found):
    assert Drift(n_series, {"shape": 0, "timing": unusual}).found == found


def test_a_win_is_both_large_and_unlikely():
    errors = np.ones(100)
    assert Contest(errors, errors * 0.9).won
    assert not Contest(errors, errors * 0.99).won
    assert not Contest(errors, errors * np.resize([0.05, 1.85], 100)).won
