import dask.array as da
import h5py
import numpy as np
import pytest
import xarray as xr
import zarr

from tests.storage.layouts import read
from tw_storage import InputError, ReadOptions, read_series
from tw_storage.limits import MAX_LENGTH
from tw_storage.readers.arrays import series as array_series

X = np.arange(5 * 2 * 20, dtype=np.float32).reshape(5, 2, 20)
TS = "@dimensions 2\n@equalLength false\n@classLabel true up down\n@data\n1,2:3,?:up\n5:6:down\n"


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f4", ">f8", "i2", "i8"])
def test_npy_is_read_in_pieces(tmp_path, monkeypatch, order, dtype):
    monkeypatch.setattr(array_series, "PIECE_VALUES", 80)
    np.save(tmp_path / "x.npy", X.astype(dtype, order=order))
    batches = list(read_series(tmp_path / "x.npy"))
    assert [len(batch) for batch in batches] == [2, 2, 1]
    assert batches[0].signal.dtype == ("f8" if dtype.endswith("8") else "f4")
    assert batches[2].series_id.tolist() == ["x.npy:4"]
    np.testing.assert_array_equal(np.concatenate([batch.signal for batch in batches]), X)


def test_only_trailing_nan_in_every_channel_is_padding():
    nan = np.nan
    x = np.array([[[nan, 1, nan, nan], [nan, nan, 2, nan]], np.full((2, 4), nan)])
    assert next(read_series(x)).length.tolist() == [3, 0]
    assert next(read_series(x, ReadOptions(keep_length=True))).length.tolist() == [4, 4]


def test_labels_come_from_a_file_of_their_own(tmp_path):
    np.save(tmp_path / "x.npy", X)
    np.save(tmp_path / "y.npy", [1.0, 2.0, np.nan, 2.5, 1.0])
    (tmp_path / "y.txt").write_text("label\n007\nb\nb\nb\nb\n")
    assert read(tmp_path, labels=tmp_path / "y.npy")["label"] == ["1", "2", "", "2.5", "1"]
    assert read(tmp_path / "x.npy", labels=tmp_path / "y.txt")["label"][0] == "007"
    for count in (4, 6):
        np.save(tmp_path / "y.npy", np.ones(count))
        with pytest.raises(InputError, match=f"{count} labels"):
            read(tmp_path, labels=tmp_path / "y.npy")


def test_a_text_file_of_labels_has_one_column(tmp_path):
    labels = tmp_path / "y.csv"
    labels.write_bytes('\ufeffLabel,\r\na,\r\n"b, c",\r\n,\r\na,\r\nä,\r\n'.encode())
    assert read(X, labels=labels)["label"] == ["a", "b, c", "", "a", "ä"]
    labels.write_text("".join(f"{row};a\n" for row in range(5)))
    with pytest.raises(InputError, match="row 1: has 2 columns"):
        read(X, labels=labels)


def test_channels_last_needs_a_flag():
    with pytest.raises(InputError, match="--time-axis 1"):
        read(X.swapaxes(1, 2))
    assert read(X.swapaxes(1, 2), time_axis=1)["signal"] == X.tolist()


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (np.array([[1], "a"], dtype=object), "pickled"),
        (np.array([["a", "b"]]), "no array of real numbers"),
        (np.ones((2, 3), complex), "no array of real numbers"),
        (np.ones((0, 3)), "is empty"),
        (np.ones((2, 2, 2, 2)), "must be"),
        (np.ones(MAX_LENGTH + 1, np.int8), "limit"),
    ],
)
def test_unusable_arrays_are_refused(tmp_path, values, message):
    np.save(tmp_path / "x.npy", values)
    with pytest.raises(InputError, match=f"x.npy.*{message}"):
        read(tmp_path)


@pytest.mark.parametrize("suffix", ["npy", "npz", "h5", "nc", "parquet"])
def test_a_truncated_file_is_named(tmp_path, suffix):
    path, dataset = tmp_path / f"x.{suffix}", xr.Dataset({"x": (("s", "c", "t"), X)})
    {
        "npy": lambda: np.save(path, X),
        "npz": lambda: np.savez(path, X),
        "h5": lambda: dataset.to_netcdf(path, engine="h5netcdf"),
        "nc": lambda: dataset.to_netcdf(path),
        "parquet": lambda: dataset.to_dataframe().to_parquet(path),
    }[suffix]()
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match=f"x.{suffix}.*truncated"):
        read(path)


def test_a_container_with_two_candidates_asks_which(tmp_path):
    with h5py.File(tmp_path / "x.h5", "w") as root:
        root["left"], root["right"], root["subject"] = X[:, 0], X[:, 1], np.arange(5)
        root["time"] = np.arange(20) / 10
    with pytest.raises(InputError, match=r"left, right may be the signal.*--signal"):
        read(tmp_path)
    found = read(tmp_path, signal=("left", "right"))
    assert found["signal"] == X.tolist()
    assert (found["channels"][0], found[".subject"][4], found["end"][0]) == (
        ("left", "right"),
        4,
        1.9,
    )


def test_variables_of_a_dataset_are_channels(tmp_path):
    days = np.arange("2024-01-01", "2024-01-21", dtype="datetime64[D]").astype("datetime64[ns]")
    variables = {name: (("time", "station"), X[:, i].T) for i, name in enumerate("uv")}
    dataset = xr.Dataset(variables, {"time": days, "station": list("abcde")})
    dataset.assign(height=("station", np.arange(5.0))).to_netcdf(tmp_path / "x.nc")
    found = read(tmp_path)
    assert (found["signal"], found["id"]) == (X.tolist(), list("abcde"))
    assert (found["end"][0], found[".height"][2]) == (days[-1], 2)


def test_a_bare_zarr_array(tmp_path):
    zarr.create_array(tmp_path / "x.zarr", data=X, chunks=(2, 1, 20))
    assert read(tmp_path / "x.zarr")["signal"] == X.tolist()


@pytest.mark.parametrize("wrap", [np.asarray, list, xr.DataArray, da.from_array, np.ma.array])
def test_python_objects(wrap):
    assert read(wrap(X))["signal"] == X.tolist()


def test_a_list_may_be_ragged():
    assert read([[1, 2, 3], np.array([4.0])])["signal"] == [[[1, 2, 3]], [[4]]]


def test_ts(tmp_path):
    (tmp_path / "x.ts").write_text(TS)
    found = read(tmp_path)
    np.testing.assert_equal(found["signal"], [[[1, 2], [3, np.nan]], [[5], [6]]])
    assert found["label"] == ["up", "down"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TS[:-3], "row 6: the label 'do'.*truncated"),
        (TS[:-6], "row 6: has 1 channels, not 2.*truncated"),
        (TS.replace("5", "five"), "row 6: 'five' is not a number"),
        (TS.partition("1,2")[0], "no rows"),
        ("1,2,3\n", "no @data"),
    ],
)
def test_a_damaged_ts_names_the_row(tmp_path, content, message):
    (tmp_path / "x.ts").write_text(content)
    with pytest.raises(InputError, match=f"x.ts.*{message}"):
        read(tmp_path)
