import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tw_storage as tw
from tw_storage.store.array import Array

POINTS = {"first": 0.0, "q": 0.31, "t": 0.8, "last": 1.0}


def seconds(times):
    times = np.asarray(times)
    return (
        (times - np.datetime64("2024")) / np.timedelta64(1, "s")
        if times.dtype.kind == "M"
        else times
    )


@pytest.mark.parametrize("by_sample", [False, True])
def test_points_equal_numpy(case, by_sample):
    ds = case.ds.copy()
    if by_sample:
        del ds.attrs["rows_by_sample"]  # As in a store that 0.1.0 wrote.
    found = tw.to_series_time(ds, POINTS).compute()

    for row in np.flatnonzero(case.ok):
        length, warp, one = case.length[row], case.warp[row], found.isel(series=row)
        clock = np.linspace(seconds(case.start[row]), seconds(case.end[row]), length)
        if case.timestamps is not None:
            clock = seconds(case.timestamps[row, :length])
        fractions = np.interp(list(POINTS.values()), np.linspace(0, 1, len(warp)), warp)
        if by_sample:
            times = np.interp(fractions, np.linspace(0, 1, length), clock)
        else:
            times = clock[0] + fractions * (clock[-1] - clock[0])
        samples = np.interp(times, clock, np.arange(length))
        assert_allclose([one[f"{name}_sample"] for name in POINTS], samples, atol=1e-3)
        assert_allclose([seconds(one[f"{name}_time"]) for name in POINTS], times, 0, atol=0.01)
        assert_allclose(one.q_to_t, times[2] - times[1], atol=0.01)
    assert found.q_time[~case.ok].isnull().all()


def test_the_models_marks_are_the_default_points_and_events_carry_the_fit(dated):
    ds = dated.ds.assign_attrs(marks={"t": 0.8, "q": 0.31, "r": 0.4})
    found = tw.to_series_time(ds)
    assert [name for name in found if "_to_" in name] == ["q_to_r", "r_to_t"]
    assert_array_equal(
        tw.to_series_time(ds, ["q", "t"]).q_to_t, tw.to_series_time(ds, POINTS).q_to_t
    )
    assert_array_equal(found.fits, dated.fits)
    events = pd.DataFrame({"series_id": dated.series_id[::-1], "sample": 1})
    assert_array_equal(tw.to_template_time(ds, events).fits, dated.fits[::-1])
    assert_array_equal(tw.select(ds, "fits = false").series, np.flatnonzero(~dated.fits))
    with pytest.raises(tw.InputError, match="the model has no marks"):
        tw.to_series_time(dated.ds)


def test_points_are_lazy(dated, monkeypatch):
    ds = tw.select(dated.ds, "subject > 2")
    monkeypatch.setattr(Array, "chunks", lambda *_: pytest.fail("a chunk was read"))
    assert tw.to_series_time(ds, POINTS).q_time.dtype == "M8[ns]"


@pytest.mark.parametrize("unit", ["time", "sample"])
def test_events_go_back_to_their_points(case, unit):
    found = tw.to_series_time(case.ds, POINTS).to_dataframe()[case.ok]
    events = pd.concat(
        pd.DataFrame({"series_id": found.series_id, unit: found[f"{name}_{unit}"], "point": point})
        for name, point in POINTS.items()
    ).sample(frac=1, random_state=0)

    placed = tw.to_template_time(case.ds, events)

    assert_array_equal(placed.series_id, events.series_id)
    assert_allclose(placed.template_time, events.point, atol=1e-5)


def test_events_without_ids_go_to_each_series_that_spans_them(case):
    span = case.end.max() - case.start.min()
    times = case.start.min() + span * np.random.default_rng(0).uniform(-0.1, 1.1, 50)
    spans = (case.start <= times[:, None]) & (times[:, None] <= case.end)

    placed = tw.to_template_time(case.ds, pd.DataFrame({"time": times, "event": range(50)}))

    for event, rows in placed.groupby("event"):
        assert list(rows.series_id) == (list(case.series_id[spans[event]]) or [""])
        assert list(rows.template_time.notna()) == (list(case.ok[spans[event]]) or [False])
    assert placed.event.nunique() == 50


def test_events_without_ids_keep_to_their_subject(dated):
    events = pd.DataFrame({"time": dated.start[[5, 5]], "subject": [dated.subject[5], 99]})
    assert list(tw.to_template_time(dated.ds, events).series_id) == ["s5", ""]


def test_a_date_and_a_clock_make_one_time(tmp_path):
    (tmp_path / "events.csv").write_text("Date,Time\n14.03.2024,9:05\n")
    assert list(tw.load_events(tmp_path / "events.csv").time) == [pd.Timestamp("2024-03-14 09:05")]


def test_a_lone_column_of_times_is_not_split_at_its_spaces(tmp_path):
    (tmp_path / "events.csv").write_text("time\n2024-03-14 09:05:00\n2024-03-14 10:00:00\n")
    assert list(tw.load_events(tmp_path / "events.csv").time.dt.hour) == [9, 10]


def test_what_lies_outside_a_series_is_missing(dated):
    events = pd.DataFrame({"series_id": ["s5", "s5", "s5", "s12"], "sample": [-1, 19, 20, 3]})
    assert_array_equal(
        tw.to_template_time(dated.ds, events).template_time, [np.nan, 1, np.nan, np.nan]
    )

    free_ends = dated.ds.assign(warp=dated.ds.warp - 0.01)
    found = tw.to_series_time(free_ends, POINTS).isel(series=5)
    assert found.first_time.isnull()
    assert found.last_time.notnull()


def test_a_table_is_read_as_people_save_it(tmp_path):
    text = "\ufeffScored events\r\n\r\nSeries ID;Time (s);Kind\r\n007;1,5;P\r\né;2,25;T\r\n"
    (tmp_path / "events.csv").write_bytes(text.encode())
    assert tw.load_events(tmp_path / "events.csv").to_dict("list") == {
        "series_id": ["007", "é"],
        "time": [1.5, 2.25],
        "Kind": ["P", "T"],
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "id,what\ns5,P\n",
            "needs a column 'time', or 'series_id' and 'sample', but has only id, what",
        ),
        ("id,time\ns5,1.5\n", "an event's time is a date"),
        ("id,time\ns5,01/02/2024\n", "the day or the month may come first"),
        ("id,sample\nnobody,3\n", "no series with the id 'nobody'"),
    ],
)
def test_a_faulty_table_is_named(dated, tmp_path, text, message):
    (tmp_path / "events.csv").write_text(text)
    with pytest.raises(tw.InputError, match=message):
        tw.to_template_time(dated.ds, tw.load_events(tmp_path / "events.csv"))


def test_a_point_must_be_on_the_template(dated):
    with pytest.raises(tw.InputError, match="from 0 to 1"):
        tw.to_series_time(dated.ds, {"q": 31})
