"""WFDB records, as PhysioNet has them, cut into beats."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from typing import TypeAlias

import numpy as np
import wfdb

from ...errors import InputError
from ...options import ReadOptions
from ...parallel import Run
from .. import names
from ..files import File
from ..pieces import PIECE_VALUES
from ..samples import Events, Recordings, Samples

Header: TypeAlias = wfdb.SingleSegmentHeader | wfdb.MultiSegmentHeader
BEATS = tuple("NLRBAaJSVrFejnE/fQ?")
"""The annotation codes of beats. The others mark rhythm, noise and waves."""
BEAT_WINDOW = (0.25, 0.45)
"""Seconds before and after the R peak, which hold the P and the T wave."""


def read(file: File, options: ReadOptions, run: Run) -> Iterator[Recordings]:
    record = file.url[: -len(".hea")]
    header = wfdb.read_header(record)
    parts = _samples(file.name, record, header, options)
    recordings = Recordings.of_one(next(parts), parts)
    if options.events or options.period:
        return iter([recordings])
    window = None if options.between_beats else options.window or BEAT_WINDOW
    beats = {file.name: _beats(file.name, record, header, options.annotator)}
    return iter([replace(recordings, events=beats, window=window)])


def _samples(file: str, record: str, header: Header, options: ReadOptions) -> Iterator[Samples]:
    step = PIECE_VALUES // max(header.n_signals, 1)
    for start in range(0, header.n_frames or 1, step):
        stop = min(start + step, header.n_frames) if header.n_frames else None
        data = wfdb.read_record(record, layout="uniform", start=start, stop=stop)
        leads = [signal.name or str(i) for i, signal in enumerate(data.metadata.signals)]
        leads = [f"{name}_{i}" if name in leads[:i] else name for i, name in enumerate(leads)]
        wanted = names.resolve(options.signal, leads, file, "--signal") or leads
        channels = {name: data.signals.values[:, leads.index(name)] for name in wanted}
        rows = start + np.arange(len(data.signals.values))
        time = rows / header.fs
        if options.period and header.base_date and header.base_time is not None:
            began = np.datetime64(datetime.combine(header.base_date, header.base_time))
            time = began + (time * 1e9).astype("timedelta64[ns]")
        yield Samples.of(file, f"WFDB record at {header.fs:g} Hz", channels, rows, time)


def _beats(file: str, record: str, header: Header, annotator: str) -> Events:
    try:
        annotations = wfdb.read_annotations(record, annotator=annotator)
    except FileNotFoundError:
        raise InputError(
            f"{file}: has no .{annotator} file of beats beside it; "
            "give another --annotator, or a table of --events"
        ) from None
    symbols = np.array(annotations.symbols, dtype=object)
    is_beat = np.isin(symbols, BEATS)
    # Annotations may count time at a rate of their own.
    at = np.round(annotations.sample_indices * header.fs / (annotations.fs or header.fs))
    return Events(at[is_beat].astype(np.int64), in_samples=True, labels=symbols[is_beat])
