"""The folder that a pipeline writes to."""

import re
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from tw_storage import SeriesStore
from tw_storage.toolkit.base import (
    POINTER_FILE,
    ROOT,
    RUN_LOCK,
    Pointer,
    Release,
    Snapshot,
    StoreBusyError,
    open_folder,
    reach,
    transaction,
)
from tw_storage.toolkit.stores import follow_removals

from ..display.progress import progress_bar

FIRST = Release(model="model", aligned="aligned.zarr")
SERIES, REPORT = "series.zarr", "report.html"
REPORT_SIGNATURE = b'<meta name="generator" content="resnet-tw">'
"""A tag near the start of every report. A page without it is the user's, and is left alone."""
_GENERATION = re.compile(r"aligned(|-[0-9a-f]{8})\.zarr")


@dataclass(frozen=True)
class Workspace:
    """The locations in the folder, for one model and the store that it aligned."""

    folder: str
    release: Release

    @property
    def series(self) -> str:
        return f"{self.folder}/{SERIES}"

    @property
    def model(self) -> str:
        return f"{self.folder}/{self.release.model}"

    @property
    def aligned(self) -> str:
        return f"{self.folder}/{self.release.aligned}"

    @property
    def report(self) -> str:
        return f"{self.folder}/{REPORT}"

    def make_current(self) -> None:
        """Make this release the current one. The one that it replaces is kept as the previous."""
        pointer = Pointer.read(self.folder)
        if pointer is None or pointer.current != self.release:
            Pointer(self.release, pointer.current if pointer else None).write(self.folder)

    def erase_removed(self) -> None:
        """Erase removed series from every aligned store, including those of earlier models."""
        if Snapshot.find(open_folder(self.series), "series") is not None:
            follow_removals(SeriesStore(self.series))

    def keep_earlier(self, count: int | None) -> None:
        """Delete old releases, keeping the current one and the `count` most recent before it."""
        pointer, folder = Pointer.read(self.folder), open_folder(self.folder)
        if count is None or pointer is None:
            return
        tags = {found[1] for name in folder.names() if (found := _GENERATION.fullmatch(name))}
        releases = {Release(f"model{tag}", f"aligned{tag}.zarr") for tag in tags}

        def age(release: Release) -> tuple[bool, int, str]:
            # A store stops growing when its model is replaced, so a smaller one is older.
            store = Snapshot.find(open_folder(f"{folder}/{release.aligned}"), "aligned")
            return release != pointer.previous, -len(store or ()), release.model

        for release in sorted(releases - {pointer.current}, key=age)[count:]:
            # Delete the store's root first, so that a crash cannot leave a store that seems whole.
            for key in (f"{release.aligned}/{ROOT}", release.model, release.aligned):
                folder.remove(key)

    def report_is_stale(self) -> bool:
        """Whether the report is missing or older than the results, as after a crashed run."""
        fs, root = reach(self.folder)
        sources = (f"{self.release.aligned}/zarr.json", POINTER_FILE)
        try:
            written = fs.modified(f"{root}/{REPORT}")
        except FileNotFoundError:
            return True
        return any(fs.modified(f"{root}/{source}") >= written for source in sources)


@contextmanager
def occupy(folder: str) -> Iterator[Workspace]:
    """Lock the folder, waiting for any other run, and yield its current release."""
    folder = folder.rstrip("/")
    with ExitStack() as stack:
        while not _try_lock(stack, f"{folder}/{RUN_LOCK}"):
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
