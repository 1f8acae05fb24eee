"""NetCDF files, through xarray."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr
from h5netcdf.legacyapi import default_fillvals

from ...options import ReadOptions
from ...parallel import Run
from ..arrays.datasets import merged_groups, read_dataset
from ..files import File
from ..parts import Part


def read(file: File, options: ReadOptions, run: Run) -> Iterator[Part]:
    # An open file cannot be sent to workers, so it is read in this process.
    with file.open() as stream:
        is_classic = stream.read(3) == b"CDF"
        stream.seek(0)
        raw: dict[str, Any] = {"cache": False, "mask_and_scale": False, "decode_times": False}
        groups = (
            {"/": xr.open_dataset(stream, **raw)} if is_classic else xr.open_groups(stream, **raw)
        )
        try:
            decoded = {path: _decoded(group) for path, group in groups.items()}
            dataset, options = merged_groups(file.name, decoded, options)
            yield from read_dataset(file.name, dataset, options, map)
        finally:
            for group in groups.values():
                group.close()


def _decoded(group: xr.Dataset) -> xr.Dataset:
    """Decode only the times. Numbers stay packed until their valid range has been applied."""
    for variable in group.variables.values():
        # Unwritten values hold NetCDF's default fill. For bytes, that is also a valid value.
        if variable.dtype.kind in "fiu" and variable.dtype.itemsize > 1:
            fill = np.array(default_fillvals[variable.dtype.str[1:]], variable.dtype)[()]
            variable.attrs.setdefault("_FillValue", fill)
    dates = {n: v for n, v in group.variables.items() if _is_time(v)}
    with warnings.catch_warnings(action="ignore"):
        return group.assign(xr.decode_cf(xr.Dataset(dates)).load().variables)


def _is_time(variable: xr.Variable) -> bool:
    return " since " in str(variable.attrs.get("units")) or "timedelta" in str(
        variable.attrs.get("dtype")
    )
