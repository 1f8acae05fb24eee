"""The estimator among scikit-learn's tools, and on disk."""

import datetime
import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from tw_model import ResNetTW
from tw_model.recipe import Recipe

NOT_APPLICABLE = {
    "check_n_features_in_after_fitting": "It wants fewer columns refused, but they are valid.",
    "check_transformer_general": "It wants one column fewer refused, but any length is aligned.",
    "check_classifiers_train": "It wants X.T refused, which is a valid set of longer series.",
    "check_supervised_y_no_nan": "It wants NaN refused, which marks an unlabelled series.",
}


@parametrize_with_checks(
    [ResNetTW(steps=1, device="cpu")], expected_failed_checks=lambda _: NOT_APPLICABLE
)
def test_scikit_learns_checks(estimator, check):
    # One check shuffles with the global generator, and some orders change float32's last bit.
    np.random.seed(0)  # noqa: NPY002
    check(estimator)


def test_the_order_of_series_matters_only_to_rounding(labelled_model, two_classes):
    X, order = two_classes[0], np.random.default_rng(0).permutation(60)
    for method in labelled_model.warps, labelled_model.predict:
        found, expected = method(X[order]), method(X)[order]
        assert found.ravel().tolist() == pytest.approx(expected.ravel().tolist(), abs=1e-5)


def test_it_works_in_a_pipeline_under_grid_search(two_classes):
    X, y = two_classes[0][:, 0], two_classes[1]
    pipeline = make_pipeline(ResNetTW(steps=5), RidgeClassifier())
    search = GridSearchCV(pipeline, {"resnettw__template_length": [32, 48]}, cv=2).fit(X, y)
    assert search.best_score_ > 0.9


def test_a_data_frame_with_ids_is_not_read_as_samples():
    with pytest.raises(ValueError, match=r"column 'ID'.*read_series"):
        ResNetTW().fit(pd.DataFrame({"ID": [1, 1, 2], "t": [0, 1, 0], "v": [0.5, 0.6, 0.7]}))


def test_one_seed_gives_one_model_and_leaves_global_state_alone(two_classes):
    state = torch.get_rng_state()
    first = ResNetTW(steps=20, random_state=3, device="cpu").fit(*two_classes)
    assert clone(first).fit(*two_classes).fingerprint == first.fingerprint
    assert (
        clone(first).set_params(random_state=4).fit(*two_classes).fingerprint != first.fingerprint
    )
    assert torch.equal(torch.get_rng_state(), state)


def test_results_come_back_in_the_layout_and_precision_given(peak_model, peaks):
    X = peaks.series[:3]
    flat = peak_model.transform(X)
    assert (flat.shape, flat.dtype) == ((3, 96), np.float32)
    assert peak_model.transform(X[:, None].astype(float)).dtype == np.float64
    np.testing.assert_array_equal(peak_model.transform(X[:, None]), flat[:, None])
    np.testing.assert_array_equal(peak_model.transform(list(X)), flat)
    np.testing.assert_array_equal(peak_model.transform(pd.DataFrame(X)), flat)
    np.testing.assert_allclose(peak_model.transform(X[::-1])[::-1], flat, atol=1e-5)


@pytest.mark.parametrize(
    ("settings", "X", "message"),
    [
        ({}, np.zeros(5), "Reshape your data"),
        ({}, np.ones((4, 9)), "nothing to train on"),
        ({}, [np.ones((2, 9)), np.ones((3, 9))], "same channels"),
        ({}, np.random.default_rng(0).normal(size=(5, 100, 3)), r"X.transpose\(0, 2, 1\)"),
        ({}, np.random.default_rng(0).normal(size=(5, 100, 30)).cumsum(1), "time, channel"),
        ({"max_shift": -1}, np.eye(4), "max_shift"),
        ({"channels": [2]}, np.eye(4), "channels 0 to 0"),
        ({"n_clusters": 9}, np.eye(4), "n_clusters"),
        ({"objective": "best"}, np.eye(4), "objective must be"),
        ({"reference": np.eye(4)}, np.eye(4), "reference"),
        ({"reference": np.ones(4)}, np.eye(4), "reference"),
    ],
)
def test_bad_input_is_named(settings, X, message):
    with pytest.raises(ValueError, match=message):
        ResNetTW(**settings).fit(X)


def test_a_saved_model_gives_the_same_results(two_classes, tmp_path):
    X, y = two_classes
    model = ResNetTW(steps=np.int64(10), channels=[0], reference=X[0], fixed_window=True).fit(X, y)
    model.save(tmp_path)
    loaded = ResNetTW.load(tmp_path)
    assert {file.name for file in tmp_path.iterdir()} == {"model.json", "weights.safetensors"}
    assert (loaded.fingerprint, loaded.fixed_window) == (model.fingerprint, True)
    np.testing.assert_array_equal(loaded.transform(X), model.transform(X))
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))


def test_damaged_foreign_and_newer_models_are_refused(labelled_model, tmp_path):
    with pytest.raises(ValueError, match="not a resnet-tw model"):
        ResNetTW.load(tmp_path)
    labelled_model.save(tmp_path)
    weights, description = tmp_path / "weights.safetensors", tmp_path / "model.json"
    weights.write_bytes(weights.read_bytes()[:-1] + b"?")
    with pytest.raises(ValueError, match="damaged"):
        ResNetTW.load(tmp_path)
    description.write_text(json.dumps(json.loads(description.read_text()) | {"format_version": 3}))
    with pytest.raises(ValueError, match="format version 3"):
        ResNetTW.load(tmp_path)


def test_a_model_of_format_1_gives_the_results_that_it_gave(tmp_path):
    """The folder holds a model that release 0.1.0 saved, and what its `align` returned."""
    folder = Path(__file__).with_name("version_1")
    before = dict(np.load(folder / "results.npz"))
    X, old = before.pop("X"), ResNetTW.load(folder)
    old.save(tmp_path)
    for model in old, ResNetTW.load(tmp_path):
        found = model.align(X)
        for name, expected in before.items():
            np.testing.assert_allclose(getattr(found, name), expected, rtol=1e-4, atol=1e-6)
        assert found.fits[[0, 3]].tolist() == [True, False]
        assert model.fingerprint == json.loads((folder / "model.json").read_text())["fingerprint"]
        assert model.separates_labels
        model.n_series_ = 1000
        assert np.flatnonzero(model.held_out(np.arange(30))).tolist() == [9, 19, 29]


def test_so_does_one_whose_later_blocks_read_features():
    folder = Path(__file__).with_name("version_1_long")
    before = np.load(folder / "results.npz")
    np.testing.assert_allclose(ResNetTW.load(folder).warps(before["X"]), before["warp"], atol=2e-6)


def test_a_model_records_its_recipe(peak_model, tmp_path):
    peak_model.save(tmp_path)
    assert ResNetTW.load(tmp_path).recipe_ == json.loads(json.dumps(asdict(Recipe())))


def test_a_list_of_data_frames_has_a_column_for_each_channel(labelled_model, two_classes):
    X = two_classes[0][:3]
    frames = [pd.DataFrame(series.T, columns=["a", "b"]) for series in X]
    np.testing.assert_array_equal(labelled_model.transform(frames), labelled_model.transform(X))


def test_many_smooth_channels_of_few_samples_are_taken_as_given():
    X = np.random.default_rng(0).normal(size=(5, 60, 30)).cumsum(2)
    assert ResNetTW(steps=1).fit(X).n_channels_ == 60
    assert ResNetTW(steps=1, channels=range(60)).fit(X[:, :, :3]).n_channels_ == 60


def test_editing_the_templates_does_not_change_the_model(labelled_model):
    labelled_model.templates_[:] = labelled_model.scale_[:] = 0
    assert labelled_model.templates_.any()
    assert labelled_model.scale_.all()


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["2026-01-31", "2026-02-01"], "datetime64[D]"),
        pd.to_datetime(["2026-01-31 08:00", "2026-02-01 09:30"]),
        [datetime.date(2026, 1, 31), datetime.date(2026, 2, 1)],
        [False, True],
    ],
)
def test_labels_of_any_type_are_saved(labels, tmp_path):
    model = ResNetTW(steps=1).fit(np.eye(2, 8), labels)
    model.save(tmp_path)
    loaded = ResNetTW.load(tmp_path).classes_
    assert loaded.dtype == model.classes_.dtype
    assert (loaded == np.array(labels, loaded.dtype)).all()
