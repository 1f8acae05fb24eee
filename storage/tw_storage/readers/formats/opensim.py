"""OpenSim's motions (.mot), storage files (.sto) and marker trajectories (.trc)."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from ...errors import InputError
from ...options import ReadOptions
from ...parallel import Run
from ..files import File
from ..parts import Part
from ..tables.infer.dialect import Dialect, cells_of, column_names
from ..tables.reading import read_table
from ..text import Lines, line_blocks
from .delimited import text_table

TRC_HEADER_LINES = 5
HEAD_LINES = 5000


def read(file: File, options: ReadOptions, run: Run) -> Iterator[Part]:
    options.refuse(file.name, "OpenSim's files", "header")
    lines = partial(line_blocks, file, options.encoding)
    head = next(lines(), Lines("", 1)).text.split("\n", HEAD_LINES)[:HEAD_LINES]
    describe = _markers if file.path.lower().endswith(".trc") else _storage
    dialect = replace(describe(file.name, head), decimal=options.decimal or ".")
    trimmed = partial(_trimmed, dialect)
    table = text_table(file.name, dialect, lambda: map(trimmed, lines()), None)
    return read_table(replace(table, is_recording=True), options, run)


def _storage(file: str, lines: list[str]) -> Dialect:
    ends = (at for at, line in enumerate(lines) if line.lstrip().lower().startswith("endheader"))
    end = next(ends, len(lines))
    top = next((at for at in range(end + 1, len(lines)) if lines[at].strip(", \t")), None)
    if top is None:
        raise InputError(f"{file}: has no line 'endheader' with a table below it")
    # Numbers are padded with spaces, and tabs are not always between them.
    delimiter = _delimiter(lines[top])
    columns = column_names(file, cells_of(lines[top].rstrip(", \t"), delimiter))
    # Force files also state inDegrees, so it is applied only to files of coordinates.
    units = {}
    degrees = re.search(r"inDegrees\s*=\s*(yes|no)", "\n".join(lines[:end]))
    if degrees and lines[0].startswith("Coordinates"):
        angle = "deg" if degrees[1] == "yes" else "rad"
        units = {name: "m" if re.search(r"_t[xyz]$", name) else angle for name in columns[1:]}
    return Dialect(delimiter, ".", True, columns, top + 1, units)


def _markers(file: str, lines: list[str]) -> Dialect:
    if len(lines) < TRC_HEADER_LINES or not lines[3].lstrip('"').startswith("Frame"):
        raise InputError(f"{file}: is no TRC file of markers, whose fourth line starts with Frame#")
    delimiter = _delimiter(lines[3])
    keys, values, header = (list(filter(None, cells_of(line, delimiter))) for line in lines[1:4])
    axes = [f"{marker}_{axis}" for marker in header[2:] for axis in "XYZ"]
    units = dict.fromkeys(axes, dict(zip(keys, values, strict=False)).get("Units", ""))
    columns = column_names(file, ["", "time", *axes])
    return Dialect(delimiter, ".", True, columns, TRC_HEADER_LINES, units)


def _delimiter(header: str) -> str:
    """The header's delimiter: a tab, unless a spreadsheet has saved the file."""
    return next((mark for mark in "\t;," if mark in header), " ")


def _trimmed(dialect: Dialect, block: Lines) -> Lines:
    """Remove the empty cells that some programs write past the last column."""
    mark, width = re.escape(dialect.delimiter), len(dialect.names)
    spare = rf"(?m)^((?:[^{mark}\n]*{mark}){{{width - 1}}}[^{mark}\n]*){mark}[{mark} ]*$"
    # The substitution is slower than parsing, so skip it if there are no such cells.
    if dialect.delimiter == " " or not re.search(rf"\n(?<=[{mark} ]\n)", block.text + "\n"):
        return block
    return replace(block, text=re.sub(spare, r"\1", block.text))
