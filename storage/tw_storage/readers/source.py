"""The one interface behind every input format."""

from collections.abc import Callable, Iterable, Iterator
from importlib import import_module
from typing import TYPE_CHECKING, Any

from ..options import ReadOptions

if TYPE_CHECKING:
    from .files import File
    from .pieces import Piece
    from .samples import Samples

Run = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]
"""An ordered, lazy `map`. It may send the function and the items to other machines."""

Reader = Callable[["File", ReadOptions, Run], Iterator["Piece | Samples"]]
"""The `read` of each format's module. It yields bounded parts: finished series as a `Piece`, or
rows of a long table as `Samples`, which become series once every file has been read."""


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


def reader_of(file: "File") -> Reader:
    """Imported on demand, so that a job pays only for the libraries of its formats."""
    return import_module(f"tw_storage.readers.{file.format}").read
