import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tw_model import invert_warps
from tw_model.aligner import Aligner
from tw_model.kernels import interpolate
from tw_model.network.architecture import Architecture
from tw_model.warps import basis, compose, from_slopes, identity, invert

quick = settings(max_examples=25, deadline=None, derandomize=True)


def random_warps(seed, n=4, cells=9):
    random = torch.Generator().manual_seed(seed)
    return from_slopes(torch.randn(n, cells, dtype=torch.float64, generator=random).exp())


@quick
@given(
    length=st.sampled_from([2, 3, 5, 24, 97, 128, 225, 385, 1000, 4096]),
    channels=st.integers(1, 3),
    magnitude=st.sampled_from([0.01, 1, 100, 1e4]),
    seed=st.integers(0, 2**16),
    wide=st.booleans(),
)
def test_any_weights_give_increasing_invertible_warps(length, channels, magnitude, seed, wide):
    torch.manual_seed(seed)
    aligner = Aligner(Architecture.for_series(channels, length, False), channels, 1)
    if wide:
        aligner.rebuild(aligner.shape.widened())
    for weight in aligner.requires_grad_(False).network.blocks.parameters():
        weight.normal_(0, magnitude ** (1 / weight.ndim**2))
    aligner.network.embedding.kernel.normal_(0, magnitude)
    signal = torch.randn(8, channels, length) * magnitude
    warps, _ = aligner.warps(signal, torch.full((8,), length), len(aligner.network.blocks))

    for warp in warps:
        assert (warp.diff() > 0).all()
        assert (warp[:, 0] == 0).all()
        assert (warp[:, -1] == 1).all()
        times = identity(length, warp).double().expand(8, -1)
        inverse = invert(warp.double(), times)
        torch.testing.assert_close(compose(warp.double(), inverse), times, rtol=0, atol=1e-12)


@quick
@given(seed=st.integers(0, 2**16))
def test_composition_and_expansion_equal_numpy(seed):
    outer, inner = random_warps(seed), random_warps(seed + 1, cells=20)
    knots = np.linspace(0, 1, outer.shape[1])
    expected = [np.interp(at, knots, warp) for at, warp in zip(inner, outer, strict=True)]
    np.testing.assert_allclose(compose(outer, inner), expected, atol=1e-12)
    np.testing.assert_allclose((outer @ basis(9, inner[0]))[0], expected[0], atol=1e-12)


def test_a_block_is_the_papers_rescaled_velocity_step():
    slopes = np.random.default_rng(0).exponential(size=8)
    knots = np.linspace(0, 1, 9)
    offsets = [0.3]
    for cell in range(1, 8):
        offsets.append(offsets[-1] + (slopes[cell - 1] - slopes[cell]) * knots[cell])
    moved = knots + np.append(slopes, slopes[-1]) * knots + [*offsets, offsets[-1]]
    expected = (moved - moved[0]) / (moved[-1] - moved[0])
    np.testing.assert_allclose(from_slopes(torch.tensor(1 + slopes)), expected, atol=1e-12)


def test_gradients_of_warping_pass_gradcheck():
    def warped(series, first, second):
        warp = compose(from_slopes(first.exp()), from_slopes(second.exp()))
        return interpolate(series, warp @ basis(5, torch.linspace(0, 1, 12).double()))

    torch.manual_seed(0)
    shapes = (2, 2, 12), (2, 5), (2, 5)
    inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    assert torch.autograd.gradcheck(warped, inputs)


def test_invert_warps_undoes_them():
    warps = random_warps(0, cells=50).numpy()
    inverse, times = invert_warps(warps, length=200), np.linspace(0, 1, 200)
    for warp, back in zip(warps, inverse, strict=True):
        np.testing.assert_allclose(np.interp(back, np.linspace(0, 1, 51), warp), times, atol=1e-12)
    with pytest.raises(ValueError, match="strictly increasing"):
        invert_warps([0, 0.5, 0.5, 1])
