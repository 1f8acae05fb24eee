import os
import re
import subprocess
import sys
from dataclasses import fields
from pathlib import Path
from subprocess import PIPE

import numpy as np
import pytest
import xarray as xr
from fsspec.registry import known_implementations

from tests.flows.beats import drop
from tw_flows.cli.terminal import quiet_engines
from tw_model import Settings
from tw_storage import ReadOptions


def test_help_imports_no_heavy_library():
    code = (
        "import sys; from tw_flows.cli import main\n"
        "for command in ([], ['run'], ['query', 'average']): main([*command, '--help'])\n"
        "print(*sys.modules, file=sys.stderr)"
    )
    shown = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "--free-ends" in shown.stdout
    assert not {"numpy", "prefect", "pydantic", "ray", "torch", "dask"} & set(shown.stderr.split())


def test_run_has_a_flag_for_every_setting(cli):
    flags = set(re.findall(r"--[\w-]+", cli("run", "--help")))
    for field in fields(Settings) + fields(ReadOptions):
        assert f"--{field.name.replace('_', '-')}" in flags


def test_one_stage_at_a_time(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    file = drop(tmp_path, seed=0)

    assert "40 series" in cli("ingest", file, "--out", "series.zarr", "--dry-run")
    assert list(tmp_path.iterdir()) == [file]
    cli("ingest", file, "--out", "series.zarr")
    cli("train", "series.zarr", "--out", "model", "--steps", 30, "--template-length", 48)
    cli("align", "series.zarr", "--model", "model", "--out", "aligned.zarr")
    cli("report", "aligned.zarr")

    assert xr.open_zarr("aligned.zarr").aligned.shape == (40, 1, 48)
    assert "<html" in (tmp_path / "report.html").read_text()
    assert re.search(r"template.length\W+48", cli("info", "model"))
    assert "intact" in cli("info", "aligned.zarr", "--verify")

    for chunk in (tmp_path / "aligned.zarr" / "warp").rglob("*"):
        if chunk.is_file() and chunk.name != "zarr.json":
            chunk.unlink()
    assert "warp" in cli("info", "aligned.zarr", "--verify", status=1)


@pytest.mark.parametrize(
    ("command", "status", "cause"),
    [
        ("ingest absent.csv --out s.zarr", 1, "absent.csv"),
        ("ingest cut.npy --out s.zarr", 1, "cut.npy"),
        ("run absent.csv --out out", 1, "absent.csv"),
        ("train absent.zarr --out model", 1, "absent.zarr"),
        ("align absent.zarr --model absent --out a.zarr", 1, "absent"),
        ("report absent.zarr", 1, "absent.zarr"),
        ("info absent.zarr", 1, "absent.zarr"),
        ("serve absent.toml", 1, "absent.toml"),
        ("ingest ftp://me:hunter2@127.0.0.1/a.csv --out s.zarr", 1, "password or token"),
        ("train s.zarr --out model --workers 0", 1, "workers"),
        ("train s.zarr --out model --stpes 3", 2, "--stpes"),
        ("train s.zarr", 2, "--out"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(
    cli, tmp_path, monkeypatch, command, status, cause
):
    monkeypatch.chdir(tmp_path)
    np.save("cut.npy", np.ones((20, 50)))
    os.truncate("cut.npy", 1000)

    (line,) = cli(*command.split(), status=status).splitlines()

    assert cause in line
    assert "hunter2" not in line
    assert [file.name for file in tmp_path.iterdir()] == ["cut.npy"]


def test_a_file_system_that_is_not_installed_is_named(cli, tmp_path, monkeypatch):
    absent = {"class": "absentfs.FileSystem", "err": "Install absentfs"}
    monkeypatch.setitem(known_implementations, "absent", absent)
    (line,) = cli("ingest", "absent://a.csv", "--out", tmp_path, status=1).splitlines()
    assert "Install absentfs" in line


def test_a_reader_that_stops_early_is_no_fault(tmp_path):
    command = ["-m", "tw_flows", "ingest", drop(tmp_path, seed=0), "--out", tmp_path / "s.zarr"]
    with subprocess.Popen([sys.executable, *command], stdout=PIPE, stderr=PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_a_child_process_prints_to_the_log(capfd):
    with quiet_engines():
        subprocess.run(["echo", "chatter"], check=True)
    out, err = capfd.readouterr()
    assert out == ""
    assert Path(err.removeprefix("Log: ").strip()).read_text() == "chatter\n"


def test_escapes_in_labels_and_channels_do_not_reach_the_terminal(cli, tmp_path):
    rows = "id,time,label,k\x1b[2Jw\na,0,\x1b]0;x\x07,1.5\na,1,\x1b]0;x\x07,2.5\n"
    (file := tmp_path / "a.csv").write_text(rows)
    said = cli("ingest", file, "--out", tmp_path / "s") + cli("info", tmp_path / "s")
    said += cli("ingest", file, "--out", tmp_path / "t", "--signal", "\x1b[2J", status=1)
    assert r"k\x1b[2Jw" in said
    assert all(line.isprintable() for line in said.split("\n"))


def test_a_fault_of_ours_is_not_shown_as_the_user_s(cli, tmp_path, monkeypatch):
    assert "Protocol not known" in cli("info", "nothing://here", status=1)
    monkeypatch.setattr("tw_storage.describe", lambda path: int("a bug"))
    with pytest.raises(ValueError, match="a bug"):
        cli("info", tmp_path)
