import numpy as np
import pytest
import torch

from benchmarks.generated import generate, landmark_error
from tw_model import ResNetTW

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA"),
]


@pytest.mark.parametrize("length", [128, 2048])
def test_cuda_trains_by_itself_and_agrees_with_the_cpu(length, tmp_path):
    train, test = (generate("beat", length, "mild", 0.02, 500, seed) for seed in (0, 1))
    model = ResNetTW().fit(train.series)
    assert model.aligner_.device.type == "cuda"
    assert landmark_error(train, model.warps(train.series), test, model.warps(test.series)) < 0.5

    X = test.series.copy()
    X[::3, 20:25] = X[::5, -30:] = X[7] = np.nan
    model.save(tmp_path)
    on_gpu, on_cpu = model.align(X), ResNetTW.load(tmp_path).set_params(device="cpu").align(X)
    assert np.abs(on_gpu.warp - on_cpu.warp).max() * (length - 1) < 0.05
    np.testing.assert_array_equal(on_gpu.status, on_cpu.status)
    np.testing.assert_allclose(on_gpu.amplitude_distance, on_cpu.amplitude_distance, atol=0.01)


@pytest.mark.parametrize(
    "settings", [{"objective": "paper"}, {"free_ends": True}, {"n_clusters": 2, "classify": True}]
)
def test_every_mode_trains_on_cuda(two_classes, settings):
    X, _ = two_classes
    aligned = ResNetTW(steps=300, **settings).fit(X).transform(X)
    assert np.nanvar(aligned[:30], 0).mean() < X[:30].var(0).mean()
