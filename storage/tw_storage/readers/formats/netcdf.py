"""NetCDF files, through xarray."""

from collections.abc import Iterator

import xarray as xr

from ...options import ReadOptions
from ...parallel import Run
from ..arrays.datasets import read_dataset
from ..files import File
from ..parts import Part


def read(file: File, options: ReadOptions, run: Run) -> Iterator[Part]:
    # An open file cannot go to other machines, so it is read here.
    with file.open() as stream, xr.open_dataset(stream, cache=False) as dataset:
        yield from read_dataset(file.name, dataset, options, map)
