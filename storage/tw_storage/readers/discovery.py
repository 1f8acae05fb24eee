"""Find the input files that paths, folders, globs and URLs stand for."""

import os
import posixpath
from collections.abc import Iterable, Iterator
from dataclasses import replace
from email.utils import parsedate_to_datetime
from glob import escape, has_magic
from typing import Any

from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem

from ..errors import InputError
from ..options import ReadOptions
from ..store.folder import PRIVATE, Location, public_location, reach
from .files import File
from .names import natural_key
from .registry import MODULES, WITH_MEMBERS, format_of, module_of

ZARR_MARKERS = {"zarr.json", ".zarray", ".zgroup"}
TABLE_LOGS = {"_delta_log": "Delta", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}


def find_files(
    locations: Iterable[Location], options: ReadOptions, may_be_empty: bool = False
) -> list[File]:
    """The files at these locations, in the order given and without duplicates."""
    beside = {locate(other)[1] for other in (options.events, options.labels) if other}
    files: dict[str, File] = {}
    for location in locations:
        fs, path = locate(location)
        if fs.isfile(path) or (fs.isdir(path) and _is_zarr(fs, path)):
            paths = [path]
        elif fs.isdir(path):
            paths = sorted(_without_notes(_walk(fs, path, set()), beside), key=natural_key)
        elif has_magic(path):
            paths = sorted(_glob(fs, path), key=natural_key)
        else:
            raise InputError(f"{public_location(location)}: no such file or folder")
        paths = [found for found in paths if found not in beside]
        if not paths and not may_be_empty:
            kinds = " ".join(suffix for suffix in MODULES if suffix != ".txt")
            raise InputError(f"{public_location(location)}: no input files; looked for {kinds}")
        for folder in {
            posixpath.dirname(found) for found in paths if format_of(found) == "parquet"
        }:
            _refuse_managed_table(fs, folder)
        for found in paths:
            file = inspect_file(fs, found, options.annotator)
            files.setdefault(file.url, replace(file, is_named=found == path))
    # A segment is read as part of its record, and a dataset's source as part of the dataset.
    parts = {(file.fs, member) for file in files.values() for member in file.members[1:]}
    return [file for file in files.values() if (file.fs, file.path) not in parts]


def find_file(location: Location) -> File:
    """A file that accompanies the inputs, such as their labels."""
    fs, path = locate(location)
    if not fs.isfile(path):
        raise InputError(f"{public_location(location)}: no such file")
    return inspect_file(fs, path)


def locate(location: Location) -> tuple[AbstractFileSystem, str]:
    fs, path = reach(location)
    if isinstance(fs, LocalFileSystem):
        # Only the folder is resolved: a link's own name says what kind of file it is.
        folder, name = posixpath.split(posixpath.normpath(path))
        path = posixpath.join(os.path.realpath(folder), name)
    return fs, path.rstrip("/")


def inspect_file(fs: AbstractFileSystem, path: str, annotator: str = ReadOptions.annotator) -> File:
    kind = "zarr" if fs.isdir(path) else format_of(path)
    if kind is None and fs.exists(header := f"{posixpath.splitext(path)[0]}.hea"):
        raise InputError(f"{path}: is part of a WFDB record; name its header, {header}")
    if kind is None:
        raise InputError(f"{path}: unknown kind of file; the known ones are {' '.join(MODULES)}")
    if kind == "zarr":
        members = sorted(fs.find(path))
    elif kind == "wfdb":
        stem = path[: -len(".hea")]
        members = [path, *filter(fs.exists, (f"{stem}.dat", f"{stem}.{annotator}"))]
    else:
        members = [path]
    if kind in WITH_MEMBERS:
        members = list(dict.fromkeys([*members, *filter(fs.exists, _named_by(fs, path, kind))]))
    infos = [fs.info(member) for member in members]
    size = sum(info["size"] for info in infos)
    modified = max(map(_modified, infos), default=0.0)
    tags = {info[key] for info in infos for key in ("ETag", "etag") if info.get(key)}
    version = f"{size} {max(tags) if len(tags) == 1 else modified}"
    return File(fs, path, kind, posixpath.basename(path), size, modified, version, tuple(members))


def _named_by(fs: AbstractFileSystem, path: str, kind: str) -> list[str]:
    try:
        return module_of(kind, path).members(File(fs, path, kind, path, 0, 0.0, "", (path,)))
    except ValueError, LookupError, OSError:
        return []  # It may still be being written. If not, reading it will name the fault.


def _walk(fs: AbstractFileSystem, folder: str, seen: set[str]) -> Iterator[str]:
    """Yield the inputs under a folder. Links are followed, but no folder is visited twice."""
    real = os.path.realpath(folder) if isinstance(fs, LocalFileSystem) else folder
    if real in seen:
        return
    seen.add(real)
    # Visit links last, so that a folder beside a link to it is listed under its real name.
    for entry in sorted(
        fs.ls(folder, detail=True), key=lambda e: (e.get("islink", False), e["name"])
    ):
        path = entry["name"].rstrip("/")
        # Notes and READMEs are .txt more often than data is, so such files must be named.
        if path != folder and not path.lower().endswith(".txt"):
            yield from _inputs_at(fs, path, entry, seen)


def _glob(fs: AbstractFileSystem, pattern: str) -> Iterator[str]:
    seen: set[str] = set()
    for path, entry in fs.glob(pattern, detail=True).items():
        yield from _inputs_at(fs, path, entry, seen)


def _inputs_at(
    fs: AbstractFileSystem, path: str, entry: dict[str, Any], seen: set[str]
) -> Iterator[str]:
    name = posixpath.basename(path)
    if name.startswith((".", "~$", "__MACOSX", "_temporary", "_delta_log")):
        return
    if not (entry["type"] == "directory" or (entry.get("islink") and fs.isdir(path))):
        if format_of(name):
            yield path
    elif not fs.exists(f"{path}/{PRIVATE}"):
        yield from [path] if _is_zarr(fs, path) else _walk(fs, path, seen)


def _without_notes(paths: Iterable[str], beside: set[str]) -> list[str]:
    """Drop workbooks if there are inputs of another kind, which they probably only describe."""
    found = [path for path in paths if path not in beside]
    return [path for path in found if format_of(path) != "excel"] or found


def _refuse_managed_table(fs: AbstractFileSystem, folder: str) -> None:
    """Refuse Delta, Hudi and Iceberg tables, since only their logs say which rows are deleted."""
    while "=" in posixpath.basename(folder):
        folder = posixpath.dirname(folder)
    for root in (folder, folder.removesuffix("/data")):
        for log, kind in TABLE_LOGS.items():
            if fs.glob(f"{escape(root)}/{log}"):
                raise InputError(
                    f"{root}: the files of {kind} tables also hold deleted rows; "
                    "write its current rows to plain Parquet"
                )


def _is_zarr(fs: AbstractFileSystem, folder: str) -> bool:
    return any(fs.exists(f"{folder}/{marker}") for marker in ZARR_MARKERS)


def _modified(info: dict[str, Any]) -> float:
    """The modification time in Unix seconds, under whichever key the file system uses."""
    keys = ("mtime", "LastModified", "last_modified", "Last-Modified", "created")
    moment = next(filter(None, map(info.get, keys)), 0.0)
    if isinstance(moment, str):
        moment = parsedate_to_datetime(moment)
    return moment if isinstance(moment, int | float) else moment.timestamp()
