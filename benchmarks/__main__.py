"""Print the table: of the sections that are named, or of the whole benchmark."""

import argparse
import importlib
from pathlib import Path

from . import whole
from .table import HEADER

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("sections", nargs="*", choices=[*whole.TIMED, *whole.SCORED, *whole.LEFT_OUT])
parser.add_argument("--data", type=Path, required=True, help="the folder of public data sets")

if __name__ == "__main__":
    arguments = parser.parse_args()
    print(HEADER)
    if not arguments.sections:
        for table in whole.tables(arguments.data):
            print(table, end="", flush=True)
    for section in arguments.sections:
        for row in importlib.import_module(f".{section}", __package__).rows(arguments.data):
            print(row, flush=True)
