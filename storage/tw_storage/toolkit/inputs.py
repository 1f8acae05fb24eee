"""Finding inputs, and choosing where they are read."""

from ..ingestion.choice import choose_rows
from ..ingestion.driver import THREADS, threads
from ..readers.collection import Input
from ..readers.discovery import find_file, find_files, locate
from ..readers.files import File
from ..readers.raw_series import numbered_channels

__all__ = [
    "THREADS",
    "File",
    "Input",
    "choose_rows",
    "find_file",
    "find_files",
    "locate",
    "numbered_channels",
    "threads",
]
