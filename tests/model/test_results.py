"""What a trained model returns, checked against the definitions in NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tw_model import STATUSES, ResNetTW, apply_warps


def by_definition(series, warp):
    observed = np.flatnonzero(~np.isnan(series).all(0))
    length = observed[-1] + 1
    return [np.interp(warp, np.linspace(0, 1, length), channel[:length]) for channel in series]


@settings(max_examples=20, deadline=None, derandomize=True)
@given(seed=st.integers(0, 2**16), missing=st.sampled_from([0, 0.1, 0.5]), ragged=st.booleans())
def test_aligned_series_are_one_interpolation_of_the_originals(
    labelled_model, seed, missing, ragged
):
    random = np.random.default_rng(seed)
    lengths = random.integers(20, 200, 6) if ragged else [64] * 6
    X = [random.normal(size=(2, length)).cumsum(1) for length in lengths]
    for series in X:
        series[random.random(series.shape) < missing] = np.nan
    result = labelled_model.align(X)

    expected = [by_definition(*pair) for pair in zip(X, result.warp, strict=True)]
    np.testing.assert_allclose(result.aligned, expected, atol=1e-9)
    np.testing.assert_array_equal(labelled_model.transform(X), result.aligned)
    np.testing.assert_allclose(apply_warps(X, result.warp), expected, atol=1e-9)

    scaled = (result.aligned[:, None] - labelled_model.templates_) / labelled_model.scale_[:, None]
    distances = np.sqrt(np.nanmean(scaled**2, axis=(2, 3)))
    np.testing.assert_array_equal(result.predicted, distances.argmin(1))
    np.testing.assert_allclose(result.amplitude_distance, distances.min(1), rtol=1e-5)
    phase = np.sqrt(np.mean((result.warp - np.linspace(0, 1, 64)) ** 2, 1))
    np.testing.assert_allclose(result.phase_distance, phase, atol=1e-6)


def test_templates_are_plain_class_means(labelled_model, two_classes):
    X, y = two_classes
    aligned = labelled_model.transform(X)
    means = [aligned[y == label].mean(0) for label in labelled_model.classes_]
    np.testing.assert_allclose(labelled_model.templates_, means, atol=1e-4)
    assert labelled_model.score(X, y) == 1


def test_gaps_stay_out_of_the_templates(two_classes):
    X = two_classes[0][:30].copy()
    X[::2, 0, 20:30] = X[1::3, :, :5] = np.nan
    model = ResNetTW(steps=20).fit(X)
    aligned = model.transform(X)
    assert np.isnan(aligned[0, 0]).any()
    assert not np.isnan(aligned[0, 1]).any()
    np.testing.assert_allclose(model.templates_[0], np.nanmean(aligned, 0), atol=1e-4)


def test_a_warp_does_not_depend_on_its_batch(labelled_model, two_classes, monkeypatch):
    X = two_classes[0]
    together = labelled_model.warps(X)
    strangers = [np.full((2, 300), 1e30), np.full((2, 9), np.nan)]
    np.testing.assert_allclose(labelled_model.warps([*strangers, X[7]])[-1], together[7], atol=1e-5)
    monkeypatch.setattr("tw_model.data.batching.BATCH_VALUES", {"cpu": 1000, "cuda": 1000})
    np.testing.assert_allclose(labelled_model.warps(X), together, atol=1e-5)


def test_padding_is_not_a_gap_unless_windows_are_fixed(peaks, peak_model):
    cut = peaks.series[:4].copy()
    cut[:, 80:] = np.nan
    np.testing.assert_allclose(
        peak_model.transform(cut), peak_model.transform(cut[:, :80]), atol=1e-4
    )
    windows = ResNetTW(steps=10, fixed_window=True).fit(peaks.series).transform(cut)
    assert np.isnan(windows[:, -1]).all()
    assert not np.isnan(windows[:, :40]).any()


def test_series_without_a_shape_get_the_identity_and_a_reason(peaks):
    odd = [
        np.full(96, 1e6),
        np.array([3.0]),
        np.full(50, np.nan),
        np.array([0, np.inf, 1]),
        np.array([]),
    ]
    model = ResNetTW(steps=20, template_length=96).fit([*peaks.series[:20], *odd])
    result = model.align(odd)
    reasons = ["constant", "one_sample", "all_missing", "infinite", "all_missing"]
    assert [STATUSES[index] for index in result.status] == reasons
    np.testing.assert_allclose(result.warp, np.tile(np.linspace(0, 1, 96), (5, 1)), atol=1e-7)
    np.testing.assert_array_equal(result.aligned[:, 0, 5], [1e6, 3, np.nan, np.nan, np.nan])
    np.testing.assert_allclose(
        model.templates_[0, 0], model.transform(peaks.series[:20]).mean(0), atol=1e-4
    )


@pytest.mark.parametrize("change", [lambda x: x * 1e6, lambda x: x + 1e9])
def test_units_and_offsets_do_not_matter(labelled_model, two_classes, change):
    X, y = two_classes
    other = np.stack([change(X[:, 0]), X[:, 1]], 1)
    warps = ResNetTW(steps=100).fit(other, y).warps(other)
    assert np.abs(warps - labelled_model.warps(X)).mean() * 63 < 0.05


def test_only_chosen_channels_drive_the_warp(two_classes):
    X, _ = two_classes
    model = ResNetTW(channels=[1], steps=20).fit(X)
    scrambled = np.stack([X[::-1, 0], X[:, 1]], 1)
    np.testing.assert_array_equal(model.warps(scrambled), model.warps(X))
    assert model.templates_.shape == (1, 2, 64)


def test_intermediate_warps_end_in_the_final_one(peak_model, unseen_peaks):
    stages = peak_model.intermediate_warps(unseen_peaks.series)
    np.testing.assert_array_equal(stages[:, -1], peak_model.warps(unseen_peaks.series))
    assert np.abs(stages[:, 0] - stages[:, -1]).max() > 0
