"""Crashes, races and late writes, on local disk and on S3."""

import errno
import itertools
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import numpy as np
import pytest
import xarray as xr

from tests.storage import stores
from tests.storage.stores import align, append, batch, crop, read_both_ways
from tw_storage import SeriesStore, StoreError, append_series, open_aligned, open_series, verify
from tw_storage.aligned.writer import update_aligned
from tw_storage.errors import StoreBusyError
from tw_storage.store import transaction
from tw_storage.store.folder import LocalFolder, RemoteFolder, public_location


@pytest.fixture(autouse=True)
def _small(monkeypatch):
    stores.small_shards(monkeypatch)


@pytest.fixture(params=["disk", "s3"])
def home(request, tmp_path):
    return request.getfixturevalue("s3") if request.param == "s3" else str(tmp_path)


def test_increments(home):
    for rows in (0, 5), (5, 12):
        append(f"{home}/s", batch(*rows))
        assert align(f"{home}/s", f"{home}/a") == range(*rows)
    found = read_both_ways(f"{home}/a", open_aligned)
    np.testing.assert_array_equal(found.aligned, batch(0, 12).signal[..., : stores.T])
    assert found.n_series.sum() == 12
    assert verify(f"{home}/a") == []


def fill_disk_after(writes, patch):
    """Since no later write succeeds either, this leaves what a kill at that point would."""
    swap, count = LocalFolder.swap, itertools.count()

    def failing(*arguments):
        if next(count) >= writes:
            raise OSError(errno.ENOSPC, "No space left on device")
        return swap(*arguments)

    patch.setattr(LocalFolder, "swap", failing)


@pytest.mark.parametrize("stage", ["append", "align"])
def test_a_crash_at_each_write_leaves_the_old_state_or_the_new(tmp_path, stage):
    def grow(path):
        with append_series(path) as writer:
            if "more" not in writer.sources:
                writer.write(batch(5, 15, lengths=40, site=["north"] * 10))
                writer.add_source("more", {})

    def realign(path):
        align(tmp_path / "append", path)

    append(tmp_path / "append", batch(0, 5, site=np.arange(5)))
    if stage == "align":
        realign(tmp_path / "align")
        grow(tmp_path / "append")
    step, opener = {"append": (grow, open_series), "align": (realign, open_aligned)}[stage]
    step(shutil.copytree(tmp_path / stage, tmp_path / "new"))
    old, new = (read_both_ways(tmp_path / name, opener) for name in (stage, "new"))

    outcomes = set()
    for writes in itertools.count():
        path = shutil.copytree(tmp_path / stage, tmp_path / str(writes))
        with pytest.MonkeyPatch.context() as patch, suppress(OSError):
            fill_disk_after(writes, patch)
            step(path)
            break
        found = opener(path, None).load()
        outcomes.add(found.equals(new))
        assert found.equals(old) or found.equals(new)
        step(path)
        xr.testing.assert_equal(opener(path, None), new)
    assert outcomes == {False, True}


def test_a_second_writer_is_refused(home):
    with append_series(f"{home}/s") as writer:
        with pytest.raises(StoreError, match="another process"):
            append(f"{home}/s", batch(10, 12))
        writer.write(batch(0, 3))
    assert len(SeriesStore(f"{home}/s")) == 3


def test_racing_writers_lose_no_acknowledged_series(home):
    def write(start):
        while True:
            with suppress(StoreBusyError):
                return append(f"{home}/s", batch(start, start + 5))
            time.sleep(0.01)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(write, [0, 5]))
    found = open_series(f"{home}/s", None).load()
    rows = [int(name[1:]) for name in found.series_id.values]
    assert sorted(rows) == list(range(10))
    np.testing.assert_array_equal(found.signal, batch(0, 10).signal[rows])


def test_reads_during_appends_see_whole_states(tmp_path):
    append(tmp_path, batch(0, 3))
    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(lambda: [append(tmp_path, batch(n, n + 3)) for n in range(3, 30, 3)])
        while not writing.done():
            signal = SeriesStore(tmp_path).read(slice(None)).signal
            assert len(signal) % 3 == 0
            np.testing.assert_array_equal(signal, batch(0, len(signal)).signal)
    writing.result()


class Delay:
    """Holds back the first write of one file, after its writer has checked its lock."""

    def __init__(self, monkeypatch, key):
        self.reached, self.released = threading.Event(), threading.Event()
        for kind in LocalFolder, RemoteFolder:

            def swap(folder, name, *rest, swap=kind.swap):
                if name == key and not self.reached.is_set():
                    self.reached.set()
                    assert self.released.wait(120)
                return swap(folder, name, *rest)

            monkeypatch.setattr(kind, "swap", swap)


@pytest.mark.parametrize("key", ["signal/0.0.0", "signal/0.0.1", "zarr.json"])
def test_a_writer_that_lost_its_lease_changes_nothing(s3, monkeypatch, key):
    path = f"{s3}/s"
    append(path, batch(0, 5))
    monkeypatch.setattr(transaction, "LEASE_SECONDS", 0.1)
    monkeypatch.setattr(transaction.Transaction, "_beat", lambda *_: None)
    delay = Delay(monkeypatch, key)
    with ThreadPoolExecutor(1) as pool:
        stalled = pool.submit(append, path, batch(100, 105, lengths=40))
        assert delay.reached.wait(120)
        append(path, batch(5, 10, lengths=[20] * 4 + [40]))
        before = open_series(path, None).load()
        delay.released.set()
        with pytest.raises(StoreError, match="no longer holds"):
            stalled.result()

    xr.testing.assert_equal(open_series(path, None), before)
    # A commit that had been decided is completed by the next writer.
    rows = [*range(5)]
    rows += [*range(100, 105)] * (key == "zarr.json") + [*range(5, 10)]
    lengths = np.where(np.arange(105) < 9, 20, 40)
    np.testing.assert_array_equal(before.signal, batch(0, 105, lengths).signal[rows])


def test_a_worker_that_comes_back_late_changes_nothing(home, tmp_path, monkeypatch):
    series, out = tmp_path / "s", f"{home}/a"
    append(series, batch(0, 5))
    delay = Delay(monkeypatch, "aligned/0.0.0")
    with ThreadPoolExecutor(1) as pool, ExitStack() as stack:
        stack.callback(delay.released.set)
        with update_aligned(out, SeriesStore(series), stores.provenance()) as update:
            writer = update.start()
            late = pool.submit(writer.write, range(5), crop)
            assert delay.reached.wait(120)
            update.commit([writer.write(range(5), crop)])
        append(series, batch(5, 9))
        align(series, out)
    with pytest.raises(StoreError, match="no longer holds"):
        late.result()
    np.testing.assert_array_equal(open_aligned(out).aligned, batch(0, 9).signal[..., : stores.T])


def test_other_file_systems_are_not_written():
    with pytest.raises(StoreError, match="local disk and to S3 only"):
        append("memory://s", batch(0, 1))


def test_recorded_locations_hold_no_credentials():
    assert public_location("s3://key:secret@bucket/a.zarr/?token=1") == "s3://bucket/a.zarr"
