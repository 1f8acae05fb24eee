"""MATLAB's .mat files, version 7.3 too. A struct's fields are named as a group's datasets are."""

import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from pymatreader import read_mat
from scipy.io.matlab import MatReadError

from ...errors import InputError
from ...options import ReadOptions
from ...parallel import Run
from ..arrays.reading import read_arrays
from ..arrays.roles import by_short_name
from ..files import File
from ..parts import Part


def read(file: File, options: ReadOptions, run: Run) -> Iterator[Part]:
    with file.local_path() as path, warnings.catch_warnings(action="ignore"):
        try:
            variables = read_mat(path)
        except (MatReadError, TypeError) as error:
            raise ValueError(error) from error
    arrays = dict(_arrays("", variables))
    if not any(array.dtype.kind in "fiub" for array in arrays.values()):
        raise InputError(
            f"{file.name}: has no array of real numbers; only MATLAB reads its own tables and "
            "objects, so save them with writetable"
        )
    return read_arrays(file.name, by_short_name(arrays, options.signal), options, map)


def _arrays(prefix: str, struct: Mapping[str, Any]) -> Iterator[tuple[str, np.ndarray]]:
    for name, value in struct.items():
        if name.startswith(("_", "#", "None")):
            continue
        if isinstance(value, Mapping):
            yield from _arrays(f"{prefix}{name}/", value)
        elif (array := _as_array(value)) is not None and array.size > 1:
            yield prefix + name, array


def _as_array(value: Any) -> np.ndarray | None:
    """The value as an array, or None. Cell arrays hold a string or a series in each cell."""
    if not isinstance(value, list):
        return np.asarray(value)
    if all(isinstance(cell, str) or not np.size(cell) for cell in value):
        return np.array([cell if isinstance(cell, str) else "" for cell in value], object)
    if not all(isinstance(cell, np.ndarray | np.number | int | float) for cell in value):
        return None
    cells = [np.asarray(cell) for cell in value]
    if any(cell.dtype.kind not in "fiub" for cell in cells):
        return None
    if len({cell.shape for cell in cells}) == 1:
        return np.stack(cells)
    # Series of unequal length, whose time is the axis on which they differ.
    is_time_first = len({cell.shape[1:] for cell in cells}) == 1
    cells = [np.atleast_1d(cell.T if is_time_first else cell) for cell in cells]
    if len({cell.shape[:-1] for cell in cells}) > 1:
        return None
    longest = max(cell.shape[-1] for cell in cells)
    padded = np.full((len(cells), *cells[0].shape[:-1], longest), np.nan)
    for row, cell in zip(padded, cells, strict=True):
        row[..., : cell.shape[-1]] = cell
    return padded
