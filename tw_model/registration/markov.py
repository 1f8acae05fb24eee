"""The forward–backward algorithm (Rabiner 1989), for a chain that only ever advances."""

from functools import partial

import numpy as np

from ..loops import compiled


@compiled
def forward_backward(likelihood: np.ndarray, advances: np.ndarray) -> np.ndarray:
    """The posterior (series, point, state), given the chances of advancing by 0, 1, …."""
    batch, points, states = likelihood.shape
    reach, posterior = len(advances) - 1, np.empty_like(likelihood)
    # In float64, where a path that is unlikely so far cannot underflow before it is needed.
    forward, backward = np.empty((points, states)), np.empty(states)
    # The zeros on both sides stand for the states beyond the chain's ends.
    padded = np.zeros(reach + states + reach)
    from_start = padded[reach:]
    weights = from_start[:states]
    for i in range(batch):
        forward[0] = backward[:] = 1
        for point in range(points - 1):
            _normalised_product(forward[point], likelihood[i, point], weights)
            _correlate(padded, advances[::-1], forward[point + 1])
        for point in range(points - 1, -1, -1):
            _normalised_product(backward, likelihood[i, point], weights)
            _normalised_product(forward[point], weights, backward)
            for state in range(states):
                posterior[i, point, state] = backward[state]
            _correlate(from_start, advances, backward)
    return posterior


@partial(compiled, reorder_sums=True)
def _normalised_product(first: np.ndarray, second: np.ndarray, out: np.ndarray) -> None:
    total = 0.0
    for state in range(len(out)):
        total += first[state] * second[state]
    for state in range(len(out)):
        out[state] = first[state] * second[state] / (total + 1e-300)


@compiled
def _correlate(values: np.ndarray, taps: np.ndarray, out: np.ndarray) -> None:
    out[:] = 0
    for lag in range(len(taps)):
        tap, shifted = taps[lag], values[lag:]
        for state in range(len(out)):
            out[state] += tap * shifted[state]
