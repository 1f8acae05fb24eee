import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import tw_storage as tw
from tw_storage.query import averages
from tw_storage.query.sampling import sample_rows
from tw_storage.spacing import evenly_spaced
from tw_storage.store import layout

# NumPy warns of each cell in which a group has no value.
pytestmark = pytest.mark.filterwarnings("ignore:.*(empty slice|All-NaN|Degrees):RuntimeWarning")
QUANTILES = [0.1, 0.5, 0.9]


@pytest.mark.parametrize("by", ["group", "subject", "site"])
def test_averages_equal_numpy(case, by):
    found = tw.average(case.ds, by, quantiles=QUANTILES)
    keys = getattr(case, by).astype(str)

    assert set(found.group.values) == set(keys[case.ok])
    for key in found.group.values:
        group, values = found.sel(group=key), case.aligned[case.ok & (keys == key)].astype(float)
        assert group.n_series == len(values)
        assert_array_equal(group.n_observed, np.isfinite(values).sum(0))
        assert_allclose(group.average, np.nanmean(values, 0))
        assert_allclose(group.spread, np.nanstd(values, 0), atol=1e-9)
        assert_allclose(group.band, np.nanquantile(values, QUANTILES, 0), rtol=1e-4)


def test_own_time_and_the_unaligned_average_equal_numpy(case):
    found = tw.average(case.ds, "subject", weights="mass", unaligned=True)
    elapsed, evenly, grid = [], [], np.linspace(0, 1, case.warp.shape[1])
    signal, lengths = evenly_spaced(case.signal, case.length, case.timestamps)
    for row, length in enumerate(lengths):
        ends = np.array([case.start[row], case.end[row]])
        times = (ends - ends[0]) / (np.timedelta64(1, "s") if ends.dtype.kind == "M" else 1)
        elapsed.append(case.warp[row] * times[1])
        evenly.append(
            [np.interp(grid * (length - 1), range(length), x[:length]) for x in signal[row]]
        )

    for key in found.group.values:
        rows = case.ok & (case.subject == int(key)) & (case.mass > 0)
        for name, curves in {"own_time": elapsed, "unaligned": evenly}.items():
            wanted = np.ma.average(np.ma.masked_invalid(curves)[rows], 0, case.mass[rows])
            assert_allclose(found[name].sel(group=key), wanted.filled(np.nan), rtol=1e-4, atol=1e-3)
    assert found.own_time.units == ("seconds" if case.start.dtype.kind == "M" else "time units")


def test_the_default_grouping_gives_the_stored_averages(case):
    found = tw.average(case.ds)
    xr.testing.assert_allclose(found, case.ds[list(found)].sel(group=found.group.values))
    assert list(found.group.values) == ["2", "10", "-1"]


def test_a_whole_weight_counts_as_that_many_copies(case):
    ds = case.ds.assign(copies=case.ds.mass * 2)
    found = tw.average(ds, (), weights="copies", quantiles=QUANTILES).sel(group="all")
    copies = np.nan_to_num(case.mass * 2).astype(int) * case.ok
    values = np.repeat(case.aligned, copies, axis=0).astype(float)

    assert found.n_series == np.count_nonzero(copies)
    assert_allclose(found.n_observed, np.isfinite(values).sum(0))
    assert_allclose(found.average, np.nanmean(values, 0))
    assert_allclose(found.spread, np.nanstd(values, 0))
    assert_allclose(found.band, np.nanquantile(values, QUANTILES, 0, method="inverted_cdf"))


def test_grouping_a_selection_by_several_columns(dated):
    found = tw.average(tw.select(dated.ds, "sober = true"), ["start.date", "mass"])
    days = dated.start.astype("M8[D]").astype(str)
    masses = np.array(["" if np.isnan(mass) else f"{mass:g}" for mass in dated.mass])

    assert found.n_series.sum() == np.sum(dated.ok & dated.sober)
    for day, mass, mean in zip(
        found["start.date"].values, found.mass.values, found.average, strict=True
    ):
        rows = dated.ok & dated.sober & (days == day) & (masses == mass)
        assert_allclose(mean, np.nanmean(dated.aligned[rows], 0))


def test_quantiles_past_the_budget_come_from_a_sample_of_every_group(dated, monkeypatch):
    monkeypatch.setattr(averages, "SAMPLE_VALUES", 5 * dated.aligned[0].size)
    found = tw.average(dated.ds, quantiles=[0.5])
    drawn = sample_rows(dated.ds, 5, by=["group"], per_group=5)

    assert len(drawn) <= 15
    for key, rows in drawn.groupby("group").groups.items():
        assert_allclose(found.band.sel(group=key)[0], np.nanmedian(dated.aligned[rows], 0))


def test_a_sample_does_not_depend_on_the_blocks(dated, monkeypatch):
    drawn = sample_rows(dated.ds, 12, by=["subject"], per_group=1)
    monkeypatch.setattr(layout, "SHARD_ROWS", 3)
    assert drawn.equals(sample_rows(dated.ds, 12, by=["subject"], per_group=1))
    assert drawn.group.nunique() == len(set(dated.subject[dated.ok]))


@pytest.mark.parametrize(("kind", "name"), [("shape", "amplitude"), ("timing", "phase")])
def test_outliers_equal_numpy(case, kind, name):
    distance = getattr(case, f"{name}_distance").astype(float)
    score, duration = np.full(len(distance), -np.inf), (case.end - case.start).astype(float)
    step = duration / (case.length - 1)
    for row in np.flatnonzero(case.ok):
        peers = case.ok & (case.group == case.group[row])
        peers = peers if peers.sum() >= 10 else case.ok
        peers, lasting = distance[peers], duration[peers]
        deviation = np.median(abs(peers - np.median(peers)))
        score[row] = (distance[row] - np.median(peers)) / (1.4826 * deviation)
        if kind == "timing":
            spread = max(1.4826 * np.median(abs(lasting - np.median(lasting))), step[row])
            score[row] = max(score[row], abs(duration[row] - np.median(lasting)) / spread)

    found = tw.outliers(case.ds, kind, count=20)

    assert_allclose(found.score, np.sort(score)[::-1][:20], rtol=1e-4)
    assert_allclose(found.score, score[found.series], rtol=1e-4)
    assert_array_equal(found.series_id, case.series_id[found.series])


@pytest.mark.parametrize("by", ["group", "site"])
def test_a_class_of_one_is_measured_from_the_others(dated, by):
    ds = dated.ds.drop_dims("group").compute()
    ds["label"] = ds["predicted"] = ds.predicted.where(ds.series != 7, "rare")
    ds.amplitude_distance[7] = 0
    ds.aligned[7] += 50 * dated.scale[:, None]
    assert tw.outliers(ds, by=by).series[0] == 7


def test_a_users_column_survives_a_result_of_its_name(dated):
    found = tw.outliers(dated.ds.rename(subject="score"))
    assert_array_equal(found.user_score, dated.subject[found.series])


def test_neighbours_equal_numpy(case):
    squares = ((case.aligned - case.aligned[5]) / case.scale[:, None]) ** 2
    overlaps = 2 * np.isfinite(squares).sum((1, 2)) >= np.isfinite(case.aligned[5]).sum()
    distance = np.where(case.ok & overlaps, np.sqrt(np.nanmean(squares, (1, 2))), np.inf)
    itself, *rows = np.argsort(distance)

    found = tw.neighbours(case.ds, "s5", count=8)
    assert_array_equal(found.series_id, case.series_id[rows[:8]])
    assert_allclose(found.distance, distance[rows[:8]], rtol=1e-4)

    assert tw.neighbours(case.ds, case.aligned[5], count=1).series_id == case.series_id[itself]
    others = tw.select(case.ds, f"subject != {case.subject[5]}")
    nearest = next(row for row in rows if case.subject[row] != case.subject[5])
    assert tw.neighbours(case.ds, "s5", count=1, among=others).series_id == case.series_id[nearest]


@pytest.mark.parametrize("kind", ["amplitude", "phase"])
def test_modes_equal_numpy(case, kind):
    values, scale = (case.aligned, case.scale[:, None]) if kind == "amplitude" else (case.warp, 1)
    mean = np.nanmean(values[case.ok], 0, dtype=float)
    centred = np.nan_to_num((values[case.ok] - mean) / scale)
    u, s, vt = np.linalg.svd(centred.reshape(len(centred), -1), full_matrices=False)
    best = ((u[:, :3] * s[:3]) @ vt[:3]).reshape(centred.shape) * scale + mean

    found = tw.principal_modes(case.ds, kind, count=3)

    assert found.score.chunks
    assert_allclose(found.explained, s[:3] ** 2 / np.sum(s**2))
    assert_allclose(abs(found.score[case.ok]), abs(u[:, :3] * s[:3]), atol=1e-7)
    assert found.score[~case.ok].isnull().all()
    rebuilt = (found.score * found["mode"]).sum("component") + found.average
    assert_allclose(rebuilt[case.ok] / scale, best / scale, atol=1e-7)


@pytest.mark.parametrize(
    ("query", "message"),
    [
        (lambda ds: tw.average(ds, "subjct"), "the columns are"),
        (lambda ds: tw.average(ds, quantiles=[90]), "fractions from 0 to 1"),
        (lambda ds: tw.average(ds, weights="site"), "finite numbers"),
        (lambda ds: tw.average(ds.assign(w=-ds.subject), weights="w"), "not negative"),
        (lambda ds: tw.average(tw.select(ds, "subject > 99")), "no aligned series"),
        (lambda ds: tw.outliers(ds, "colour"), "'shape' or by 'timing'"),
        (lambda ds: tw.outliers(ds, count=0), "at least 1"),
        (lambda ds: tw.neighbours(ds, np.zeros(3)), r"the shape \(2, 9\)"),
        (lambda ds: tw.neighbours(ds, np.full((2, 9), np.nan)), "has no values"),
        (lambda ds: tw.principal_modes(ds, count=99), "is 18, not 99"),
    ],
)
def test_a_faulty_query_is_named(dated, query, message):
    with pytest.raises(tw.InputError, match=message):
        query(dated.ds)


def test_an_empty_selection_has_no_outliers_and_no_neighbours(dated):
    nothing = tw.select(dated.ds, "subject > 99")
    assert tw.outliers(nothing).sizes["series"] == 0
    assert tw.neighbours(dated.ds, "s5", among=nothing).sizes["series"] == 0
