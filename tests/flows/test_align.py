import os
import signal
import socket
import subprocess
from dataclasses import replace

import dask
import numpy as np
import psutil
import pytest
import xarray as xr
from distributed import LocalCluster

from tests.storage.stores import append, batch, read_bare, small_shards
from tw_flows.config import AlignConfig
from tw_flows.engines import dask as dask_engine
from tw_flows.engines.preflight import ClusterError
from tw_flows.models import save_model
from tw_flows.stages import align as stage
from tw_flows.stages import align_task
from tw_flows.stages.align import align
from tw_flows.stages.channels import ModelChannels
from tw_model import STATUSES, ResNetTW
from tw_storage import InputError, SeriesStore, StoreError, open_aligned

IN_PROCESS = {
    "host": "127.0.0.1",
    "dashboard_address": "127.0.0.1:0",
    "processes": False,
    "protocol": "tcp",
}
SERIES = batch(0, 70, np.random.default_rng(0).integers(24, 40, 70))
SERIES.signal[5] = np.nan
SERIES.signal[6, :, : SERIES.length[6]] = 1
SERIES.signal[7, 0, 3:9] = np.nan


@pytest.fixture(scope="module")
def model():
    model = ResNetTW(steps=10).fit(SERIES.signal, SERIES.label)
    model.provenance_["channels"] = list(SERIES.channels)
    return model


@pytest.fixture(scope="module")
def inputs(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    append(folder / "series", SERIES)
    save_model(model, folder / "model")
    return folder / "series", folder / "model"


@pytest.fixture(scope="module")
def expected(inputs, tmp_path_factory):
    """The result from one partition in one process."""
    align(*inputs, out := tmp_path_factory.mktemp("aligned"), AlignConfig())
    return read_bare(out)


def assert_same(out, expected):
    xr.testing.assert_allclose(read_bare(out), expected, atol=1e-4)


def test_stored_results_equal_the_estimators_and_averages_numpys(model, expected):
    found = model.align(SERIES.signal, SERIES.length)
    for name in "aligned", "warp", "amplitude_distance", "phase_distance", "length", "fits":
        np.testing.assert_array_equal(expected[name], getattr(found, name))
    assert list(expected.status.values) == [STATUSES[code] for code in found.status]
    assert list(expected.status.values[5:8]) == ["all_missing", "constant", "ok"]
    assert list(expected.predicted.values) == [[*model.classes_, ""][i] for i in found.predicted]

    group = np.where(SERIES.label == "", expected.predicted, SERIES.label)
    assert list(expected.group.values) == ["x", "é"]
    for name in expected.group.values:
        members = found.aligned[(group == name) & (found.status == 0)].astype(float)
        stored = expected.sel(group=name)
        np.testing.assert_allclose(stored.average, np.nanmean(members, 0), atol=1e-13)
        np.testing.assert_allclose(stored.spread, np.nanstd(members, 0), atol=1e-13)
        np.testing.assert_array_equal(stored.n_observed, np.isfinite(members).sum(0))
        assert stored.n_series == len(members)


def test_a_small_job_starts_no_cluster_and_partitions_do_not_matter(
    inputs, expected, tmp_path, monkeypatch
):
    small_shards(monkeypatch)
    monkeypatch.delattr(stage, "dask_client")
    seen = []
    summary = align(*inputs, tmp_path, AlignConfig(), progress=lambda *at: seen.append(at))
    notes = f"2 groups, {expected.fits.sum().item()} fit the model, 2 left out, see `status`"
    assert str(summary) == f"Aligned 70 series ({notes}): {tmp_path}"
    assert seen == [(done, 70) for done in (0, 16, 32, 48, 64, 70)]
    assert_same(tmp_path, expected)
    assert not align(*inputs, tmp_path, AlignConfig(workers=2)).new_rows


def test_two_workers_on_loopback_survive_a_kill_and_are_gone_after(
    inputs, expected, tmp_path, monkeypatch
):
    small_shards(monkeypatch, rows=4)
    this, environment = psutil.Process(), dict(os.environ)
    others, workers, hosts = set(this.children()), [], set()

    def look_then_kill(done, total):
        if done == 4:
            workers.extend(p for p in set(this.children()) - others if p.net_connections())
            sockets = [c for process in (this, *workers) for c in process.net_connections()]
            hosts.update(c.laddr.ip for c in sockets if c.status == psutil.CONN_LISTEN)
            workers[0].send_signal(signal.SIGKILL)

    summary = align(*inputs, tmp_path, AlignConfig(workers=2), progress=look_then_kill)
    assert summary.workers == len(workers) == 2
    assert hosts == {"127.0.0.1"}
    assert not [p for p in set(this.children()) - others if "spawn_main" in str(p.cmdline())]
    assert os.environ == environment
    assert_same(tmp_path, expected)


@pytest.fixture
def certificate(tmp_path):
    """Dask's configuration for TLS with one self-signed certificate."""
    key, cert = str(tmp_path / "key.pem"), str(tmp_path / "cert.pem")
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=dask -days 1"
    subprocess.run([*request.split(), "-keyout", key, "-out", cert], check=True)
    roles = {role: {"key": key, "cert": cert} for role in ("scheduler", "worker", "client")}
    settings = {f"{role}.{name}": path for role in roles for name, path in roles[role].items()}
    settings["ca-file"] = cert
    with dask.config.set({f"distributed.comm.tls.{k}": v for k, v in settings.items()}):
        yield


@pytest.mark.usefixtures("certificate")
def test_a_scheduler_by_address_over_tls_with_everything_on_s3(model, expected, s3, monkeypatch):
    append(f"{s3}/series", SERIES)
    save_model(model, f"{s3}/model")
    paths = f"{s3}/series", f"{s3}/model", f"{s3}/aligned"
    with LocalCluster(n_workers=1, **IN_PROCESS | {"protocol": "tls"}) as cluster:
        config = AlignConfig(dask=cluster.scheduler_address)
        with monkeypatch.context() as patch:
            patch.setattr(dask_engine, "WAIT_SECONDS", 2)
            with pytest.raises(ClusterError, match="has 1 workers, and this job needs 3"):
                align(*paths, replace(config, workers=3))
        assert align(*paths, config).workers == 1
    assert_same(paths[2], expected)
    assert os.environ["AWS_SECRET_ACCESS_KEY"] not in str(open_aligned(paths[2]).attrs)


@pytest.mark.parametrize(
    ("trained", "found", "order"),
    [
        (("acc0", "emg1"), ("emg0", "acc1"), None),
        (("acc0", "acc1"), ("emg0", "emg1"), None),
        (("Acc X", "emg"), ("EMG", "acc_x"), [1, 0]),
        (("acc", "emg"), ("dim_0", "dim_1"), [0, 1]),
        (("0", "1"), ("emg", "acc"), [0, 1]),
    ],
)
def test_only_unnamed_channels_are_matched_by_position(
    model, monkeypatch, tmp_path, trained, found, order
):
    monkeypatch.setitem(model.provenance_, "channels", trained)
    append(tmp_path / "series", batch(0, 3, channels=found))
    if order:
        assert ModelChannels.of(SeriesStore(tmp_path / "series"), model).order.tolist() == order
    else:
        with pytest.raises(StoreError, match="the model has acc0"):
            ModelChannels.of(SeriesStore(tmp_path / "series"), model)


def test_channels_are_matched_by_name(inputs, expected, tmp_path):
    append(tmp_path / "ba", replace(SERIES, signal=SERIES.signal[:, ::-1], channels=("b", "a")))
    align(tmp_path / "ba", inputs[1], tmp_path / "out", AlignConfig())
    xr.testing.assert_equal(read_bare(tmp_path / "out").sel(channel=["a", "b"]), expected)

    for channels, message in [(("a", "c"), "the model has a, b"), (("a",), "the model has 2")]:
        append(series := tmp_path / "".join(channels), batch(0, 3, channels=channels))
        with pytest.raises(StoreError, match=message):
            align(series, inputs[1], tmp_path / "other", AlignConfig())


def test_ignored_labels_stay_as_a_column(inputs, tmp_path):
    align(*inputs, tmp_path, AlignConfig(ignore_labels=True))
    found = open_aligned(tmp_path).load()
    np.testing.assert_array_equal(found.label, SERIES.label)
    counts = found.predicted.to_series()[found.status.values == "ok"].value_counts()
    assert found.n_series.to_series().to_dict() == counts.to_dict()


def test_each_local_worker_takes_its_own_gpu(monkeypatch):
    monkeypatch.setattr("tw_model.device.usable_gpus", lambda: 2)
    devices = [align_task.worker_device("auto", name) for name in (0, 1, 2, "tcp://host:1")]
    assert devices == ["cuda:0", "cuda:1", "cuda:0", "cuda:0"]
    assert [align_task.worker_device(device, 0) for device in ("cpu", "cuda:1")] == [
        "cpu",
        "cuda:1",
    ]
    with pytest.raises(InputError, match="has 2 GPUs"):
        align_task.worker_device("cuda:2", 0)


@pytest.mark.gpu
@pytest.mark.skipif(not align_task.gpu_count("auto"), reason="needs a CUDA device")
def test_workers_on_a_gpu_agree_with_the_cpu(inputs, tmp_path, monkeypatch):
    small_shards(monkeypatch)
    align(*inputs, tmp_path / "cpu", AlignConfig(device="cpu"))
    align(*inputs, tmp_path / "gpu", AlignConfig(device="cuda", workers=2))
    cpu, gpu = (open_aligned(tmp_path / name).warp.values for name in ("cpu", "gpu"))
    assert np.abs(cpu - gpu).max() * (cpu.shape[1] - 1) < 0.05


def test_a_lost_scheduler_is_an_error_not_a_hang(monkeypatch):
    monkeypatch.setattr(dask_engine, "WAIT_SECONDS", 1)
    with LocalCluster(n_workers=1, **IN_PROCESS) as cluster:
        address = cluster.scheduler_address
        with dask_engine.dask_client(address, None) as client:
            results = dask_engine.dask_map(client, abs, range(1000))
            next(results)
            cluster.close()
            with pytest.raises(ConnectionError, match="scheduler was lost"):
                list(results)
    with pytest.raises(ClusterError, match="cannot reach"), dask_engine.dask_client(address, None):
        pass


def test_a_scheduler_that_never_answers_is_named(monkeypatch):
    monkeypatch.setattr(dask_engine, "WAIT_SECONDS", 0.2)
    # With its backlog full, the socket lets further connections time out.
    with (
        socket.create_server(("127.0.0.1", 0), backlog=0) as silent,
        socket.create_connection(silent.getsockname()),
    ):
        address = "tcp://{}:{}".format(*silent.getsockname())
        with (
            pytest.raises(ClusterError, match=r"cannot reach .* Timed out"),
            dask_engine.dask_client(address, None),
        ):
            pass


def test_clusters_are_the_groups_even_where_there_are_labels(inputs, tmp_path):
    save_model(ResNetTW(steps=10, n_clusters=2).fit(SERIES.signal), tmp_path / "model")
    align(inputs[0], tmp_path / "model", tmp_path / "aligned", AlignConfig())

    found = read_bare(tmp_path / "aligned")
    predicted = found.predicted.values[found.status.values == "ok"]
    groups, sizes = np.unique(predicted, return_counts=True)
    assert list(found.group.values) == list(groups)
    assert list(found.n_series.values) == list(sizes)
    assert list(found.label.values) == list(SERIES.label)
