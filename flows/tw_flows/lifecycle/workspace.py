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
"""Near the start of every report. Any other page is the user's."""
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
        """Point to this release. Another that was current remains, as the previous one."""
        pointer = Pointer.read(self.folder)
        if pointer is None or pointer.current != self.release:
            Pointer(self.release, pointer.current if pointer else None).write(self.folder)

    def erase_removed(self) -> None:
        """From every aligned store, also those of earlier models, which no run aligns."""
        if Snapshot.find(open_folder(self.series), "series") is not None:
            follow_removals(SeriesStore(self.series))

    def keep_earlier(self, count: int | None) -> None:
        """Delete all but the `count` releases that were current last, before the one that is."""
        pointer, folder = Pointer.read(self.folder), open_folder(self.folder)
        if count is None or pointer is None:
            return
        tags = {found[1] for name in folder.names() if (found := _GENERATION.fullmatch(name))}
        releases = {Release(f"model{tag}", f"aligned{tag}.zarr") for tag in tags}

        def age(release: Release) -> tuple[bool, int, str]:
            # A store stops growing when its model is replaced.
            store = Snapshot.find(open_folder(f"{folder}/{release.aligned}"), "aligned")
            return release != pointer.previous, -len(store or ()), release.model

        for release in sorted(releases - {pointer.current}, key=age)[count:]:
            # The store's root goes first, so that a kill leaves none that seems whole.
            for key in (f"{release.aligned}/{ROOT}", release.model, release.aligned):
                folder.remove(key)

    def report_is_stale(self) -> bool:
        """Judged by the files, so that a run that died before its report is made up for."""
        fs, root = reach(self.folder)
        sources = (f"{self.release.aligned}/zarr.json", POINTER_FILE)
        try:
            written = fs.modified(f"{root}/{REPORT}")
        except FileNotFoundError:
            return True
        return any(fs.modified(f"{root}/{source}") >= written for source in sources)


@contextmanager
def occupy(folder: str) -> Iterator[Workspace]:
    """The current release, once no other run is using the folder."""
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
