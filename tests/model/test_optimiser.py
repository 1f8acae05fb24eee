"""The optimiser's step on the hidden layers."""

import pytest
import torch
from torch import nn

from tw_model.recipe import Optimisation
from tw_model.training.optimiser import Optimiser


@pytest.mark.parametrize("inputs", [8, 48, 944])
@pytest.mark.parametrize("rank", [0, 1, 8])
def test_a_step_has_the_gradients_directions_and_about_unit_size_in_each(inputs, rank):
    random = torch.Generator().manual_seed(0)
    left, right = (torch.randn(n, rank, generator=random).svd().U for n in (48, inputs))
    gradient = left * torch.logspace(0, -1.5, rank) @ right.T
    layer = nn.Linear(inputs, 48)
    nn.init.zeros_(layer.weight)

    flat, one = torch.cat([gradient.flatten(), torch.zeros(48)]), torch.ones(())
    Optimiser(layer, Optimisation(muon_rate=1)).step(flat, one, one)

    step = -layer.weight.detach()
    sizes = (left.T @ step @ right).diagonal()
    assert ((sizes > 0.65) & (sizes < 1.25)).all()
    torch.testing.assert_close(step, left * sizes @ right.T, atol=5e-3, rtol=0)
