"""Models on disk or at a URL.

A model is two files, and no store can replace two files at once. So `save_model` first writes both
as one archive, and removes it when the files are in place. While it exists, it is the model.
"""

import io
import json
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import ZipFile

import tw_model
from tw_storage import StoreError
from tw_storage.toolkit.base import Folder, Location, is_draft, open_folder, replacing

CHECKPOINTS = ".training"
"""The folder, within a model's, for an unfinished training run."""

_FILES = ("weights.safetensors", "model.json")
_PENDING = ".pending.zip"


def is_model(location: Location) -> bool:
    """Whether a model has been saved here. A killed training run leaves a folder without one."""
    folder = open_folder(location)
    return folder.has(_PENDING) or all(map(folder.has, _FILES))


def load_model(location: Location) -> tw_model.ResNetTW:
    folder = open_folder(location)
    if not is_model(location):
        raise StoreError(f"there is no model at {folder}: make one with `resnet-tw train`")
    with TemporaryDirectory() as scratch:
        for name, content in _read_files(folder).items():
            Path(scratch, name).write_bytes(content)
        try:
            return tw_model.ResNetTW.load(scratch)
        except ValueError as error:
            raise StoreError(str(error).replace(scratch, str(folder))) from error


def describe_model(location: Location) -> dict[str, Any]:
    """What a saved model says of itself, without the seconds that torch takes to load.

    Empty if the files are another program's.
    """
    with suppress(ValueError):
        described = json.loads(_read_files(open_folder(location))["model.json"])
        if isinstance(described, dict) and described.get("format") == tw_model.MODEL_FORMAT:
            return described
    return {}


def _read_files(folder: Folder) -> dict[str, bytes]:
    if pending := folder.read(_PENDING):
        return {name: ZipFile(io.BytesIO(pending)).read(name) for name in _FILES}
    return {name: folder.read(name) or b"" for name in _FILES}


def save_model(model: tw_model.ResNetTW, location: Location) -> None:
    """Write `model` to a new or empty folder, or replace the model that is there."""
    replaceable_model(location)
    with TemporaryDirectory() as scratch:
        model.save(scratch)
        files = {name: Path(scratch, name).read_bytes() for name in _FILES}
    with ZipFile(archive := io.BytesIO(), "w") as zipped:
        for name, content in files.items():
            zipped.writestr(name, content)

    folder = open_folder(location)
    for name, content in {_PENDING: archive.getvalue(), **files}.items():
        with replacing(f"{folder}/{name}") as file:
            file.write(content)
    folder.remove(_PENDING)


def replaceable_model(location: Location) -> tw_model.ResNetTW | None:
    """The model that is there, if any. A location that holds anything else is refused."""
    if is_model(location):
        return load_model(location)  # Other programs use the same file names.
    folder = open_folder(location)
    if not all(map(is_draft, folder.names() - {CHECKPOINTS, ".DS_Store"})):
        raise StoreError(f"{folder} exists and is not a model: choose a new or empty folder")
    return None
