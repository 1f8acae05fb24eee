"""No sample is stored at another time than its own."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal, assert_equal

from tests.storage.layouts import read
from tw_storage import InputError, ReadOptions, ingest
from tw_storage.readers.recordings import ordering

TENTHS = "time,x\n" + "".join(f"{n / 10},{n}\n" for n in [*range(40), *range(500, 540)])


def values(found):
    return [series[0] for series in found["signal"]]


def test_an_event_or_a_window_s_end_in_a_dropout_is_left_out_and_counted(parse, tmp_path):
    found = parse(TENTHS, events="time\n1\n3.9\n20\n49.9\n50.1\n52\n", window=(0.2, 0.3))
    assert values(found) == [[8, 9, 10, 11, 12], [518, 519, 520, 521, 522]]
    options = ReadOptions(events=tmp_path / "events.csv", window=(0.2, 0.3))
    summary = ingest(tmp_path / "data.csv", tmp_path / "out", options, dry_run=True)
    assert "Left out events with no whole cycle: 4" in str(summary)


def test_no_cycle_begins_or_ends_in_a_dropout(parse):
    found = parse(TENTHS, events="time\n3.6\n3.8\n20\n50.1\n50.3\n")
    assert values(found) == [[36, 37], [501, 502]]


@pytest.mark.parametrize(
    "events",
    [
        "start,end\n1,1.3\n1.2,1.4\n1.2,1.4\n3.8,4\n2,\n",
        "Onset (s),Duration (ms)\n1,300\n1.2,200\n3.8,200\n2,0\n",
        "onset,duration,sample\n1,.3,10\n1.2,.2,12\n3.8,.2,38\n2,n/a,20\n",
        "start_sample,end_sample\n10,13\n12,14\n38,40\n",
    ],
)
def test_events_with_an_end_may_overlap(parse, events):
    assert values(parse(TENTHS, events=events)) == [[10, 11, 12], [12, 13], [38, 39]]


def test_an_event_that_ends_before_it_starts_is_named(parse):
    with pytest.raises(InputError, match="row 3: the event ends before"):
        parse(TENTHS, events="start,end\n1,2\n3,2\n")


def test_dated_events_that_start_together_get_ids_of_their_own(parse):
    rows = "time,x\n" + "".join(f"2024-01-01 00:00:0{n},{n}\n" for n in range(9))
    found = parse(rows, events="start,duration\n2024-01-01 00:00:02,2\n2024-01-01 00:00:02,3\n")
    assert (values(found), len({*found["id"]})) == ([[2, 3], [2, 3, 4]], 2)


def test_each_chosen_kind_of_event_is_cut_to_its_own_next(parse):
    events = "foot,time\nleft,1\nright,1.1\nleft,1.2\nright,1.4\nnone,1.5\n"
    found = parse(TENTHS, events=events, event=("left", "right"))
    assert (values(found), found[".foot"]) == ([[10, 11], [11, 12, 13]], ["left", "right"])


@settings(max_examples=30, derandomize=True, deadline=None)
@given(
    spans=st.sets(st.tuples(st.integers(-3, 62), st.integers(1, 30)), max_size=8),
    chunk_rows=st.integers(3, 70),
)
def test_spans_do_not_depend_on_the_size_of_chunks(tmp_path_factory, spans, chunk_rows):
    spans = sorted((start, start + length) for start, length in spans | {(20, 5)})
    path = tmp_path_factory.mktemp("events") / "events.csv"
    (pd.DataFrame(spans, columns=["start", "end"]) / 4).to_csv(path, index=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ordering, "CHUNK_ROWS", chunk_rows)
        found = read(pd.DataFrame({"time": np.arange(60) / 4, "x": np.arange(60)}), events=path)
    assert sorted(values(found)) == [list(range(a, b)) for a, b in spans if a >= 0 and b <= 60]


@pytest.mark.parametrize("chunk_rows", [2, 1000])
def test_an_identical_row_counts_once(monkeypatch, tmp_path, chunk_rows):
    monkeypatch.setattr(ordering, "CHUNK_ROWS", chunk_rows)
    rows = pd.DataFrame({"time": [0, 1, 1, 2, 1, 3, 3], "x": [5, 6, 6, 7, 6, np.nan, np.nan]})
    assert values(read(rows)) == [[5, 6, 7]]
    assert "repeat another: 3" in str(ingest(rows, tmp_path / "out", dry_run=True))


@pytest.mark.parametrize("order", ["oldest first", "newest first", "by the clock"])
@pytest.mark.parametrize(
    ("zone", "day"), [("Europe/Berlin", "2023-10-29"), ("America/New_York", "2023-11-05")]
)
def test_the_autumn_clock_change_is_named_and_read(monkeypatch, zone, day, order):
    monkeypatch.setattr(ordering, "CHUNK_ROWS", 7)
    time = pd.date_range(day, periods=50, freq="30min", tz=zone)
    rows = pd.DataFrame({"time": time.tz_localize(None), "kwh": np.arange(50.0)})
    rows = rows[::-1] if order == "newest first" else rows
    rows = rows.sort_values("time", kind="stable") if order == "by the clock" else rows
    with pytest.raises(InputError, match=f"clock change.*--timezone {zone}"):
        read(rows, period="day")
    found = read(rows, period="day", timezone=zone)
    assert (values(found), found["timestamps"]) == ([list(range(50))], [None])
    assert found["start"] == [time[0].tz_convert(None)]


def test_a_zone_gives_the_local_days_of_readings_in_utc():
    time = pd.date_range("2024-06-30 22:00", periods=24, freq="h", tz="UTC")
    found = read(pd.DataFrame({"time": time, "kw": 1.0}), period="day", timezone="Europe/Oslo")
    assert found["id"] == ["dataframe:2024-07-01"]


def test_a_day_is_whole_however_little_of_it_was_read():
    hours = [*range(24), *range(24, 32), *range(45, 48), *range(48, 63), 80]
    time = pd.Timestamp("2024-03-01") + pd.to_timedelta(hours, "h")
    found = read(pd.DataFrame({"time": time, "kw": np.array(hours) % 24.0}), period="day")
    expected = np.where(np.isin(np.arange(96), hours), np.arange(96) % 24, np.nan)
    assert_array_equal(values(found), expected.reshape(4, 24))


@pytest.mark.parametrize("closed", ["left", "right"])
def test_a_day_of_uneven_readings_spans_the_whole_day(closed):
    seconds = 3600 * np.arange(6, 15) + np.random.default_rng(0).integers(0, 9, 9)
    time = pd.Timestamp("2024-03-01") + pd.to_timedelta(seconds, "s")
    found = read(pd.DataFrame({"time": time, "kw": 1.0}), period="day", closed=closed)
    assert_equal(values(found), [[np.nan, *[1] * 9, np.nan]])
    ends = np.array(found["start"] + found["end"]) - np.datetime64("2024-03-01")
    hours = ends / np.timedelta64(1, "h") - (closed == "right")
    assert hours == pytest.approx([0, 23], abs=0.05)
