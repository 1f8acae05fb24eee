"""HDF5 files, also with datasets that lie in other files."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import h5py
import numpy as np

from ...errors import InputError
from ...options import ReadOptions
from ...parallel import Run
from ..arrays.packing import PACKING
from ..arrays.reading import read_arrays
from ..arrays.roles import by_short_name
from ..files import File
from ..parts import Part

ATTRIBUTES = {*PACKING, "_Unsigned", "units", "unit"}


@dataclass(frozen=True)
class Dataset:
    """An HDF5 dataset that reopens its file for each read, so that any worker can read it."""

    file: File
    path: str
    shape: tuple[int, ...]
    dtype: np.dtype
    chunks: tuple[int, ...] | None
    attrs: Mapping[str, Any]

    def __getitem__(self, index: Any) -> np.ndarray:
        with _open(self.file) as root:
            node = root[self.path]
            values = node[index]
            if node.is_virtual and not (mapped := _mapped(node, index)).all():
                return np.ma.masked_array(values, ~mapped)
            return values


def read(file: File, options: ReadOptions, run: Run) -> Iterator[Part]:
    with _open(file) as root:
        is_netcdf = "_NCProperties" in root.attrs
        datasets = {}
        for path, node in _datasets(file, root):
            _check_sources(file, path, node)
            attrs = {name: node.attrs[name] for name in ATTRIBUTES if name in node.attrs}
            datasets[path] = Dataset(file, path, node.shape or (), node.dtype, node.chunks, attrs)
    if is_netcdf:
        from . import netcdf

        return netcdf.read(file, options, run)
    return read_arrays(file.name, by_short_name(datasets, options.signal), options, run)


def members(file: File) -> list[str]:
    """The other files that hold this file's linked and virtual datasets."""
    if not file.is_local:
        return []
    with _open(file) as root:
        return [
            os.path.realpath(path)
            for _, node in _datasets(file, root)
            for path in (node.file.filename, *(source for source, _ in _sources(node)))
            if os.path.realpath(path) != os.path.realpath(file.path)
        ]


@contextmanager
def _open(file: File) -> Iterator[h5py.File]:
    """Open a local file by its path, since only then can HDF5 find the files that it links to."""
    with file.open() as stream, h5py.File(file.path if file.is_local else stream) as root:
        yield root


def _datasets(file: File, root: h5py.File) -> Iterator[tuple[str, h5py.Dataset]]:
    paths: list[str] = []
    root.visit(paths.append)
    links: list[str] = []
    root.visititems_links(
        lambda path, link: links.append(path) if isinstance(link, h5py.ExternalLink) else None
    )
    for path in links:
        if not file.is_local or path not in root or (node := root.get(path)) is None:
            raise InputError(f"{file.name}: {path} links to a file that is not beside it on disk")
        paths.append(path)
        if isinstance(node, h5py.Group):
            node.visit(lambda name, path=path: paths.append(f"{path}/{name}"))
    return ((path, root[path]) for path in paths if isinstance(root[path], h5py.Dataset))


def _sources(node: h5py.Dataset) -> list[tuple[str, str]]:
    """The file and the name of each part of a virtual dataset."""
    own = node.file.filename
    return [
        (own if name == "." else os.path.join(os.path.dirname(own), name), source.dset_name)  # noqa: PTH118, PTH120
        for source in (node.virtual_sources() if node.is_virtual else ())
        for name in [source.file_name]
    ]


def _check_sources(file: File, path: str, node: h5py.Dataset) -> None:
    """Refuse a virtual dataset with a missing source, which HDF5 would read as zeros."""
    for source, name in dict.fromkeys(_sources(node)):
        if source == node.file.filename:
            is_there = name in node.file
        elif is_there := file.is_local and h5py.is_hdf5(source):
            with h5py.File(source) as other:
                is_there = name in other
        if not is_there:
            raise InputError(
                f"{file.name}: {path} is a virtual dataset, and its part {name} in "
                f"{source.rpartition('/')[2]} is not on this disk"
            )


def _mapped(node: h5py.Dataset, index: Any) -> np.ndarray:
    """Which of the indexed values of a virtual dataset have a source."""
    slices = (*(index if isinstance(index, tuple) else [index]), *[slice(None)] * node.ndim)
    places = [np.arange(size)[part] for size, part in zip(node.shape, slices, strict=False)]
    mapped = np.zeros([len(place) for place in places], bool)
    for space in (source.vspace for source in node.virtual_sources()):
        if space.get_select_type() != h5py.h5s.SEL_HYPERSLABS or not space.is_regular_hyperslab():
            return np.ones_like(mapped)
        inside = [
            (at >= start) & ((at - start) // stride < count) & ((at - start) % stride < block)
            for at, start, stride, count, block in _slabs(places, space)
        ]
        mapped[np.ix_(*inside)] = True
    return mapped


def _slabs(places: list[np.ndarray], space: h5py.h5s.SpaceID) -> Iterator[tuple[Any, ...]]:
    """Each axis's indices and hyperslab, with the stride raised to at least the block size."""
    for at, start, stride, count, block in zip(places, *space.get_regular_hyperslab(), strict=True):
        block = min(block, len(at) and at[-1] + 1)
        yield at, start, max(stride, block), count, block
