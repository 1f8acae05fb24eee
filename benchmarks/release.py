"""What users wait for, beside release 0.1.0 from this repository's history."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from .beats import write_npy
from .table import Row

RELEASE = "0b2a910"
REPOSITORY = Path(__file__).parents[1]
SMALL = ["run ../small.npy --out out"]
LARGE = [
    "ingest ../large.npy --out series.zarr",
    "train series.zarr --out model",
    "align series.zarr --model model --out aligned.zarr",
]


def rows(data: Path, large: int = 10_000_000) -> Iterator[Row]:
    """At full size this needs 20 GB in the temporary folder."""
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        archive = ["git", "archive", "--output", folder / "release.tar", RELEASE]
        subprocess.run(archive, cwd=REPOSITORY, check=True)
        shutil.unpack_archive(folder / "release.tar", folder / "release")
        write_npy(folder / "small.npy", 1_000, seed=0)
        # Prefect sets up its database once.
        _seconds(REPOSITORY, folder, [f"{SMALL[0]} --steps 1"])

        yield _against_release("run on 1,000 series", folder, SMALL, repeats=3)
        write_npy(folder / "large.npy", large, seed=0)
        yield _against_release(f"ingest, train and align {large:,} series", folder, LARGE)


def _against_release(name: str, folder: Path, commands: list[str], repeats: int = 1) -> Row:
    """The two take turns, and each counts with its best time."""
    codes = REPOSITORY, folder / "release"
    turns = [[_seconds(code, folder, commands) for code in codes] for _ in range(repeats)]
    now, before = (min(times, key=sum) for times in zip(*turns, strict=True))
    detail = " against ".join(" + ".join(f"{s:.0f}" for s in one) for one in (now, before))
    return Row(f"{name} / 0.1.0", sum(now) / sum(before), f"{detail} s", ("<=", 0.5))


def _seconds(code: Path, folder: Path, commands: list[str]) -> list[float]:
    """The time of each command, with the packages in `code`."""
    environment = {k: v for k, v in os.environ.items() if not k.startswith("PREFECT_API_")}
    environment["PREFECT_HOME"] = str(folder / "prefect")
    environment["PYTHONPATH"] = os.pathsep.join(
        str(code / name) for name in (".", "storage", "flows")
    )
    times = []
    with TemporaryDirectory(dir=folder) as work:
        for command in commands:
            start, arguments = (
                time.perf_counter(),
                [sys.executable, "-m", "tw_flows", *command.split()],
            )
            subprocess.run(
                arguments, cwd=work, env=environment, check=True, stdout=subprocess.DEVNULL
            )
            times.append(time.perf_counter() - start)
    return times
