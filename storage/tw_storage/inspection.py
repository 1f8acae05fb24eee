"""Describe a store's contents, and check its files for loss or corruption."""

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
    """Summarise a series store or an aligned store, without reading its series.

    Args:
        path: The store's path or URL, or a pipeline's `current.json` or its folder.

    Returns:
        Facts for display, such as `kind`, `series` (their number), `channels`, `length` and
        `columns`. An aligned store also has `groups` and its provenance. Entries that do not apply
        are left out.

    Examples:
        >>> import tw_storage as tw
        >>> facts = tw.describe("results/aligned.zarr")
        >>> facts["kind"], facts["series"], facts["groups"]
        ('aligned store', 120, ['control (60)', 'long QT (60)'])
    """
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
    with suppress(OSError):  # The user may have no access to the series store.
        bad = read_journal(open_folder(series)).get("set_aside", {})
        facts["set aside"] = {url: entry["cause"] for url, entry in bad.items()} or None
    facts = {name: value for name, value in facts.items() if value is not None}
    return facts | {name: snapshot.attrs[name] for name in _PROVENANCE if name in snapshot.attrs}


def verify(path: Location) -> list[str]:
    """Read every shard of a store and check its checksums.

    Args:
        path: The store's path or URL, or a pipeline's `current.json` or its folder.

    Returns:
        One message for each file that is missing or damaged; an empty list if the store is intact.

    Examples:
        >>> import tw_storage as tw
        >>> tw.verify("results/series.zarr")
        []
    """
    folder = open_folder(current_store(path))
    snapshot = Snapshot.open(folder)
    faults: list[str] = []
    with ThreadPoolExecutor(4) as pool:
        for array in snapshot.arrays.values():
            faults += filter(None, pool.map(partial(_fault, array), array.files()))
    # Concurrent commits may have overwritten this snapshot's averages, which is not damage.
    if faults and Snapshot.open(folder).generation != snapshot.generation:
        return verify(path)
    return faults


def _fault(array: Array, file: tuple[int, int]) -> str | None:
    try:
        array.chunks(*file, range(array.slots))
    except ShardError as error:
        return error.fault
    return None
