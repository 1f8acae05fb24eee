"""Any input through ingest, train and align, with the defaults."""

from pathlib import Path
from typing import Any

import xarray as xr

import tw_storage as tw
from tw_flows.config import AlignConfig, TrainConfig
from tw_flows.stages.align import align
from tw_flows.stages.train import train


def aligned_store(source: Any, folder: Path) -> xr.Dataset:
    tw.ingest(source, folder / "series.zarr")
    train(folder / "series.zarr", folder / "model", TrainConfig())
    align(folder / "series.zarr", folder / "model", folder / "aligned.zarr", AlignConfig(workers=1))
    return tw.open_aligned(folder / "aligned.zarr", chunks=None)
