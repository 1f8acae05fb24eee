"""The .ts files of the UEA archive, aeon and sktime."""

from collections.abc import Iterator
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...errors import InputError
from ...options import CUTTING, ROLES, ReadOptions
from ...parallel import Run
from ..files import File
from ..raw_series import RawSeries, SeriesMetadata, numbered_channels, ragged_pieces, repeated
from ..tables.cells import Cells, first_failure, shown, to_numbers, to_text
from ..text import Lines, line_blocks

Header = dict[str, list[str]]


def read(file: File, options: ReadOptions, run: Run) -> Iterator[RawSeries]:
    options.refuse(file.name, "a .ts file", *ROLES, *CUTTING, "ignore_columns")
    blocks = line_blocks(file, options.encoding)
    header, rest = _split_header(file.name, next(blocks, Lines("", 1)))
    if _is_true(header, "timestamps"):
        raise InputError(f"{file.name}: .ts with @timeStamps is not read; use a long table")
    for pieces in run(partial(_parse, file.name, header), chain([rest], blocks)):
        yield from pieces


def _split_header(file: str, block: Lines) -> tuple[Header, Lines]:
    header: Header = {}
    lines = block.text.split("\n")
    for number, line in enumerate(lines, 1):
        key, *words = line.split() or [""]
        if key.lower() == "@data":
            return header, Lines("\n".join(lines[number:]), number + 1)
        if key.startswith("@"):
            header[key[1:].lower()] = words
    raise InputError(f"{file}: has no @data line")


def _is_true(header: Header, key: str) -> bool:
    return [word.lower() for word in header.get(key, [])[:1]] == ["true"]


def _parse(file: str, header: Header, block: Lines) -> list[RawSeries]:
    lines = pc.utf8_trim_whitespace(pa.array(block.text.split("\n"), pa.large_string()))
    is_data = pc.match_substring_regex(lines, "^[^#]").to_numpy(zero_copy_only=False)
    cells = Cells(file, pa.table({}), block.first + np.flatnonzero(is_data))
    if not len(cells):
        return []
    fields = pc.split_pattern(lines.filter(is_data), ":")
    labelled, has_target = _is_true(header, "classlabel"), _is_true(header, "targetlabel")
    found = pc.list_value_length(fields).to_numpy() - (labelled or has_target)
    channels = int(header["dimensions"][0]) if "dimensions" in header else max(found[0], 1)
    if (found != channels).any():
        row = (found != channels).argmax()
        raise cells.error(row, f"has {found[row]} channels, not {channels}; is the file truncated?")

    texts = pc.split_pattern(pc.list_slice(fields, 0, channels).flatten(), ",")
    counts = pc.list_value_length(texts).to_numpy().reshape(-1, channels)
    if _is_true(header, "equallength") and "serieslength" in header:
        short = (counts != int(header["serieslength"][0])).any(axis=1)
        if short.any():
            raise cells.error(short.argmax(), "its length is not the header's @seriesLength")
    starts = texts.offsets.to_numpy()[:-1].reshape(counts.shape)
    try:
        values = to_numbers(texts.values)
    except ValueError:
        index = first_failure(texts.values, to_numbers)
        row = int(np.searchsorted(starts[:, 0], index, "right")) - 1
        raise cells.error(row, f"{shown(texts.values[index])} is not a number") from None

    labels, columns = None, {}
    if labelled:
        labels = _labels(cells, pc.list_element(fields, channels), header["classlabel"][1:])
    elif has_target:
        target = pc.list_element(fields, channels)
        columns["target"] = cells.converted(target, to_numbers, ["target"], "a number")
    layout = f".ts file, {'with' if labelled else 'without'} labels"
    metadata = SeriesMetadata(layout, repeated(file, len(cells)), cells.rows, None, labels, columns)
    return list(ragged_pieces(metadata, values, starts, counts, numbered_channels(channels)))


def _labels(cells: Cells, column: pa.Array, declared: list[str]) -> np.ndarray:
    labels = to_text(column)
    known = pc.utf8_lower(to_text(pa.array(declared, pa.string())))
    unknown = ~pc.is_in(pc.utf8_lower(labels), known).to_numpy(zero_copy_only=False)
    if declared and unknown.any():
        row = unknown.argmax()
        raise cells.error(
            row, f"the label {shown(labels[row])} is not in @classLabel; is the file truncated?"
        )
    return labels.to_numpy(zero_copy_only=False)
