"""NetCDF files, through xarray."""

import warnings
from collections.abc import Iterator

import numpy as np
import xarray as xr
from h5netcdf.legacyapi import default_fillvals

from ...options import ReadOptions
from ...parallel import Run
from ..arrays.datasets import merged_groups, read_dataset
from ..files import File
from ..parts import Part


def read(file: File, options: ReadOptions, run: Run) -> Iterator[Part]:
    # An open file cannot go to other machines, so it is read here.
    with file.open() as stream:
        groups = xr.open_groups(stream, cache=False, mask_and_scale=False, decode_times=False)
        try:
            decoded = {path: _decoded(group) for path, group in groups.items()}
            dataset, options = merged_groups(file.name, decoded, options)
            yield from read_dataset(file.name, dataset, options, map)
        finally:
            for group in groups.values():
                group.close()


def _decoded(group: xr.Dataset) -> xr.Dataset:
    """Dates only. Numbers stay packed until their valid range has been applied."""
    for variable in group.variables.values():
        # What was never written holds a default. That of bytes is an ordinary value.
        if variable.dtype.kind in "fiu" and variable.dtype.itemsize > 1:
            fill = np.array(default_fillvals[variable.dtype.str[1:]], variable.dtype)[()]
            variable.attrs.setdefault("_FillValue", fill)
    dates = {n: v for n, v in group.variables.items() if " since " in str(v.attrs.get("units"))}
    with warnings.catch_warnings(action="ignore"):
        return group.assign(xr.decode_cf(xr.Dataset(dates)).load().variables)
