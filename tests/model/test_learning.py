"""Short trainings on generated series, whose true timing is known."""

import numpy as np
import pytest
import torch
from sklearn.metrics import adjusted_rand_score

from benchmarks.generated import generate, landmark_error
from tw_model import ResNetTW, align_pair, apply_warps
from tw_model.kernels import normalise
from tw_model.recipe import Recipe, Search
from tw_model.registration.problem import Problem
from tw_model.registration.refinement import register
from tw_model.registration.search import search
from tw_model.warps import expand


def test_unseen_landmarks_are_placed_within_a_sample(peak_model, peaks, unseen_peaks):
    warps = peak_model.warps(peaks.series), peak_model.warps(unseen_peaks.series)
    assert unseen_peaks.landmarks.std(0).mean() > 8
    assert landmark_error(peaks, warps[0], unseen_peaks, warps[1]) < 0.5


def test_the_average_keeps_its_peaks_and_their_mean_time(peak_model, peaks):
    assert peaks.series.mean(0).max() < 0.5
    assert peak_model.templates_.max() == pytest.approx(peaks.template.max(), rel=0.05)
    mean_warp = peak_model.warps(peaks.series).mean(0)
    np.testing.assert_allclose(mean_warp, np.linspace(0, 1, 96), atol=0.01 / 95)


def test_aligned_series_stay_where_they_are():
    X = generate("peaks", 96, "none", 0.05, 200, seed=0).series
    warps = ResNetTW(steps=200).fit(X).warps(X)
    assert np.abs(warps - np.linspace(0, 1, 96)).mean() * 95 < 0.5


def registered(X):
    series = normalise(torch.from_numpy(X)[:, None])
    problem = Problem(series, torch.ones_like(series), torch.zeros(len(X), dtype=torch.long), 32)
    return expand(register(problem, Recipe()), X.shape[1]).numpy()


def test_the_teacher_does_not_chase_noise():
    warps = registered(generate("beat", 256, "none", 0.12, 256, seed=0).series)
    assert np.sqrt(np.mean((warps * 255 - np.arange(256)) ** 2)) < 0.3


def test_the_teacher_does_not_take_a_taller_edge_for_an_earlier_one():
    edges = generate("mixed", 256, "mild", 0, 100, seed=0)
    warps = registered(edges.series)
    assert landmark_error(edges, warps, edges, warps) < 0.2


def test_classes_keep_their_own_mean_timing():
    random, y = np.random.default_rng(0), np.arange(300) % 2
    time = np.arange(64) - random.normal(0, 1, (300, 1))
    X = np.exp(-(((time - 40) / 2) ** 2)) + 0.15 * y[:, None] * np.exp(-(((time - 15) / 4) ** 2))
    X += random.normal(0, 0.05, X.shape)
    warps = ResNetTW(steps=300).fit(X, y).warps(X)[:, 40] * 63
    assert abs(warps[y == 0].mean() - warps[y == 1].mean()) < 0.5


def test_one_telling_channel_is_found_among_many(peaks, unseen_peaks):
    def among_noise(series):
        X = np.random.default_rng(len(series)).normal(0, 0.05, (len(series), 8, 96))
        X[:, 5] = series
        return X

    model = ResNetTW(steps=300).fit(X := among_noise(peaks.series))
    unseen = model.warps(among_noise(unseen_peaks.series))
    assert landmark_error(peaks, model.warps(X), unseen_peaks, unseen) < 1


def test_the_papers_objective_lowers_the_variance():
    X = generate("peaks", 64, "mild", 0.02, 100, seed=0).series
    aligned = ResNetTW(objective="paper", steps=200).fit(X).transform(X)
    assert aligned.var(0).mean() < 0.5 * X.var(0).mean()


def test_a_reference_sets_the_time_axis(peaks):
    model = ResNetTW(reference=peaks.series[3], steps=300).fit(peaks.series)
    warps = model.warps(peaks.series)
    found = [np.interp(peaks.landmarks[3], np.arange(96), warp) * 95 for warp in warps]
    assert np.median(np.abs(found - peaks.landmarks)) < 0.5


def test_free_ends_undo_jitter_and_leave_the_outside_missing():
    shifts = np.random.default_rng(0).uniform(-8, 8, 200)
    X = np.sin((np.arange(64) - shifts[:, None]) / 8)
    model = ResNetTW(free_ends=True, steps=300).fit(X)
    warps, aligned = model.warps(X), model.transform(X)
    assert (warps[:, 32] * 63 - shifts).std() < 0.5
    np.testing.assert_array_equal(np.isnan(aligned), (warps < 0) | (warps > 1))
    assert np.isnan(aligned[shifts.argmax(), -3:]).all()


def test_clusters_are_found_without_labels(two_classes):
    X, y = two_classes
    assert adjusted_rand_score(y, ResNetTW(n_clusters=2, steps=100).fit(X).predict(X)) == 1


def test_a_few_labels_and_a_class_of_one_are_enough(two_classes):
    X, y = two_classes
    some = [label if row in (0, 1, 2, 30) else None for row, label in enumerate(y)]
    model = ResNetTW(steps=100).fit(X, some)
    assert list(model.classes_) == ["beat", "peaks"]
    assert model.score(X, y) > 0.95


def test_a_retrained_model_can_keep_the_old_time_axis(peak_model, peaks):
    late = apply_warps(peaks.series, np.tile(np.linspace(0, 1, 96) ** 1.3, (300, 1)))
    model = ResNetTW(steps=300).fit(late)
    old_peak = peak_model.templates_.argmax()
    assert abs(model.templates_.argmax() - old_peak) > 4
    assert abs(model.anchor_to(peak_model, late).templates_.argmax() - old_peak) <= 1
    assert abs(model.transform(late).mean(0).argmax() - old_peak) <= 1


@pytest.mark.parametrize("length", [64, 300, 2048])
def test_align_pair_matches_landmarks(length):
    pair = generate("beat", length, "large", 0, 2, seed=length)
    gamma = align_pair(*pair.series)
    assert (gamma[0], gamma[-1]) == (0, 1)
    assert (np.diff(gamma) > 0).all()
    found = np.interp(pair.landmarks[0], np.arange(length), gamma) * (length - 1)
    np.testing.assert_allclose(found, pair.landmarks[1], atol=0.5)


def test_align_pair_takes_unequal_lengths_and_gaps():
    f = np.sin(9 * np.linspace(0, 1, 80) ** 1.5)
    g = np.sin(9 * np.linspace(0, 1, 130))
    g[40:43] = np.nan
    np.testing.assert_allclose(align_pair(f, g)[8:], np.linspace(0, 1, 80)[8:] ** 1.5, atol=0.01)
    np.testing.assert_allclose(align_pair(f, np.ones(9)), np.linspace(0, 1, 80), atol=1e-7)


def test_classify_tells_apart_what_alignment_alone_does_not():
    random, y = np.random.default_rng(0), np.arange(200) % 2
    time = np.arange(64) - random.normal(32, 5, (200, 1))
    X = np.exp(-((time / (4 + y[:, None])) ** 2)) + random.normal(0, 0.05, time.shape)
    model = ResNetTW(classify=True, steps=300).fit(X[:100], y[:100])
    assert model.separates_labels
    blind = ResNetTW(steps=100).fit(X[:100], y[:100])
    assert model.score(X[100:], y[100:]) > 0.9 > blind.score(X[100:], y[100:])


def test_the_search_finds_narrow_peaks_in_heavy_noise():
    noisy = generate("peaks", 256, "large", 0.25, 300, seed=0)
    series = normalise(torch.from_numpy(noisy.series[:, None]))
    problem = Problem(series, torch.ones_like(series), torch.zeros(300, dtype=torch.long), cells=48)
    warps = search(problem, Search()).warps.numpy()
    assert landmark_error(noisy, warps, noisy, warps) < 3


def test_the_teacher_rarely_confuses_narrow_peaks_under_large_warps_and_noise():
    known = generate("peaks", 2048, "large", 0.12, 400, seed=0)
    series = normalise(torch.from_numpy(known.series[:, None]))
    problem = Problem(series, torch.ones_like(series), torch.zeros(400, dtype=torch.long), 64)
    warps = search(problem, Recipe().search).warps.numpy()
    times = np.linspace(0, 1, warps.shape[1])
    pairs = zip(known.landmarks / 2047, warps, strict=True)
    places = np.array([np.interp(at, warp, times) for at, warp in pairs])
    confused = np.abs(places - np.median(places, 0)).max(1) > 0.1
    assert confused.mean() < 0.025


def test_the_teacher_keeps_the_width_of_a_wave_that_only_one_series_has():
    random, time = np.random.default_rng(0), np.linspace(0, 1, 100)
    X = np.exp(-(((time - random.normal(0.3, 0.03, (40, 1))) / 0.12) ** 2))
    X += random.normal(0, 0.03, (40, 4)) @ np.cos(np.pi * np.arange(2, 10, 2)[:, None] * time)
    X[0] += 1.5 * np.exp(-(((time - 0.8) / 0.07) ** 2))
    series = normalise(torch.from_numpy(X[:, None]))
    problem = Problem(series, torch.ones_like(series), torch.zeros(40, dtype=torch.long), 32)
    aligned = apply_warps(X, expand(register(problem, Recipe()), 100).numpy())
    assert (aligned[0, 55:] > 0.75).sum() == pytest.approx((X[0, 55:] > 0.75).sum(), rel=0.4)
