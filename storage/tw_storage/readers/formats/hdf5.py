"""HDF5 files. A dataset in a group is named by its path, unless its own name is unique."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import h5py
import numpy as np

from ...options import ReadOptions
from ...parallel import Run
from ..arrays.reading import read_arrays
from ..files import File
from ..parts import Part


@dataclass(frozen=True)
class Dataset:
    """Opens the file for each read, so that any worker can do one."""

    file: File
    path: str
    shape: tuple[int, ...]
    dtype: np.dtype
    chunks: tuple[int, ...] | None

    def __getitem__(self, index: Any) -> np.ndarray:
        with self.file.open() as stream, h5py.File(stream) as root:
            return root[self.path][index]


def read(file: File, options: ReadOptions, run: Run) -> Iterator[Part]:
    datasets: list[Dataset] = []

    def collect(path: str, node: object) -> None:
        if isinstance(node, h5py.Dataset):
            datasets.append(Dataset(file, path, node.shape or (), node.dtype, node.chunks))

    with file.open() as stream, h5py.File(stream) as root:
        is_netcdf = "_NCProperties" in root.attrs
        root.visititems(collect)
    if is_netcdf:
        from . import netcdf

        return netcdf.read(file, options, run)
    short = {dataset.path: dataset.path.rpartition("/")[2] for dataset in datasets}
    count = Counter(short.values())
    arrays = {
        d.path if count[short[d.path]] > 1 or d.path in options.signal else short[d.path]: d
        for d in datasets
    }
    return read_arrays(file.name, arrays, options, run)
