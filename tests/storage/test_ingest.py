import os
import sys
from pathlib import Path

import fsspec
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.storage.layouts import (
    LAYOUTS,
    WITHOUT_IDS,
    Collection,
    hdf5,
    list_parquet,
    netcdf,
    npz,
    wide_csv,
    zarr_group,
)
from tw_storage import InputError, ReadOptions, StoreError, ingest
from tw_storage.readers.arrays import series as array_series
from tw_storage.series import writer as series_writer

NAMES = st.sampled_from(["007", "7", "NA", "größer", "数", "a;b", "1e3", "x.y"])


@st.composite
def collections(draw):
    ids = draw(st.lists(NAMES, min_size=1, max_size=5, unique=True))
    channels, width = draw(st.integers(1, 3)), draw(st.integers(4, 12))
    rng = np.random.default_rng(draw(st.integers(0, 100)))
    signal = rng.normal(draw(st.sampled_from([0, 1e9])), 1, (len(ids), channels, width))
    signal[rng.random(signal.shape) < 0.1] = np.nan
    length = [draw(st.integers(2, width)) for _ in ids]
    for x, n in zip(signal, length, strict=True):
        x[0, n - 1], x[:, n:] = rng.normal(), np.nan
    return Collection(signal, length, ids, [draw(NAMES) for _ in ids])


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("layout", LAYOUTS)
@settings(max_examples=5, derandomize=True, deadline=None)
@given(collections())
def test_every_layout_gives_the_same_store(tmp_path_factory, layout, data):
    folder = tmp_path_factory.mktemp("in")
    inputs, options = layout(data, folder) or (folder, ReadOptions())
    ingest(inputs, folder / "out.zarr", options)
    store = xr.open_zarr(folder / "out.zarr", chunks=None).load()
    ids = data.ids
    if layout in WITHOUT_IDS:
        ids = [f"{WITHOUT_IDS[layout]}:{row}" for row in range(len(ids))]
    assert sorted(store.series_id.values) == sorted(ids)
    store = store.isel(series=[store.series_id.values.tolist().index(name) for name in ids])
    np.testing.assert_array_equal(store.signal, data.signal[:, :, : max(data.length)])
    assert store.label.values.tolist() == data.labels
    assert (
        store.length.values.tolist() == data.length == (store.end - store.start + 1).values.tolist()
    )


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in").mkdir()
    save(tmp_path / "in" / "a.npy", 0)
    return tmp_path / "in"


def save(path, seed):
    path.parent.mkdir(exist_ok=True)
    np.save(path, np.random.default_rng(seed).normal(size=(3, 10)))


def ids(store):
    return xr.open_zarr(store).series_id.values.tolist()


def contents(store):
    return {path: path.read_bytes() for path in Path(store).rglob("*") if path.is_file()}


def test_only_new_files_are_added(folder):
    out = folder / "series.zarr"
    assert ingest(folder, out).new_series == 3
    save(folder / "later" / "a.npy", 1)
    summary = ingest(folder, out)
    assert (summary.new_series, summary.total_series, summary.known) == (3, 6, 1)
    assert ids(out)[2:4] == ["a.npy:2", "later/a.npy:0"]


def test_nothing_new_writes_nothing(folder, tmp_path, monkeypatch):
    out = tmp_path / "series.zarr"
    ingest(folder, out)
    before = contents(out)
    (tmp_path / "link").symlink_to(folder)
    (tmp_path / "copy.npy").write_bytes((folder / "a.npy").read_bytes())
    os.utime(folder / "a.npy", (1, 1))
    monkeypatch.chdir(tmp_path)
    summary = ingest(["in/../in/a.npy", "link", f"file://{folder}/*.npy", "copy.npy"], out)
    assert (summary.new_series, summary.total_series) == (0, 3)
    assert "copy.npy: a copy of a.npy" in str(summary)
    assert contents(out) == before


def test_flags_that_come_too_late_for_an_input_are_named(folder, tmp_path):
    out, kept = tmp_path / "series.zarr", ReadOptions(keep_length=True)
    assert "channels: 1 unnamed" in str(ingest(folder, out, kept))
    assert not ingest(folder, out, kept).unapplied

    late = ReadOptions(keep_length=True, label_from_folder=True, changed="skip")
    assert "ingested before: --label-from-folder. To" in str(ingest(folder, out, late))


def test_a_series_store_is_read_back_whole(tmp_path):
    time = pd.Timestamp("2024-03-01") + pd.to_timedelta([0, 1, 5, 7, 8], "min")
    rows = pd.DataFrame({"id": [*"aaabb"], "time": time, "site": [*"xxxyy"], "kw": np.arange(5.0)})
    ingest(rows, first := tmp_path / "first.zarr")
    ingest(first, second := tmp_path / "second.zarr")
    xr.testing.assert_equal(xr.open_zarr(second), xr.open_zarr(first))


def test_an_object_is_added_once(tmp_path):
    x, out = np.arange(12.0).reshape(3, 4), tmp_path / "series.zarr"
    assert [ingest(data, out).new_series for data in (x, x.copy(), x + 1)] == [3, 0, 3]
    assert len(set(ids(out))) == 6


@pytest.mark.parametrize("last_break", ["", "\n", "\r\n"])
@pytest.mark.parametrize("together", [False, True])
def test_a_cumulative_export_never_adds_its_old_rows_again(tmp_path, last_break, together):
    out, old, grown = (tmp_path / name for name in ("series.zarr", "march.csv", "april.csv"))
    rows = "t0,t1,t2\n0.5,1.5,2.5\n0.1,0.2,0.3"
    old.write_bytes(f"{rows}{last_break}".encode())
    if not together:
        ingest(tmp_path, out)
        old.unlink()
    grown.write_bytes(f"{rows}{last_break or chr(10)}3.5,4.5,5.5".encode())
    with pytest.raises(InputError, match=r"april\.csv: repeats all of march\.csv"):
        ingest(tmp_path, out)
    assert ingest(tmp_path, out, ReadOptions(changed="skip")).total_series == 2


def test_a_changed_file_is_refused_or_skipped(folder, tmp_path):
    out = tmp_path / "series.zarr"
    ingest(folder, out)
    save(folder / "a.npy", 1)
    save(folder / "b.npy", 2)
    with pytest.raises(InputError, match=r"a\.npy: has changed.*--changed skip"):
        ingest(folder, out)
    summary = ingest(folder, out, ReadOptions(changed="skip"))
    assert summary.total_series == 6
    assert "a.npy: has changed" in str(summary)


def test_a_file_that_changes_while_it_is_read_is_refused(folder, tmp_path):
    out = tmp_path / "series.zarr"
    ingest(folder, out)
    save(folder / "b.npy", 1)
    with pytest.raises(InputError, match=r"b\.npy: changed while"):
        ingest(folder, out, progress=lambda *_: save(folder / "b.npy", 2))
    assert len(ids(out)) == 3


def test_discovery_can_wait_for_files_to_settle(folder, tmp_path):
    out = tmp_path / "series.zarr"
    assert ingest(folder, out, settle_seconds=60).new_series == 0
    assert not out.exists()
    os.utime(folder / "a.npy", (1, 1))
    save(folder / "b.npy", 1)
    assert ingest(folder, out, settle_seconds=60).new_series == 3


def test_a_folder_s_other_contents_are_passed_over(folder, tmp_path):
    ingest(folder, folder / "old" / "series.zarr")
    for name in (".b.npy", ".hidden/c.npy"):
        save(folder / name, len(name))
    for name in ("README.txt", "report.html", "run.log", "old/model.json"):
        (folder / name).write_text("1,2,3")
    assert ingest(folder, tmp_path / "series.zarr").new_series == 3


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            "id,x0,x1,y0,y1\nb,1,2,3,4\n\nb,5,6,7,8\nc,1,2,3,4\n",
            r"'b': b\.csv, row 4 .* b\.csv, row 2",
        ),
        ("id,x0,x1,y0,y1\nb,1,2,3,4\na,5,6,7,8\n", r"'a': b\.csv, row 3 .* a\.csv"),
        ("id,x0,x1,z0,z1\nb,1,2,3,4\n", r"b\.csv, row 2: .*channels"),
        ("id,x0,x1,y0,y1\nb,1,2,3,4\nc,5,6,7,8\nd,1,2", r"b\.csv, row 4: .*truncated"),
    ],
)
def test_a_bad_file_is_named_and_leaves_the_store_as_it_was(tmp_path, content, message):
    out = tmp_path / "series.zarr"
    (tmp_path / "a.csv").write_text("id,x0,x1,y0,y1\na,1,2,3,4\n")
    ingest(tmp_path, out)
    before = xr.open_zarr(out).load()
    (tmp_path / "b.csv").write_text(content)
    with pytest.raises((InputError, StoreError), match=message):
        ingest(tmp_path, out)
    xr.testing.assert_identical(xr.open_zarr(out).load(), before)


def test_a_later_file_fits_the_store_s_channels(tmp_path):
    out = tmp_path / "series.zarr"
    (tmp_path / "a.csv").write_text("id,t,age,x,y\na,0,31,1,2\na,1,31,3,4\nb,0,45,5,6\n")
    ingest(tmp_path, out)
    # Alone in its file, the age of c looks like a channel.
    (tmp_path / "b.csv").write_text("ID,t,age,Y,X\nc,0,50,8,7\nc,1,50,10,9\n")
    ingest(tmp_path, out)
    store = xr.open_zarr(out)
    assert store.signal.values[2].tolist() == [[7, 9], [8, 10]]
    assert store.age.values.tolist() == [31, 45, 50]


def test_a_dry_run_says_what_it_understood_and_writes_nothing(tmp_path):
    (tmp_path / "a.csv").write_text("id,time,label,kw\na,0,up,1\na,1,up,2\n")
    text = str(ingest(tmp_path, tmp_path / "series.zarr", dry_run=True))
    assert "a.csv: long table; id: id; time: time; label: label; signal: kw" in text
    assert "Would add 1 series" in text
    assert not (tmp_path / "series.zarr").exists()


@pytest.mark.parametrize("name", ["absent.npy", "*.csv", ".", "notes.docx"])
def test_no_input_is_an_error(tmp_path, name):
    (tmp_path / "notes.docx").touch()
    with pytest.raises(InputError, match=r"no such|no input|unknown kind"):
        ingest(tmp_path / name, tmp_path / "series.zarr")
    assert not (tmp_path / "series.zarr").exists()


def test_pieces_read_in_parallel_keep_their_order(tmp_path, monkeypatch):
    monkeypatch.setattr(array_series, "PIECE_VALUES", 10_000)
    x = np.random.default_rng(0).normal(size=(2000, 100))
    np.save(tmp_path / "x.npy", x)
    calls = []
    ingest(tmp_path, tmp_path / "series.zarr", progress=lambda *call: calls.append(call))
    assert calls == [(done, 2000) for done in range(100, 2001, 100)]
    np.testing.assert_array_equal(xr.open_zarr(tmp_path / "series.zarr").signal[:, 0], x)


def test_an_interrupted_ingest_goes_on_after_its_last_file(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(series_writer, "CHECKPOINT_SECONDS", 0)
    save(folder / "b" / "a.npy", 1)
    out, counts = tmp_path / "series.zarr", []
    with pytest.raises(SystemExit):
        ingest(folder, out, progress=lambda done, _: done > 3 and sys.exit())
    assert ingest(folder, out, progress=lambda done, _: counts.append(done)).new_series == 6
    assert counts == [6]
    assert ids(out)[2:4] == ["in/a.npy:2", "b/a.npy:0"]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("layout", [wide_csv, list_parquet, npz, hdf5, netcdf, zarr_group])
def test_inputs_on_s3(tmp_path, s3, layout):
    data = Collection(np.arange(24.0).reshape(2, 2, 6), [6, 6], ["a", "b"], ["up", "down"])
    layout(data, tmp_path)
    fsspec.filesystem("s3").put(f"{tmp_path}/", f"{s3}/in/", recursive=True)
    out = tmp_path / "series.zarr"
    assert [ingest(at, out).new_series for at in (f"{s3}/in", f"{s3}/in/*", tmp_path)] == [2, 0, 0]
    np.testing.assert_array_equal(xr.open_zarr(out).signal, data.signal)


def test_a_file_replaced_on_s3_is_noticed(folder, tmp_path, s3):
    bucket, out = fsspec.filesystem("s3"), tmp_path / "series.zarr"
    bucket.put(str(folder / "a.npy"), f"{s3}/a.npy")
    assert ingest(s3, out, settle_seconds=60).new_series == 0
    assert ingest(s3, out).new_series == 3
    save(folder / "a.npy", 1)
    bucket.put(str(folder / "a.npy"), f"{s3}/a.npy")
    with pytest.raises(InputError, match="has changed"):
        ingest(s3, out)
