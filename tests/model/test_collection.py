"""Training on a collection that is read in blocks."""

import numpy as np
import pytest

from benchmarks.generated import generate
from tw_model import ResNetTW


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
    monkeypatch.setattr("tw_model.training.pool.POOL_SAMPLES", 2**16)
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
