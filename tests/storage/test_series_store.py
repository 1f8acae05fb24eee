import json
import pickle
import tracemalloc
import warnings
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import xarray as xr
import zarr

from tests.storage.stores import append, batch, files_of, read_both_ways, small_shards
from tw_storage import (
    InputError,
    SeriesStore,
    StoreError,
    append_series,
    describe,
    limits,
    open_series,
    verify,
)
from tw_storage.series import ids as series_ids
from tw_storage.series import writer as series_writer


@pytest.fixture
def path(tmp_path, monkeypatch):
    small_shards(monkeypatch)
    return tmp_path / "series.zarr"


@pytest.mark.parametrize("seed", range(6))
def test_any_sequence_of_ragged_appends_reads_back(path, seed):
    random = np.random.default_rng(seed)
    lengths = random.choice([1, 20, 32, 33, 100], 50, p=[0.1, 0.6, 0.1, 0.1, 0.1])
    edges = [0, *np.sort(random.choice(np.arange(1, 50), 5, replace=False)), 50]
    batches = [batch(a, b, lengths[a:b]) for a, b in pairwise(edges)]
    for first in range(0, 6, 2):
        append(path, *batches[first : first + 2])

    whole, store = batch(0, 50, lengths), pickle.loads(pickle.dumps(SeriesStore(path)))
    found = read_both_ways(path, open_series)
    for name in "signal", "series_id", "label", "length", "start", "end":
        np.testing.assert_array_equal(found[name], getattr(whole, name))
    for start, stop in np.sort(random.integers(0, 51, (10, 2))):
        part = store.read(slice(start, stop))
        width = lengths[start:stop].max(initial=1)
        np.testing.assert_array_equal(part.signal, whole.signal[start:stop, :, :width])
    assert store.median_length == int(np.median(lengths))
    assert store.first_rows == {"x": 0, "é": 1}
    assert list(store.sources) == [f"from-s{edge}" for edge in edges[:-1]]
    assert verify(path) == []


@pytest.mark.parametrize("chunks", [{}, None])
def test_lazy_indexing_equals_numpys(path, chunks):
    append(path, batch(0, 5), batch(5, 40))
    append(path, batch(40, 44, lengths=70))
    lazy = open_series(path, chunks).signal
    loaded = lazy.compute()
    for key in (
        {"series": 17},
        {"series": [43, 2, 2, 18], "time": slice(30, 66)},
        {"series": slice(None, None, -7), "channel": 1, "time": [69, 0]},
        {"series": [], "time": 3},
        {"series": 3, "channel": 0, "time": slice(1, None, 9)},
    ):
        np.testing.assert_array_equal(lazy.isel(key), loaded.isel(key))


def test_other_zarr_tools_read_the_arrays(path):
    append(path, batch(0, 10))
    append(path, batch(10, 20))
    np.testing.assert_array_equal(zarr.open_array(path / "signal")[:], batch(0, 20).signal)
    with warnings.catch_warnings(action="error"):
        assert xr.open_zarr(path, consolidated=False).identical(xr.open_zarr(path))
    assert describe(path)["series"] == 20


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ([1, 2], [3], np.array([1, 2, 3])),
        ([1, 2], None, np.array([1, 2, np.nan])),
        (None, [True], np.array([np.nan, np.nan, 1])),
        ([1, 2], [0.5], np.array([1, 2, 0.5])),
        ([1.0, np.nan], ["A3"], np.array(["1", "", "A3"], object)),
        (["007", "é"], [8], np.array(["007", "é", "8"], object)),
        (
            None,
            np.array(["9999-12-31"], "M8[s]"),
            np.array(["", "", "9999-12-31 00:00:00"], object),
        ),
        ([2**60 + 1, 2], None, np.array([str(2**60 + 1), "2", ""], object)),
        (None, np.array(["2024-05-01"], "M8[D]"), np.array(["NaT", "NaT", "2024-05-01"], "M8[ns]")),
    ],
)
@pytest.mark.parametrize("commits", [1, 2])
def test_a_column_widens_to_hold_all_its_values(path, first, second, expected, commits):
    batches = [
        batch(*rows, **({} if values is None else {"site": values}))
        for rows, values in [((0, 2), first), ((2, 3), second)]
    ]
    for part in [batches] if commits == 1 else [batches[:1], batches[1:]]:
        append(path, *part)
    np.testing.assert_array_equal(read_both_ways(path, open_series).site, expected, strict=True)


def test_column_names_never_collide_or_leave_the_store(path):
    names = ["status", "user_status", "Label", "../up", "a/b", "zarr.json", "Site", "site"]
    append(path, replace(batch(0, 1), columns={n: np.array([n]) for n in names}))
    found = {k: v[0] for k, v in SeriesStore(path).read(slice(1)).columns.items()}
    assert sorted(found.values()) == sorted(names)
    assert (found["user_status"], found["user_user_status"]) == ("user_status", "status")
    assert [each.name for each in path.parent.iterdir()] == [path.name]


def test_timestamps_may_begin_with_a_later_append(path):
    def dated(part, **more):
        return replace(part, start=part.start.astype("M8[s]"), end=part.end.astype("M8[s]"), **more)

    append(path, dated(batch(0, 20, lengths=[20] * 19 + [70])))
    stamps = (np.arange(40).reshape(2, 20) ** 2).astype("M8[s]")
    append(path, dated(batch(20, 22), timestamps=stamps))
    found = read_both_ways(path, open_series).timestamps.values
    np.testing.assert_array_equal(found[20:, :20], stamps)
    assert np.isnat(found).sum() == found.size - 40


def test_the_first_ingest_widens_to_float64(path):
    precise = batch(40, 45, dtype="float64")
    append(path, batch(0, 40), precise)
    found = read_both_ways(path, open_series).signal.values
    np.testing.assert_array_equal(found, np.concatenate([batch(0, 40).signal, precise.signal]))


def test_reordered_channels_and_exact_float64_are_taken(path):
    append(path, batch(0, 3))
    more = batch(3, 6)
    append(path, replace(more, signal=more.signal[:, ::-1].astype(float), channels=("b", "a")))
    np.testing.assert_array_equal(open_series(path).signal, batch(0, 6).signal, strict=True)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (batch(5, 8, dtype="float64"), "need float64"),
        (batch(5, 8, channels=("a", "c")), "channels are a, c, but"),
        (batch(3, 8), r"duplicate id 's[34]': series [12] of from-s3 .* series [45] of from-s0"),
        (replace(batch(5, 6), start=np.zeros(1, "M8[ns]")), "times are dates"),
        (batch(5, 6, lengths=limits.MAX_LENGTH + 1), "the limit is 1,048,576"),
    ],
)
def test_a_refused_append_changes_no_byte(path, bad, message):
    append(path, batch(0, 5))
    before = files_of(path)
    with pytest.raises((InputError, StoreError), match=message):
        append(path, bad)
    assert files_of(path) == before


def test_a_refused_first_ingest_leaves_nothing(path):
    with pytest.raises(InputError, match="duplicate id"):
        append(path, batch(0, 40), batch(39, 41))
    assert not path.exists()


def test_duplicates_are_found_among_more_ids_than_fit_in_memory(path, monkeypatch):
    monkeypatch.setattr(series_ids, "HASHES_IN_MEMORY", 16)
    append(path, batch(0, 70))
    with pytest.raises(InputError, match="duplicate id 's33'"):
        append(path, batch(70, 90), batch(33, 34))


def test_equal_hashes_of_different_ids_are_no_duplicate(path, monkeypatch):
    monkeypatch.setattr(series_writer, "hash_ids", lambda ids: np.zeros(len(ids), np.uint64))
    append(path, batch(0, 20))
    assert len(SeriesStore(path)) == 20


def test_too_many_labels_are_refused(path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CLASSES", 1)
    append(path, batch(0, 3))
    with pytest.raises(InputError, match="--ignore-labels"):
        _ = SeriesStore(path).first_rows


def test_one_long_series_does_not_multiply_the_memory_of_the_others(tmp_path):
    parts = batch(0, 1000, 128), batch(1000, 1001, 20_000), batch(1001, 2000, 128)
    padded = 2000 * 2 * 20_000 * 4
    tracemalloc.start()
    append(tmp_path, *parts[:2])
    append(tmp_path, parts[2])
    store = SeriesStore(tmp_path)
    total = sum(np.nansum(store.read_signal(r)[0], dtype=float) for r in store.batches(slice(None)))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert total == pytest.approx(sum(part.signal.sum(dtype=float) for part in parts))
    assert peak < padded / 10


@pytest.mark.parametrize("wanted", [True, False])
def test_a_checkpoint_is_invisible_and_is_resumed_only_if_wanted(path, monkeypatch, wanted):
    def interrupted():
        with append_series(path) as writer:
            writer.write(batch(5, 25, lengths=70))
            writer.add_source("second", 2)
            writer.checkpoint()
            writer.write(batch(100, 130, lengths=110))
            raise KeyboardInterrupt

    monkeypatch.setattr(series_writer, "CHECKPOINT_SECONDS", 0)
    append(path, batch(0, 5))
    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert len(SeriesStore(path)) == 5

    with append_series(path) as writer:
        assert writer.resume(lambda *source: wanted and source == ("second", 2)) == 20 * wanted
        assert ("second" in writer.sources) == wanted
        writer.write(batch(writer.rows, 60))
        writer.write(batch(60, 61, lengths=120))
    lengths = [20] * 5 + [70 if wanted else 20] * 20 + [20] * 35 + [120]
    found = read_both_ways(path, open_series).signal
    np.testing.assert_array_equal(found, batch(0, 61, lengths).signal)


def test_what_is_not_ours_is_left_alone(tmp_path):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/a.txt").write_text("mine")
    zarr.create_array(tmp_path / "theirs.zarr", data=np.arange(3))
    before = files_of(tmp_path)
    for name in "notes", "notes/a.txt", "theirs.zarr":
        with pytest.raises(StoreError, match=name):
            append(tmp_path / name, batch(0, 1))
    assert files_of(tmp_path) == before


def test_a_newer_format_is_refused_by_name(path):
    append(path, batch(0, 1))
    root = json.loads((path / "zarr.json").read_text())
    root["attributes"]["format_version"] = 2
    (path / "zarr.json").write_text(json.dumps(root))
    for use in open_series, lambda path: append(path, batch(1, 2)):
        with pytest.raises(StoreError, match="format version 2"):
            use(path)


def test_damage_is_an_error_and_verify_lists_it(path):
    append(path, batch(0, 40))
    flipped = bytearray((path / "signal/0.0.0").read_bytes())
    flipped[30] ^= 1
    (path / "signal/0.0.0").write_bytes(flipped)
    (path / "signal/1.0.0").unlink()
    (path / "label/2").write_bytes(b"")

    assert sorted(verify(path)) == [
        "label/2 fails its checksum",
        "signal/0.0.0 fails its checksum",
        "signal/1.0.0 is missing",
    ]
    for row in 0, 16, 32:
        with pytest.raises(StoreError, match="is damaged"):
            SeriesStore(path).read(slice(row, row + 1))
    with pytest.raises(ValueError, match="checksum"):
        xr.open_zarr(path).signal[0].load()
    with pytest.raises(StoreError, match="is damaged"):
        append(path, batch(40, 41))


def test_a_store_that_lost_its_root_is_not_taken_for_a_new_one(path):
    append(path, batch(0, 5))
    (path / "zarr.json").unlink()
    with pytest.raises(StoreError, match=r"zarr\.json is missing"):
        append(path, batch(5, 6))
