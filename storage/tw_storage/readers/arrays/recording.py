"""An array of continuous recordings, to be cut into cycles."""

from collections.abc import Iterator, Mapping

import numpy as np

from ...errors import InputError
from ..raw_series import PIECE_VALUES, numbered_channels
from ..samples import Samples
from .plan import ArrayPlan
from .roles import ArraySource, as_signal
from .vectors import as_times, decode_strings


def array_samples(
    file: str, arrays: Mapping[str, ArraySource], plan: ArrayPlan
) -> Iterator[Samples]:
    """Yield the samples in blocks. Columns that are separate records are yielded as channels."""
    roles, length, columns, units = plan.roles, plan.size("time"), plan.channels, plan.units
    if "series" in plan.axes:
        ids = arrays[roles.id] if roles.id else None
        columns = (
            numbered_channels(plan.size("series")) if ids is None else tuple(decode_strings(ids[:]))
        )
        units = {name: unit for name in columns for unit in units.values()}
    step = max(PIECE_VALUES // len(columns), 1)
    for start in range(0, length, step):
        rows = slice(start, min(start + step, length))
        if plan.axes[0] == "time":
            values = np.column_stack([as_signal(arrays[name][rows]) for name in roles.signal]).T
        else:
            values = as_signal(arrays[roles.signal[0]][:, rows])
        values = values.astype(np.result_type(values.dtype, np.float32))
        time = as_times(arrays[roles.time][rows], file).ravel() if roles.time else None
        if time is not None and (len(time) != values.shape[1] or (time[1:] < time[:-1]).any()):
            raise InputError(f"{file}: {roles.time} must give each sample's time, in order")
        named = dict(zip(columns, values, strict=True))
        yield Samples.of(file, str(plan), named, np.arange(start, rows.stop), time, units)
