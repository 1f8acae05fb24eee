"""Find which named array is the signal, and which hold ids, labels, times and user columns."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from ...errors import InputError, listed
from ...options import ReadOptions
from .. import names

SIGNAL = ("signal", "signals", "x", "data", "values", "series")
TIME = ("time", "times", "timestamp", "timestamps", "t", "datetime", "seconds")
CHANNEL = ("channel", "channels", "channel_names")


class ArraySource(Protocol):
    """An array that may be lazy, and read only the part that is indexed."""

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


def find_roles(file: str, arrays: Mapping[str, ArraySource], options: ReadOptions) -> Roles:
    ignored = names.resolve(options.ignore_columns, arrays, file, "--ignore-columns")
    free = [name for name in arrays if name not in ignored]

    def take(asked: str | None, usual: Sequence[str], flag: str, among: list[str]) -> str | None:
        guess = names.first_named((name for name in among if name not in options.signal), usual)
        if name := names.choose(asked, guess if len(free) > 1 else None, free, file, flag):
            free.remove(name)
        return name

    vectors = [name for name in free if is_vector(arrays[name])]
    # If all the arrays are vectors, 'y' is a channel and not the label.
    labels = names.LABEL + (names.LABEL_IF_NOT_SIGNAL if vectors != free else ())
    label = take(options.label_column, labels, "--label-column", vectors)
    series_id = take(next(iter(options.id_column), None), names.ID, "--id-column", vectors)
    time = take(options.time_column, TIME, "--time-column", free)
    channel = take(None, CHANNEL, "", vectors)
    signal = _find_signal(file, {name: arrays[name] for name in free}, options)
    return Roles(signal, series_id, label, time, channel, [n for n in free if n not in signal])


def is_vector(array: ArraySource) -> bool:
    return len(array.shape) == 1 or array.shape[1:] == (1,)


def by_short_name(
    arrays: Mapping[str, ArraySource], asked: Sequence[str]
) -> dict[str, ArraySource]:
    """Key each array by its bare name, or by its path if that is ambiguous or was asked for."""
    short = {path: path.rpartition("/")[2] for path in arrays}
    count = Counter(short.values())
    return {
        path if count[short[path]] > 1 or path in asked else short[path]: array
        for path, array in arrays.items()
    }


def as_signal(values: Any) -> np.ndarray:
    """The values as a plain array, with NaN where they are masked."""
    if np.ma.isMaskedArray(values):
        return np.ma.filled(values.astype(np.result_type(values.dtype, np.float32)), np.nan)
    return np.asarray(values)


def _find_signal(file: str, arrays: Mapping[str, ArraySource], options: ReadOptions) -> list[str]:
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
                    f"{file}: any of {listed(signal)} may be the signal; "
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
