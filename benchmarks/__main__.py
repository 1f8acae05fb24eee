"""Print the table, a row as soon as it is measured."""

import argparse
import importlib
from pathlib import Path

from .table import HEADER

SECTIONS = (
    "marks",
    "populations",
    "landmarks",
    "accuracy",
    "averages",
    "comparisons",
    "speed",
    "ingest",
    "growth",
    "scale",
    "release",
    "workers",
    "small_jobs",
    "queries",
    "removal",
    "mark_peers",
)

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument(
    "sections",
    nargs="*",
    default=SECTIONS,
    help=f"{' '.join(SECTIONS)}, ablation, faults or restart",
)
parser.add_argument("--data", type=Path, required=True, help="the folder of public data sets")

if __name__ == "__main__":
    arguments = parser.parse_args()
    print(HEADER)
    for section in arguments.sections:
        for row in importlib.import_module(f".{section}", __package__).rows(arguments.data):
            print(row, flush=True)
