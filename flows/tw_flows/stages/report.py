"""Write the HTML report of an aligned store."""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import fsspec
import numpy as np
import xarray as xr

from tw_storage import SeriesStore, StoreError, open_aligned, unaligned
from tw_storage.toolkit.analysis import rows_within, sample_rows
from tw_storage.toolkit.base import Location, public_location, reach, replacing
from tw_storage.toolkit.stores import read_ledger

from ..config import ReportConfig
from ..lifecycle.workspace import REPORT_SIGNATURE
from ..models import load_model
from ..report.comparison import section
from ..report.coverage import count_fits
from ..report.page import render
from ..report.verdict import Verdict, judge
from .channels import ModelChannels

if TYPE_CHECKING:
    from tw_model import ResNetTW

_HEAD_BYTES = 1024
_JUDGED_VALUES = 2**20
_FEWEST_JUDGED, _MOST_JUDGED = 30, 500


@dataclass(frozen=True)
class ReportSummary:
    report: str
    verdict: Verdict

    def __str__(self) -> str:
        on_training = self.verdict.evidence and not (self.verdict.held_out or self.verdict.doubted)
        caveat = " This is judged on training series." if on_training else ""
        return f"{self.verdict}{caveat}\nReport: {self.report}"


def report(
    aligned: Location,
    out: Location,
    config: ReportConfig = ReportConfig(),
    *,
    model: Location | None = None,
) -> ReportSummary:
    """Write one self-contained page. Give `model` if it has moved since the alignment."""
    _check_replaceable(out)
    ds = open_aligned(aligned, chunks=None)
    trained = load_model(model := model or ds.attrs["model"]).set_params(device="cpu")
    if trained.fingerprint != ds.attrs["model_fingerprint"]:
        raise StoreError(f"{model} is not the model that aligned {aligned}: name it with --model")
    series = SeriesStore(ds.attrs["series_store"])
    comparison = section(ds, config.compare, config.compare_unit)
    verdict = _verdict(ds, series, trained)
    title = "/".join(public_location(aligned).split("/")[-2:])
    page = render(title, ds, trained, verdict, comparison, list(series.sources), _stamp(config))
    with replacing(out) as file:
        file.write(page.encode())
    return ReportSummary(public_location(out), verdict)


def _verdict(ds: xr.Dataset, series: SeriesStore, model: ResNetTW) -> Verdict:
    size = int(np.clip(rows_within(ds.aligned, _JUDGED_VALUES), 2 * _FEWEST_JUDGED, _MOST_JUDGED))
    channels = ModelChannels.of(series, model)

    def judge_on(rows: xr.Dataset, *, held_out: bool) -> Verdict:
        drawn = sample_rows(rows, size, by=["group"])
        sample = unaligned(rows.isel(series=drawn.index.values)).values
        return judge(model, channels.to_model(sample), drawn.group.to_numpy(), held_out=held_out)

    held_out, added = _unseen(ds.series.values, series, model)
    unseen = held_out | added
    verdict = judge_on(ds.isel(series=unseen), held_out=True)
    if verdict.n_series < _FEWEST_JUDGED and not unseen.all():
        verdict = judge_on(ds, held_out=False)
    return replace(verdict, whole=count_fits(ds), added=count_fits(ds.isel(series=added)))


def _unseen(
    rows: np.ndarray, series: SeriesStore, model: ResNetTW
) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the rows known to be held out of training, and known to be added after it."""
    training, added = model.provenance_, np.zeros(len(rows), bool)
    if series.descends_from(training.get("series_identity", "")):
        return model.held_out(rows), rows >= model.n_series_
    # A model lists only its first inputs if there are many, so check that the list is whole.
    if "inputs" in training and len(training["inputs"]) == training.get("n_inputs"):
        start = 0
        for name, stop, record in read_ledger(series.snapshot):
            own = slice(*np.searchsorted(rows, [start, stop]))
            if "digests" in training and record.get("digest"):
                added[own] = record["digest"] not in training["digests"]
            else:
                added[own] = name not in training["inputs"]
            start = stop
    return np.zeros_like(added), added


def is_made_with(page: Location, config: ReportConfig) -> bool:
    with fsspec.open(os.fspath(page)) as file:
        return _stamp(config).encode() in file.read(_HEAD_BYTES)


def _stamp(config: ReportConfig) -> str:
    return hashlib.sha256(repr(config).encode()).hexdigest()[:16]


def _check_replaceable(out: Location) -> None:
    fs, path = reach(out)
    with suppress(FileNotFoundError), fs.open(path) as file:
        if REPORT_SIGNATURE not in file.read(_HEAD_BYTES):
            raise StoreError(f"{out} exists and is not a report: choose another name")
