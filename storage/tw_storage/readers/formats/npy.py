"""NumPy's .npy, read a few rows at a time from any file system."""

import io
import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import IO

import numpy as np
from numpy.lib import format as npy_format

from ...errors import InputError
from ...options import ReadOptions
from ...parallel import Run
from ..arrays.reading import read_arrays
from ..files import TINY_BYTES, File
from ..parts import Part

Opener = Callable[[], AbstractContextManager[IO[bytes]]]


def read(file: File, options: ReadOptions, run: Run) -> Iterator[Part]:
    opener: Opener = file.open
    if file.size <= TINY_BYTES:
        opener = partial(io.BytesIO, file.fs.cat_file(file.path))
    return read_arrays(file.name, {"": NpyArray.of(file.name, opener, file.size)}, options, run)


@dataclass(frozen=True)
class NpyArray:
    """Like a memory map, but it also reads URLs and leaves no pages in the process's memory."""

    open: Opener
    shape: tuple[int, ...]
    dtype: np.dtype
    fortran: bool
    offset: int

    @classmethod
    def of(cls, name: str, open: Opener, size: int) -> NpyArray:
        with open() as stream:
            old = npy_format.read_magic(stream) == (1, 0)
            header = npy_format.read_array_header_1_0 if old else npy_format.read_array_header_2_0
            shape, fortran, dtype = header(stream)
            offset = stream.tell()
        if dtype.hasobject:
            raise InputError(
                f"{name}: holds pickled objects, which could run code; "
                "save text with astype(str), and pad unequal series with NaN"
            )
        if size < offset + math.prod(shape) * dtype.itemsize:
            row = (size - offset) // (math.prod(shape[1:]) * dtype.itemsize)
            raise InputError(f"{name}, row {row}: the file is truncated; its shape is {shape}")
        return cls(open, shape, dtype, fortran, offset)

    def __getitem__(self, index: slice | tuple[slice, slice]) -> np.ndarray:
        """A range of the first axis, or `[:, range]`."""
        axis, rows = (1, index[1]) if isinstance(index, tuple) else (0, index)
        start, stop, _ = rows.indices(self.shape[axis])
        shape = self.shape[::-1] if self.fortran else self.shape
        axis = len(shape) - 1 - axis if self.fortran else axis
        values = np.empty((*shape[:axis], stop - start, *shape[axis + 1 :]), self.dtype)
        stride = math.prod(shape[axis + 1 :]) * self.dtype.itemsize
        with self.open() as stream:
            for number, run in enumerate(values.reshape(math.prod(shape[:axis]), -1)):
                stream.seek(self.offset + (number * shape[axis] + start) * stride)
                if stream.readinto(run.view(np.uint8)) < run.nbytes:  # type: ignore[attr-defined]
                    raise EOFError("the file ends early")
        return values.T if self.fortran else values
