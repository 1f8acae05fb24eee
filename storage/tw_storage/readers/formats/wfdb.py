"""WFDB records, as PhysioNet has them, with their beats."""

import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial

import numpy as np
import wfdb

from ...errors import InputError
from ...options import ReadOptions
from ...parallel import Run
from ..files import File
from ..parts import Part
from ..samples import Events
from ..signals import Instrument, Signal, read_signals

BEATS = tuple("NLRBAaJSVrFejnE/fQ?")
"""The annotation codes of beats. The others mark rhythm, noise and waves."""
NO_FILE = "~"


def read(file: File, options: ReadOptions, run: Run) -> Iterator[Part]:
    record = file.url[: -len(".hea")]
    header, channels = wfdb.read_header(record), wfdb.read_channel_header(record)
    signals = [
        Signal(signal.name or "", signal.units or "", signal.samples_per_frame or 1)
        for signal in (channels.signals if channels else ())
    ]
    frames = header.n_frames
    if not frames and signals:
        # A header may omit the record's length, and then the record can only be read whole.
        whole = wfdb.read_record(record, layout="expanded").signals
        frames, reader = whole.n_frames, partial(_sliced, whole)
    else:
        reader = partial(_read, record)
    is_dated = header.base_date and header.base_time is not None
    began = datetime.combine(header.base_date, header.base_time) if is_dated else None
    source = Instrument(file.name, "WFDB record", signals, header.fs, frames, reader, began=began)
    recordings, rate = read_signals(source, options)
    if not (options.events or options.period or options.find_cycles or options.annotator == "none"):
        beats = _beats(file.name, record, header.fs, rate, options)
        recordings = replace(recordings, events=beats, are_beats=True)
    yield recordings


def members(file: File) -> list[str]:
    """The signal files that the header names, and the headers and files of its segments."""
    header, folder = wfdb.read_header(file.url), posixpath.dirname(file.path)
    if isinstance(header, wfdb.SingleSegmentHeader):
        names = [signal.file_name for signal in header.signals]
    else:
        segments = [segment.name for segment in header.segments if segment.name != NO_FILE]
        beside = posixpath.dirname(file.url)
        headers = (wfdb.read_header(f"{beside}/{segment}") for segment in segments)
        names = [f"{segment}.hea" for segment in segments]
        names += [signal.file_name for own in headers for signal in getattr(own, "signals", ())]
    return [posixpath.join(folder, name) for name in names if name != NO_FILE]


def _read(record: str, signals: list[int], start: int, stop: int) -> Sequence[np.ndarray]:
    each = sorted({*signals})
    data = wfdb.read_record(record, layout="expanded", start=start, stop=stop, channels=each)
    return [data.signals.values[each.index(signal)] for signal in signals]


def _sliced(
    whole: wfdb.ExpandedSignals, signals: list[int], start: int, stop: int
) -> Sequence[np.ndarray]:
    return [whole.values[at].reshape(whole.n_frames, -1)[start:stop].ravel() for at in signals]


def _beats(file: str, record: str, frame_rate: float, rate: float, options: ReadOptions) -> Events:
    try:
        annotations = wfdb.read_annotations(record, annotator=options.annotator)
    except FileNotFoundError:
        raise InputError(
            f"{file}: has no .{options.annotator} file of beats beside it; give --find-cycles, "
            "another --annotator, a table of --events, or --annotator none to keep it whole"
        ) from None
    symbols = np.array(annotations.symbols, dtype=object)
    # Annotations count frames, unless they have a rate of their own.
    at = np.round(annotations.sample_indices * rate / (annotations.fs or frame_rate))
    events = Events(at.astype(np.int64), in_samples=True, labels=symbols)
    return events[np.isin(symbols, [*BEATS, *options.event])].in_order()
