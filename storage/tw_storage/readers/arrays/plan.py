"""Infer the roles and axes of some arrays, once, from their shapes and the user's flags."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from ...errors import InputError
from ...limits import check_size
from ...options import ReadOptions
from .. import names
from ..raw_series import numbered_channels
from ..smoothness import runs_down_the_columns
from .roles import ArraySource, Roles, as_signal, find_roles, is_vector
from .vectors import decode_strings

SAMPLE_VALUES = 1 << 16
SAMPLE_ROWS = 2000


@dataclass(frozen=True)
class ArrayPlan:
    roles: Roles
    axes: tuple[str, ...]
    """The role of each axis of the signal: 'series', 'channel' or 'time'."""
    shape: tuple[int, ...]
    channels: tuple[str, ...]
    units: Mapping[str, str]

    def size(self, axis: str) -> int:
        return self.shape[self.axes.index(axis)] if axis in self.axes else 1

    def __str__(self) -> str:
        roles = self.roles
        named = {"axes": self.axes, "signal": roles.signal, "id": [roles.id or ""]}
        named |= {"time": [roles.time or ""], "label": [roles.label or ""]}
        return names.described(
            f"array of shape {self.shape}", named | {"other columns": roles.others}
        )


def plan_arrays(
    file: str, arrays: Mapping[str, ArraySource], options: ReadOptions, axes: tuple[str, ...] = ()
) -> ArrayPlan:
    """Infer how to read the arrays. `axes` is given if the format names the signal's axes."""
    options.refuse(file, "arrays", "channel_column", *[] if options.is_cut else ["timezone"])
    if len(options.id_column) > 1:
        raise InputError(f"{file}: --id-column takes one array")
    roles = find_roles(file, arrays, options)
    shape = arrays[roles.signal[0]].shape
    if not math.prod(shape):
        raise InputError(f"{file}: is empty, with shape {shape}")
    if len(shape) < 3 and options.time_axis:
        raise InputError(
            f"{file}: --time-axis is for three axes, and this has shape {shape}; "
            "give --layout columns if each column is a series, or else no flag"
        )
    axes = axes or _axes(file, arrays, roles, options)
    if len(axes) != len(shape):
        raise InputError(f"{file}: name the signal with --signal")
    sizes = dict(zip(axes, shape, strict=True))
    if options.is_cut:
        options.refuse(file, "an array that is cut", "label_column")
        if "series" not in axes:
            options.refuse(file, "an array that is one recording", "id_column")
        if len(shape) > 2 or (len(shape) > 1 and len(roles.signal) > 1):
            raise InputError(
                f"{file}: a recording to cut has the axes time and channel, not {shape}"
            )
        roles = replace(roles, label=None, others=[])
    else:
        roles = _with_columns(file, arrays, roles, sizes.get("series", 1))
    if options.layout in ("long", "columns") and not (roles.time or options.time_column):
        roles = replace(roles, time=_rising(arrays, roles, sizes["time"]))

    channels = _channels(arrays, roles, sizes.get("channel", 1))
    check_size(file, len(channels), 1 if options.is_cut else sizes["time"])
    units = [_unit(arrays[name]) for name in roles.signal] * (len(channels) // len(roles.signal))
    stated = {name: unit for name, unit in zip(channels, units, strict=True) if unit}
    return ArrayPlan(roles, axes, shape, channels, stated)


def _axes(
    file: str, arrays: Mapping[str, ArraySource], roles: Roles, options: ReadOptions
) -> tuple[str, ...]:
    signal = arrays[roles.signal[0]]
    if len(signal.shape) == 1:
        return ("time",)
    if len(signal.shape) == 3:
        options.refuse(file, "three axes", "layout")
        return _three_axes(file, signal.shape, options.time_axis)
    rows, columns = signal.shape
    if options.layout == "columns":
        return "time", "series"
    if options.layout == "long":
        if len(roles.signal) > 1:
            raise InputError(f"{file}: --layout long takes one array of (time, channel)")
        return "time", "channel"
    times = arrays[roles.time].shape if roles.time else ()
    if options.is_cut:
        if options.layout:
            raise InputError(f"{file}: has a series a row, so there is no recording to cut")
        is_first = times[0] == rows if times else rows >= columns
        return ("time", "channel") if is_first else ("channel", "time")
    if not options.layout and _may_be_time_first(arrays, roles, times, bool(options.labels)):
        raise InputError(
            f"{file}: shape {signal.shape} would be {rows:,} series of {columns:,} samples; give "
            "--layout columns if each column is a series, --layout long if each is a channel, "
            "or else --layout wide"
        )
    return "series", "time"


def _three_axes(file: str, shape: tuple[int, ...], time_axis: int | None) -> tuple[str, ...]:
    _, channels, length = shape
    if time_axis is None and channels > length and (length < 16 or channels >= 4 * length):
        raise InputError(
            f"{file}: shape {shape} would be {channels} channels of {length} samples; "
            "give --time-axis 1 if the channels come last, or else --time-axis 2"
        )
    return ("series", "time", "channel") if time_axis == 1 else ("series", "channel", "time")


def _may_be_time_first(
    arrays: Mapping[str, ArraySource], roles: Roles, times: tuple[int, ...], is_labelled: bool
) -> bool:
    signal = arrays[roles.signal[0]]
    rows, columns = signal.shape
    if times:
        return math.prod(times) == rows != columns
    if described := roles.label or roles.id:
        return math.prod(arrays[described].shape) == columns != rows
    sample = min(SAMPLE_ROWS, SAMPLE_VALUES // columns)
    return not is_labelled and sample > 1 and runs_down_the_columns(as_signal(signal[:sample]))


def _with_columns(file: str, arrays: Mapping[str, ArraySource], roles: Roles, count: int) -> Roles:
    for name in filter(None, (roles.label, roles.id)):
        if math.prod(arrays[name].shape) != count:
            raise InputError(
                f"{file}: {name} has shape {arrays[name].shape}, but there are {count} series"
            )
    return replace(roles, others=[name for name in roles.others if arrays[name].shape == (count,)])


def _rising(arrays: Mapping[str, ArraySource], roles: Roles, length: int) -> str | None:
    """The name of the only unused, increasing vector of this length, which may be the time."""
    taken = {*roles.signal, *roles.others, roles.id, roles.label}
    vectors = [
        name
        for name, array in arrays.items()
        if name not in taken and is_vector(array) and array.dtype.kind in "fiuM"
        if array.shape[0] == length and _rises(np.asarray(array[:]).ravel())
    ]
    return vectors[0] if len(vectors) == 1 else None


def _rises(values: np.ndarray) -> bool:
    return bool((values[1:] > values[:-1]).all())


def _channels(arrays: Mapping[str, ArraySource], roles: Roles, count: int) -> tuple[str, ...]:
    if len(roles.signal) > 1:
        return tuple(roles.signal)
    if roles.channel and arrays[roles.channel].shape == (count,):
        return tuple(decode_strings(arrays[roles.channel][:]))
    return numbered_channels(count)


def _unit(array: ArraySource) -> str:
    attrs = getattr(array, "attrs", {})
    unit = np.asarray(attrs.get("units", attrs.get("unit", "")))
    return decode_strings(unit)[0] if unit.size == 1 else ""
