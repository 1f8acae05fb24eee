"""Each operation gives one result, whichever way it runs."""

import itertools

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from tw_model.kernels import LEAST_FOR_ONEDNN, convolve, extremes, interpolate, linear, normalise
from tw_model.loops import observed_lengths
from tw_model.registration.markov import forward_backward


def both_ways(operation, values, *others):
    """Needing a gradient makes an operation take torch's general path."""
    general = values.clone(memory_format=torch.contiguous_format).requires_grad_()
    return operation(values, *others), operation(general, *others).detach()


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    shape=st.tuples(st.integers(1, 3), st.integers(1, 17), st.integers(1, 40)),
    by_point=st.booleans(),
    dtype=st.sampled_from([torch.float32, torch.float64]),
    ragged=st.booleans(),
)
def test_interpolation_agrees_with_torch(shape, by_point, dtype, ragged):
    random = torch.Generator().manual_seed(0)
    values = torch.randn(shape, generator=random, dtype=dtype)
    values = values.mT.contiguous().mT if by_point else values
    times = 1.4 * torch.rand(shape[0], 25, generator=random, dtype=dtype) - 0.2
    lengths = torch.randint(shape[2] + 1, shape[:1], generator=random) if ragged else None
    if ragged:
        values[values > 1] = torch.nan
    compiled, general = both_ways(interpolate, values, times, lengths)
    np.testing.assert_allclose(compiled, general, atol=1e-4)


@pytest.mark.parametrize("width", [1, 2, 19])
def test_the_gradient_of_interpolation_is_the_same_in_either_layout(width):
    random = torch.Generator().manual_seed(0)
    by_point = torch.randn(3, width, 5, generator=random).mT.requires_grad_()
    times = 1.4 * torch.rand(3, 25, generator=random) - 0.2
    compiled, general = (
        torch.autograd.grad(interpolate(values, times).square().sum(), by_point)[0]
        for values in (by_point, by_point.contiguous())
    )
    np.testing.assert_allclose(compiled, general, atol=1e-4)


def test_no_time_or_length_reads_outside_the_series():
    values = torch.arange(12.0).view(3, 1, 4)
    times = torch.tensor([[torch.nan, -torch.inf, torch.inf]])
    found = interpolate(values, times, torch.tensor([10**9, -5, 2]))
    assert found[:, 0].tolist() == [[0, 0, 3], [4, 4, 4], [8, 8, 9]]


@pytest.mark.parametrize("relu", [False, True])
def test_large_products_agree_with_torch(relu):
    random = torch.Generator().manual_seed(0)
    sizes = (LEAST_FOR_ONEDNN // 900, 50), (20, 50), (20,)
    values, weight, bias = (torch.randn(size, generator=random) for size in sizes)
    np.testing.assert_allclose(*both_ways(linear, values, weight, bias, relu), atol=1e-4)


@pytest.mark.parametrize(("rows", "spacing"), [(1, 2), (3, 1)])
def test_large_convolutions_agree_with_torch(rows, spacing):
    random = torch.Generator().manual_seed(0)
    sizes = (LEAST_FOR_ONEDNN // 2048, rows, 16, 8), (16, rows, 3, 8), (16,)
    inputs = (torch.randn(size, generator=random) for size in sizes)
    np.testing.assert_allclose(*both_ways(convolve, *inputs, spacing, spacing), atol=1e-4)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    values=st.sampled_from([32, 64]).flatmap(
        lambda bits: arrays(f"float{bits}", (2, 3, 21), elements=st.floats(width=bits))
    )
)
def test_extremes_agree_with_torch_for_every_float(values):
    for operation in (lambda signal: extremes(signal)[0], lambda signal: extremes(signal)[1]):
        np.testing.assert_array_equal(*both_ways(operation, torch.from_numpy(values)))


@pytest.mark.parametrize(
    ("dtype", "gain", "offset"),
    [
        (torch.float32, 1, 100),
        (torch.float32, 1e30, 0),
        (torch.float32, 1e-30, 0),
        (torch.float32, 0, 0),
        (torch.float64, 1e-3, 1e8),
        (torch.float64, 1e250, 0),
    ],
)
def test_normalising_agrees_with_torch_in_any_units(dtype, gain, offset):
    values = torch.randn(4, 3, 37, generator=torch.Generator().manual_seed(0), dtype=dtype)
    balance = torch.tensor([[1.0], [0.01], [0.5]], dtype=torch.float64)
    compiled, general = both_ways(normalise, gain * values + offset, balance)
    np.testing.assert_allclose(compiled, general, atol=1e-3)
    np.testing.assert_allclose(compiled.square().mean((1, 2)), gain > 0, atol=1e-5)


def test_a_series_ends_at_the_last_sample_that_any_channel_has():
    signal = np.full((4, 2, 20), np.nan)
    signal[0, 1, 19] = signal[1, 0, 3] = signal[1, 1, 11] = signal[2, 0, 0] = 0
    assert observed_lengths(signal).tolist() == [20, 12, 1, 0]


def test_the_posterior_is_that_of_summing_over_every_path():
    random = np.random.default_rng(0)
    likelihood, advances = random.random((1, 4, 5)), random.random(3)
    expected = np.zeros((4, 5))
    for path in itertools.product(range(5), repeat=4):
        if set(steps := np.diff(path)) <= {0, 1, 2}:
            expected[range(4), path] += (
                advances[steps].prod() * likelihood[0, range(4), path].prod()
            )
    found = forward_backward(likelihood, advances)[0]
    np.testing.assert_allclose(found, expected / expected.sum(1, keepdims=True))
