"""Atomic replacement of a single file: readers see the old or the new one, never a part."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO
from uuid import uuid4

import fsspec
from fsspec.implementations.local import LocalFileSystem

from .errors import InputError
from .store.folder import reach


@contextmanager
def replacing(location: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """Yield a temporary file that replaces `location` when the block ends without an error."""
    fs, path = reach(location)
    draft = f"{path}.{uuid4().hex}.draft"
    if fs.isdir(path):
        raise InputError(f"{location} is a folder: name a file")
    try:
        with fsspec.open(fs.unstrip_protocol(draft), "wb", expand=False) as file:
            yield file
        # On other file systems `mv` copies anyway, and treats brackets in a name as a glob.
        (fs.mv if isinstance(fs, LocalFileSystem) else fs.cp_file)(draft, path)
    finally:
        with suppress(FileNotFoundError):
            fs.rm_file(draft)


def is_draft(name: str) -> bool:
    """Whether this is the name of a temporary file of `replacing`, as a killed process leaves."""
    return re.search(r"\.[0-9a-f]{32}\.draft$", name) is not None
