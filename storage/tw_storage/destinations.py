"""Check that writing a result will not damage a store, a model or an existing file."""

import os
import posixpath
from collections.abc import Iterator
from contextlib import suppress

from fsspec.implementations.local import LocalFileSystem

from .errors import InputError
from .pointer import POINTER_FILE
from .store.folder import PRIVATE, Location, reach
from .store.snapshot import ROOT

_MARKERS = {ROOT: "store", PRIVATE: "store", "weights.safetensors": "model"}


def check_destination(location: Location, overwrite: bool) -> None:
    """Refuse a file that exists, unless `overwrite`, and any that is part of a store or model."""
    fs, path = reach(location)
    if isinstance(fs, LocalFileSystem):
        path = os.path.realpath(path)
    for folder in _folders_above(path):
        for marker, kind in _MARKERS.items():
            # The credentials may cover only part of a bucket, and not its parent folders.
            with suppress(PermissionError):
                if fs.exists(posixpath.join(folder, marker)):
                    raise InputError(f"{location} is inside the {kind} {folder}: write elsewhere")
    folder, name = posixpath.split(path)
    if name == POINTER_FILE and fs.exists(f"{folder}/series.zarr"):
        raise InputError(f"{location} names the current model of its folder: write elsewhere")
    if not overwrite and fs.isfile(path):
        raise InputError(
            f"{location} exists: choose another name, or give --overwrite (overwrite=True)"
        )


def _folders_above(path: str) -> Iterator[str]:
    while (parent := posixpath.dirname(path)) not in (path, ""):
        yield (path := parent)
