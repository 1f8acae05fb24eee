"""The folder that a pipeline writes to."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import fsspec

from tw_storage.errors import StoreBusyError
from tw_storage.pointer import FILE_NAME, Pointer, Release
from tw_storage.store.transaction import transaction

from .progress import progress_bar

FIRST = Release(model="model", aligned="aligned.zarr")


@dataclass(frozen=True)
class Workspace:
    """The locations in the folder, for one model and the store that it aligned."""

    folder: str
    release: Release

    @property
    def series(self) -> str:
        return f"{self.folder}/series.zarr"

    @property
    def model(self) -> str:
        return f"{self.folder}/{self.release.model}"

    @property
    def aligned(self) -> str:
        return f"{self.folder}/{self.release.aligned}"

    @property
    def report(self) -> str:
        return f"{self.folder}/report.html"

    def make_current(self) -> None:
        """Point to this release. Another that was current remains, as the previous one."""
        pointer = Pointer.read(self.folder)
        if pointer is None or pointer.current != self.release:
            Pointer(self.release, pointer.current if pointer else None).write(self.folder)

    def report_is_stale(self) -> bool:
        """Judged by the files, so that a run that died before its report is made up for."""
        fs, root = fsspec.url_to_fs(self.folder, use_listings_cache=False)
        sources = (f"{self.release.aligned}/zarr.json", FILE_NAME)
        try:
            written = fs.modified(f"{root}/report.html")
        except FileNotFoundError:
            return True
        return any(fs.modified(f"{root}/{source}") >= written for source in sources)


@contextmanager
def occupy(folder: str) -> Iterator[Workspace]:
    """The current release, once no other run is using the folder."""
    folder = folder.rstrip("/")
    with ExitStack() as stack:
        while not _try_lock(stack, f"{folder}/.lock"):
            with progress_bar("Waiting for another run"):
                time.sleep(1)
        pointer = Pointer.read(folder)
        yield Workspace(folder, pointer.current if pointer else FIRST)


def _try_lock(stack: ExitStack, location: str) -> bool:
    try:
        stack.enter_context(transaction(location, "pipeline"))
    except StoreBusyError:
        return False
    return True
