"""Models at any location that fsspec reaches.

A model is two files, and no store can replace two files at once. So `save_model` first writes both
as one archive, and removes it when the files are in place. While it exists, it is the model.
"""

import io
import os
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile

import fsspec

import tw_model
from tw_storage.errors import StoreError

Location = str | os.PathLike[str]

CHECKPOINTS = ".training"
"""The folder, within a model's, for an unfinished training run."""

_FILES = ("weights.safetensors", "model.json")
_PENDING = ".pending.zip"
_DRAFT = ".draft"


def is_model(location: Location) -> bool:
    """Whether a model has been saved here. A killed training run leaves a folder without one."""
    fs, root = _open(location)
    return fs.exists(f"{root}/{_PENDING}") or all(fs.exists(f"{root}/{name}") for name in _FILES)


def load_model(location: Location) -> "tw_model.ResNetTW":
    if not is_model(location):
        raise StoreError(f"{location} is not a model: make one with `resnet-tw train`")
    fs, root = _open(location)
    with TemporaryDirectory() as scratch:
        try:
            ZipFile(io.BytesIO(fs.cat_file(f"{root}/{_PENDING}"))).extractall(scratch, _FILES)
        except FileNotFoundError:
            for name in _FILES:
                Path(scratch, name).write_bytes(fs.cat_file(f"{root}/{name}"))
        try:
            return tw_model.ResNetTW.load(scratch)
        except ValueError as error:
            raise StoreError(str(error).replace(scratch, os.fspath(location))) from error


def save_model(model: "tw_model.ResNetTW", location: Location) -> None:
    """Write `model` to a new or empty folder, or replace the model that is there."""
    check_replaceable(location)
    with TemporaryDirectory() as scratch:
        model.save(scratch)
        files = {name: Path(scratch, name).read_bytes() for name in _FILES}
    with ZipFile(archive := io.BytesIO(), "w") as zipped:
        for name, content in files.items():
            zipped.writestr(name, content)

    fs, root = _open(location)
    fs.makedirs(root, exist_ok=True)
    for name, content in {_PENDING: archive.getvalue(), **files}.items():
        fs.pipe_file(f"{root}/{_DRAFT}", content)
        fs.mv(f"{root}/{_DRAFT}", f"{root}/{name}")
    fs.rm_file(f"{root}/{_PENDING}")


def check_replaceable(location: Location) -> None:
    """Refuse a location that holds something other than a model of ours."""
    if is_model(location):
        load_model(location)  # Other programs use the same file names.
        return
    fs, root = _open(location)
    with suppress(FileNotFoundError):
        if {Path(path).name for path in fs.ls(root, detail=False)} - {CHECKPOINTS, _DRAFT}:
            raise StoreError(f"{location} exists and is not a model: choose a new or empty folder")


def _open(location: Location) -> tuple[fsspec.AbstractFileSystem, str]:
    return fsspec.url_to_fs(os.fspath(location), use_listings_cache=False)
