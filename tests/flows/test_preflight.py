import os
import subprocess
import sys

import cloudpickle
import pytest

from tw_flows.engines.preflight import ClusterError, check_workers


def worker(*options, **environment):
    """Runs a probe in another Python, sent there as the engines send it."""
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer)() or '', end='')"

    def run(probe):
        return subprocess.check_output(
            [sys.executable, *options, "-c", code],
            input=cloudpickle.dumps(probe),
            env=os.environ | environment,
        ).decode()

    return run


def check(locations, **workers):
    check_workers("Dask", lambda probe: {n: run(probe) for n, run in workers.items()}, locations)


def test_a_worker_with_another_version_is_named(tmp_path):
    (tmp_path / "resnet_tw-0.0.1.dist-info").mkdir()
    (tmp_path / "resnet_tw-0.0.1.dist-info/METADATA").write_text("Version: 0.0.1\n")
    with pytest.raises(ClusterError, match=r"^Dask worker b has resnet-tw 0.0.1: .*\(1 of 2 "):
        check([str(tmp_path)], a=worker(), b=worker(PYTHONPATH=str(tmp_path)))


def test_a_worker_without_the_package_is_named(tmp_path):
    (tmp_path / "cloudpickle").symlink_to(cloudpickle.__path__[0])
    with pytest.raises(ClusterError, match="worker a does not have resnet-tw"):
        check([], a=worker("-S", PYTHONPATH=str(tmp_path)))


def test_a_worker_that_cannot_see_a_store_is_named(tmp_path):
    with pytest.raises(ClusterError, match=f"worker a cannot see {tmp_path}/elsewhere"):
        check([str(tmp_path), f"{tmp_path}/elsewhere"], a=worker())
