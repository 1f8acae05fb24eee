import shutil
from dataclasses import replace

import numpy as np
import pytest
import xarray as xr

from tests.storage import stores
from tests.storage.stores import align, append, batch, crop, files_of, read_both_ways
from tw_storage import StoreError, average, describe, open_aligned, to_series_time, verify
from tw_storage.query.averages import stored_average
from tw_storage.store.folder import open_folder
from tw_storage.store.snapshot import FORMAT_VERSIONS, Snapshot


@pytest.fixture
def series(tmp_path, monkeypatch):
    stores.small_shards(monkeypatch)
    append(tmp_path / "series.zarr", batch(0, 21, site=np.arange(21)))
    return tmp_path / "series.zarr"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "aligned.zarr"


class Counting:
    """An aligner that counts its rows, and is interrupted after a number of them."""

    def __init__(self, limit=np.inf):
        self.rows, self.limit = 0, limit

    def __call__(self, signal, length):
        if self.rows >= self.limit:
            raise KeyboardInterrupt
        self.rows += len(signal)
        return crop(signal, length)


def test_increments_do_only_new_rows_and_equal_one_run(series, out, tmp_path):
    align(series, out)
    append(series, batch(21, 40, site=["north"] * 19, dose=np.arange(19) / 2))
    assert align(series, out, counter := Counting()) == range(21, 40)
    assert counter.rows == 19
    before = files_of(out)
    assert not align(series, out)
    assert files_of(out) == before

    align(series, tmp_path / "once")
    found = read_both_ways(out, open_aligned)
    xr.testing.assert_allclose(found, open_aligned(tmp_path / "once"), rtol=1e-12)
    assert list(found.site.values[20:22]) == ["20", "north"]
    for group, first in [("x", 0), ("é", 1), ("guess", 2)]:
        members = batch(0, 40).signal[first::3, :, : stores.T].astype(float)
        np.testing.assert_allclose(found.average.sel(group=group), members.mean(0), atol=1e-14)
        np.testing.assert_allclose(found.spread.sel(group=group), members.std(0), atol=1e-14)
        assert (found.n_observed.sel(group=group) == len(members)).all()
    assert describe(out)["groups"] == ["guess (13)", "x (14)", "é (13)"]
    assert verify(out) == []


def test_a_store_of_version_1_grows_as_it_is_and_gives_its_own_time(series, out, monkeypatch):
    append(series, batch(21, 24, own_time=[1, 2, 3], fits=[4, 5, 6]))
    with monkeypatch.context() as patch:
        patch.setitem(FORMAT_VERSIONS, "aligned", 1)
        align(series, out)
    append(series, batch(24, 40))
    align(series, out)
    align(series, out.with_name("new"))
    old, new = read_both_ways(out, open_aligned), open_aligned(out.with_name("new"))

    assert (old.format_version, new.format_version) == (1, 2)
    xr.testing.assert_equal(old.own_time.variable, new.user_own_time.variable)
    xr.testing.assert_equal(old.fits.variable, new.user_fits.variable)
    assert ["fits" in to_series_time(ds, {"q": 0.5}) for ds in (old, new)] == [False, True]
    xr.testing.assert_allclose(
        stored_average(old), stored_average(new).sel(group=["guess", "x", "é"])
    )


def test_a_store_with_no_usable_series_has_no_groups_until_one_comes(tmp_path, out):
    empty = batch(0, 2)
    append(tmp_path / "s", replace(empty, signal=empty.signal * np.nan))
    align(tmp_path / "s", out)
    assert read_both_ways(out, open_aligned).sizes["group"] == 0
    append(tmp_path / "s", batch(3, 4))
    align(tmp_path / "s", out)
    assert read_both_ways(out, open_aligned).n_series.to_series().to_dict() == {"x": 1}


def test_a_rerun_keeps_finished_partitions_even_if_series_were_added(series, out):
    append(series, batch(21, 40))
    with pytest.raises(KeyboardInterrupt):
        align(series, out, Counting(limit=32))
    with pytest.raises(StoreError, match="unfinished"):
        open_aligned(out)
    append(series, batch(40, 45))
    align(series, out, counter := Counting())
    assert counter.rows == 13
    assert open_aligned(out).n_series.sum() == 45


def test_partitions_of_another_models_killed_run_are_not_kept(series, out):
    for fingerprint in "one", "two":
        with pytest.raises(KeyboardInterrupt):
            align(series, out, Counting(limit=16), fingerprint=fingerprint)
    align(series, out, counter := Counting(), fingerprint="one")
    assert counter.rows == 21


def test_nothing_else_mixes_into_a_store(series, out, tmp_path):
    fork = shutil.copytree(series, tmp_path / "fork.zarr")
    append(fork, batch(100, 110))
    append(series, batch(21, 25))
    align(series, out)
    before = files_of(tmp_path)
    for arguments, options, message in [
        ((series, out), {"fingerprint": "two"}, "another model"),
        ((series, out), {"ignore_labels": True}, "grouped by labels"),
        ((fork, out), {}, "other series"),
        ((series, fork), {}, "holds the series store"),
    ]:
        with pytest.raises(StoreError, match=message):
            align(*arguments, **options)
    assert files_of(tmp_path) == before


def test_a_reader_left_behind_gets_its_own_averages_or_an_error(series, out, monkeypatch):
    align(series, out)
    ours, bare = open_aligned(out), xr.open_zarr(out, chunks=None)
    stale = [Snapshot.open(open_folder(out))]
    expected = open_aligned(out).load()

    append(series, batch(21, 24))
    align(series, out)
    np.testing.assert_array_equal(bare.spread, expected.spread)
    append(series, batch(24, 50))
    align(series, out)
    xr.testing.assert_equal(ours.load(), expected)
    np.testing.assert_array_equal(bare.aligned, expected.aligned)
    with pytest.raises(ValueError, match="checksum"):
        bare.average.load()

    fresh = Snapshot.open
    monkeypatch.setattr(Snapshot, "open", lambda *args: stale.pop() if stale else fresh(*args))
    assert open_aligned(out).n_series.sum() == 50


def test_a_moved_folder_finds_its_series_store(series, out, tmp_path_factory):
    align(series, out)
    both = shutil.copytree(out.parent, tmp_path_factory.mktemp("both"), dirs_exist_ok=True)
    alone = shutil.copytree(out, tmp_path_factory.mktemp("alone") / out.name)
    assert open_aligned(both / out.name).series_store == str(both / series.name)
    assert open_aligned(alone).series_store == str(series)


def test_any_character_may_be_in_the_values_that_are_grouped_by(tmp_path):
    a, b = ["x\x1fy", "x", "\x1e1"], ["z", "y\x1fz", "\x1f"]
    append(tmp_path / "s", batch(0, 3, a=a, b=b))
    align(tmp_path / "s", tmp_path / "a")
    found = average(open_aligned(tmp_path / "a"), by=["a", "b"])
    assert {*zip(found.a.values, found.b.values, strict=True)} == {*zip(a, b, strict=True)}
