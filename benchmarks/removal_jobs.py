"""The fault campaign's jobs that change a whole folder of stores: remove and replace."""

import multiprocessing
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import fsspec
import numpy as np
import xarray as xr

from tw_flows.config import AlignConfig
from tw_flows.stages.align import align
from tw_flows.stages.remove import remove
from tw_storage import ReadOptions, ingest, open_aligned, open_series, verify

from .fault_jobs import Job, finish, fork

_STORES = {"series.zarr": open_series, "aligned.zarr": open_aligned}


@dataclass
class FolderJob(Job):
    """`out` is the folder, on disk or S3. Each store in it must be in its old or its new state."""

    def reset(self) -> None:
        fs, root = fsspec.url_to_fs(self.out, use_listings_cache=False)
        with suppress(FileNotFoundError):
            fs.rm(root, recursive=True)
        fs.put(f"{self.before}/", f"{root}/", recursive=True)

    def state(self) -> list:
        return [opener(f"{self.out}/{name}", None).load() for name, opener in _STORES.items()]

    def check(self) -> str:
        states = list(zip(self.state(), self.old, self.new, strict=True))
        assert all(now.equals(old) or now.equals(new) for now, old, new in states), "in between"
        assert finish(self.start()) == 0, "the rerun failed"
        for name, now, new in zip(_STORES, self.state(), self.new, strict=True):
            assert now.equals(new), "the rerun gave another result"
            assert not verify(f"{self.out}/{name}"), "the store is damaged"
            bare = xr.open_zarr(f"{self.out}/{name}", chunks=None)
            samples = bare["signal" if "signal" in bare else "aligned"].values
            assert np.isfinite(samples).any(axis=(1, 2)).sum() == len(new.series), (
                "samples are left"
            )
        return f"left {sum(now.equals(new) for now, _, new in states)} of 2 stores new"


def removal_jobs(folder: Path, model: Path, home: str) -> list[Job]:
    """Each rehearsed, with its stores under `home`."""
    place = "on S3" if "://" in home else "on disk"
    file, before = folder / f"corrected {place}.npy", folder / f"before removal {place}"
    signal = np.random.default_rng(0).normal(size=(50, 32)).astype(np.float32)
    np.save(file, signal)
    ingest(file, before / "series.zarr")
    align(before / "series.zarr", model, before / "aligned.zarr", AlignConfig())
    signal[::20] += 1
    np.save(file, signal)

    def take_out(out: str) -> None:
        remove(out, ids=[f"{file.name}:{row}" for row in (3, 40)])

    def correct(out: str) -> None:
        ingest(file, f"{out}/series.zarr", ReadOptions(changed="replace"))
        align(f"{out}/series.zarr", model, f"{out}/aligned.zarr", AlignConfig())

    runs = {"remove": take_out, "replace": correct}
    return [
        FolderJob(f"{n} {place}", run, f"{home}/{n}", before).rehearse() for n, run in runs.items()
    ]


def start_s3() -> str:
    """The URL of a bucket on moto's server, in a process of its own on loopback."""
    from moto.server import ThreadedMotoServer

    def serve() -> None:
        server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        server.start()
        ports.put(server.get_host_and_port()[1])
        multiprocessing.parent_process().join()

    ports = multiprocessing.SimpleQueue()
    fork(serve)
    endpoint = f"http://127.0.0.1:{ports.get()}"
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update(
        AWS_ENDPOINT_URL=endpoint,
        AWS_ACCESS_KEY_ID="test",
        AWS_SECRET_ACCESS_KEY="test",
        AWS_DEFAULT_REGION="us-east-1",
        AWS_EC2_METADATA_DISABLED="true",
    )
    fsspec.filesystem("s3").mkdir("faults")
    return "s3://faults"
