"""How to write series in each format that we read, and the fastest library call to read them."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import edfio
import ezc3d
import h5py
import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import scipy.io
import wfdb
import xarray as xr
import zarr
from python_calamine import CalamineWorkbook

from tw_storage import ReadOptions

LENGTH = 128
CHANNELS = 16
"""Of a motion, which is stored whole."""


class Format(NamedTuple):
    write: Callable[[Path, np.ndarray], object]
    read: Callable[[Path], np.ndarray]
    series: int
    """Fewer where the format is bulky or slow."""
    options: ReadOptions = ReadOptions()


def wide(signal: np.ndarray) -> pa.Table:
    return pa.table({f"t{step}": column for step, column in enumerate(signal.T)})


def lists(signal: np.ndarray) -> pa.Table:
    offsets = np.arange(0, signal.size + 1, LENGTH, dtype=np.int32)
    return pa.table({"values": pa.ListArray.from_arrays(offsets, signal.ravel())})


def long(signal: np.ndarray) -> pa.Table:
    ids, steps = np.indices(signal.shape).reshape(2, -1)
    return pa.table({"id": ids, "time": steps, "value": signal.ravel()})


def by_time(signal: np.ndarray) -> pa.Table:
    steps, ids = np.indices(signal.T.shape).reshape(2, -1)
    return pa.table({"id": ids, "time": steps, "value": signal.T.ravel()})


def as_signal(table: pa.Table) -> np.ndarray:
    if "value" in table.column_names:
        return table["value"].to_numpy().reshape(-1, LENGTH)
    if "values" in table.column_names:
        return table["values"].combine_chunks().flatten().to_numpy().reshape(-1, LENGTH)
    return np.concatenate([batch.to_tensor() for batch in table.to_batches()])


def parquet(layout: Callable[[np.ndarray], pa.Table], series: int) -> Format:
    def read(path: Path) -> np.ndarray:
        table = pq.read_table(path)
        keys = [("id", "ascending"), ("time", "ascending")]
        return as_signal(table.sort_by(keys) if layout is by_time else table)

    return Format(lambda path, x: pq.write_table(layout(x), path), read, series)


def csv(layout: Callable[[np.ndarray], pa.Table], series: int) -> Format:
    def write(path: Path, signal: np.ndarray) -> None:
        with pa.output_stream(path) as stream:
            pyarrow.csv.write_csv(layout(signal), stream)

    return Format(write, lambda path: as_signal(pyarrow.csv.read_csv(path)), series)


def write_text(path: Path, heading: str, rows: np.ndarray, delimiter: str) -> None:
    with pa.output_stream(path) as stream:
        stream.write(heading.encode())
        style = pyarrow.csv.WriteOptions(include_header=False, delimiter=delimiter)
        pyarrow.csv.write_csv(wide(rows), stream, style)


def read_text(path: Path, skipped: int, delimiter: str) -> np.ndarray:
    rows = pyarrow.csv.ReadOptions(skip_rows=skipped, autogenerate_column_names=True)
    return as_signal(
        pyarrow.csv.read_csv(path, rows, pyarrow.csv.ParseOptions(delimiter=delimiter))
    )


def write_mot(path: Path, signal: np.ndarray) -> None:
    samples = signal.reshape(-1, CHANNELS)
    names = "\t".join(f"muscle_{chr(97 + at)}" for at in range(CHANNELS))
    rows = np.column_stack([np.arange(len(samples), dtype=np.float32), samples])
    write_text(path, f"forces\nendheader\ntime\t{names}\n", rows, "\t")


def write_hdf5(path: Path, signal: np.ndarray) -> None:
    with h5py.File(path, "w") as root:
        root["signal"] = signal


def read_hdf5(path: Path) -> np.ndarray:
    with h5py.File(path) as root:
        return root["signal"][:]


def write_workbook(path: Path, signal: np.ndarray) -> None:
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    for row in [[f"t{step}" for step in range(LENGTH)], *signal.tolist()]:
        sheet.append(row)
    book.save(path)


def read_workbook(path: Path) -> np.ndarray:
    return np.array(CalamineWorkbook.from_path(path).get_sheet_by_index(0).to_python()[1:])


def write_wfdb(path: Path, signal: np.ndarray) -> None:
    """A recording with a beat in the middle of each second."""
    (signal * 200).astype("<i2").tofile(path.with_suffix(".dat"))
    lead = f"{path.stem}.dat 16 200/mV 16 0 0 0 0 II"
    path.write_text(f"{path.stem} 1 {LENGTH} {signal.size}\n{lead}\n")
    beats = np.arange(LENGTH // 2, signal.size, LENGTH)
    wfdb.wrann(path.stem, "atr", beats, ["N"] * len(beats), write_dir=str(path.parent))


def read_wfdb(path: Path) -> np.ndarray:
    record = str(path.with_suffix(""))
    values = wfdb.read_record(record, layout="expanded").signals.values[0]
    return windows(values, wfdb.read_annotations(record, annotator="atr").sample_indices)


def write_edf(path: Path, signal: np.ndarray) -> None:
    marks = [edfio.EdfAnnotation(second + 0.5, None, "beat") for second in range(len(signal))]
    lead = edfio.EdfSignal(signal.ravel().astype(float), LENGTH, label="II")
    edfio.Edf([lead], annotations=marks).write(path)


def read_edf(path: Path) -> np.ndarray:
    edf = edfio.read_edf(path)
    return windows(edf.signals[0].data, np.array([mark.onset * LENGTH for mark in edf.annotations]))


def windows(values: np.ndarray, centres: np.ndarray) -> np.ndarray:
    every = np.lib.stride_tricks.sliding_window_view(values, LENGTH)
    return every[centres.astype(int) - LENGTH // 2]


def write_c3d(path: Path, signal: np.ndarray) -> None:
    trial = ezc3d.c3d()
    trial["parameters"]["POINT"]["RATE"]["value"] = [100]
    trial["parameters"]["POINT"]["LABELS"]["value"] = [f"M{at}" for at in range(CHANNELS)]
    trial["data"]["points"] = signal.reshape(4, CHANNELS, -1).astype(float)
    trial.write(str(path))


def read_c3d(path: Path) -> np.ndarray:
    return ezc3d.c3d(str(path))["data"]["points"][:3].reshape(-1, LENGTH)


AROUND_EVENTS = ReadOptions(event=("all",), window=(0.5, 0.5))
FORMATS = {
    "array.npy": Format(np.save, np.load, 400_000),
    "arrays.npz": Format(np.savez, lambda path: np.load(path)["arr_0"], 400_000),
    "array.h5": Format(write_hdf5, read_hdf5, 400_000),
    "array.nc": Format(
        lambda path, x: xr.DataArray(x, dims=("series", "time"), name="signal").to_netcdf(path),
        lambda path: xr.load_dataarray(path).values,
        400_000,
    ),
    "array.zarr": Format(
        lambda path, x: zarr.create_array(path, data=x, chunks=(8192, LENGTH)),
        lambda path: zarr.open_array(path)[:],
        400_000,
    ),
    "array.mat": Format(
        lambda path, x: scipy.io.savemat(path, {"signal": x}),
        lambda path: scipy.io.loadmat(path)["signal"],
        400_000,
    ),
    "wide.parquet": parquet(wide, 400_000),
    "lists.parquet": parquet(lists, 400_000),
    "long.parquet": parquet(long, 100_000),
    "by_time.parquet": parquet(by_time, 100_000),
    "wide.csv": csv(wide, 100_000),
    "long.csv": csv(long, 100_000),
    "wide.csv.gz": csv(wide, 20_000),
    "series.ts": Format(
        lambda path, x: write_text(path, "@data\n", x, ","),
        lambda path: read_text(path, 1, ","),
        100_000,
    ),
    "wide.xlsx": Format(write_workbook, read_workbook, 4000),
    "motion.mot": Format(write_mot, lambda path: read_text(path, 3, "\t")[:, 1:], 50_000),
    "motion.c3d": Format(write_c3d, read_c3d, 2**14),
    "beats.hea": Format(write_wfdb, read_wfdb, 100_000, AROUND_EVENTS),
    "beats.edf": Format(write_edf, read_edf, 50_000, AROUND_EVENTS),
}
