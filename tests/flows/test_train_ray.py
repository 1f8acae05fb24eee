"""Training on real Ray clusters. Each is slow to start, so a test checks several things."""

import ipaddress
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
import pytest

from tests.flows.processes import heed_ctrl_c
from tests.flows.train_helpers import shifted_shapes, write_store
from tw_flows.config import TrainConfig
from tw_flows.models import load_model
from tw_flows.stages.train import train
from tw_model import Settings

X, LABELS = shifted_shapes(600)
CLI = [sys.executable, "-m", "tw_flows"]
TOKEN = "0123456789abcdef" * 4


def running(title, parent=None):
    """Ray names each process for what it runs."""
    found = []
    for process in psutil.Process(parent).children(recursive=True):
        with suppress(psutil.Error):
            if title in " ".join(process.cmdline()):
                found.append(process)
    return found


def listening_on(processes):
    hosts = set()
    for process in processes:
        with suppress(psutil.Error):
            hosts |= {c.laddr.ip for c in process.net_connections() if c.status == "LISTEN"}
    return {ipaddress.ip_address(host.removeprefix("::ffff:")) for host in hosts}


def wait_until(happened, seconds=120):
    deadline = time.monotonic() + seconds
    while not happened():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def are_gone(processes):
    with suppress(psutil.NoSuchProcess):
        return not any(p.is_running() and p.status() != psutil.STATUS_ZOMBIE for p in processes)


def test_two_workers_learn_sorted_classes_and_survive_the_loss_of_one(tmp_path):
    tips = abs(X[:, 0]).argmax(axis=1)
    marks = np.where(np.arange(len(X)) % 20 == 0, tips, np.nan)
    series = write_store(tmp_path / "series.zarr", X, LABELS, tip=marks)
    seen, processes, addresses = [], [], set()

    def kill_a_worker_after_the_first_checkpoint(done, total):
        seen.append(done)
        if not processes and list(tmp_path.glob("model/.training/*.safetensors")):
            processes.extend(running(""))
            addresses.update(listening_on(running("ray")))
            assert not running("dashboard.py")  # It would ask the clouds' metadata addresses.
            first, _ = running("ray::RayTrainWorker")
            first.kill()

    config = TrainConfig(workers=2, marks=("tip",), model=Settings(steps=400, batch_size=16))
    before = set(running(""))
    summary = train(
        series, tmp_path / "model", config, progress=kill_a_worker_after_the_first_checkpoint
    )

    assert summary.resumed
    assert seen == sorted(seen)
    assert seen[-1] == 400
    model = load_model(tmp_path / "model")
    assert model.score(X, LABELS) == 1
    assert abs(model.templates_).max((1, 2)).min() > 0.9  # Unaligned, the peaks average to 0.35.
    assert np.abs(model.locate(X)["tip"] - tips).mean() < 1
    assert addresses
    assert all(address.is_loopback for address in addresses)
    wait_until(lambda: are_gone(set(processes) - before), 20)


def test_ctrl_c_stops_a_local_ray(tmp_path):
    series = write_store(tmp_path / "series.zarr", X, LABELS)
    command = [*CLI, "train", series, "--out", tmp_path / "model", "--workers", "2"]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, preexec_fn=heed_ctrl_c
    ) as driver:
        wait_until(lambda: running("ray::_Supervisor", driver.pid))
        processes = running("", driver.pid)
        driver.send_signal(signal.SIGINT)
        assert "Traceback" not in driver.communicate(timeout=60)[1]
    assert driver.returncode == 130
    wait_until(lambda: are_gone(processes), 10)


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("ray://127.0.0.1:{port}", "cannot reach Ray at"),
        ("http://127.0.0.1:{port}", "a Ray address is ray://HOST:PORT"),
        ("ray://me:secret@127.0.0.1:{port}", "holds a password"),
    ],
)
def test_a_wrong_address_is_refused_at_once(tmp_path, cli, free_tcp_port, address, message):
    series = write_store(tmp_path / "series.zarr", X, LABELS)
    address = address.format(port=free_tcp_port)
    assert message in cli("train", series, "--out", tmp_path / "model", "--ray", address, status=1)


@pytest.fixture
def cluster(s3, free_tcp_port_factory):
    """The address of a cluster on loopback that wants a token and can reach the tests' bucket."""
    port = free_tcp_port_factory()
    # Not tmp_path, which is too long for the name of a Unix socket.
    with TemporaryDirectory() as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")  # See the Dockerfile.
        head = subprocess.Popen(
            [
                *(Path(sys.executable).with_name("ray"), "start", "--head", "--block"),
                *("--node-ip-address=127.0.0.1", f"--port={free_tcp_port_factory()}"),
                *(f"--ray-client-server-port={port}", f"--temp-dir={home}", "--num-cpus=1"),
                *("--num-gpus=0", "--include-dashboard=false", "--object-store-memory=100000000"),
            ],
            env=os.environ
            | {"HOME": home, "RAY_AUTH_TOKEN": TOKEN, "GRPC_ENABLE_FORK_SUPPORT": "0"}
            | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # Keeps it on loopback.
            | {"RAY_worker_niceness": "0"},  # At the default, a busy machine starves the workers.
        )

        def accepts():
            with socket.socket() as connection:
                return connection.connect_ex(("127.0.0.1", port)) == 0

        try:
            wait_until(accepts)
            yield f"ray://127.0.0.1:{port}"
        finally:
            for process in [*running("", head.pid), head]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            head.wait()


def test_an_existing_cluster_trains_on_s3_and_refuses_in_one_line(cluster, s3):
    series = write_store(f"{s3}/series.zarr", X, LABELS)

    def run(*flags, token=TOKEN):
        command = [*CLI, "train", series, "--out", f"{s3}/model", "--ray", cluster, *flags]
        environment = os.environ | {"RAY_AUTH_TOKEN": token}
        return subprocess.run(command, env=environment, capture_output=True, text=True).stderr

    assert "needs its token" in run(token="wrong")
    assert run("--workers=2") == "resnet-tw: 2 workers need a CPU each, but the Ray cluster has 1\n"
    refusal = run("--channels=3")  # Only the worker finds this out.
    assert refusal.startswith("resnet-tw: channels=(3,)")
    assert refusal.count("\n") == 1
    run("--steps=30")
    assert load_model(f"{s3}/model").score(X, LABELS) == 1
