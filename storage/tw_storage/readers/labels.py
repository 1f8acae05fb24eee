"""Labels that come in a file of their own."""

import csv
from io import StringIO

import numpy as np

from ..errors import InputError
from . import names
from .arrays.roles import is_vector
from .arrays.vectors import decode_strings
from .discovery import find_file
from .formats.npy import NpyArray
from .text import line_blocks


def read_labels(location: str, input_count: int, encoding: str) -> np.ndarray:
    file = find_file(location)
    if input_count > 1:
        raise InputError(f"{file.name}: --labels fits one new input, but there are {input_count}")
    if file.format == "npy":
        array = NpyArray.of(file.name, file.open, file.size)
        if not is_vector(array):
            raise InputError(f"{file.name}: has shape {array.shape}, not one label a series")
        return decode_strings(array[:])
    if file.format != "delimited":
        raise InputError(f"{file.name}: --labels takes a .npy file, or text with a label a line")
    text = "".join(block.text for block in line_blocks(file, encoding))
    delimiter = next((mark for mark in "\t;" if mark in text), ",")
    rows = list(csv.reader(StringIO(text.rstrip()), delimiter=delimiter, skipinitialspace=True))
    for number, row in enumerate(rows, 1):
        if "".join(row[1:]).strip():
            raise InputError(
                f"{file.name}, row {number}: has {len(row)} columns, and --labels takes one; "
                f"quote a label that holds {delimiter!r}"
            )
    labels = decode_strings(np.array(["".join(row) for row in rows or [[]]], object))
    has_header = names.plain(labels[0]) in names.LABEL + names.LABEL_IF_NOT_SIGNAL
    return labels[1:] if has_header and labels[0] not in labels[1:] else labels
