"""Run the Compose stack's pipeline across separate hosts, and break it on the way.

    python deploy/rehearse.py

A Ray worker's host is killed in training, and a Dask worker's is unplugged in alignment.
Needs Linux with iproute2, and SeaweedFS's `weed` on the PATH, but no Docker.
"""

import io
import os
import socket
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import numpy as np
from hosts import DEPLOY, Host, Network, isolate

N_SERIES, LENGTH = 70_000, 32
OUT = "s3://resnet-tw/pipeline"
PORTS = {"s3": 8333, "dask-scheduler": 8786, "ray-head": 10001, "prefect-server": 4200}
GREETINGS = {
    "ray-worker": "Ray runtime started",
    "dask-worker": "Registered to",
    "prefect-worker": "started!",
}
STARTED = time.monotonic()


def main() -> None:
    isolate()
    logs = Path(tempfile.mkdtemp(prefix="resnet-tw-rehearsal-"))
    say(f"each host's log is in {logs}")
    network = Network(logs, guests=("operator",))
    # This process watches with the Prefect worker's credentials. The libraries read them on import.
    os.environ.update(network.environment("prefect-worker"))
    import distributed
    import fsspec

    hosts = start(network, PORTS) | start(network, GREETINGS)
    s3 = fsspec.filesystem("s3", use_listings_cache=False)
    s3.mkdir("resnet-tw")
    series = make_series()
    np.save(file := io.BytesIO(), series)
    s3.pipe_file("resnet-tw/incoming/series.npy", file.getvalue())
    run = start_flow(network, s3)

    def until(event: str, happened: Callable[[], object]) -> None:
        wait_for(event, lambda: happened() or ended(run))

    until("a checkpoint is on S3", lambda: s3.glob(f"{OUT}/model/.training/*.safetensors"))
    victim = next(host for host in hosts.values() if host.runs("ray::RayTrain"))
    victim.kill()
    say(f"killed {victim.name}")
    until("the model is saved", lambda: s3.exists(f"{OUT}/model/model.json"))

    with distributed.Client("tls://dask-scheduler:8786", set_as_default=False) as dask:
        victim = hosts["dask-worker-1"]
        address = f"//{network.addresses[victim.name]}:"
        until(
            f"{victim.name} is aligning",
            lambda: any(tasks for worker, tasks in dask.processing().items() if address in worker),
        )
        victim.unplug()
        say(f"unplugged {victim.name}")
    wait_for("the flow run has ended", lambda: run.process.poll() is not None)
    if run.process.returncode:
        sys.exit("The flow run failed: see prefect-worker.log")
    check_results(series)
    check_no_secret_leaked(network, s3)


def start(network: Network, services: Iterable[str]) -> dict[str, Host]:
    """Each replica's host by its name, once all are ready."""
    names = {name: service for service in services for name in network.replicas(service)}
    hosts = {name: network.up(service, name) for name, service in names.items()}

    def is_ready(name: str, service: str) -> bool:
        if hosts[name].process.poll() is not None:  # Compose would restart it too.
            say(f"{name} ended: {hosts[name].log.read_text().splitlines()[-1]}")
            hosts[name] = network.up(service, name)
        if service in GREETINGS:
            return GREETINGS[service] in hosts[name].log.read_text()
        with socket.socket() as connection:
            return connection.connect_ex((name, PORTS[service])) == 0

    for name, service in names.items():
        wait_for(f"{name} is up", partial(is_ready, name, service))
    return hosts


def start_flow(network: Network, s3) -> Host:
    """The runbook's commands. The config is read from S3, in place of Compose's mounted file."""
    config = "s3://resnet-tw/pipeline.toml"
    example = (DEPLOY / "pipeline.toml").read_text()
    s3.write_text(config, f"settle_seconds = 0\n{example}\n[train.model]\nsteps = 600\n")
    commands = (
        "prefect --no-prompt deploy --all"
        " && prefect deployment schedule clear resnet-tw/pipeline --accept-yes"
        f" && prefect deployment run resnet-tw/pipeline --watch --param config={config}"
    )
    return network.run("prefect-worker", ["sh", "-c", commands], "operator")


def make_series() -> np.ndarray:
    """One peak, at a different time in each series."""
    random = np.random.default_rng(0)
    centres = random.uniform(0.35, 0.65, (N_SERIES, 1))
    peaks = np.exp(-(((np.linspace(0, 1, LENGTH) - centres) / 0.08) ** 2))
    return (peaks + random.normal(0, 0.02, peaks.shape)).astype(np.float32)


def check_results(series: np.ndarray) -> None:
    import xarray

    from tw_flows.models import load_model

    stored = xarray.open_zarr(f"{OUT}/aligned.zarr").load()
    expected = load_model(f"{OUT}/model").transform(series)
    assert stored.sizes["series"] == len(set(stored.series_id.values)) == N_SERIES
    assert stored.n_series.values.tolist() == [N_SERIES]
    np.testing.assert_allclose(stored.aligned.values[:, 0], expected, atol=1e-4)
    error = np.abs(stored.average.values[0, 0] - stored.aligned.values.mean((0, 1), float)).max()
    assert error < 1e-6, error
    assert stored.average.max() > 0.9 > series.mean(0).max()
    say(f"{N_SERIES:,} series are aligned once each; the average is within {error:.0e} of NumPy's")


def check_no_secret_leaked(network: Network, s3) -> None:
    texts = [log.read_bytes() for log in network.logs.iterdir()]
    texts += [s3.cat_file(name) for name in s3.find(OUT) if name.endswith((".json", ".html"))]
    for name in ("AWS_SECRET_ACCESS_KEY", "PREFECT_API_AUTH_STRING", "RAY_AUTH_TOKEN"):
        assert not any(os.environ[name].encode() in text for text in texts), f"{name} leaked"
    say(f"no secret is in any of {len(texts)} logs, metadata files and reports")


def ended(run: Host) -> None:
    if run.process.poll() is not None:
        sys.exit("The flow run ended early: see operator.log and prefect-worker.log")


def wait_for(event: str, happened: Callable[[], object]) -> None:
    deadline = time.monotonic() + 900
    while not happened():
        if time.monotonic() > deadline:
            sys.exit(f"Gave up waiting until {event}")
        time.sleep(0.2)
    say(event)


def say(event: str) -> None:
    print(f"{time.monotonic() - STARTED:4.0f} s  {event}", flush=True)


if __name__ == "__main__":
    main()
