"""The one interface behind every input format."""

from collections.abc import Callable, Iterator
from importlib import import_module

from ..options import ReadOptions
from ..parallel import Run
from .files import File
from .parts import Part

Reader = Callable[[File, ReadOptions, Run], Iterator[Part]]
"""The `read` of each format's module."""

MODULES = {
    ".csv": "delimited",
    ".csv.gz": "delimited",
    ".tsv": "delimited",
    ".tsv.gz": "delimited",
    ".txt": "delimited",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".ts": "ts",
    ".npy": "npy",
    ".npz": "npz",
    ".h5": "hdf5",
    ".hdf5": "hdf5",
    ".nc": "netcdf",
    ".zarr": "zarr",
    ".hea": "wfdb",
}


def format_of(path: str) -> str | None:
    """The name of the module that reads this path."""
    return next((name for suffix, name in MODULES.items() if path.lower().endswith(suffix)), None)


def reader_of(file: File) -> Reader:
    """Imported on demand, so that a job pays only for the libraries of its formats."""
    return import_module(f"tw_storage.readers.formats.{file.format}").read
