"""A store's files, on local disk or in a bucket, with compare-and-swap as the only write."""

import fcntl
import os
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

import fsspec
from fsspec.implementations.local import LocalFileSystem

from ..errors import StoreBusyError, StoreError

Location = str | os.PathLike[str]

PRIVATE = "_resnet_tw"
"""The folder, within a store, for everything that is not a variable."""


def public_location(location: Location) -> str:
    """An absolute path, or a URL without credentials: fit for workers and for provenance."""
    text = os.fspath(location)
    if "://" in text and not text.startswith("file://"):
        return re.sub(r"(?<=://)[^/]*@|\?[^/]*=.*", "", text).rstrip("/")
    return fsspec.url_to_fs(text)[1]


def open_folder(location: Location) -> "Folder":
    fs, root = fsspec.url_to_fs(os.fspath(location), use_listings_cache=False)
    kind = LocalFolder if isinstance(fs, LocalFileSystem) else RemoteFolder
    return kind(fs, root, public_location(location))


class Folder(ABC):
    def __init__(self, fs: fsspec.AbstractFileSystem, root: str, location: str) -> None:
        self.fs, self.root, self.location = fs, root, location

    def __reduce__(self) -> tuple[object, ...]:
        # Each worker brings its own credentials.
        return open_folder, (self.location,)

    def __str__(self) -> str:
        return self.location

    def names(self) -> set[str]:
        try:
            paths = self.fs.ls(self.root, detail=False)
        except (FileNotFoundError, NotADirectoryError):
            return set()
        return {path.removeprefix(f"{self.root}/") for path in paths} - {""}

    def keys(self) -> set[str]:
        """Every file, at any depth."""
        return {path.removeprefix(f"{self.root}/") for path in self.fs.find(self.root)}

    def remove(self, key: str) -> None:
        """A file, or a folder with all that it holds."""
        # `rm` would take a name with brackets for a glob.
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
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise busy(self) from None
            for leftover in scratch.iterdir():
                leftover.unlink(missing_ok=True)
            yield

    def read(self, key: str, start: int = 0, stop: int | None = None) -> bytes | None:
        # fsspec's own takes several times as long, which is most of the cost of a small read.
        try:
            with open(f"{self.root}/{key}", "rb") as file:  # noqa: PTH123
                file.seek(start if start >= 0 else max(0, file.seek(0, os.SEEK_END) + start))
                return file.read(None if stop is None else stop - file.tell())
        except (FileNotFoundError, NotADirectoryError):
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
                file.writelines(parts)
                file.flush()
                os.fsync(file.fileno())
            target.parent.mkdir(parents=True, exist_ok=True)
            with Path(self.root, PRIVATE, "swap.lock").open("a") as mutex:
                fcntl.flock(mutex, fcntl.LOCK_EX)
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
    """Any file system that fsspec knows can be read. Only S3 has the conditional writes."""

    def read(self, key: str, start: int = 0, stop: int | None = None) -> bytes | None:
        try:
            return self.fs.cat_file(f"{self.root}/{key}", start=start, end=stop)
        except FileNotFoundError:
            return None

    def version(self, key: str) -> str | None:
        try:
            return self._call("head_object", key)["ETag"]
        except FileNotFoundError:
            return None

    def swap(self, key: str, parts: Sequence[bytes], version: str | None) -> bool:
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


def _sync(directory: Path) -> None:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
