"""The file that names a pipeline's current model and aligned store, and the pair before them."""

import json
import os
from dataclasses import asdict, dataclass
from typing import Self

from .drafts import replacing
from .errors import StoreError
from .store.folder import reach

POINTER_FILE = "current.json"


@dataclass(frozen=True)
class Release:
    """A model and the store that it aligned, by their names in the pointer's folder."""

    model: str
    aligned: str


@dataclass(frozen=True)
class Pointer:
    current: Release
    previous: Release | None = None

    @classmethod
    def read(cls, folder: str) -> Self | None:
        location = f"{folder}/{POINTER_FILE}"
        fs, path = reach(location)
        try:
            text = fs.cat_file(path)
        except FileNotFoundError, NotADirectoryError:
            return None
        try:
            return cls(**{key: Release(**pair) for key, pair in json.loads(text).items() if pair})
        except AttributeError, TypeError, ValueError:
            raise StoreError(f"{location} does not name a model and an aligned store") from None

    def write(self, folder: str) -> None:
        """Replace the file atomically, so that a reader sees either the old pair or the new one."""
        with replacing(f"{folder}/{POINTER_FILE}") as file:
            file.write(json.dumps(asdict(self), indent=2).encode())


def current_store(path: str | os.PathLike[str]) -> str:
    """Resolve a pointer file, or its folder, to the current aligned store; else return `path`."""
    location = os.fspath(path)
    folder = (
        "." if location == POINTER_FILE else location.rstrip("/").removesuffix(f"/{POINTER_FILE}")
    )
    pointer = Pointer.read(folder)
    return f"{folder}/{pointer.current.aligned}" if pointer else location
