import numpy as np
import pytest

import tw_storage as tw
from tests.storage.query.studies import TIME, bend, dataset


@pytest.mark.parametrize("seed", range(5))
def test_an_odd_shape_is_placed_in_its_channel_and_stretch(seed):
    random = np.random.default_rng(seed)
    row, channel, first, width = random.integers([0, 0, 0, 1], [40, 3, 15, 6])
    site = np.arange(40) % 2
    aligned = random.normal(0, 0.1, (40, 3, 21)) + 3 * site[:, None, None] * TIME
    aligned[row, channel, first : first + width] -= 20
    ds = dataset(aligned, bend(0.1), site=site)
    odd = tw.outliers(ds, by="site", count=1).isel(series=0)

    assert (odd.series, odd.odd_channels) == (row, "abc"[channel])
    assert (odd.odd_from, odd.odd_to) == (TIME[first], TIME[first + width - 1])
    assert odd.odd_from_sample == pytest.approx(100 * bend(0.1)[first], abs=1e-4)
    assert odd.odd_by == pytest.approx(-20, abs=0.5)


def test_a_slow_phase_is_placed_and_measured():
    random = np.random.default_rng(0)
    warp, duration = bend(random.normal(0, 0.005, 100)), random.normal(60, 1, 100)
    elapsed = np.interp(TIME, [0, 0.4, 0.6, 1], [0, 24, 66, 90])
    warp[7], duration[7] = elapsed / 90, 90
    odd = tw.outliers(dataset(np.zeros((100, 1, 21)), warp, duration), "timing").isel(series=0)

    assert (odd.series, odd.odd_from, odd.odd_to) == (7, TIME[8], TIME[12])
    assert odd.odd_by == pytest.approx(30, abs=0.5)


@pytest.mark.parametrize("scatter", [0, 2])
def test_a_series_that_is_evenly_too_long_or_short_is_odd_in_timing(scatter):
    random = np.random.default_rng(0)
    duration = random.normal(100, scatter, 50)
    duration[[3, 4, 5]] = 160, 60, 101
    ds = dataset(
        np.zeros((50, 1, 21)),
        bend(random.normal(0, 0.01, 50)),
        duration,
        length=duration.astype(int) + 1,
    )
    odd = tw.outliers(ds, "timing", count=3)

    assert list(odd.series[:2]) == [3, 4]
    assert list(odd.score > 10) == [True, True, False]
    assert list(np.sign(odd.odd_by[:2])) == [1, -1]


def test_one_odd_subject_need_not_fill_the_list():
    aligned = np.random.default_rng(0).normal(0, 0.1, (42, 1, 21))
    subject = np.arange(42.0) % 6
    aligned[subject == 2] += 9
    aligned[[20, 9, 4, 5]] += np.array([5, 4, 3, 2])[:, None, None]
    subject[[4, 5]] = np.nan  # Series without a subject are not each other's.
    ds = dataset(aligned, subject=subject)

    assert set(tw.outliers(ds, count=4).subject.values) == {2}
    assert list(tw.outliers(ds, count=4, one_per="subject").series) == [20, 9, 4, 5]


@pytest.mark.parametrize("kind", ["shape", "timing"])
def test_an_odd_stretch_starts_at_the_sample_that_an_event_there_has(case, kind):
    odd = tw.outliers(case.ds, kind, count=1).isel(series=0)
    events = tw.to_series_time(case.ds, {"start_of_it": odd.odd_from.item()})
    expected = events.start_of_it_sample.sel(series=odd.series.item())
    assert odd.odd_from_sample.item() == pytest.approx(float(expected), abs=1e-3)
