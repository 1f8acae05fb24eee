"""Read xarray datasets, whose dimension names identify the series, channel and time axes."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import PurePosixPath

import numpy as np
import xarray as xr

from ...errors import InputError, listed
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
    if len(rest) > 2:
        raise InputError(f"{file}: has the axes {listed(axes)}; at most three are read")
    # A recording has no series axis, unless each of its columns is a series.
    has_series = options.layout == "columns" or not (options.is_cut or options.layout == "long")
    unnamed_channel = rest[-1] if len(rest) > has_series else None
    channel = names.first_named(rest, CHANNEL_AXES) or unnamed_channel
    channel = None if options.layout == "columns" and len(rest) == 1 else channel
    series = next((axis for axis in rest if axis != channel), None)
    roles = {"series": series, "channel": channel, "time": time}
    kinds = [kind for kind in (reversed(roles) if options.is_cut else roles) if roles[kind]]
    order = [roles[kind] for kind in kinds]
    arrays = {
        name: variable.transpose(*order, ..., missing_dims="ignore")
        for name, variable in variables.items()
        if {*axes} >= {*variable.dims}
        and (variable.ndim == len(axes) or variable.dims[:1] == (series,) or name in axes)
    }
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
    return read_arrays(file, arrays, options, run, tuple(kinds))


def merged_groups(
    file: str, groups: Mapping[str, xr.Dataset], options: ReadOptions
) -> tuple[xr.Dataset, ReadOptions]:
    """The group that holds the signal, merged with the variables of its parent groups.

    --signal may name a variable by its path. The returned options have only its bare name.
    """
    asked = ["/" + name.strip("/") for name in options.signal]
    signals = {
        f"{path.rstrip('/')}/{name}": (path, variable.ndim)
        for path, group in groups.items()
        for name, variable in group.data_vars.items()
        if not asked or any(f"{path.rstrip('/')}/{name}".endswith(one) for one in asked)
    }
    most = max((axes for _, axes in signals.values()), default=0)
    widest = {name: path for name, (path, axes) in signals.items() if axes == most}
    if len({*widest.values()}) > 1:
        raise InputError(
            f"{file}: any of {listed([name[1:] for name in widest])} may be the signal; "
            "name one with --signal, or several of one group as channels"
        )
    own = next(iter(widest.values()), "/")
    dataset = groups[own]
    for parent in map(str, PurePosixPath(own).parents):
        dataset = dataset.assign(
            {
                name: variable
                for name, variable in groups[parent].variables.items()
                if name not in dataset.variables and variable.sizes.items() <= dataset.sizes.items()
            }
        )
    return dataset, replace(options, signal=tuple(name.rpartition("/")[2] for name in asked))


def _time_axis(axes: list[str], variables: dict[str, xr.Variable], options: ReadOptions) -> str:
    if options.time_column in variables:
        return str(variables[options.time_column].dims[-1])
    if options.time_axis and len(axes) == 3:
        return axes[options.time_axis]
    # 'sample' and 'date' may also name the series axis, so they do not identify time.
    named = names.first_named(axes, (name for name in names.TIME if name not in ("sample", "date")))
    return named or axes[-1]
