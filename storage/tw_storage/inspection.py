"""What a store holds, and whether all of it is still there."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

from .aligned.reader import moved_along
from .pointer import current_store
from .store.array import Array, ShardError
from .store.fence import read_journal
from .store.folder import Location, open_folder
from .store.snapshot import Snapshot

_PROVENANCE = ("series_store", "model", "model_fingerprint", "config", "package_version")


def describe(path: Location) -> dict[str, Any]:
    """Facts for people about either kind of store."""
    snapshot = Snapshot.open(open_folder(current_store(path)))
    variables = snapshot.variables
    signal = variables["signal" if snapshot.kind == "series" else "aligned"]
    facts = {
        "kind": f"{snapshot.kind} store",
        "series": snapshot.n_series,
        "removed rows": len(snapshot) - snapshot.n_series or None,
        "channels": variables["channel"].read().tolist(),
        "length": signal.shape[-1],
        "type": signal.dtype.name,
        "format_version": snapshot.attrs["format_version"],
        "columns": [name for name, array in variables.items() if array.dims == ("series",)],
    }
    if snapshot.kind == "aligned":
        sizes = zip(variables["group"].read(), variables["n_series"].read(), strict=True)
        facts["groups"] = [f"{group} ({size:,})" for group, size in sizes]
        facts["marks"] = snapshot.attrs.get("marks") or None
        facts["trained to tell the labels apart"] = snapshot.attrs.get("classify") or None
        snapshot.attrs |= moved_along(snapshot)
    series = snapshot.attrs.get("series_store", snapshot.folder.location)
    with suppress(OSError):  # An aligned store may be all that its reader has access to.
        bad = read_journal(open_folder(series)).get("set_aside", {})
        facts["set aside"] = {url: entry["cause"] for url, entry in bad.items()} or None
    facts = {name: value for name, value in facts.items() if value is not None}
    return facts | {name: snapshot.attrs[name] for name in _PROVENANCE if name in snapshot.attrs}


def verify(path: Location) -> list[str]:
    """Read every file of the store. Returns one line for each that is missing or damaged."""
    folder = open_folder(current_store(path))
    snapshot = Snapshot.open(folder)
    faults: list[str] = []
    with ThreadPoolExecutor(4) as pool:
        for array in snapshot.arrays.values():
            faults += filter(None, pool.map(partial(_fault, array), array.files()))
    # Commits made meanwhile may have replaced averages that this state names.
    if faults and Snapshot.open(folder).generation != snapshot.generation:
        return verify(path)
    return faults


def _fault(array: Array, file: tuple[int, int]) -> str | None:
    try:
        array.chunks(*file, range(array.slots))
    except ShardError as error:
        return error.fault
    return None
