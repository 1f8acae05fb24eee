import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from tw_storage.spacing import evenly_spaced, holes


def placed(times, *channels):
    times = np.asarray(times, float)[None]
    signal, length = evenly_spaced(np.array([channels], float), np.array([times.size]), times)
    return signal[0, :, : length[0]]


@settings(max_examples=30, derandomize=True, deadline=None)
@given(seed=st.integers(0, 1000), lengths=st.lists(st.integers(0, 40), min_size=1, max_size=5))
def test_a_line_sampled_at_any_times_becomes_the_line(seed, lengths):
    lengths, random = np.array(lengths), np.random.default_rng(seed)
    times = random.exponential(size=(len(lengths), 40)).cumsum(axis=1)
    times[np.arange(40) >= lengths[:, None]] = np.nan
    signal, length = evenly_spaced(times[:, None], lengths, times)
    for own, count, row, used in zip(times, lengths, signal[:, 0], length, strict=True):
        assert np.isnan(row[used:]).all()
        if count:
            line, known = np.linspace(own[0], own[count - 1], used), ~np.isnan(row[:used])
            assert known[[0, -1]].all()
            assert_allclose(
                row[:used][known], line[known], atol=0.1 * np.ptp(line) / max(used - 1, 1)
            )


def test_readings_keep_their_values_and_a_long_hole_stays_a_gap():
    hours = np.array([0, 1, 2, 4, 5, 6, 7, 21, 22, 23])
    expected = np.full(24, np.nan)
    expected[hours], expected[3] = hours**2, 10
    assert_array_equal(placed(hours, hours**2), [expected])


def test_rounded_times_and_months_count_as_even():
    months = np.arange("2024-01", "2025-01", dtype="M8[M]").astype("M8[D]").astype(float)
    for times in (np.round(np.arange(12) / 30, 3), months):
        assert_array_equal(placed(times, np.arange(12) ** 2), [np.arange(12) ** 2])


def test_channels_may_have_times_of_their_own():
    times = np.array([0, 1, 4, 5, 8, 9])
    first, second = (np.where(times % 2 == odd, times, np.nan) for odd in (0, 1))
    assert_allclose(placed(times, first, second), [[*range(9), np.nan], [np.nan, *range(1, 10)]])


@pytest.mark.parametrize("steps", [[1] * 30 + [20] * 8, [0.25, 0.25, 0.5, 1, 2, 4, 4, 12]])
def test_a_slower_pace_is_no_hole(steps):
    assert not holes(np.array([steps], float)).any()


def test_a_burst_does_not_blow_the_grid_up():
    times = np.append(np.arange(99) * 1e-9, 1)
    assert placed(times, times).shape == (1, 8 * 99 + 1)
