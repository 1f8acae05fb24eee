"""Locations, locks, safe writes and ordered maps."""

from ..batch import Progress
from ..destinations import check_destination
from ..drafts import is_draft, replacing
from ..errors import StoreBusyError, listed
from ..parallel import Run, ordered_results
from ..pointer import POINTER_FILE, Pointer, Release, current_store
from ..store.fence import JOURNAL, Fence
from ..store.folder import Folder, LocalFolder, Location, open_folder, public_location, reach
from ..store.snapshot import ROOT, RUN_LOCK, Snapshot
from ..store.transaction import transaction

__all__ = [
    "JOURNAL",
    "POINTER_FILE",
    "ROOT",
    "RUN_LOCK",
    "Fence",
    "Folder",
    "LocalFolder",
    "Location",
    "Pointer",
    "Progress",
    "Release",
    "Run",
    "Snapshot",
    "StoreBusyError",
    "check_destination",
    "current_store",
    "is_draft",
    "listed",
    "open_folder",
    "ordered_results",
    "public_location",
    "reach",
    "replacing",
    "transaction",
]
