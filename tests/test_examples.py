"""Every public function has an example in its docstring, and the examples run."""

import doctest
import inspect
import shutil

import numpy as np
import pytest

import tw_model
import tw_storage
from tw_flows import report
from tw_flows.cli.demo_data import heartbeats, write_inputs
from tw_flows.config import AlignConfig, TrainConfig
from tw_flows.stages.align import align
from tw_flows.stages.train import train

PUBLIC = {
    name: value
    for package in (tw_model, tw_storage, report)
    for name in package.__all__
    if inspect.isfunction(value := getattr(package, name)) or inspect.isclass(value)
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """The files that the examples speak of."""
    folder, inputs = tmp_path_factory.mktemp("examples"), tmp_path_factory.mktemp("inputs")
    np.save(folder / "beats.npy", heartbeats(60, 0, seed=0)[0])
    write_inputs(inputs, 120)
    series, model = folder / "results/series.zarr", folder / "results/model"
    tw_storage.ingest(inputs, series, tw_storage.ReadOptions(label_from_folder=True))
    train(series, model, TrainConfig(model=tw_model.Settings(steps=100)))
    align(series, model, folder / "results/aligned.zarr", AlignConfig())
    return folder


@pytest.mark.parametrize("name", PUBLIC)
def test_the_examples_run(name, files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "work"))
    runner, value = doctest.DocTestRunner(), PUBLIC[name]
    for example in doctest.DocTestFinder().find(value, name, globs={name: value}):
        runner.run(example)
    assert not runner.failures
    assert runner.tries or inspect.isclass(value)
