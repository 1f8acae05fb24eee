"""The whole benchmark. It takes hours, so a stopped run keeps the sections that it finished."""

import hashlib
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from .table import HEADER

TIMED = (
    *("workers", "speed", "ingest", "release", "scale"),
    *("growth", "small_jobs", "queries", "removal"),
)
SCORED = ("marks", "populations", "accuracy", "landmarks", "mark_peers", "comparisons", "averages")
LEFT_OUT = ("ablation", "faults", "restart")

REPOSITORY = Path(__file__).parents[1]
CODE = ("tw_model", "storage", "flows", "benchmarks")


def tables(data: Path) -> Iterator[str]:
    """Each section's rows. A section that is timed has the machine to itself."""
    measure = partial(_measure, data, _folder_for(data))
    yield from map(measure, TIMED)
    # With two at a time, one uses the cores that the other's last fit leaves idle.
    with ThreadPoolExecutor(2) as pool:
        yield from pool.map(measure, SCORED)


def _folder_for(data: Path) -> Path:
    """Where the rows are kept. Any change to the code starts a new run."""
    digest = hashlib.sha256(str(data.resolve()).encode())
    for file in sorted(file for name in CODE for file in (REPOSITORY / name).rglob("*.py")):
        digest.update(file.read_bytes())
    folder = REPOSITORY / "build" / "bench" / digest.hexdigest()[:12]
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _measure(data: Path, folder: Path, section: str) -> str:
    if not (file := folder / f"{section}.md").exists():
        command = [sys.executable, "-m", "benchmarks", "--data", data, section]
        printed = subprocess.check_output(command, text=True)
        file.write_text(printed.removeprefix(f"{HEADER}\n"))
    return file.read_text()
