"""Whatever a folder has been through, it equals a fresh one of the series that are left."""

import shutil
from itertools import count

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from tests.flows.train_helpers import shifted_shapes, write_store
from tests.storage import stores
from tests.storage.stores import by_id
from tw_flows.config import AlignConfig, TrainConfig
from tw_flows.lifecycle.workspace import FIRST, Workspace, occupy
from tw_flows.stages.align import align
from tw_flows.stages.remove import remove
from tw_flows.stages.report import report
from tw_flows.stages.train import train
from tw_model import Settings
from tw_storage import ReadOptions, ingest, open_aligned, open_series, verify
from tw_storage.pointer import Pointer, Release

ACTIONS = ["append", "replace", "remove", "align"] * 3 + ["retrain", "rollback"]


class Life:
    """A folder, and beside it the plain tables of what it should hold."""

    def __init__(self, folder, seed):
        self.folder, self.random = folder, np.random.default_rng(seed)
        self.at = Workspace(str(folder / "out"), FIRST)
        self.shapes, self.numbers = shifted_shapes(400, 16), count()
        self.files, self.removed = {}, set()
        (folder / "in").mkdir()
        self.append(20)
        self.train()

    def draw(self, ids):
        rows = self.random.choice(400, len(ids))
        signal, labels = (values[rows] for values in self.shapes)
        table = pd.DataFrame(signal[:, 0], index=pd.Index(ids, name="id")).add_prefix("t")
        return table.assign(label=labels)

    def write(self, name, table):
        self.files[name] = table
        table.reset_index().to_parquet(self.folder / "in" / name)
        ingest(self.folder / "in", self.at.series, ReadOptions(changed="replace"))

    def new_ids(self, n):
        return [f"series-{next(self.numbers)}" for _ in range(n)]

    def append(self, n=8):
        self.write(f"{len(self.files)}.parquet", self.draw(self.new_ids(n)))

    def replace(self):
        table = self.files[name := self.random.choice([*self.files])]
        changed, dropped = self.random.choice(table.index, 2, replace=False)
        self.write(
            name,
            pd.concat([table.drop([changed, dropped]), self.draw([changed, *self.new_ids(1)])]),
        )

    def remove(self):
        ids = self.random.choice(self.surviving().index, 3, replace=False).tolist()
        remove(self.at.folder, ids=ids)
        self.removed |= {*ids}

    def align(self):
        align(self.at.series, self.at.model, self.at.aligned, AlignConfig())
        self.at.make_current()

    def train(self):
        train(self.at.series, self.at.model, TrainConfig(model=Settings(steps=2)))
        self.align()

    def retrain(self):
        tag = f"{next(self.numbers):08x}"
        self.at = Workspace(self.at.folder, Release(f"model-{tag}", f"aligned-{tag}.zarr"))
        self.train()

    def rollback(self):
        self.at = Workspace(
            self.at.folder, Pointer.read(self.at.folder).previous or self.at.release
        )
        self.align()

    def surviving(self):
        return pd.concat(self.files.values()).drop([*self.removed], errors="ignore")

    def check(self):
        shutil.rmtree(fresh := self.folder / "fresh", ignore_errors=True)
        ingest(self.surviving().reset_index(), fresh / "series")
        align(fresh / "series", self.at.model, fresh / "aligned", AlignConfig())
        xr.testing.assert_equal(
            *(by_id(open_series(s, None)) for s in (self.at.series, fresh / "series"))
        )
        found, expected = (
            by_id(open_aligned(a, None)) for a in (self.at.folder, fresh / "aligned")
        )
        xr.testing.assert_allclose(found, expected, atol=1e-5)
        assert verify(self.at.series) == verify(self.at.aligned) == []


@pytest.mark.parametrize("seed", [0, 1])
def test_any_history_equals_a_fresh_store_of_the_surviving_series(tmp_path, monkeypatch, seed):
    stores.small_shards(monkeypatch)
    life = Life(tmp_path, seed)
    for action in [*life.random.permutation(ACTIONS), "rollback"]:
        getattr(life, action)()
        if action in ("align", "retrain", "rollback"):
            life.check()


def test_remove_takes_the_report_along_and_says_what_the_model_saw(tmp_path, cli):
    life = Life(tmp_path, seed=0)
    life.append()
    with occupy(life.at.folder):
        life.align()
    (page := tmp_path / "out" / "report.html").write_text("mine")
    assert "model was not trained on them" in cli("remove", life.at.folder, "--id", "series-25")
    page.unlink()
    report(life.at.aligned, page)
    said = cli("remove", life.at.folder, "--id", "series-3", "series-26")
    assert "model was trained on 1 of them" in said
    assert not page.exists()
    assert "series: 25" in cli("info", life.at.folder)


def test_a_store_that_is_mostly_blank_trains_and_aligns(tmp_path):
    signal, labels = shifted_shapes(1200, 16)
    series = write_store(tmp_path / "series.zarr", signal, labels)
    remove(tmp_path, ids=[f"shapes:{row}" for row in [*range(590), *range(610, 1200)]])
    assert train(series, tmp_path / "model", TrainConfig(model=Settings(steps=2))).n_series == 20
    aligned = align(series, tmp_path / "model", tmp_path / "aligned.zarr", AlignConfig())
    assert str(aligned).startswith("Aligned 20 series (2 groups")
    assert np.isfinite(open_aligned(tmp_path / "aligned.zarr").average).all()
