import subprocess
import sys
import sysconfig
import venv
from importlib.metadata import version
from pathlib import Path

import numpy as np
import xarray as xr

from tests.flows.train_helpers import shifted_shapes

ROOT = Path(__file__).parents[2]
JOB = """
import sys, tw_flows.cli, tw_model, tw_storage
assert all(package.__file__.startswith(sys.prefix) for package in (tw_flows, tw_model, tw_storage))
for command in (
    "ingest shapes.npy --out series.zarr",
    "train series.zarr --out model --steps 5",
    "align series.zarr --model model --out aligned.zarr",
    "report aligned.zarr",
):
    assert tw_flows.cli.main(command.split()) == 0
"""


def test_the_wheel_runs_beside_a_users_own_flows_and_storage_modules(tmp_path):
    pip = [sys.executable, "-m", "pip", "--quiet"]
    offline = ["--no-deps", "--no-index", "--no-build-isolation"]
    subprocess.run([*pip, "wheel", *offline, "--wheel-dir", tmp_path, ROOT], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    venv.create(tmp_path / "venv", symlinks=True)
    python = tmp_path / "venv/bin/python"
    subprocess.run([*pip, "--python", python, "install", *offline, wheel], check=True)
    # This lends our dependencies, but not our editable install, which a .pth file makes.
    (packages,) = tmp_path.glob("venv/lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))

    work = tmp_path / "work"
    work.mkdir()
    for name in ("flows.py", "storage.py"):
        (work / name).write_text("raise SystemExit('the user did not expect this import')")
    np.save(work / "shapes.npy", shifted_shapes(40)[0])
    subprocess.run([python, "-c", JOB], cwd=work, check=True)

    assert xr.open_zarr(work / "aligned.zarr").n_series.values.tolist() == [40]
    assert "<html" in (work / "report.html").read_text()
    command = [python.with_name("resnet-tw"), "--version"]
    assert subprocess.check_output(command, cwd=work, text=True).strip() == version("resnet-tw")


def test_importing_sets_no_environment_variable():
    code = "import os; before = dict(os.environ); import tw_flows.cli; assert os.environ == before"
    subprocess.run([sys.executable, "-c", code], env={}, check=True)
