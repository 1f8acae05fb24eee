"""Removal and correction in a folder of stores, with an aligner that needs no network."""

import itertools
import shutil
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numcodecs import blosc

from tests.storage import stores
from tests.storage.stores import align, append, batch, by_id, crop, files_of, read_bare
from tests.storage.test_corrections import write_hours
from tests.storage.test_store_safety import fill_disk_after
from tw_flows.lifecycle.workspace import Workspace
from tw_flows.stages.remove import remove
from tw_storage import (
    InputError,
    ReadOptions,
    SeriesStore,
    append_series,
    average,
    ingest,
    open_aligned,
    open_series,
    unaligned,
    verify,
)
from tw_storage.pointer import Release
from tw_storage.store.folder import open_folder

REPLACE = ReadOptions(changed="replace")


@pytest.fixture(autouse=True)
def _small(monkeypatch):
    stores.small_shards(monkeypatch)


def noise(start, stop, **more):
    """Unlike those of `batch`, these series share no run of samples."""
    plain = batch(start, stop, **more)
    return replace(
        plain, signal=plain.signal * np.arange(start + 1, stop + 1, dtype="f4")[:, None, None]
    )


def everything_in(folder):
    """The bytes of every file, and of every chunk in it once decompressed."""
    folder = open_folder(folder)
    for key in folder.keys():  # noqa: SIM118
        yield (data := folder.read(key))
        while data[:2] == b"\x02\x01" and 16 <= (
            size := int.from_bytes(data[12:16], "little")
        ) < len(data):
            yield blosc.decompress(data[:size])
            data = data[size + 4 :]


def traces(folder, secrets):
    return {secret for data in everything_in(folder) for secret in secrets if secret in data}


def abandon(signal, length):
    if np.isin(signal[:, 0, 0], noise(19, 20).signal[0, 0, 0]).any():
        raise KeyboardInterrupt
    return crop(signal, length)


def test_nothing_of_a_removed_series_stays_on_disk(tmp_path):
    home = tmp_path / "run [1]"
    series = f"{home}/series.zarr"
    append(series, noise(0, 11, site=np.arange(11) + 10**12))
    align(series, f"{home}/aligned-old.zarr")
    append(series, noise(11, 20, site=["north"] * 9))
    for unfinished in "aligned-old.zarr", "aligned-new.zarr":
        with pytest.raises(KeyboardInterrupt):
            align(series, f"{home}/{unfinished}", abandon)
    align(series, f"{home}/aligned.zarr")
    with suppress(KeyboardInterrupt), append_series(series) as writer:
        writer.write(noise(0, 30, lengths=40))
        writer._save()
        raise KeyboardInterrupt

    gone = noise(0, 20).signal[[10, 13], :, : stores.T]
    secrets = {b"s10", b"s13", np.int64(10**12 + 10).tobytes(), str(10**12 + 10).encode()}
    secrets |= {channel.tobytes() for one in gone for channel in one}
    assert traces(home, secrets) == secrets
    assert remove(home, ids=["s10", "s13"]).n_left == 18
    assert traces(home, secrets) == set()

    for name in "aligned-old.zarr", "aligned-new.zarr", "aligned.zarr":
        align(series, path := f"{home}/{name}")
        assert open_aligned(path).n_series.sum() == open_aligned(path).sizes["series"] == 18
        assert verify(path) == []
    assert traces(home, secrets) == set()


def test_removal_on_s3(s3):
    append(series := f"{s3}/run [1]/series.zarr", noise(0, 3, site=[10**12, 2, 3]))
    append(series, noise(3, 4, site=[0.5]))
    secrets = {noise(0, 1).signal[0, 0].tobytes(), np.int64(10**12).tobytes()}
    assert traces(f"{s3}/run [1]", secrets) == secrets
    remove(f"{s3}/run [1]", ids=["s0"])
    assert traces(f"{s3}/run [1]", secrets) == set()
    assert open_series(series, None).site.values.tolist() == [2, 3, 0.5]


def test_other_series_keep_their_rows(tmp_path):
    append(series := tmp_path / "series.zarr", batch(0, 40))
    align(series, out := tmp_path / "aligned.zarr")
    before = files_of(tmp_path)
    assert "Would remove 13 series" in str(remove(tmp_path, where="label = é", dry_run=True))
    assert files_of(tmp_path) == before
    remove(tmp_path, where="label = é")

    rows = [row for row in range(40) if row % 3 != 1]
    ds, bare = open_aligned(out), read_bare(out)
    assert ds.series.values.tolist() == rows
    assert ds.group.values.tolist() == ["guess", "x"]
    assert bare.status.values.tolist() == ["ok" if row in rows else "removed" for row in range(40)]
    np.testing.assert_array_equal(unaligned(ds)[:, :, 0], batch(0, 40).signal[rows, :, 0])
    np.testing.assert_allclose(average(ds).average, ds.average, atol=1e-12)
    ingest(series, copy := tmp_path / "copy" / "series.zarr")
    assert open_series(copy).series_id.values.tolist() == [f"s{row}" for row in rows]

    assert remove(tmp_path, where="predicted = guess").n_left == 0
    assert open_aligned(out).sizes["group"] == 0
    append(series, batch(0, 42))
    align(series, out)
    assert open_aligned(out).series_id.values.tolist() == ["s40", "s41"]


def test_a_faulty_sensor_leaves_no_rounding_error_in_the_averages(tmp_path):
    spiky = batch(0, 30)
    spiky.signal[3] *= 1e20
    append(tmp_path / "series.zarr", spiky)
    align(tmp_path / "series.zarr", tmp_path / "aligned.zarr")
    remove(tmp_path, ids=["s3"])
    rest = spiky.signal[[0, *range(6, 30, 3)], :, : stores.T].astype(float)
    found = open_aligned(tmp_path / "aligned.zarr").sel(group="x")
    np.testing.assert_allclose(found.average, rest.mean(0), atol=1e-14)
    np.testing.assert_allclose(found.spread, rest.std(0), atol=1e-14)


def test_a_removed_series_does_not_come_back_under_another_number(tmp_path):
    x, file, series = (
        np.random.default_rng(0).normal(size=(5, 9)),
        tmp_path / "a.npy",
        tmp_path / "series.zarr",
    )
    np.save(file, x[1:])
    ingest(file, series)
    remove(tmp_path, ids=["a.npy:1"])
    assert not ingest(file, series).new_series
    for rows, expected in ([0, 1, 2, 3, 4], [0, 1, 3, 4]), ([1, 3, 4], [1, 3, 4]):
        np.save(file, x[rows])
        ingest(file, series, REPLACE)
        np.testing.assert_array_equal(by_id(open_series(series)).signal[:, 0], x[expected])


def test_series_are_chosen_by_their_source(tmp_path, cli):
    for day in range(3):
        rows = {
            "id": np.repeat([f"a{day}", f"b{day}"], 2),
            "time": [0, 1] * 2,
            "kw": np.arange(4.5, 8),
        }
        pd.DataFrame(rows).to_csv(tmp_path / f"{day}.csv", index=False)
    np.save(tmp_path / "x.npy", np.eye(2))
    ingest(tmp_path / "*.csv", series := tmp_path / "series.zarr")
    ingest(tmp_path / "x.npy", series)
    (tmp_path / "x.npy").unlink()
    assert "Removed 4 series" in cli("remove", tmp_path, "--source", "1.csv", tmp_path / "x.npy")
    assert open_series(series).series_id.values.tolist() == ["a0", "b0", "a2", "b2"]
    assert "no series with the id 'c'" in cli("remove", series, "--id", "a0", "c", status=1)
    assert "not among" in cli("remove", series, "--source", "9.csv", status=1)
    with pytest.raises(InputError, match="say which"):
        remove(tmp_path)
    assert SeriesStore(series).n_series == 4


def test_a_table_s_share_of_a_recording_is_removed(tmp_path):
    for day in range(3):
        write_hours(tmp_path / f"{day}.csv", range(24 * day, 24 * day + 24))
    ingest(tmp_path / "*.csv", series := tmp_path / "series.zarr", ReadOptions(period="day"))
    remove(tmp_path, sources=["1.csv"])
    assert open_series(series).start.dt.day.values.tolist() == [1, 3]


def state_of(folder):
    return open_series(folder / "series.zarr", None).load(), open_aligned(
        folder / "aligned.zarr", None
    ).load()


@pytest.mark.parametrize("stage", ["remove", "replace"])
def test_a_crash_leaves_each_store_old_or_new(tmp_path, stage):
    def step(folder):
        if stage == "remove":
            return remove(folder, ids=["a.npy:1"])
        ingest(file, folder / "series.zarr", REPLACE)
        return align(folder / "series.zarr", folder / "aligned.zarr")

    x, file, start = noise(0, 6).signal, tmp_path / "a.npy", tmp_path / "start"
    np.save(file, x[:5])
    ingest(file, start / "series.zarr")
    align(start / "series.zarr", start / "aligned.zarr")
    np.save(file, x[[0, 5, 2, 3, 4]])
    step(shutil.copytree(start, tmp_path / "new"))
    old, new, secrets = state_of(start), state_of(tmp_path / "new"), {x[1, 0, : stores.T].tobytes()}

    outcomes = set()
    for writes in itertools.count(step=11):
        path = shutil.copytree(start, tmp_path / str(writes))
        with pytest.MonkeyPatch.context() as patch, suppress(OSError):
            fill_disk_after(writes, patch)
            step(path)
            break
        states = list(zip(state_of(path), old, new, strict=True))
        assert all(found.equals(before) or found.equals(after) for found, before, after in states)
        outcomes.add(sum(found.equals(after) for found, _, after in states))
        step(path)
        assert all(map(xr.Dataset.equals, state_of(path), new, strict=True))
        assert not traces(path, secrets)
    assert outcomes == {0, 1, 2}


def test_only_so_many_earlier_generations_are_kept(tmp_path):
    tags = ["", "-bbbbbbbb", "-aaaaaaaa", "-cccccccc"]
    for number, tag in enumerate(tags):
        at = Workspace(str(tmp_path), Release(f"model{tag}", f"aligned{tag}.zarr"))
        append(at.series, batch(number, number + 1))
        align(at.series, at.aligned)
        (tmp_path / at.release.model).mkdir()
        at.make_current()
    (tmp_path / "aligned-mine.zarr").mkdir()
    for count, kept in (None, tags), (2, tags[1:]), (1, tags[2:]):
        at.keep_earlier(count)
        assert {path.name for path in tmp_path.glob("model*")} == {f"model{tag}" for tag in kept}
        assert len([*tmp_path.glob("aligned*")]) == len(kept) + 1
