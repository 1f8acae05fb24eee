"""Serve a pipeline through bad files, late rows and a restart of its Prefect server in mid-run.

The server has the settings of `deploy/compose.yaml`. This takes up to ten minutes, since a lease
that the restart orphans must run out.
"""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import numpy as np
import pandas as pd
import yaml

from tw_storage import StoreError, describe, open_aligned

from .table import Row

_COMPOSE = Path(__file__).parents[1] / "deploy" / "compose.yaml"
_PIPELINE = """
inputs = ["inbox"]
out = "out"
settle_seconds = 1
ingest.read.period = "day"
train.model.steps = 5
schedule.every = 30
"""
_DOWN_SECONDS = 20
_PATIENCE_SECONDS = 900


def rows(data: Path) -> Iterator[Row]:
    with TemporaryDirectory() as scratch, ExitStack() as stack:
        home = Path(scratch)
        (inbox := home / "inbox").mkdir()
        (home / "pipeline.toml").write_text(_PIPELINE)
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        api = f"http://127.0.0.1:{port}/api"
        settings = {name: value for name, value in os.environ.items() if "PREFECT" not in name}
        settings |= {"PREFECT_HOME": f"{home}/prefect", "PREFECT_API_URL": api}
        settings |= {"PREFECT_SERVER_ANALYTICS_ENABLED": "false", "DO_NOT_TRACK": "1"}
        deployed = yaml.safe_load(_COMPOSE.read_text())["services"]["prefect-server"]["environment"]
        for name, value in deployed.items():
            if "AUTH" not in name:
                settings[name] = value.replace("/home/resnet-tw", scratch)

        def start(*command: str) -> subprocess.Popen:
            process = subprocess.Popen(
                [sys.executable, "-m", *command],
                cwd=home,
                env=settings,
                stdout=sys.stderr,
                start_new_session=True,
            )
            stack.callback(_kill, process)
            return process

        def start_server() -> subprocess.Popen:
            server = start("prefect", "server", "start", "--host=127.0.0.1", f"--port={port}")
            _until(lambda: httpx.get(f"{api}/health", trust_env=False).is_success)
            return server

        def aligned_days() -> dict[str, int]:
            ds = open_aligned(home / "out", None)
            assert len({*ds.series_id.values}) == ds.sizes["series"] == ds.n_series.sum()
            return dict(
                zip(ds.series_id.values, ds.aligned.count(["channel", "time"]).values, strict=True)
            )

        _write_hours(inbox / "1.csv", range(24 * 9 + 12))
        (inbox / "corrupt.parquet").write_text("not Parquet")
        (inbox / "empty.csv").write_text("id,time,kw\n")
        server = start_server()
        start("tw_flows", "serve", "pipeline.toml")
        _until((home / "out" / "series.zarr" / "zarr.json").exists)
        _kill(server)
        struck = time.monotonic()
        time.sleep(_DOWN_SECONDS)
        start_server()
        _write_hours(inbox / "2.csv", range(24 * 9 + 12, 24 * 20))
        _until(lambda: len(aligned_days()) == 20)
        waited = time.monotonic() - struck
        whole = sum(count == 24 for count in aligned_days().values())
        listed = [Path(file).name for file in describe(home / "out")["set aside"]]
    detail = f"{waited:.0f} s after the server was killed; set aside: {', '.join(listed)}"
    yield Row("restart: whole days aligned once, of 20", whole, detail, (">=", 20))


def _write_hours(file: Path, hours: range) -> None:
    times = pd.Timestamp("2024-03-01") + pd.to_timedelta(list(hours), "h")
    pd.DataFrame({"id": "meter", "time": times, "kw": np.sin(np.array(hours) / 4)}).to_csv(
        file, index=False
    )


def _until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError, StoreError):
            if condition():
                return
        time.sleep(0.5)
    raise TimeoutError("the pipeline has stalled")


def _kill(process: subprocess.Popen) -> None:
    if process.returncode is None:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
