from itertools import pairwise

import fsspec
import numpy as np
import pandas as pd
import pytest
import wfdb
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.storage.layouts import read
from tw_storage import InputError, ReadOptions, read_series
from tw_storage.readers import signals, text
from tw_storage.readers.arrays import recording
from tw_storage.readers.recordings import at_events, ordering

SIGNAL = np.stack([np.arange(1000), -np.arange(1000)], axis=1)


@pytest.fixture
def record(tmp_path):
    leads = {"sig_name": ["II", "V5"], "units": ["mV"] * 2, "fmt": ["16"] * 2}
    gains = {"adc_gain": [1, 1], "baseline": [0, 0]}
    wfdb.wrsamp("r", 100, d_signal=SIGNAL, write_dir=str(tmp_path), **leads, **gains)
    beats = np.array([5, 10, 200, 300, 500, 990])
    wfdb.wrann("r", "atr", beats, list("+NN~VN"), write_dir=str(tmp_path))
    return tmp_path / "r.hea"


@pytest.mark.parametrize("piece_values", [74, 10_000])
def test_wfdb_gives_a_window_around_each_beat(record, monkeypatch, piece_values):
    monkeypatch.setattr(signals, "PIECE_VALUES", piece_values)
    found = read(record.parent)
    assert found["signal"] == [SIGNAL[175:245].T.tolist(), SIGNAL[475:545].T.tolist()]
    assert (found["label"], found[".position"]) == (["N", "V"], [200, 500])
    assert (found["id"], found[".record"][0]) == (["r.hea:1", "r.hea:2"], "r.hea")
    assert (found["channels"][0], found["start"]) == (("II", "V5"), [1.75, 4.75])


def test_wfdb_from_beat_to_beat(record):
    found = read(record, between_beats=True, signal=("v5",))
    assert found["signal"] == [[SIGNAL[a:b, 1].tolist()] for a, b in pairwise([10, 200, 500, 990])]


def test_wfdb_on_s3(record, s3):
    fsspec.filesystem("s3").put(f"{record.parent}/", f"{s3}/", recursive=True)
    assert read(f"{s3}/r.hea") == read(record)


def test_a_damaged_record_is_named(record):
    data = record.with_suffix(".dat")
    with pytest.raises(InputError, match=r"r\.hea: has no \.qrs file"):
        read(record, annotator="qrs")
    data.write_bytes(data.read_bytes()[:1000])
    with pytest.raises(InputError, match=r"r\.hea.*truncated"):
        read(record)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    events=st.sets(st.integers(-3, 65), max_size=12),
    window=st.none() | st.tuples(st.integers(0, 9), st.integers(1, 9)),
    piece_values=st.integers(2, 70),
)
def test_cycles_do_not_depend_on_the_size_of_pieces(tmp_path_factory, events, window, piece_values):
    at = sorted(events | {20, 30})
    path = tmp_path_factory.mktemp("events") / "events.csv"
    pd.DataFrame({"sample": at[::-1]}).to_csv(path, index=False)
    spans = [(a - window[0], a + window[1], a) for a in at] if window else []
    spans = spans or [(a, b + 1, a) for a, b in pairwise(at)]
    spans = [(a, b - (not window)) for a, b, centre in spans if a >= 0 and b <= 60 and centre < 60]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(recording, "PIECE_VALUES", piece_values)
        found = read(np.arange(60.0), events=path, window=window)
    assert found["signal"] == [[list(range(a, b))] for a, b in spans]
    assert found["start"] == [a for a, _ in spans]


@pytest.mark.parametrize("column", ["sample", "time"])
def test_each_chunk_looks_only_at_the_events_near_it(tmp_path, monkeypatch, column):
    looked_at, rows_of = [], at_events.AtEvents._rows

    def counting(self, at, *arguments):
        looked_at.append(len(at))
        return rows_of(self, at, *arguments)

    monkeypatch.setattr(at_events.AtEvents, "_rows", counting)
    monkeypatch.setattr(ordering, "CHUNK_ROWS", 300)
    pd.DataFrame({"time": range(5000), "x": range(5000)}).to_csv(tmp_path / "x.csv", index=False)
    pd.DataFrame({column: range(10, 5000, 10)}).to_csv(tmp_path / "events.csv", index=False)
    found = read(tmp_path / "x.csv", events=tmp_path / "events.csv", window=(3, 5))
    assert found["start"] == list(range(7, 4997, 10))
    assert len(looked_at) > 10
    assert sum(looked_at) < 2 * len(found["start"])


def test_a_table_is_cut_at_each_record_s_events(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 300)
    monkeypatch.setattr(ordering, "RUN_BYTES", 1000)
    monkeypatch.setattr(ordering, "PAGES_PER_RUN", 8)
    rows = pd.DataFrame({"id": np.repeat(["a", "b"], 100), "time": np.tile(np.arange(100) / 10, 2)})
    rows.assign(x=np.arange(200)).sample(frac=1, random_state=1).to_csv(tmp_path / "x.csv")
    (tmp_path / "events.csv").write_text("id,time,label,foot\nb,5.01,trip,left\na,2,step,right\n")
    found = pd.DataFrame(read(tmp_path, events=tmp_path / "events.csv", window=(0.1, 0.2)))
    assert found.sort_values("id")[["signal", "label", ".position", ".foot"]].values.tolist() == [
        [[[19, 20, 21]], "step", 20, "right"],
        [[[149, 150, 151]], "trip", 50, "left"],
    ]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_days_begin_at_local_midnight(tmp_path, suffix):
    time = pd.date_range("2024-03-30", "2024-04-01 23:00", freq="h", tz="Europe/Paris")
    frame = pd.DataFrame({"meter": "m1", "meter_id": "007", "time": time, "kw": np.arange(71.0)})
    getattr(frame, f"to_{suffix}")(tmp_path / f"x.{suffix}")
    found = read(tmp_path, period="day")
    assert found["id"] == ["007:2024-03-30", "007:2024-03-31", "007:2024-04-01"]
    assert [len(day[0]) for day in found["signal"]] == [24, 23, 24]
    assert (found["start"][0], found[".position"]) == (np.datetime64("2024-03-29T23"), [0, 24, 47])
    assert read(tmp_path, period="week")["id"] == ["007:2024-03-25", "007:2024-04-01"]


@settings(max_examples=25, derandomize=True, deadline=None)
@given(absent=st.sets(st.integers(0, 71), max_size=11), closed=st.sampled_from(["left", "right"]))
def test_absent_readings_keep_their_place_in_the_day(absent, closed):
    first = "2024-03-01 " + {"left": "00:00", "right": "01:00"}[closed]
    time = pd.date_range(first, periods=72, freq="h", tz="Asia/Kolkata")
    frame = pd.DataFrame({"id": "m", "time": time, "kw": np.arange(72.0), "volts": 230.0})
    options = ReadOptions(period="day", closed=closed, keep_length=True)
    (days,) = read_series(frame.drop(index=absent), options)

    frame.loc[list(absent), ["kw", "volts"]] = np.nan
    np.testing.assert_array_equal(days.signal[:, 0], frame.kw.values.reshape(3, 24))
    np.testing.assert_array_equal(days.signal[:, 1], frame.volts.values.reshape(3, 24))
    np.testing.assert_array_equal(days.start, time.tz_convert(None)[::24])
    np.testing.assert_array_equal(days.columns["period"], pd.date_range("2024-03-01", periods=3))
    assert days.timestamps is None


def test_events_in_the_wrong_unit_are_refused(tmp_path):
    (tmp_path / "x.csv").write_text("time,x\n0,1\n1,2\n2,3\n")
    (tmp_path / "events.csv").write_text("time\n1000\n2000\n")
    with pytest.raises(InputError, match="no whole cycle"):
        read(tmp_path, events=tmp_path / "events.csv")
    with pytest.raises(InputError, match="needs a column of dates"):
        read(tmp_path / "x.csv", period="day")
