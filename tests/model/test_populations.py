"""Subjects differ in height, baseline and shape. None of that is timing, and nor is a label."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.generated import generate, labelled_shapes, landmark_error, subjects
from tw_flows.cli.demo_data import heartbeats
from tw_model import STATUSES, ResNetTW, align_pair
from tw_model.recipe import Recipe

quick = settings(max_examples=15, deadline=None, derandomize=True)
gains = st.integers(-25, 25).map(lambda exponent: 3.0 * 10.0**exponent)


@pytest.fixture(scope="module")
def patients():
    return subjects(96, 400, seed=0), subjects(96, 200, seed=1)


@pytest.fixture(scope="module")
def patient_model(patients):
    return ResNetTW(steps=300).fit(patients[0].series)


def test_waves_of_any_height_and_sign_are_aligned(patient_model, patients):
    train, test = patients
    warps = patient_model.warps(train.series), patient_model.warps(test.series)
    unaligned = np.abs(test.landmarks - np.median(train.landmarks, 0)).mean()
    assert landmark_error(train, warps[0], test, warps[1]) < unaligned / 3


def test_an_inverted_wave_keeps_its_width():
    X, subject = heartbeats(300, t_wave_delay=0, seed=0)
    aligned = ResNetTW(steps=300).fit(X).transform(X)
    inverted = subject % 8 == 7
    t_waves = np.where(inverted[:, None], -1, 1) * (aligned[:, 64:] - aligned[:, -1:])
    widths = (t_waves > t_waves.max(1, keepdims=True) / 2).sum(1)
    assert np.median(widths[inverted]) == pytest.approx(np.median(widths[~inverted]), rel=0.25)


def test_only_varied_series_get_the_larger_network(patient_model, peak_model):
    assert patient_model.aligner_.shape.dilations
    assert not peak_model.aligner_.shape.dilations


@quick
@given(gain=gains, offsets=st.tuples(*[st.floats(-1e6, 1e6)] * 2))
def test_height_and_baseline_do_not_move_a_warp(labelled_model, two_classes, gain, offsets):
    X = two_classes[0][::6].copy()
    X[::2, 0, 9:14] = np.nan
    changed = labelled_model.warps(gain * (X + np.array(offsets)[:, None]))
    assert np.abs(changed - labelled_model.warps(X)).max() * 63 < 0.01


@quick
@given(gain=gains)
def test_nor_does_any_gain_that_float32_can_hold(patient_model, patients, gain):
    X = patients[1].series[:10]
    assert np.abs(patient_model.warps(np.float32(gain) * X) - patient_model.warps(X)).max() < 1e-4


def test_align_pair_ignores_height_and_baseline():
    f, g = generate("beat", 128, "large", 0.02, 2, seed=0).series[:, None].astype(float) * [
        [1],
        [9],
    ]
    changed = align_pair(0.01 * f - 7, 500 * g + [[3], [-2000]])
    assert np.abs(changed - align_pair(f, g)).max() * 127 < 0.01


def test_weak_and_strong_peaks_keep_one_width():
    random = np.random.default_rng(0)
    heights = np.geomspace(0.1, 1, 40)[:, None]
    X = heights * np.exp(-(((np.arange(100) - random.normal(40, 4, (40, 1))) / 10) ** 2))
    aligned = ResNetTW(steps=200).fit(X).transform(X)
    assert aligned.argmax(1).std() < 0.6
    widths = (aligned > heights / 2).sum(1)
    assert widths[:10].mean() == pytest.approx(widths[-10:].mean(), rel=0.1)


@pytest.mark.parametrize("delay", [0, 12])
def test_labels_of_alike_series_change_no_warp(delay):
    random, y = np.random.default_rng(0), np.arange(60) % 2
    time = np.arange(64) - random.normal(0, 1, (60, 1)) - delay * y[:, None]
    X = (1 + y[:, None]) * (np.exp(-(((time - 25) / 4) ** 2)) + random.normal(0, 0.03, time.shape))
    labelled, blind = (ResNetTW(steps=50).fit(X, labels) for labels in (y, None))
    np.testing.assert_array_equal(labelled.warps(X), blind.warps(X))
    assert not labelled.separates_labels


def test_labels_that_get_their_own_templates_stay_on_one_time_axis():
    random, y = np.random.default_rng(0), np.arange(200) % 2
    time = np.arange(64) - random.normal(0, 1, (200, 1)) - 6 * y[:, None]
    X = np.exp(-(((time - 40) / 2) ** 2)) + 0.4 * y[:, None] * np.exp(-(((time - 15) / 3) ** 2))
    model = ResNetTW(steps=200).fit(X + random.normal(0, 0.02, X.shape), y)
    assert len(model.aligner_.likeness.means) == 2
    first, second = model.templates_[:, 0].argmax(1)
    assert abs(first - second) <= 1


def test_labelled_shapes_lose_nearly_all_their_variance():
    X, y = labelled_shapes(64, 500, 5, seed=1)
    aligned = ResNetTW(steps=300).fit(X, y).transform(X)
    before, after = (sum(Z[y == k].var(0).sum() for k in range(5)) for Z in (X, aligned))
    assert after < 0.05 * before


@pytest.mark.parametrize("stray", [-9999, 20])
def test_stray_values_do_not_harm_the_others(peaks, unseen_peaks, peak_model, stray):
    def error(model):
        warps = model.warps(peaks.series), model.warps(unseen_peaks.series)
        return landmark_error(peaks, warps[0], unseen_peaks, warps[1])

    X = peaks.series.copy()
    X[[5, 105, 205], [3, 40, 77]] = stray
    model = ResNetTW(steps=400).fit(X)
    assert error(model) < 1.2 * error(peak_model)
    found = model.align(X)
    assert not found.fits[[5, 105, 205]].any()
    others = np.delete(found.aligned, [5, 105, 205], 0)
    assert others.mean(0).max() == pytest.approx(peak_model.templates_.max(), rel=0.05)
    # A value of 20 is within range, so it counts in the plain mean, wherever it lands.
    averaged = others if stray == -9999 else found.aligned
    np.testing.assert_allclose(model.templates_[0], averaged.mean(0), atol=1e-4)


def test_other_units_keep_their_warp_and_get_a_status(peak_model, unseen_peaks):
    X = unseen_peaks.series[:1] * np.array([[1], [3], [1000], [0.001]], np.float32)
    found = peak_model.align(X)
    assert [STATUSES[index] for index in found.status] == ["ok"] * 2 + ["out_of_range"] * 2
    assert found.fits.tolist() == [True, True, False, False]
    np.testing.assert_allclose(found.warp, found.warp[[0] * 4], atol=1e-4)
    np.testing.assert_allclose(found.aligned[2], 1000 * found.aligned[0], atol=0.1)


def test_unseen_subjects_fit_and_foreign_series_do_not(patient_model, patients):
    X = patients[1].series
    assert patient_model.align(X).fits.mean() > 0.9
    noise = np.random.default_rng(0).normal(size=X.shape)
    for foreign in noise, np.sin(np.linspace(0, 30, 96) + noise[:, :1]), X[:, :48]:
        assert patient_model.align(foreign).fits.mean() < 0.1


@pytest.mark.parametrize("max_shift", [0, 2.5])
def test_no_sample_moves_further_than_max_shift(peaks, max_shift, tmp_path):
    ResNetTW(steps=50, max_shift=max_shift).fit(peaks.series[:60]).save(tmp_path)
    warps = ResNetTW.load(tmp_path).warps(peaks.series)
    assert np.abs(warps * 95 - np.arange(96)).max() == pytest.approx(max_shift, abs=1e-4)
    assert (np.diff(warps) > 0).all()


def test_a_default_fit_stops_once_simple_series_are_learned(peaks):
    steps = ResNetTW().fit(peaks.series[:60]).history_["step"]
    assert steps[-1] < Recipe().optimisation.steps / 2


def test_short_days_of_one_peak_are_not_bent_to_those_of_two():
    random, hours = np.random.default_rng(0), np.arange(24)
    summer = random.uniform(size=(200, 1))
    morning, noon, evening = (
        np.exp(-(((hours - at) / width) ** 2) / 2) for at, width in ((8, 2), (16, 4), (19, 2))
    )
    X = np.tanh(hours - 5.5) * (hours < 23) / 2 + summer * noon + (1 - summer) * (morning + evening)
    warps = ResNetTW(steps=200).fit(X + random.normal(0, 0.02, X.shape)).warps(X)
    assert np.median(np.abs(23 * warps - hours).max(1)) < 1.5
