"""Corrected files, late rows, edited labels and events, and bad files in a schedule."""

import shutil

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from tests.storage.stores import by_id, files_of
from tw_storage import InputError, ReadOptions, SeriesStore, describe, ingest, open_series
from tw_storage.ingestion import bad_files

REPLACE = ReadOptions(changed="replace")
HEADER = "id,t0,t1,t2\n"


@pytest.fixture
def inbox(tmp_path):
    (tmp_path / "project" / "in").mkdir(parents=True)
    return tmp_path / "project" / "in"


@pytest.fixture
def out(inbox):
    return inbox.with_name("series.zarr")


def ids(store):
    return open_series(store).series_id.values.tolist()


def assert_as_if_fresh(inputs, out, options=ReadOptions()):
    shutil.rmtree(fresh := out.with_name("fresh.zarr"), ignore_errors=True)
    ingest(inputs, fresh, options)
    xr.testing.assert_equal(by_id(open_series(out, None)), by_id(open_series(fresh, None)))


def test_a_corrected_file_replaces_only_the_series_that_differ(inbox, out):
    (inbox / "a.csv").write_text(HEADER + "a,1.5,2,3\nb,4.5,5,6\nc,7.5,8,9\n")
    (inbox / "z.csv").write_text(HEADER + "z,0.5,2,3\n")
    ingest(inbox, out)
    for b in "40", "41":
        (inbox / "a.csv").write_text(HEADER + f"a,1.5,2,3\nb,{b}.25,5,6\n")
        assert "Would read a.csv again" in str(ingest(inbox, out, REPLACE, dry_run=True))
        summary = ingest(inbox, out, REPLACE)
        assert (summary.new_series, summary.total_series) == (1, 3)
        assert ids(out) == ["a", "z", "b"]
        assert_as_if_fresh(inbox, out)
    before = files_of(out)
    assert not ingest(inbox, out, REPLACE).read_again
    assert files_of(out) == before
    (inbox / "a.csv").write_text(HEADER)
    ingest(inbox, out, REPLACE)
    assert ids(out) == ["z"]


@pytest.mark.parametrize("names", ["aaa", "abc"])
@pytest.mark.parametrize("first", [0, 1])
def test_a_cumulative_export_adds_only_its_new_rows(inbox, out, names, first):
    text = "t0,t1,t2\n"
    for day, name in enumerate(names):
        text += f"{day}.5,1.5,2.5\n"
        (inbox / f"{name}.csv").write_text(text)
        if day >= first:
            assert ingest(inbox, out, REPLACE).total_series == day + 1
    assert not ingest(inbox, out, REPLACE).new_series
    assert len(SeriesStore(out)) == 3
    assert open_series(out).signal.values[:, 0, 0].tolist() == [0.5, 1.5, 2.5]


def write_hours(file, hours):
    time = pd.Timestamp("2024-03-01") + pd.to_timedelta([*hours], "h")
    pd.DataFrame({"id": "meter", "time": time, "kw": np.sin([*hours])}).to_csv(file, index=False)


@pytest.mark.parametrize("options", [ReadOptions(period="day"), ReadOptions()])
def test_late_rows_complete_a_stored_day_or_batch(inbox, out, options):
    write_hours(inbox / "1.csv", range(40))
    ingest(inbox, out, options)
    write_hours(inbox / "2.csv", range(40, 60))
    assert ingest(inbox, out, options).superseded == 1
    assert_as_if_fresh(inbox, out, options)
    write_hours(inbox / "3.csv", range(60, 70))
    assert ingest(inbox / "3.csv", out, options).superseded == 1
    assert_as_if_fresh(inbox, out, options)

    (inbox / "1.csv").rename(inbox.with_name("archived"))
    write_hours(inbox / "4.csv", range(70, 75))
    assert "1.csv is gone" in str(ingest(inbox, out, options, set_aside=True))
    inbox.with_name("archived").rename(inbox / "1.csv")
    assert not ingest(inbox, out, options, set_aside=True).set_aside
    assert_as_if_fresh(inbox, out, options)


@pytest.mark.parametrize("columns", [["id", "time", "kw"], ["time", "kw"]])
def test_tables_that_share_no_record_are_corrected_apart(inbox, out, columns):
    def write(name, scale):
        rows = pd.DataFrame({"id": name, "time": range(3), "kw": np.arange(0.5, 3) * scale})
        rows[columns].to_csv(inbox / f"{name}.csv", index=False)

    for scale, name in enumerate("abc", 1):
        write(name, scale)
    ingest(inbox, out)
    (inbox / "a.csv").unlink()
    write("b", 10)
    assert ingest(inbox, out, REPLACE).read_again == ("b.csv",)
    assert open_series(out).signal.values[:, 0, 0].tolist() == [0.5, 1.5, 5]


def test_a_reused_id_is_no_late_row(inbox, out):
    (inbox / "1.csv").write_text("id,time,kw\na,0,1.5\na,1,2.5\na,2,3.5\n")
    ingest(inbox, out)
    (inbox / "2.csv").write_text("id,time,kw\na,0,7.5\na,1,8.5\na,2,9.5\n")
    with pytest.raises(InputError, match=r"2\.csv"):
        ingest(inbox, out)
    assert open_series(out).signal.values.ravel().tolist() == [1.5, 2.5, 3.5]


@pytest.mark.parametrize("move", [shutil.move, shutil.copytree])
def test_a_correction_is_noticed_after_the_project_has_moved(inbox, out, tmp_path, move):
    np.save(inbox / "a.npy", np.eye(3))
    ingest(inbox, out)
    move(inbox.parent, tmp_path / "elsewhere")
    inbox, out = tmp_path / "elsewhere" / "in", tmp_path / "elsewhere" / out.name
    np.save(inbox / "a.npy", 2 * np.eye(3))
    with pytest.raises(InputError, match="has changed"):
        ingest(inbox, out)
    ingest(inbox, out, REPLACE)
    assert_as_if_fresh(inbox, out)


def test_edited_labels_are_noticed(inbox, out):
    np.save(inbox / "a.npy", np.eye(3))
    (labels := inbox / "labels.txt").write_text("x\nx\ny\n")
    ingest(inbox, out, options := ReadOptions(labels=str(labels)))
    labels.write_text("x\ny\ny\n")
    with pytest.raises(InputError, match=r"labels\.txt: has changed.*--changed replace"):
        ingest(inbox, out, options)
    assert ingest(inbox, out, ReadOptions(labels=str(labels), changed="replace")).superseded == 1
    assert_as_if_fresh(inbox, out, options)


def test_events_may_be_added_but_moved_only_when_asked(inbox, out):
    pd.DataFrame({"time": range(60), "kw": np.sin(range(60))}).to_csv(inbox / "a.csv", index=False)
    (events := inbox / "events.csv").write_text("time\n0\n10\n20\n")
    ingest(inbox, out, options := ReadOptions(events=str(events)))
    events.write_text("time\n0\n10\n20\n30\n")
    assert ingest(inbox, out, options).new_series == 1
    events.write_text("time\n0\n10\n20\n33\n")
    with pytest.raises(InputError, match=r"events\.csv: has changed"):
        ingest(inbox, out, options)
    ingest(inbox, out, ReadOptions(events=str(events), changed="replace"))
    assert_as_if_fresh(inbox, out, options)


BAD = {
    "corrupt.parquet": "not Parquet",
    "truncated.csv": HEADER + "t,1.5,2,3\nu,1.5,2,3\nv,1",
    "channels.csv": "id,x0,x1,y0,y1\nq,1,2,3,4\n",
    "duplicate.csv": HEADER + "a,9.5,2,3\n",
}


def test_bad_files_are_set_aside_until_they_change(inbox, out, monkeypatch):
    for name, text in (
        BAD | {"a.csv": HEADER + "a,1.5,2,3\n", "z.csv": HEADER + "z,1.5,2,4\n"}
    ).items():
        (inbox / name).write_text(text)
    inputs = files_of(inbox)
    summary = ingest(inbox, out, set_aside=True)
    assert (ids(out), summary.new_series, summary.total_series) == (["a", "z"], 2, 2)
    assert {*summary.set_aside} == {str(inbox / name) for name in BAD}
    assert "duplicate id 'a'" in str(summary)
    assert describe(out)["set aside"] == summary.set_aside
    assert files_of(inbox) == inputs

    with monkeypatch.context() as patch:
        patch.setattr(bad_files, "check_readable", pytest.fail)
        before = files_of(out)
        assert ingest(inbox, out, set_aside=True).set_aside == summary.set_aside
        assert files_of(out) == before
    (inbox / "truncated.csv").write_text(HEADER + "t,1.5,2,3\n")
    (inbox / "channels.csv").unlink()
    assert len(ingest(inbox, out, set_aside=True).set_aside) == 2
    assert ids(out) == ["a", "z", "t"]
    with pytest.raises(InputError, match=r"corrupt\.parquet"):
        ingest(inbox / "corrupt.parquet", out, set_aside=True)


@pytest.mark.parametrize("header", [HEADER, "id,time,kw\n"])
def test_a_file_with_only_a_header_is_an_empty_day(inbox, out, header):
    rows = {HEADER: "{0},1.5,2,3\n"}.get(header, "{0},0,1.5\n{0},1,2.5\n")
    (inbox / "1.csv").write_text(header)
    assert not ingest(inbox, out, set_aside=True).set_aside
    with pytest.raises(InputError, match="no rows"):
        ingest(inbox, out)
    for day in "23":
        (inbox / f"{day}.csv").write_text(header + rows.format(day))
        ingest(inbox, out)
    (inbox / "1.csv").write_text(header + rows.format("1"))
    ingest(inbox, out)
    assert ids(out) == ["2", "3", "1"]
    (inbox / "4.csv").write_text(header)
    with pytest.raises(InputError, match="has no rows"):
        ingest(inbox / "4.csv", out)
