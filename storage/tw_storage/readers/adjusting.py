"""Apply the flags that mean the same for every format: codes for missing values, and new names."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from ..errors import InputError, listed
from . import names
from .parts import Part
from .raw_series import RawSeries
from .samples import Recordings, Samples, with_column


def adjusted(part: Part, missing: Sequence[float], new_names: Mapping[str, str]) -> Part:
    if not (missing or new_names):
        return part
    if isinstance(part, Recordings):
        like = adjusted(part.like, missing, new_names)
        assert isinstance(like, Samples)

        def chunks() -> Iterator[pa.Table]:
            renamed = dict(zip(part.like.channels, like.channels, strict=True))
            return (_adjusted_rows(table, missing, renamed) for table in part.chunks())

        return replace(part, like=like, chunks=chunks)

    file = part.metadata.file[0] if isinstance(part, RawSeries) else part.file
    renamed = {name: names.renamed(name, new_names) for name in part.channels}
    channels = tuple(renamed.values())
    if len({*channels}) < len(channels):
        raise InputError(f"{file}: --rename would leave the channels {listed(channels)}")
    units = {renamed[name]: unit for name, unit in part.units.items()}
    if isinstance(part, Samples):
        table = _adjusted_rows(part.table, missing, renamed)
        return replace(part, channels=channels, units=units, table=table)
    columns = {name: _blanked(values, missing) for name, values in part.metadata.columns.items()}
    metadata, signal = replace(part.metadata, columns=columns), _blanked(part.signal, missing)
    return replace(part, channels=channels, units=units, metadata=metadata, signal=signal)


def _adjusted_rows(
    table: pa.Table, missing: Sequence[float], renamed: Mapping[str, str]
) -> pa.Table:
    for name, kind in zip(table.column_names, table.schema.types, strict=True):
        is_number = pa.types.is_floating(kind) or pa.types.is_integer(kind)
        if is_number and name.startswith(("channel:", "meta:", "value")):
            table = with_column(table, name, _blanked(table[name].to_numpy(), missing))
    columns = {f"channel:{old}": f"channel:{new}" for old, new in renamed.items()}
    return table.rename_columns([columns.get(name, name) for name in table.column_names])


def _blanked(values: np.ndarray, missing: Sequence[float]) -> np.ndarray:
    if values.dtype.kind not in "fiu":
        return values
    # -999.9 in single precision is another number than in double.
    with np.errstate(over="ignore"):
        is_code = np.isin(values, np.array(missing, np.result_type(values.dtype, np.float32)))
    return np.where(is_code, np.nan, values) if is_code.any() else values
