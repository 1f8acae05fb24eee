"""Recordings as instruments write them: named signals, each with its unit and its own rate."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial

import numpy as np

from ..errors import InputError, listed
from ..limits import check_size
from ..options import ReadOptions
from . import names
from .raw_series import PIECE_VALUES
from .samples import Recordings, Samples


@dataclass(frozen=True)
class Signal:
    name: str
    unit: str
    samples_per_frame: int
    groups: tuple[str, ...] = ()
    """Other names by which --signal selects it, such as its marker's."""


@dataclass(frozen=True)
class Instrument:
    """A recording as the WFDB, EDF and C3D readers provide it."""

    file: str
    kind: str
    signals: Sequence[Signal]
    frame_rate: float
    frames: int
    read: Callable[[list[int], int, int], Sequence[np.ndarray]]
    """Takes signal indices, a start frame and a stop frame, and returns each signal's samples."""
    first_second: float = 0.0
    began: datetime | None = None
    usual: str | None = None
    """The group of signals that is read unless others are asked for. None: all."""


def read_signals(source: Instrument, options: ReadOptions) -> tuple[Recordings, float]:
    """The chosen signals at the rate of the fastest, and that rate."""
    options.refuse(
        source.file,
        "a recording of signals",
        *("layout", "id_column", "time_column", "label_column", "channel_column"),
    )
    if not source.signals or not source.frames:
        raise InputError(f"{source.file}: has no samples")
    chosen = _chosen(source, options)
    check_size(source.file, len(chosen), 1)
    per_frame = {name: source.signals[index].samples_per_frame for name, index in chosen.items()}
    fastest = max(per_frame.values())
    rate = source.frame_rate * fastest
    others = [one.name for at, one in enumerate(source.signals) if at not in chosen.values()]
    notes = {
        "interpolated to that rate": [name for name in chosen if per_frame[name] < fastest],
        "left to --signal": [] if options.signal else others,
    }
    layout = names.described(f"{source.kind} at {rate:g} Hz", notes)
    began = source.began if options.period else None
    recordings = Recordings.of_one(partial(_samples, source, chosen, fastest, layout, began))
    return replace(recordings, is_sampled=True), rate


def _chosen(source: Instrument, options: ReadOptions) -> dict[str, int]:
    """The index in `source.signals` of each chosen channel, by name."""
    own: list[str] = []
    for index, signal in enumerate(source.signals):
        name = signal.name or str(index)
        own.append(f"{name}_{index}" if name in own else name)

    def called(asked: str) -> list[int]:
        new = [names.renamed(name, options.new_names) for name in own]
        for spellings in (own, new):
            if name := names.match(asked, spellings):
                return [spellings.index(name)]
        return [at for at, one in enumerate(source.signals) if names.match(asked, one.groups)]

    chosen: dict[str, int] = {}
    for asked in options.signal or filter(None, [source.usual]):
        if found := called(asked):
            chosen |= {own[index]: index for index in found}
        elif asked.isdecimal() and int(asked) < len(own):
            # Leave it unnamed, so that records with different leads can share a store.
            chosen[str(len(chosen))] = int(asked)
        else:
            raise InputError(
                f"{source.file}: --signal names {asked!r}, but there are only {listed(own)}; "
                "choose by position, as in --signal 0, or give --rename OLD=NEW"
            )
    ignored = names.resolve(options.ignore_columns, own, source.file, "--ignore-columns")
    chosen = chosen or {name: index for index, name in enumerate(own)}
    if not (kept := {name: index for name, index in chosen.items() if own[index] not in ignored}):
        raise InputError(f"{source.file}: --ignore-columns leaves no signal")
    return kept


def _samples(
    source: Instrument, chosen: dict[str, int], fastest: int, layout: str, began: datetime | None
) -> Iterator[Samples]:
    signals = {name: source.signals[index] for name, index in chosen.items()}
    units = {name: signal.unit for name, signal in signals.items() if signal.unit}
    step = max(PIECE_VALUES // (fastest * (len(chosen) + 2)), 1)
    for start in range(0, source.frames, step):
        stop = min(start + step, source.frames)
        rows = np.arange(start * fastest, stop * fastest)
        # Read one extra frame, to interpolate slower signals up to the block's end.
        blocks = source.read(list(chosen.values()), start, min(stop + 1, source.frames))
        channels = {}
        for (name, signal), values in zip(signals.items(), blocks, strict=True):
            if signal.samples_per_frame < fastest:
                position = np.arange(len(rows)) * signal.samples_per_frame / fastest
                values = np.interp(position, np.arange(len(values)), values)
            channels[name] = values[: len(rows)]
        time = rows / (source.frame_rate * fastest)
        time += source.first_second
        if began:
            time = np.datetime64(began) + (time * 1e9).round().astype("timedelta64[ns]")
        yield Samples.of(source.file, layout, channels, rows, time, units)
