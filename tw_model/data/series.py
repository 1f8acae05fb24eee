"""Series as users pass them, turned into padded arrays."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array

Rows = slice | np.ndarray
NOT_SIGNAL = {"id", "series_id", "unique_id", "label", "class", "time", "timestamp", "date"}
FEW_SAMPLES = 12


@dataclass(frozen=True)
class Series:
    """An array (series, channel, time), or a list of (channel, time) arrays of any length."""

    values: np.ndarray | list[np.ndarray]
    has_channel_axis: bool
    """Whether the user's own layout had one; results come back in the same layout."""

    @classmethod
    def parse(cls, X: Any) -> Series:
        _refuse_other_columns(X)
        if isinstance(X, list | tuple) or (getattr(X, "dtype", None) == "O" and X.ndim == 1):
            return cls._parse_list([_parse_item(item) for item in X])
        array = _as_floats(X)
        if array.ndim not in (2, 3):
            raise ValueError(
                f"X has shape {array.shape}. Reshape your data to (series, time) or "
                "(series, channel, time)."
            )
        if not array.size:
            raise ValueError(
                f"X is empty: 0 feature(s) (shape={array.shape}) while a minimum of 1 is required."
            )
        return cls(array if array.ndim == 3 else array[:, None], array.ndim == 3)

    @classmethod
    def _parse_list(cls, items: list[np.ndarray]) -> Series:
        layouts = {item.shape[:-1] if item.ndim else None for item in items}
        if len(layouts) != 1 or items[0].ndim not in (1, 2):
            raise ValueError(
                "X must list one or more series, all (time,) or all (channel, time) with the same "
                "channels. Reshape your data: transpose series that are (time, channel)."
            )
        return cls([np.atleast_2d(item) for item in items], items[0].ndim == 2)

    def __len__(self) -> int:
        return len(self.values)

    @property
    def n_channels(self) -> int:
        return len(self.values[0])

    @property
    def dtype(self) -> np.dtype:
        if isinstance(self.values, list):
            return np.result_type(*{item.dtype for item in self.values})
        return self.values.dtype

    def widths(self, rows: slice = slice(None)) -> np.ndarray:
        """The samples that each series was given with, padding included."""
        chosen = self.values[rows]
        if isinstance(chosen, list):
            return np.array([item.shape[1] for item in chosen])
        return np.full(len(chosen), chosen.shape[2])

    def padded(self, rows: slice) -> np.ndarray:
        chosen = self.values[rows]
        if not isinstance(chosen, list):
            return chosen
        widths = self.widths(rows)
        dtype = np.result_type(*{item.dtype for item in chosen})
        array = np.full((len(chosen), self.n_channels, max(1, widths.max())), np.nan, dtype)
        for row, item in zip(array, chosen, strict=True):
            row[:, : item.shape[1]] = item
        return array

    def looks_transposed(self) -> bool:
        """Whether the channels are probably times: there are more, and far more or smoother."""
        some = self.padded(slice(32))
        _, n_channels, length = some.shape
        if n_channels <= length:
            return False
        if length <= FEW_SAMPLES and n_channels >= 2 * length:
            return True
        across, along = (np.nansum(np.abs(np.diff(some, axis=axis))) for axis in (1, 2))
        return bool(2 * across < along)

    def batches(self, max_samples: int, min_width: int) -> Iterator[slice]:
        """Runs of rows that hold at most `max_samples` once padded, or else one row."""
        start, most = 0, max(1, max_samples // (self.n_channels * min_width))
        while start < len(self):
            width = np.maximum.accumulate(self.widths(slice(start, start + most)))
            samples = width * np.arange(1, len(width) + 1) * self.n_channels
            stop = start + max(1, int(np.searchsorted(samples, max_samples, "right")))
            yield slice(start, stop)
            start = stop


def _refuse_other_columns(X: Any) -> None:
    if named := [name for name in getattr(X, "columns", ()) if str(name).lower() in NOT_SIGNAL]:
        raise ValueError(
            f"X has a column {named[0]!r}, and each column would be read as signal: drop it, "
            "or get series from the table with tw_storage.read_series."
        )


def _parse_item(item: Any) -> np.ndarray:
    """One series. A data frame has a row for each time, and a column for each channel."""
    if not hasattr(item, "columns"):
        return _as_floats(item)
    _refuse_other_columns(item)
    return _as_floats(item).T


def _as_floats(values: ArrayLike) -> np.ndarray:
    # The checks cost more than aligning a series, and plain float arrays need none.
    if type(values) is np.ndarray and values.dtype in (np.float32, np.float64):
        return values
    if np.ma.isMaskedArray(values):
        values = np.ma.asarray(values, dtype=float).filled(np.nan)
    if np.isscalar(values):
        return np.asarray(values, dtype=float)
    return check_array(
        values,
        dtype=(np.float64, np.float32),
        ensure_2d=False,
        allow_nd=True,
        ensure_all_finite=False,
        ensure_min_samples=0,
    )
