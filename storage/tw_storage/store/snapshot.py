"""One state of a store, as its root `zarr.json` describes it."""

import json
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any, Self

import numpy as np

from ..errors import StoreError
from .array import Array
from .folder import PRIVATE, Folder

FORMAT_VERSIONS = {"series": 1, "aligned": 2}
"""The format version of new stores, by kind. An existing store keeps its own version."""
ROOT = "zarr.json"
REMOVED = f"{PRIVATE}/removed"
"""The log of removed rows. They stay, blank, so that every other series keeps its row."""

FORMAT_PREFIX = "resnet-tw "
"""A store's `format` attribute is this prefix followed by its kind."""
RUN_LOCK = ".lock"
"""The subfolder of a pipeline's folder that holds the lock for its runs."""
_MADE_BY = {"series": "ingest", "aligned": "align"}


@dataclass
class Snapshot:
    folder: Folder
    kind: str
    """Either series or aligned."""
    generation: int = 0
    """The number of commits up to this state."""
    attrs: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, Array] = field(default_factory=dict)

    def __getitem__(self, name: str) -> Array:
        return self.arrays[name]

    def __len__(self) -> int:
        return len(self["length"]) if "length" in self.arrays else 0

    def removals(self) -> np.ndarray:
        """The removed rows, in order of removal. An aligned store may list rows not yet aligned."""
        return self[REMOVED].read() if REMOVED in self.arrays else np.arange(0)

    def removed_rows(self) -> np.ndarray:
        rows = self.removals()
        return np.sort(rows[rows < len(self)])

    @property
    def n_series(self) -> int:
        return len(self) - len(self.removed_rows())

    @property
    def format_version(self) -> int:
        return self.attrs.get("format_version", FORMAT_VERSIONS[self.kind])

    @property
    def variables(self) -> dict[str, Array]:
        """The arrays that a user sees."""
        return {name: array for name, array in self.arrays.items() if "/" not in name}

    @classmethod
    def open(cls, folder: Folder, kind: str | None = None) -> Self:
        if (snapshot := cls.find(folder, kind)) is not None:
            return snapshot
        # `RUN_LOCK` marks the folder of a pipeline that has not aligned anything yet.
        if folder.names() & {PRIVATE, RUN_LOCK}:
            raise StoreError(f"{folder} is unfinished: run the command that writes it again")
        advice = f": make one with `resnet-tw {_MADE_BY[kind]}`" if kind else ""
        raise StoreError(f"there is no {kind or 'resnet-tw'} store at {folder}{advice}")

    @classmethod
    def find(cls, folder: Folder, kind: str | None = None) -> Self | None:
        """The last committed state, if there is one."""
        if (text := folder.read(ROOT)) is None:
            return None
        try:
            snapshot = cls.from_document(folder, json.loads(text))
        except StoreError:
            raise
        except AttributeError, LookupError, TypeError, ValueError:
            raise StoreError(f"{folder} is not a resnet-tw store, or {ROOT} is damaged") from None
        if kind not in (None, snapshot.kind):
            raise StoreError(f"{folder} holds the {snapshot.kind} store, not the {kind} store")
        return snapshot

    @classmethod
    def from_document(cls, folder: Folder, root: dict[str, Any]) -> Self:
        attrs = dict(root["attributes"])
        if not str(attrs.get("format")).startswith(FORMAT_PREFIX):
            raise StoreError(f"{folder} is a Zarr store that resnet-tw did not write")
        kind = attrs["format"].removeprefix(FORMAT_PREFIX)
        if attrs["format_version"] > FORMAT_VERSIONS[kind]:
            raise StoreError(
                f"{folder} has format version {attrs['format_version']}, and this resnet-tw "
                f"reads up to version {FORMAT_VERSIONS[kind]}: upgrade it"
            )
        nodes = dict(root["consolidated_metadata"]["metadata"])
        private = nodes.pop(PRIVATE)["attributes"]
        if any(".." in name.split("/") or name.startswith("/") for name in nodes):
            raise StoreError(f"{folder} names an array outside itself")
        arrays = {
            name: Array.from_metadata(folder, name, node, private["tiles"].get(name, {}))
            for name, node in nodes.items()
        }
        return cls(folder, kind, private["generation"], attrs, arrays)

    def document(self) -> dict[str, Any]:
        nodes = {name: array.metadata() for name, array in self.arrays.items()}
        if "unit" in self.arrays and self["unit"].dims == ("channel",):
            # This makes it a coordinate for xarray.
            nodes["unit"]["attributes"] = {"coordinates": "unit"}
        tiles = {name: dict(array.tiles) for name, array in self.arrays.items() if array.tiles}
        nodes[PRIVATE] = _group({"generation": self.generation, "tiles": tiles})
        stamp = {
            "format": FORMAT_PREFIX + self.kind,
            "format_version": self.format_version,
            "package_version": version("resnet-tw"),
        }
        inline = {"kind": "inline", "must_understand": False, "metadata": nodes}
        return _group(self.attrs | stamp) | {"consolidated_metadata": inline}


def _group(attributes: dict[str, Any]) -> dict[str, Any]:
    return {"zarr_format": 3, "node_type": "group", "attributes": attributes}
