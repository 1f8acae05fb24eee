"""A store's files, on local disk or in a bucket, with compare-and-swap as the only write."""

import os
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO
from uuid import uuid4

import fsspec
from fsspec.implementations.local import LocalFileSystem

from ..errors import InputError, StoreBusyError, StoreError

Location = str | os.PathLike[str]

PRIVATE = "_resnet_tw"
"""The folder, within a store, for everything that is not a variable."""

_PARTS_IN_A_WRITE = 1024
_AZURE = ("abfs://", "abfss://", "az://")
_QUERY = r"\?[^/]*=.*"


def public_location(location: Location) -> str:
    """An absolute path, or a URL without credentials: safe to send to workers and to record."""
    text = os.fspath(location)
    if "://" in text and not text.startswith("file://"):
        # In an Azure URL the part before the @ is the container, not a credential.
        secrets = _QUERY if text.startswith(_AZURE) else rf"(?<=://)[^/]*@|{_QUERY}"
        return re.sub(secrets, "", text).rstrip("/")
    return fsspec.url_to_fs(text)[1]


def reach(location: Location) -> tuple[fsspec.AbstractFileSystem, str]:
    """The fsspec file system and path. Listings are not cached, as other processes write too."""
    try:
        return fsspec.url_to_fs(os.fspath(location), use_listings_cache=False)
    except ValueError as error:
        raise InputError(f"{public_location(location)}: {error}") from None


def open_folder(location: Location) -> Folder:
    fs, root = reach(location)
    kind = LocalFolder if isinstance(fs, LocalFileSystem) else RemoteFolder
    return kind(fs, root, public_location(location))


class Folder(ABC):
    def __init__(self, fs: fsspec.AbstractFileSystem, root: str, location: str) -> None:
        self.fs, self.root, self.location = fs, root, location

    def __reduce__(self) -> tuple[object, ...]:
        # Pickle only the location, so that each worker uses its own credentials.
        return open_folder, (self.location,)

    def __str__(self) -> str:
        return self.location

    def names(self) -> set[str]:
        try:
            paths = self.fs.ls(self.root, detail=False)
        except FileNotFoundError, NotADirectoryError:
            return set()
        return {path.removeprefix(f"{self.root}/") for path in paths} - {""}

    def has(self, key: str) -> bool:
        """Whether the file exists. It needs no listing, which a web server may not give."""
        return self.fs.exists(f"{self.root}/{key}")

    def keys(self) -> set[str]:
        """Every file, at any depth."""
        return {path.removeprefix(f"{self.root}/") for path in self.fs.find(self.root)}

    def remove(self, key: str) -> None:
        """Delete a file, or a folder and its contents."""
        # `fs.rm` would treat brackets in a name as a glob.
        for path in self.fs.find(f"{self.root}/{key}"):
            with suppress(FileNotFoundError):
                self.fs.rm_file(path)

    @abstractmethod
    def read(self, key: str, start: int = 0, stop: int | None = None) -> bytes | None:
        """A file, or a slice of it. None if there is no such file."""

    @abstractmethod
    def version(self, key: str) -> str | None:
        """Text that changes whenever the file does. None if there is no such file."""

    @abstractmethod
    def swap(self, key: str, parts: Sequence[bytes], version: str | None) -> bool:
        """Durably replace a file with the joined `parts`, unless it is no longer at `version`."""


class LocalFolder(Folder):
    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Keep other writers out. The kernel frees the lock of a process that dies."""
        scratch = Path(self.root, PRIVATE, "scratch")
        scratch.mkdir(parents=True, exist_ok=True)
        with scratch.with_name("writer.lock").open("a") as file:
            try:
                _lock(file, wait=False)
            except BlockingIOError:
                raise busy(self) from None
            for leftover in scratch.iterdir():
                leftover.unlink(missing_ok=True)
            yield

    def read(self, key: str, start: int = 0, stop: int | None = None) -> bytes | None:
        # fsspec's `cat_file` takes several times as long, which would dominate a small read.
        try:
            with open(f"{self.root}/{key}", "rb") as file:  # noqa: PTH123
                file.seek(start if start >= 0 else max(0, file.seek(0, os.SEEK_END) + start))
                return file.read(None if stop is None else stop - file.tell())
        except FileNotFoundError, NotADirectoryError:
            return None

    def remove(self, key: str) -> None:
        path = Path(self.root, key)
        with suppress(FileNotFoundError):
            shutil.rmtree(path) if path.is_dir() else path.unlink()

    def discard(self) -> None:
        shutil.rmtree(self.root, ignore_errors=True)

    def version(self, key: str) -> str | None:
        try:
            found = Path(self.root, key).stat()
        except FileNotFoundError:
            return None
        return f"{found.st_ino} {found.st_size} {found.st_mtime_ns}"

    def swap(self, key: str, parts: Sequence[bytes], version: str | None) -> bool:
        target, draft = Path(self.root, key), Path(self.root, PRIVATE, "scratch", uuid4().hex)
        try:
            with draft.open("wb") as file:
                # One `writev` takes half the time of a write per chunk, and releases the GIL.
                written = os.writev(file.fileno(), parts[:_PARTS_IN_A_WRITE])
                if written < sum(map(len, parts)):
                    file.write(b"".join(parts)[written:])
                file.flush()
                os.fsync(file.fileno())
            target.parent.mkdir(parents=True, exist_ok=True)
            with Path(self.root, PRIVATE, "swap.lock").open("a") as mutex:
                _lock(mutex, wait=True)
                if self.version(key) != version:
                    return False
                draft.replace(target)
            _sync(target.parent)
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(target)) from error
        finally:
            draft.unlink(missing_ok=True)
        return True


class RemoteFolder(Folder):
    """A folder on any fsspec file system. Only S3 is writable, as it has conditional writes."""

    quotes_etags = True
    """Whether to send ETags in quotes, as HTTP specifies. Ceph and DigitalOcean need them bare."""

    def __reduce__(self) -> tuple[object, ...]:
        return *super().__reduce__(), {"quotes_etags": self.quotes_etags}

    def probe(self) -> None:
        """Detect which ETag form the server takes, and refuse one that ignores write conditions."""
        key = f"{PRIVATE}/probe-{uuid4().hex}"
        try:
            self._call("put_object", key, Body=b"first")
            first = self.version(key)
            self.quotes_etags = True
            # Check the version, not the result: the response to a successful write may be lost.
            self.swap(key, [b"second"], first)
            if self.version(key) == first:
                self.quotes_etags = False
                self.swap(key, [b"second"], first)
            if self.version(key) == first or any(self.swap(key, [b"x"], v) for v in (first, None)):
                raise StoreError(
                    f"{self}: this S3 server does not honour If-Match and If-None-Match on PUT, "
                    "so two writers could damage a store; write to another server, or to disk"
                )
        finally:
            with suppress(OSError, StoreError):
                self._call("delete_object", key)

    def read(self, key: str, start: int = 0, stop: int | None = None) -> bytes | None:
        try:
            data = self.fs.cat_file(f"{self.root}/{key}", start=start or None, end=stop)
        except FileNotFoundError:
            return None
        if (start < 0 or stop) and len(data) > (stop or 0) - start:
            raise StoreError(f"{self}: its server ignores Range requests, which stores need")
        return data

    def version(self, key: str) -> str | None:
        try:
            return self._call("head_object", key)["ETag"]
        except FileNotFoundError:
            return None

    def swap(self, key: str, parts: Sequence[bytes], version: str | None) -> bool:
        version = version if self.quotes_etags else version and version.strip('"')
        condition = {"IfMatch": version} if version else {"IfNoneMatch": "*"}
        try:
            self._call("put_object", key, Body=b"".join(parts), **condition)
        except OSError as error:
            code = getattr(error.__cause__, "response", {}).get("Error", {}).get("Code")
            if code in ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey"):
                return False
            raise
        return True

    def _call(self, method: str, key: str, **arguments: object) -> dict[str, str]:
        if "s3" not in self.fs.protocol:
            raise StoreError(f"{self}: stores can be written to local disk and to S3 only")
        bucket, key, _ = self.fs.split_path(f"{self.root}/{key}")
        return self.fs.call_s3(method, Bucket=bucket, Key=key, **arguments)


def busy(folder: Folder) -> StoreBusyError:
    return StoreBusyError(f"{folder} is being written by another process: try again when that ends")


def _lock(file: IO[str], *, wait: bool) -> None:
    import fcntl  # Imported here because Windows lacks it, and can still read stores.

    fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))


def _sync(directory: Path) -> None:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
