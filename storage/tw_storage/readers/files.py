"""An input file, on any file system."""

import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from tempfile import TemporaryDirectory
from typing import IO

from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem

from ..store.folder import public_location

TINY_BYTES = 1 << 16
"""Opening a file of this size costs more than reading it."""


@dataclass(frozen=True)
class File:
    """One input. A WFDB record or a Zarr folder counts as one, with several members."""

    fs: AbstractFileSystem
    path: str
    format: str
    name: str
    """The end of the path, long enough to be unique. Ids and messages use it."""
    size: int
    modified: float
    version: str
    """Changes whenever a member is written."""
    members: tuple[str, ...]
    is_named: bool = False
    """Whether the user named this file itself, rather than a folder or glob that contains it."""

    @property
    def is_local(self) -> bool:
        return isinstance(self.fs, LocalFileSystem)

    @property
    def url(self) -> str:
        return self.path if self.is_local else public_location(self.fs.unstrip_protocol(self.path))

    def open(self) -> IO[bytes]:
        return self.fs.open(self.path, compression="infer")

    @contextmanager
    def local_path(self) -> Iterator[str]:
        """A path on disk, for libraries that need one. A remote file is copied temporarily."""
        if self.is_local:
            yield self.path
            return
        with TemporaryDirectory() as folder:
            self.fs.get_file(self.path, copy := f"{folder}/{posixpath.basename(self.path)}")
            yield copy
