import warnings
from functools import reduce
from operator import add

import numpy as np
import pytest

from tw_storage import Moments, moments


@pytest.mark.parametrize("seed", range(20))
def test_any_split_gives_numpys_result(seed, monkeypatch):
    monkeypatch.setattr(moments, "_BLOCK_VALUES", 40)
    random = np.random.default_rng(seed)
    n = random.integers(1, 60)
    values = random.normal(size=(n, 2, 5))
    values[random.random(values.shape) < random.choice([0, 0.5])] = np.nan
    groups = random.choice(np.array(["b", "a", "é", None]), n)
    weights = random.integers(0, 4, n) if seed % 2 else None
    parts = np.split(np.arange(n), np.sort(random.integers(0, n, 3)))

    total = reduce(
        add,
        (Moments.of(values[p], groups[p], None if weights is None else weights[p]) for p in parts),
        Moments(),
    )

    assert list(total.groups) == sorted(set(groups) - {None})
    for at, group in enumerate(total.groups):
        members = groups == group
        rows = values[members].repeat(1 if weights is None else weights[members], axis=0)
        assert total.n_series[at] == members.sum()
        np.testing.assert_array_equal(total.count[at], np.isfinite(rows).sum(0))
        with warnings.catch_warnings(action="ignore"):
            np.testing.assert_allclose(total.mean[at], np.nanmean(rows, 0), atol=1e-12)
            np.testing.assert_allclose(total.spread[at], np.nanstd(rows, 0), atol=1e-12)


def test_a_small_spread_survives_a_large_offset():
    values = 1e9 + np.random.default_rng(0).normal(0, 1e-3, (1000, 3))
    total = Moments.of(values[:400], np.zeros(400)) + Moments.of(values[400:], np.zeros(600))
    np.testing.assert_allclose(total.spread[0], (values - 1e9).std(0), rtol=1e-4)
