import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr

from tw_flows.config import IngestConfig
from tw_flows.engines.dask import dask_client
from tw_flows.stages import ingest as stage
from tw_storage import InputError
from tw_storage.ingestion import driver
from tw_storage.readers import text


def test_dask_gives_the_store_that_one_process_gives(tmp_path, monkeypatch):
    x = np.random.default_rng(0).normal(size=(1500, 100))
    (folder := tmp_path / "in").mkdir()
    wide = pd.DataFrame(x).add_prefix("t")
    wide.to_csv(folder / "a.csv", index=False)
    (wide + 1).to_parquet(folder / "b.parquet", row_group_size=500)
    np.save(folder / "c.npy", x + 2)
    zarr.create_array(folder / "d.zarr", data=x + 3)
    wide[:5].T.reset_index(drop=True).melt(var_name="id").to_csv(folder / "e.csv", index=False)
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 500_000)

    config = IngestConfig()
    stage.ingest([folder], tmp_path / "here.zarr", config)
    with dask_client(None, 1) as client:
        config = replace(config, dask=client.scheduler.address)
        stage.ingest([folder], tmp_path / "there.zarr", config)
        with (folder / "a.csv").open("a") as file:
            file.write("1,2")
        with pytest.raises(InputError, match=r"a\.csv, row 1502: .*truncated"):
            stage.ingest([folder], tmp_path / "refused.zarr", config)
    here, there = (xr.open_zarr(tmp_path / f"{name}.zarr") for name in ("here", "there"))
    assert here.sizes["series"] == 6005
    xr.testing.assert_equal(here, there)


def test_a_large_job_asks_for_dask_but_not_when_nothing_is_new(tmp_path, monkeypatch):
    (tmp_path / "a.csv").write_text("id,t0,t1\na,1,2\n")
    driver.ingest(tmp_path, tmp_path / "full.zarr")
    monkeypatch.setattr(stage, "LARGE_BYTES", 1)
    monkeypatch.setattr(stage, "dask_client", lambda *_, **__: sys.exit("Dask"))
    assert stage.ingest([tmp_path], tmp_path / "full.zarr", IngestConfig()).new_series == 0
    with pytest.raises(SystemExit, match="Dask"):
        stage.ingest([tmp_path], tmp_path / "new.zarr", IngestConfig())


def test_a_small_job_loads_only_what_its_format_needs(tmp_path):
    np.save(tmp_path / "a.npy", np.ones((1000, 128)))
    code = (
        "import sys; from tw_flows.cli import main;"
        "assert not main(['ingest', 'a.npy', '--out', 'series.zarr']); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).split()
    unneeded = {"distributed", "h5py", "prefect", "pyarrow.csv", "torch", "wfdb", "xarray"}
    assert not unneeded & {*loaded}
