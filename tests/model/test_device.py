"""What can be checked of the GPU's path without a GPU."""

import logging
import pickle
from copy import deepcopy

import numpy as np
import pytest
import torch

from benchmarks.generated import generate, subjects
from tests.model.simulated_device import DEVICE, DeviceError, SimulatedDevice
from tw_model import ResNetTW, Settings, align_pair, count_gpus, device
from tw_model.data.collection import ArrayCollection
from tw_model.data.labels import encode_labels
from tw_model.data.series import Series
from tw_model.recipe import Recipe
from tw_model.training.loop import Training
from tw_model.training.reading import BlockReader


@pytest.fixture
def simulated():
    # As on CUDA, parameters must stay the same objects when they move.
    torch.__future__.set_swap_module_params_on_conversion(True)
    with SimulatedDevice() as mode:
        yield mode
    torch.__future__.set_swap_module_params_on_conversion(False)


def trainer_for(**settings):
    X = subjects(48, 24, seed=0).series
    collection = ArrayCollection(Series.parse(X), encode_labels(np.arange(24) % 2, 24)[1], False)
    run = Settings(steps=10, batch_size=4, **settings)
    return Training(BlockReader(collection, 0), run, Recipe(), None, None, 0, device.CPU).trainer


def moved(trainer):
    trainer = deepcopy(trainer)
    trainer.move_to(DEVICE, torch.Generator())
    trainer.run(1, seed=0)
    return trainer


@pytest.mark.parametrize(
    "settings", [{}, {"free_ends": True}, {"classify": True}, {"objective": "paper"}]
)
def test_a_replayed_step_trains_as_a_launched_one(settings, request):
    trainer = trainer_for(**settings)
    mode = request.getfixturevalue("simulated")
    launched, replayed = moved(trainer), moved(trainer)
    for _ in range(3):
        launched.step()
    with mode.graph() as replay:
        replayed.step()
    replay()
    replay()
    assert float(replayed.done) == 4
    for name, value in launched.state_dict().items():
        torch.testing.assert_close(replayed.state_dict()[name].cpu(), value.cpu(), msg=name)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda batch: float(batch.series.sum()), "waits for the device"),
        (lambda batch: batch.series[batch.classes > 0], "waits for the device"),
        (lambda batch: batch.series + torch.ones(48), "mixes devices"),
    ],
)
def test_a_planted_fault_is_caught(fault, message, request):
    trainer = trainer_for()
    mode = request.getfixturevalue("simulated")
    trainer = moved(trainer)
    trainer.objective.register_forward_pre_hook(lambda _, inputs: [fault(inputs[0])][1:] or None)
    with pytest.raises(DeviceError, match=message), mode.graph():
        trainer.step()


def test_a_device_aligns_as_the_cpu_does(peak_model, unseen_peaks, request):
    X = unseen_peaks.series[:12, None].copy()
    X[::3, :, 20:25] = X[::5, :, -30:] = X[7] = np.nan
    expected, model = peak_model.align(X), deepcopy(peak_model)
    request.getfixturevalue("simulated")
    model.aligner_.to(DEVICE)
    found = model.aligner_.describe(*(torch.from_numpy(x).to(DEVICE) for x in (X, expected.length)))
    for value, (name, wanted) in zip(found, vars(expected).items(), strict=True):
        np.testing.assert_allclose(value.cpu().numpy(), wanted, atol=1e-4, err_msg=name)

    state = model.__getstate__()
    assert {value.device for value in state["aligner_"].state_dict().values()} == {device.CPU}
    assert model.aligner_.device == DEVICE


def test_a_pickled_model_gives_the_same_warps(peak_model, unseen_peaks):
    again = pickle.loads(pickle.dumps(peak_model))
    np.testing.assert_array_equal(*(m.warps(unseen_peaks.series) for m in (again, peak_model)))


def test_the_surrounding_precision_changes_nothing():
    X = generate("beat", 256, "mild", 0.02, 40, seed=0).series

    def results():
        return ResNetTW(steps=5).fit(X).warps(np.tile(X, (20, 1))), align_pair(X[0], X[1])

    exact = results()
    torch.set_float32_matmul_precision("medium")
    try:
        with torch.autocast("cpu"):
            found = results()
            assert torch.is_autocast_enabled("cpu")
        assert torch.backends.cuda.matmul.allow_tf32
    finally:
        torch.set_float32_matmul_precision("highest")
    np.testing.assert_equal(found, exact)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a torch that cannot run CUDA")
def test_a_gpu_that_runs_no_kernel_is_not_used(monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(device, "usable_gpus", device.usable_gpus.__wrapped__)
    with caplog.at_level(logging.WARNING):
        assert device.choose_device("auto") == device.CPU
    assert "a kernel failed" in caplog.text
    with pytest.raises(ValueError, match="has 0 GPUs"):
        count_gpus("cuda")
