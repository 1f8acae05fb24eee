"""xarray's datasets, whose named axes say which is which."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import xarray as xr

from ...errors import InputError
from ...options import ReadOptions
from ...parallel import Run
from .. import names
from ..parts import Part
from .reading import read_arrays
from .roles import CHANNEL

CHANNEL_AXES = (*CHANNEL, "variable", "feature", "features", "lead", "axis", "component")


def read_dataset(file: str, dataset: xr.Dataset, options: ReadOptions, run: Run) -> Iterator[Part]:
    variables = {str(name): variable for name, variable in dataset.variables.items()}
    if not variables:
        raise InputError(f"{file}: is empty")
    asked = names.resolve(options.signal, variables, file, "--signal")
    widest = max((variables[name] for name in asked or variables), key=lambda v: v.ndim)
    axes = [str(axis) for axis in widest.dims]
    time = _time_axis(axes, variables, options)
    rest = [axis for axis in axes if axis != time]
    is_cut = options.events or options.period
    # A recording has no axis of series.
    unnamed_channel = rest[-1] if len(rest) > (0 if is_cut else 1) else None
    channel = names.first_named(rest, CHANNEL_AXES) or unnamed_channel
    series = next((axis for axis in rest if axis != channel), None)
    order = [axis for axis in (series, channel, time) if axis]
    arrays = {
        name: variable.transpose(*order, ..., missing_dims="ignore")
        for name, variable in variables.items()
        if {*axes} >= {*variable.dims}
        and (variable.ndim == len(axes) or variable.dims[:1] == (series,) or name in axes)
    }
    if channel and not series and not is_cut:
        arrays = {n: v.set_dims(["", *v.dims]) if v.ndim == 2 else v for n, v in arrays.items()}
    if channel in arrays:
        arrays["channel"] = arrays.pop(channel)
    if time in arrays and not options.time_column:
        options = replace(options, time_column=time)
    if series in arrays and not options.id_column:
        # A coordinate that only counts the series would repeat in every file.
        if np.array_equal(arrays[series], np.arange(arrays[series].size)):
            del arrays[series]
        else:
            options = replace(options, id_column=(names.first_named(arrays, names.ID) or series,))
    return read_arrays(file, arrays, replace(options, time_axis=2), run)


def _time_axis(axes: list[str], variables: dict[str, xr.Variable], options: ReadOptions) -> str:
    if options.time_column in variables:
        return str(variables[options.time_column].dims[-1])
    if options.time_axis and len(axes) == 3:
        return axes[options.time_axis]
    # 'sample' and 'date' may as well count the series, so they do not decide.
    named = names.first_named(axes, (name for name in names.TIME if name not in ("sample", "date")))
    return named or axes[-1]
