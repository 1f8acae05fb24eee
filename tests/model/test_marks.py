"""Experts mark a few series, and the model finds the marks in the others."""

import numpy as np
import pytest
import torch

from benchmarks.generated import generate
from tw_model import ResNetTW
from tw_model.training.examples import Examples, Sampler


def expert(landmarks):
    """A mark on the first peak, and one that the warps would not find: it moves half as far."""
    return {"peak": landmarks[:, 0], "after": 10 + (landmarks[:, 1] + 48) / 2}


@pytest.fixture(scope="module")
def mild():
    return [generate("peaks", 96, "mild", 0.02, n, seed) for n, seed in ((300, 0), (100, 1))]


@pytest.fixture(scope="module")
def marked_model(mild):
    marks = {name: np.array(values) for name, values in expert(mild[0].landmarks).items()}
    marks["peak"][::3] = marks["after"][200:] = np.nan
    return ResNetTW(steps=300).fit(mild[0].series, marks=marks)


def test_marks_are_found_in_unseen_series(marked_model, mild):
    found, truth = marked_model.locate(mild[1].series), expert(mild[1].landmarks)
    assert list(found) == ["peak", "after"]
    for name, positions in truth.items():
        assert positions.std() > 1.2
        assert np.abs(found[name] - positions).mean() < 0.6
        assert 0 < marked_model.mark_errors_[name] < 0.6


def test_positions_count_each_series_own_samples(marked_model, mild):
    one = mild[1].series[0]
    doubled = np.interp(np.arange(191) / 2, np.arange(96), one)
    found = marked_model.locate([one, doubled, np.ones(96)])["peak"]
    assert found[1] == pytest.approx(2 * found[0], abs=0.01)
    assert np.isnan(found[2])


def test_marks_are_saved_and_follow_a_new_time_axis(marked_model, peak_model, mild, tmp_path):
    marked_model.save(tmp_path)
    loaded, X = ResNetTW.load(tmp_path), mild[1].series
    assert (loaded.marks_, loaded.mark_errors_) == (marked_model.marks_, marked_model.mark_errors_)
    loaded.anchor_to(peak_model, mild[0].series[mild[0].landmarks[:, 0] > 22])
    for name, positions in marked_model.locate(X).items():
        np.testing.assert_allclose(loaded.locate(X)[name], positions, atol=0.1)


def test_one_mark_is_enough_and_its_series_is_not_called_unseen():
    many = generate("peaks", 48, "mild", 0.02, 1000, seed=0)
    row = np.flatnonzero(ResNetTW(steps=1).fit(many.series).held_out(np.arange(1000)))[0]
    marks = {"peak": np.where(np.arange(1000) == row, many.landmarks[:, 0], np.nan)}
    model = ResNetTW(steps=150).fit(many.series, marks=marks)
    assert np.abs(model.locate(many.series)["peak"] - many.landmarks[:, 0]).mean() < 0.6
    assert (model.held_out([row]), model.mark_errors_) == ([False], {})


@pytest.mark.parametrize(
    ("marks", "message"),
    [
        ({"a": [1, 2]}, "one position for each of the 4 series"),
        ({"a": [np.nan] * 4}, "No series has the mark 'a'"),
        ({"a": [1, 2, 96, np.nan]}, r"'a' lies outside 1 series \(row 2\)"),
    ],
)
def test_bad_marks_are_named(mild, marks, message):
    with pytest.raises(ValueError, match=message):
        ResNetTW(steps=1).fit(mild[0].series[:4], marks=marks)


def test_marks_out_of_order_are_named(mild):
    marks = {"late": [60, 61, 20, 59], "early": [30, 31, 29, np.nan]}
    with pytest.warns(UserWarning, match=r"\(early, late\) in 1 series \(row 2\)"):
        ResNetTW(steps=1).fit(mild[0].series[:4], marks=marks)


def test_a_model_without_marks_says_so(peak_model, mild):
    with pytest.raises(ValueError, match="no marks"):
        peak_model.locate(mild[1].series)


@pytest.mark.parametrize(("n_marked", "share"), [(25, 0.2), (100, 0.5), (400, 0.5), (800, 0.8)])
def test_marked_series_never_crowd_out_the_others(n_marked, share):
    examples = Examples(*[torch.zeros(1000, dtype=torch.long)] * 4)
    sampler = Sampler.of(examples, n_marked, half_share=100)
    assert float(sampler.cumulative_odds[n_marked - 1]) == pytest.approx(share)
