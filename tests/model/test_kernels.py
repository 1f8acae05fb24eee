"""Each operation gives one result, whichever way it runs."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tw_model.kernels import LEAST_FOR_ONEDNN, convolve, interpolate, linear


def both_ways(operation, values, *others):
    """Needing a gradient makes an operation take torch's general path."""
    return operation(values, *others), operation(values.clone().requires_grad_(), *others).detach()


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
