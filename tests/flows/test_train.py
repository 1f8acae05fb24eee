import subprocess
import sys
from importlib.metadata import version

import numpy as np
import pytest

from tests.flows.train_helpers import shifted_shapes, write_store
from tw_flows.config import AlignConfig, TrainConfig
from tw_flows.models import is_model, load_model
from tw_flows.stages.align import align
from tw_flows.stages.train import train
from tw_flows.stages.train_data import StoreCollection
from tw_model import ResNetTW, Settings
from tw_storage import InputError, ReadOptions, SeriesStore, StoreError, ingest

X, LABELS = shifted_shapes()
BRIEF = Settings(steps=30)


@pytest.fixture(scope="module")
def series(tmp_path_factory):
    return write_store(tmp_path_factory.mktemp("train") / "series.zarr", X, LABELS)


def test_a_store_gives_the_estimators_model_and_its_provenance(series, tmp_path):
    summary = train(series, tmp_path, TrainConfig(model=BRIEF))

    model = load_model(tmp_path)
    np.testing.assert_allclose(
        model.warps(X), ResNetTW(steps=30).fit(X, LABELS).warps(X), atol=1e-5
    )
    assert str(summary) == f"Learned 2 templates from 120 series in 30 steps: {tmp_path}"
    assert model.provenance_["inputs"] == ["shapes"]
    assert model.provenance_["channels"] == ["volts"]
    assert model.provenance_["config"]["model"]["steps"] == 30
    assert model.provenance_["package_version"] == version("resnet-tw")
    assert {path.name for path in tmp_path.iterdir()} == {"model.json", "weights.safetensors"}


def test_labels_can_be_ignored_and_a_reference_named_by_id(series, tmp_path):
    train(series, tmp_path, TrainConfig(model=BRIEF, ignore_labels=True, reference="shapes:7"))

    model = load_model(tmp_path)
    assert model.classes_.tolist() == ["all"]
    np.testing.assert_array_equal(model.reference, X[7])


def test_an_unknown_reference_is_named(series, tmp_path):
    with pytest.raises(InputError, match=r"id 'golden'.*look like 'shapes:0'"):
        train(series, tmp_path, TrainConfig(reference="golden"))


def test_refused_settings_leave_nothing_behind(series, tmp_path):
    for out in tmp_path, tmp_path / "new":
        with pytest.raises(ValueError, match="channels"):
            train(series, out, TrainConfig(model=Settings(channels=(3,))))
    assert not list(tmp_path.iterdir())


def test_an_interrupted_run_resumes_and_ends_as_an_undisturbed_one(series, tmp_path):
    config = TrainConfig(model=Settings(steps=300, batch_size=8))
    train(series, tmp_path / "undisturbed", config)

    def interrupt(done, total):
        if done == total:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(series, tmp_path / "model", config, progress=interrupt)
    assert not is_model(tmp_path / "model")
    seen = []
    summary = train(series, tmp_path / "model", config, progress=lambda done, _: seen.append(done))

    assert summary.resumed
    assert seen[0] > 200
    fingerprints = {load_model(tmp_path / name).fingerprint for name in ("model", "undisturbed")}
    assert len(fingerprints) == 1


def test_a_model_is_replaced_only_when_asked_and_only_while_no_store_needs_it(series, tmp_path):
    out, first, second = tmp_path / "model", *(TrainConfig(model=Settings(steps=n)) for n in (5, 6))
    train(series, out, first)
    with pytest.raises(StoreError, match=r"holds another model.*--overwrite"):
        train(series, out, second)
    assert load_model(out).steps == 5
    assert train(series, out, second, overwrite=True).steps == 6
    align(series, out, tmp_path / "aligned.zarr", AlignConfig())

    assert "Already trained" in str(train(series, out, second))
    with pytest.raises(StoreError, match=r"the model that aligned .*aligned\.zarr"):
        train(series, out, first, overwrite=True)
    assert load_model(out).steps == 6


def test_a_second_run_into_the_same_folder_is_refused(series, tmp_path):
    def start_another(done, total):
        with pytest.raises(StoreError, match="being written by another process"):
            train(series, tmp_path, TrainConfig(model=BRIEF))

    train(series, tmp_path, TrainConfig(model=BRIEF), progress=start_another)
    assert is_model(tmp_path)


def test_one_very_long_series_is_not_read_with_hundreds_of_others(tmp_path, monkeypatch):
    monkeypatch.setattr("tw_flows.stages.train_data._BLOCK_VALUES", 16_000)
    write_store(tmp_path, X, LABELS)
    write_store(tmp_path, np.ones((1, 1, 2000), np.float32), np.array([""]), "long")

    collection = StoreCollection(SeriesStore(tmp_path), ignore_labels=False, fixed_window=False)
    assert collection.median_length == X.shape[-1]
    assert collection.block_rows == 8


def test_a_fixed_window_gets_back_the_gap_at_its_end(tmp_path):
    write_store(tmp_path, X, LABELS)
    write_store(tmp_path, X[:1, :, :40], LABELS[:1], "cut")

    collection = StoreCollection(SeriesStore(tmp_path), ignore_labels=False, fixed_window=True)
    signal, length, _ = collection.read(slice(120, 121))
    assert length.tolist() == [48]
    np.testing.assert_array_equal(signal[0, 0], [*X[0, 0, :40], *[np.nan] * 8])


def test_a_fixed_window_is_not_guessed_when_most_series_end_in_a_gap(tmp_path):
    signal = X.copy()
    signal[10:, :, 40:] = np.nan
    ingest(signal, tmp_path / "cut")
    ingest(signal, tmp_path / "kept", ReadOptions(keep_length=True))
    config = TrainConfig(model=Settings(steps=5, fixed_window=True))

    with pytest.raises(InputError, match="--keep-length"):
        train(tmp_path / "cut", tmp_path / "model", config)
    train(tmp_path / "kept", tmp_path / "model", config)
    assert load_model(tmp_path / "model").template_length_ == 48


def test_one_worker_never_imports_ray(series, tmp_path):
    arguments = ["train", str(series), "--out", str(tmp_path), "--steps", "5", "--workers", "1"]
    code = (
        f"import sys, tw_flows.cli as cli; sys.exit(cli.main({arguments}) or 'ray' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
    assert is_model(tmp_path)
