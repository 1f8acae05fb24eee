"""NetCDF files, through xarray."""

from collections.abc import Iterator

import xarray as xr

from ..options import ReadOptions
from .datasets import read_dataset
from .files import File
from .pieces import Piece
from .source import Run


def read(file: File, options: ReadOptions, run: Run) -> Iterator[Piece]:
    # An open file cannot go to other machines, so it is read here.
    with file.open() as stream, xr.open_dataset(stream, cache=False) as dataset:
        yield from read_dataset(file.name, dataset, options, map)
