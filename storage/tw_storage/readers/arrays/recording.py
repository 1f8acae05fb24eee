"""An array that is one continuous recording, to be cut into cycles."""

from collections.abc import Iterator, Mapping

import numpy as np

from ...errors import InputError
from ...limits import check_size
from ..pieces import PIECE_VALUES
from ..samples import Recordings, Samples
from .roles import Array, Roles, as_signal, channel_names
from .vectors import as_times


def array_recording(file: str, arrays: Mapping[str, Array], roles: Roles) -> Recordings:
    parts = _samples(file, arrays, roles)
    return Recordings.of_one(next(parts), parts)


def _samples(file: str, arrays: Mapping[str, Array], roles: Roles) -> Iterator[Samples]:
    shape = arrays[roles.signal[0]].shape
    if len(shape) > (2 if len(roles.signal) == 1 else 1):
        raise InputError(f"{file}: a recording to cut has the axes time and channel, not {shape}")
    length = max(shape)
    channels = channel_names(arrays, roles, min(shape) if len(shape) == 2 else 1)
    check_size(file, len(channels), 1)
    step = PIECE_VALUES // len(channels)
    for start in range(0, length, step):
        rows = slice(start, min(start + step, length))
        if shape[0] == length:
            values = np.column_stack([as_signal(arrays[name][rows]) for name in roles.signal]).T
        else:
            values = as_signal(arrays[roles.signal[0]][:, rows])
        values = values.astype(np.result_type(values.dtype, np.float32))
        time = as_times(arrays[roles.time][rows]) if roles.time else None
        if time is not None and (len(time) != values.shape[1] or (time[1:] < time[:-1]).any()):
            raise InputError(f"{file}: {roles.time} must give each sample's time, in order")
        named = dict(zip(channels, values, strict=True))
        yield Samples.of(file, roles.describe(shape), named, np.arange(start, rows.stop), time)
