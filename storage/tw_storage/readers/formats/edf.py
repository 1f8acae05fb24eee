"""EDF, EDF+ and BDF, with their annotations."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import edfio
import numpy as np

from ...errors import InputError
from ...options import ReadOptions
from ...parallel import Run
from ..files import File
from ..parts import Part
from ..samples import Events
from ..signals import Instrument, Signal, read_signals

RECORD_COUNT = slice(236, 244)
"""Where the header states the number of data records, or -1."""


def read(file: File, options: ReadOptions, run: Run) -> Iterator[Part]:
    with file.local_path() as path:
        edf = _open(file, path)
        if not edf.signals:
            raise InputError(
                f"{file.name}: holds annotations and no signal; "
                f"ingest the recording that they describe with --events {file.name}"
            )
        if not edf.is_continuous:
            raise InputError(
                f"{file.name}: is an EDF+D recording with pauses, which is not read; "
                "split it into continuous ones, as EDFbrowser does"
            )
        signals = [
            Signal(signal.label, signal.physical_dimension, signal.samples_per_data_record)
            for signal in edf.signals
        ]
        source = Instrument(
            file.name,
            f"{type(edf).__name__.upper()} recording",
            signals,
            1 / edf.data_record_duration,
            edf.num_data_records,
            partial(_read, edf),
        )
        with suppress(ValueError):  # The date may have been anonymised.
            source = replace(source, began=edf.startdatetime)
        recordings, _ = read_signals(source, options)
        yield replace(recordings, events=_events(edf))


def read_annotations(file: File) -> Events:
    """The events in a file of annotations, such as a hypnogram, that accompanies a recording."""
    with file.local_path() as path:
        events = _events(_open(file, path))
    if not events:
        raise InputError(f"{file.name}: has no annotations")
    return events


def _open(file: File, path: str) -> edfio.Edf | edfio.Bdf:
    with file.open() as stream:
        header = stream.read(256)
    read = edfio.read_bdf if header.startswith(b"\xff") else edfio.read_edf
    # The standard asks for ASCII, but recorders write the µ of µV.
    with warnings.catch_warnings(action="ignore"):
        edf = read(path, header_encoding="latin-1")
    if edf.num_data_records < int(header[RECORD_COUNT]):
        raise EOFError(f"{edf.num_data_records:,} of {int(header[RECORD_COUNT]):,} data records")
    return edf


def _read(
    edf: edfio.Edf | edfio.Bdf, signals: list[int], start: int, stop: int
) -> Sequence[np.ndarray]:
    seconds = start * edf.data_record_duration, stop * edf.data_record_duration
    return [edf.signals[index].get_data_slice(*seconds) for index in signals]


def _events(edf: edfio.Edf | edfio.Bdf) -> Events:
    annotations = edf.annotations
    onset = np.array([one.onset for one in annotations], float)
    duration = np.array([one.duration or np.nan for one in annotations], float)
    labels = np.array([one.text for one in annotations], object)
    return Events(onset, False, labels, until=onset + duration).in_order()
