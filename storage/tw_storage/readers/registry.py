"""The one interface behind every input format."""

from collections.abc import Callable, Iterator
from importlib import import_module
from types import ModuleType

from ..errors import InputError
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
    ".mat": "matlab",
    ".xlsx": "excel",
    ".xlsm": "excel",
    ".xlsb": "excel",
    ".xls": "excel",
    ".ods": "excel",
    ".hea": "wfdb",
    ".edf": "edf",
    ".bdf": "edf",
    ".c3d": "c3d",
    ".mot": "opensim",
    ".sto": "opensim",
    ".trc": "opensim",
}
EXTRAS = {"ezc3d": "c3d"}
"""The extra that installs each library that few users need."""
WITH_MEMBERS = ("wfdb", "hdf5")
"""Formats whose files name others. Their modules list these in `members`."""
TEXT = ("delimited", "excel", "opensim", "ts")
ONLY_FOR = {
    "annotator": ("wfdb",),
    "sheet": ("excel",),
    "header": ("delimited", "excel"),
    "decimal": ("delimited", "excel", "opensim"),
    "encoding": TEXT,
    "time_format": (*TEXT, "parquet", "object"),
    "time_axis": ("npy", "npz", "hdf5", "netcdf", "zarr", "matlab", "object"),
}
"""The formats that each option applies to. It is accepted if any input has one of them."""


def format_of(path: str) -> str | None:
    """The name of the module that reads this path."""
    return next((name for suffix, name in MODULES.items() if path.lower().endswith(suffix)), None)


def reader_of(file: File) -> Reader:
    return module_of(file.format, file.name).read


def module_of(format: str, file: str) -> ModuleType:
    """Import a format's module on demand, so that a job loads only the libraries it needs."""
    try:
        return import_module(f"tw_storage.readers.formats.{format}")
    except ModuleNotFoundError as error:
        if error.name not in EXTRAS:
            raise
        raise InputError(
            f"{file}: to read it, pip install 'resnet-tw[{EXTRAS[error.name]}]'"
        ) from None
