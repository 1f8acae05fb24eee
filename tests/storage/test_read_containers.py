"""What HDF5, NetCDF and Parquet files say about their own values."""

import uuid
from datetime import date

import h5netcdf.legacyapi as netcdf
import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_equal

from tests.storage.layouts import read
from tw_storage import InputError, ingest, open_series, read_series

X = np.arange(12.0).reshape(3, 4)


@pytest.fixture
def virtual(tmp_path):
    layout = h5py.VirtualLayout((3, 4), float)
    for row in (0, 2):
        with h5py.File(tmp_path / f"part{row}.h5", "w") as part:
            part["x"] = X[row]
        layout[row] = h5py.VirtualSource(f"part{row}.h5", "x", (4,))
    with h5py.File(tmp_path / "all.h5", "w") as root:
        root.create_virtual_dataset("x", layout)
    return tmp_path / "all.h5"


def test_a_virtual_dataset_is_read_once_from_its_parts(virtual):
    assert read(virtual.parent)["signal"] == [[[0, 1, 2, 3]], [[]], [[8, 9, 10, 11]]]
    (virtual.parent / "part2.h5").unlink()
    with pytest.raises(InputError, match=r"virtual dataset.*part2\.h5"):
        read(virtual)


def test_a_dataset_behind_an_external_link(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as a, h5py.File(tmp_path / "b.h5", "w") as b:
        b["x"], a["signal"], a["label"] = X, h5py.ExternalLink("b.h5", "x"), [1, 2, 1]
    found = read(tmp_path)
    assert (found["signal"], found["label"]) == (X[:, None].tolist(), ["1", "2", "1"])


PACKED = np.array([[10, -1, 20, 999, 30]], np.int16)
PACKING = {"scale_factor": 0.5, "add_offset": 100.0, "valid_range": [0, 500], "units": "K"}


@pytest.mark.parametrize("suffix", ["h5", "nc", "zarr"])
def test_packed_and_invalid_values(tmp_path, suffix):
    path, dataset = tmp_path / f"x.{suffix}", xr.Dataset({"x": (("s", "t"), PACKED, PACKING)})
    if suffix == "h5":
        with h5py.File(path, "w") as root:
            root["x"] = PACKED
            root["x"].attrs.update(PACKING | {"_FillValue": -1, "valid_range": [-5, 500]})
    else:
        dataset.to_netcdf(path) if suffix == "nc" else dataset.to_zarr(path, zarr_format=2)
    (batch,) = read_series(path)
    assert_equal(batch.signal, [[[105, np.nan, 110, np.nan, 115]]])
    assert batch.units == {"0": "K"}


@pytest.mark.parametrize("kind", ["f4", "f8", "i2"])
def test_what_netcdf_never_wrote_is_missing(tmp_path, kind):
    with netcdf.Dataset(tmp_path / "x.nc", "w") as root:
        root.createDimension("time", 3)
        root.createVariable("x", kind, ("time",))[:] = [1, netcdf.default_fillvals[kind], 3]
    assert_equal(read(tmp_path)["signal"], [[[1, np.nan, 3]]])


def test_a_calendar_without_leap_days(tmp_path):
    time = ("time", [58, 59], {"units": "days since 2024-01-01", "calendar": "noleap"})
    xr.Dataset({"x": ("time", [1.0, 2.0])}, {"time": time}).to_netcdf(tmp_path / "x.nc")
    assert read(tmp_path)["end"] == [np.datetime64("2024-03-01")]


@pytest.mark.parametrize("engine", ["scipy", "h5netcdf"])
def test_durations_are_seconds_in_classic_netcdf_too(tmp_path, engine):
    time = pd.to_timedelta([0, 5, 10, 15], "ms")
    xr.Dataset({"x": (("s", "time"), X)}, {"time": time}).to_netcdf(
        tmp_path / "x.nc", engine=engine
    )
    assert read(tmp_path)["end"] == [0.015] * 3


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_zarr_store_with_groups(tmp_path):
    xr.DataTree.from_dict({"/raw": xr.Dataset({"x": (("s", "t"), X)})}).to_zarr(tmp_path / "x.zarr")
    assert read(tmp_path)["signal"] == X[:, None].tolist()


def test_netcdf_groups(tmp_path):
    root = xr.Dataset(coords={"time": [0, 1, 2, 7], "station": list("abc")})
    groups = {"/": root, "/raw": xr.Dataset({"x": (("station", "time"), X)})}
    xr.DataTree.from_dict(groups).to_netcdf(tmp_path / "x.nc")
    found = read(tmp_path)
    assert (found["signal"], found["id"], found["end"][0]) == (X[:, None].tolist(), [*"abc"], 7)

    xr.DataTree.from_dict(groups | {"/clean": -groups["/raw"]}).to_netcdf(tmp_path / "x.nc")
    with pytest.raises(InputError, match="raw/x, clean/x may be the signal"):
        read(tmp_path)
    assert read(tmp_path, signal=("clean/x",))["signal"] == (-X[:, None]).tolist()


@pytest.mark.parametrize("suffix", ["csv", "parquet", "nc"])
def test_a_date_that_means_never_is_kept(tmp_path, suffix):
    path, until = tmp_path / f"x.{suffix}", [date(2024, 5, 1), date(9999, 12, 31), date(2024, 5, 1)]
    if suffix == "nc":
        dates = np.array(until, "M8[s]")
        xr.Dataset({"x": (("s", "t"), X), "until": ("s", dates)}).to_netcdf(path)
    else:
        getattr(pd.DataFrame(X).add_prefix("t").assign(id=[*"abc"], until=until), f"to_{suffix}")(
            path
        )
    ingest(path, tmp_path / "out.zarr")
    assert open_series(tmp_path / "out.zarr").until.values[1].startswith("9999-12-31")


def test_parquet_s_rarer_types(tmp_path):
    key = uuid.UUID(int=2**127 + 5)
    columns = {
        "id": pa.array([key.bytes] * 2, pa.uuid()),
        "time": [0, 1],
        "half": np.array([0.5, 1.5], np.float16),
        "acc": [{"x": 1.0, "y": 2.0}, {"x": 3.0, "y": 4.0}],
        "notes": pa.array([[("a", 1)]] * 2, pa.map_(pa.string(), pa.int8())),
        "device": pa.array([b"\xff\x00"] * 2, pa.binary(2)),
    }
    pq.write_table(pa.table(columns), tmp_path / "x.parquet")
    found = read(tmp_path)
    assert (found["id"], found[".device"]) == ([str(key)], ["ff00"])
    assert found[".notes"] == ['{"a": 1}']
    assert found["channels"] == [("half", "acc.x", "acc.y")]
    assert_allclose(found["signal"], [[[0.5, 1.5], [1, 3], [2, 4]]])


@pytest.mark.parametrize("named", [".", "table", "table/*/*.parquet"])
def test_a_delta_table_is_refused(tmp_path, named):
    rows = pd.DataFrame({"id": "a", "time": [0, 1], "x": [1.0, 2.0]})
    rows.to_parquet(tmp_path / "table", partition_cols=["id"])
    (tmp_path / "table" / "_delta_log").mkdir()
    with pytest.raises(InputError, match="Delta tables also hold deleted rows"):
        read(tmp_path / named)


def test_linked_folders_are_searched_once(tmp_path):
    for folder in ("in/own", "elsewhere"):
        (tmp_path / folder).mkdir(parents=True)
        np.save(tmp_path / folder / "x.npy", X[0])
    for link, target in {"linked": "elsewhere", "again": "in/own", "own/loop": "in"}.items():
        (tmp_path / "in" / link).symlink_to(tmp_path / target)
    assert read(tmp_path / "in")["id"] == ["linked/x.npy:0", "own/x.npy:0"]
