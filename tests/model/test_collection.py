"""Training on a collection that is read in blocks."""

import numpy as np
import pytest
import torch

from benchmarks.generated import generate
from tw_model import ResNetTW, Settings
from tw_model.data.collection import ArrayCollection, is_held_out
from tw_model.data.series import Series
from tw_model.recipe import Recipe
from tw_model.training.examples import draw
from tw_model.training.loop import Training
from tw_model.training.reading import BlockReader


class SortedByClass:
    """Ten million series that exist only when read; the last one is a class of its own."""

    block_rows, median_length = 64, 48

    def __init__(self):
        self.first_rows = {"beat": 0, "peaks": len(self) // 2, "mixed": len(self) - 1}
        self.shapes = {
            name: generate(name, 48, "mild", 0.02, 64, 0).series for name in self.first_rows
        }
        self.rows_read = 0

    def __len__(self):
        return 10_000_000

    def read(self, rows):
        index = np.arange(rows.start, rows.stop)
        self.rows_read += len(index)
        labels = np.where(
            index == len(self) - 1, "mixed", np.where(index < len(self) // 2, "beat", "peaks")
        )
        signal = np.stack(
            [self.shapes[label][row % 64] for label, row in zip(labels, index, strict=True)]
        )
        return signal[:, None], np.full(len(index), 48), labels


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    monkeypatch.setattr("tw_model.training.start.POOL_SAMPLES", 2**16)
    monkeypatch.setattr("tw_model.training.start.TAUGHT_SAMPLES", 2**14)
    monkeypatch.setattr("tw_model.training.calibration.MAX_AVERAGED", 2**10)
    monkeypatch.setattr("tw_model.training.calibration.MAX_BASELINE", 2**10)


def test_a_bounded_sample_finds_every_class():
    collection = SortedByClass()
    model = ResNetTW(steps=100).fit_collection(collection)
    assert collection.rows_read < 50_000
    for label, series in collection.shapes.items():
        assert (model.predict(series) == label).mean() > 0.9


def test_a_resumed_run_ends_as_an_undisturbed_one():
    checkpoints, steps = [], []
    settings = {"steps": 300, "batch_size": 4, "device": "cpu"}
    whole = ResNetTW(**settings).fit_collection(SortedByClass(), save_checkpoint=checkpoints.append)
    resumed = ResNetTW(**settings).fit_collection(
        SortedByClass(), progress=lambda done, _: steps.append(done), checkpoint=checkpoints[0]
    )
    assert steps == [300]
    assert (resumed.fingerprint, resumed.history_) == (whole.fingerprint, whole.history_)
    changed = SortedByClass()
    changed.shapes["beat"] += 1e-3
    for other, collection in ({"random_state": 1}, SortedByClass()), ({}, changed):
        with pytest.raises(ValueError, match="other data, settings or another seed"):
            ResNetTW(**settings, **other).fit_collection(collection, checkpoint=checkpoints[0])
    with pytest.raises(ValueError, match="damaged"):
        ResNetTW(**settings).fit_collection(changed, checkpoint=checkpoints[0][:-9])


@pytest.mark.parametrize("n_classes", [2, 3, 5, 10, 20, 100])
def test_held_out_rows_do_not_alias_with_the_order_of_classes(n_classes):
    rows = np.arange(100_000)
    held_out = is_held_out(rows, len(rows))
    assert held_out.mean() == 0.1
    np.testing.assert_allclose(held_out[:99_900].reshape(-1, n_classes).mean(0), 0.1, atol=0.04)


def test_a_rare_class_is_not_rescued_from_held_out_rows():
    class RareWhereHeldOut(SortedByClass):
        def read(self, rows):
            signal, lengths, labels = super().read(rows)
            held_out = is_held_out(np.arange(rows.start, rows.stop), len(self))
            return signal, lengths, np.where(held_out, "mixed", labels)

    collection = RareWhereHeldOut()
    blocks, _ = draw(BlockReader(collection, seed=0), size=100, seed=0)
    assert not any(is_held_out(block.rows, len(collection)).any() for block in blocks)


@pytest.mark.parametrize(
    ("settings", "n_taught"), [({}, 20), ({"steps": 4_000}, 40), ({"batch_size": 1_000}, 80)]
)
def test_a_run_that_sees_more_series_is_taught_more(settings, n_taught):
    X = np.random.default_rng(0).normal(size=(100, 16)).cumsum(1)
    reader = BlockReader(ArrayCollection(Series.parse(X), np.full(100, -1), False), seed=0)
    recipe = Recipe(n_taught=20, most_taught=80)
    run = Training(reader, Settings(**settings), recipe, None, None, 0, torch.device("cpu"))
    assert len(run.start.targets.examples.series) == n_taught
