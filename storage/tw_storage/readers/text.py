"""Read a text file in blocks of whole lines."""

import io
from collections.abc import Iterator
from dataclasses import dataclass

from ..errors import InputError
from ..options import ReadOptions
from .files import File

BLOCK_CHARACTERS = 8 << 20
LONGEST_QUOTE_LINES = 1000


@dataclass(frozen=True)
class Lines:
    text: str
    first: int
    """The number of the first line, counted from 1."""


def line_blocks(file: File, encoding: str) -> Iterator[Lines]:
    first = 1
    try:
        with io.TextIOWrapper(file.open(), encoding) as stream:
            while text := stream.read(BLOCK_CHARACTERS) + stream.readline():
                if '"' in text and text.count('"') % 2:
                    text += _rest_of_quote(stream)
                yield Lines(text, first)
                first += text.count("\n")
    except UnicodeError:
        raise InputError(
            f"{file.name}: is not UTF-8 text; name its encoding, as in --encoding cp1252 or utf-16"
            if encoding == ReadOptions.encoding
            else f"{file.name}: is not {encoding} text; check --encoding"
        ) from None


def whole_text(file: File, encoding: str) -> str:
    with io.TextIOWrapper(file.open(), encoding) as stream:
        return stream.read()


def _rest_of_quote(stream: io.TextIOWrapper) -> str:
    """Read on to the end of a quoted cell with line breaks, so that no block ends inside it."""
    lines: list[str] = []
    while len(lines) < LONGEST_QUOTE_LINES and (line := stream.readline()):
        lines.append(line)
        if line.count('"') % 2:
            break
    return "".join(lines)
