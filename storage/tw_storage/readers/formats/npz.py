"""NumPy's .npz archives."""

import io
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from ...options import ReadOptions
from ...parallel import Run
from ..arrays.reading import read_arrays
from ..files import File
from ..parts import Part
from .npy import NpyArray


def read(file: File, options: ReadOptions, run: Run) -> Iterator[Part]:
    """Unpack the members to a temporary folder, since compressed ones have no random access."""
    with tempfile.TemporaryDirectory() as folder:
        arrays = {}
        with file.open() as stream, zipfile.ZipFile(stream) as archive:
            for number, member in enumerate(archive.infolist()):
                name = member.filename.removesuffix(".npy")
                if name in options.ignore_columns:
                    continue
                path = Path(folder, str(number))
                with archive.open(member) as packed, path.open("wb") as unpacked:
                    shutil.copyfileobj(packed, unpacked)
                opener = partial(io.FileIO, path)
                arrays[name] = NpyArray.of(f"{file.name}, {name}", opener, member.file_size)
        yield from read_arrays(file.name, arrays, replace(options, ignore_columns=()), map)
