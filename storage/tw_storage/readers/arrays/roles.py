"""Named arrays from any container: which one is the signal, and what the others say about it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from ...errors import InputError
from ...options import ReadOptions
from .. import names
from ..pieces import (
    numbered_channels,
)
from .vectors import as_text

SIGNAL = ("signal", "signals", "x", "data", "values", "series")
TIME = ("time", "times", "timestamp", "timestamps", "t", "datetime", "seconds")
CHANNEL = ("channel", "channels", "channel_names")


class Array(Protocol):
    """Anything that reads only what is indexed."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype: ...
    def __getitem__(self, index: Any, /) -> Any: ...


@dataclass(frozen=True)
class Roles:
    """The names of the arrays in each role."""

    signal: list[str]
    id: str | None = None
    label: str | None = None
    time: str | None = None
    channel: str | None = None
    others: list[str] = field(default_factory=list)

    def describe(self, shape: tuple[int, ...]) -> str:
        roles = {"signal": self.signal, "id": [self.id or ""], "time": [self.time or ""]}
        roles |= {"label": [self.label or ""], "other columns": self.others}
        return names.described(f"array of shape {shape}", roles)


def find_roles(file: str, arrays: Mapping[str, Array], options: ReadOptions) -> Roles:
    ignored = names.resolve(options.ignore_columns, arrays, file, "--ignore-columns")
    free = [name for name in arrays if name not in ignored]

    def take(asked: str | None, usual: Sequence[str], flag: str, among: list[str]) -> str | None:
        guess = names.first_named((name for name in among if name not in options.signal), usual)
        if name := names.choose(asked, guess if len(free) > 1 else None, free, file, flag):
            free.remove(name)
        return name

    vectors = [name for name in free if is_vector(arrays[name])]
    # Among vectors alone, 'y' is a channel.
    labels = names.LABEL + (names.LABEL_IF_NOT_SIGNAL if vectors != free else ())
    label = take(options.label_column, labels, "--label-column", vectors)
    series_id = take(next(iter(options.id_column), None), names.ID, "--id-column", vectors)
    time = take(options.time_column, TIME, "--time-column", free)
    channel = take(None, CHANNEL, "", vectors)
    signal = _find_signal(file, {name: arrays[name] for name in free}, options)
    shape = arrays[signal[0]].shape
    if options.events or options.period:
        return Roles(signal, time=time, channel=channel)
    count = 1 if len(shape) == 1 else shape[0]
    for name in filter(None, (label, series_id)):
        if math.prod(arrays[name].shape) != count:
            raise InputError(
                f"{file}: {name} has shape {arrays[name].shape}, but there are {count} series"
            )
    others = [n for n in free if n not in signal and arrays[n].shape == (count,)]
    return Roles(signal, series_id, label, time, channel, others)


def is_vector(array: Array) -> bool:
    return len(array.shape) == 1 or array.shape[1:] == (1,)


def channel_names(arrays: Mapping[str, Array], roles: Roles, count: int) -> tuple[str, ...]:
    if len(roles.signal) > 1:
        return tuple(roles.signal)
    if roles.channel and arrays[roles.channel].shape == (count,):
        return tuple(as_text(arrays[roles.channel][:]))
    return numbered_channels(count)


def as_signal(values: Any) -> np.ndarray:
    """Masked values are missing."""
    if np.ma.isMaskedArray(values):
        return np.ma.filled(values.astype(np.result_type(values.dtype, np.float32)), np.nan)
    return np.asarray(values)


def _find_signal(file: str, arrays: Mapping[str, Array], options: ReadOptions) -> list[str]:
    numeric = [n for n, array in arrays.items() if array.dtype.kind in "fiub" and array.shape]
    most = max((len(arrays[name].shape) for name in numeric), default=0)
    signal = names.resolve(options.signal, numeric, file, "--signal")
    if not signal:
        signal = [name for name in numeric if len(arrays[name].shape) == most]
        if len(signal) > 1 and not all(hasattr(arrays[name], "dims") for name in signal):
            # 'x' beside 'y' and 'z' is only one of the channels.
            usual = names.first_named(signal, (name for name in SIGNAL if name != "x"))
            if not usual:
                raise InputError(
                    f"{file}: any of {names.listed(signal)} may be the signal; "
                    "name one with --signal, or several as channels"
                )
            signal = [usual]
    if not signal:
        found = ", ".join(f"{name or 'it'} holds {array.dtype}" for name, array in arrays.items())
        raise InputError(f"{file}: has no array of real numbers; {found or 'it is empty'}")
    shapes = {arrays[name].shape for name in signal}
    if len(shapes) > 1 or len(next(iter(shapes))) > (3 if len(signal) == 1 else 2):
        raise InputError(
            f"{file}: the signal has shape {' and '.join(map(str, shapes))}; "
            "it must be (series, channel, time), or (series, time) for each channel"
        )
    return signal
