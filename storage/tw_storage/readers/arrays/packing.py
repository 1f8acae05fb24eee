"""Apply the CF attributes of an array: scale, offset, fill values and valid range."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .roles import ArraySource

MARKS = ("_FillValue", "missing_value")
PACKING = {*MARKS, "valid_range", "valid_min", "valid_max", "scale_factor", "add_offset"}


def unpacked(array: ArraySource) -> ArraySource:
    """The array, decoded on access. xarray decodes only its own variables, and no valid range."""
    stated = getattr(array, "attrs", {}).items()
    attrs = {name: value for name, value in stated if name not in PACKING or _is_number(value)}
    was_scaled = {"scale_factor", "add_offset"} & {*getattr(array, "encoding", ())}
    if array.dtype.kind not in "fiu" or was_scaled or not {*attrs} & {*PACKING, "_Unsigned"}:
        return array
    return Unpacked(array, attrs)


def _is_number(value: Any) -> bool:
    return np.asarray(value).dtype.kind in "fiu"


@dataclass(frozen=True)
class Unpacked:
    packed: ArraySource
    attrs: Mapping[str, Any]

    def __getattr__(self, name: str) -> Any:
        if name not in ("chunks", "dims"):
            raise AttributeError(name)
        return getattr(self.packed, name)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.packed.shape

    @property
    def dtype(self) -> np.dtype:
        return self.packed.dtype

    def __getitem__(self, index: Any) -> np.ndarray:
        values = self._typed(self.packed[index])
        low, high = self._typed(self.attrs.get("valid_range", [])).tolist() or (-np.inf, np.inf)
        missing = (values < self._number("valid_min", low)) | (
            values > self._number("valid_max", high)
        )
        for mark in self.attrs.keys() & MARKS:
            missing |= np.isin(values, self._typed(self.attrs[mark]))
        if scaling := self.attrs.keys() & {"scale_factor", "add_offset"}:
            types = (np.asarray(self.attrs[name]).dtype for name in scaling)
            values = values.astype(np.result_type(values.dtype, np.float32, *types))
            values = values * self._number("scale_factor", 1) + self._number("add_offset", 0)
        if missing.any():
            values = np.where(missing, np.nan, values.astype(np.result_type(values, np.float32)))
        return values

    def _number(self, name: str, default: float) -> float:
        return np.asarray(self.attrs.get(name, default)).item()

    def _typed(self, values: Any) -> np.ndarray:
        """Cast to the array's type, since -999.9 differs between float32 and float64."""
        values = np.asarray(values)
        if self.dtype.kind == "f":
            return values.astype(self.dtype, copy=False)
        is_unsigned = self.attrs.get("_Unsigned") in ("true", b"true") and values.dtype.kind == "i"
        return values.astype(f"u{self.dtype.itemsize}") if is_unsigned else values
