"""C3D files of motion capture: markers, analog channels and events."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count, takewhile
from typing import Any

import ezc3d
import numpy as np

from ...options import ReadOptions
from ...parallel import Run
from ..files import File
from ..parts import Part
from ..samples import Events
from ..signals import Instrument, Signal, read_signals

OUTPUTS = {
    "ANGLES": "ANGLE_UNITS",
    "FORCES": "FORCE_UNITS",
    "MOMENTS": "MOMENT_UNITS",
    "POWERS": "POWER_UNITS",
    "SCALARS": "SCALAR_UNITS",
}
"""Biomechanical outputs are stored as points: the parameters with their labels and units."""


def read(file: File, options: ReadOptions, run: Run) -> Iterator[Part]:
    with file.local_path() as path:
        c3d = ezc3d.c3d(path)
    parameters, header = c3d["parameters"], c3d["header"]["points"]
    points, analogs = c3d["data"]["points"][:3], c3d["data"]["analogs"][0]
    frames = points.shape[2]
    _check_whole(file, frames)
    signals = _points(parameters["POINT"], points.shape[1])
    signals += _analogs(parameters["ANALOG"], len(analogs), analogs.shape[1] // max(frames, 1))
    values = [*points.swapaxes(0, 1).reshape(3 * points.shape[1], frames), *analogs]

    def between(chosen: list[int], start: int, stop: int) -> Sequence[np.ndarray]:
        return [values[index].reshape(frames, -1)[start:stop].ravel() for index in chosen]

    rate = header["frame_rate"]
    source = Instrument(
        file.name,
        "C3D recording",
        signals,
        rate,
        frames,
        between,
        first_second=header["first_frame"] / rate,
        usual="points" if points.size else None,
    )
    recordings, _ = read_signals(source, options)
    yield replace(recordings, events=_events(parameters.get("EVENT", {})))


def _check_whole(file: File, frames: int) -> None:
    """Refuse a truncated file. ezc3d hides truncation by rewriting the header's frame count."""
    with file.open() as stream:
        header = stream.read(512)
        stream.seek(512 * (header[0] - 1) + 3)
        order = ">" if stream.read(1) == b"V" else "<"  # The code of a MIPS processor.
    first, last = np.frombuffer(header, f"{order}u2", 2, 6).tolist()
    if frames < last - max(first, 1):
        raise EOFError(f"{frames:,} of {last - first + 1:,} frames")


def _points(group: Mapping[str, Any], used: int) -> list[Signal]:
    units = {
        label: "".join(_texts(group, unit)[:1])
        for kind, unit in OUTPUTS.items()
        for label in _texts(group, kind)
    }
    length = "".join(_texts(group, "UNITS")[:1])
    return [
        Signal(
            f"{label}_{axis}", units.get(label, length), 1, (label, label.split(":")[-1], "points")
        )
        for label in _texts(group, "LABELS")[:used]
        for axis in "XYZ"
    ]


def _analogs(group: Mapping[str, Any], used: int, per_frame: int) -> list[Signal]:
    labels, units = (_texts(group, name) + [""] * used for name in ("LABELS", "UNITS"))
    return [Signal(labels[at], units[at], per_frame, ("analogs",)) for at in range(used)]


def _events(group: Mapping[str, Any]) -> Events | None:
    labels, contexts = _texts(group, "LABELS"), _texts(group, "CONTEXTS")
    if "TIMES" not in group or not labels:
        return None
    minutes, seconds = np.reshape(group["TIMES"]["value"], (2, -1))
    contexts += [""] * len(labels)
    kinds = [f"{context} {label}".strip() for context, label in zip(contexts, labels, strict=False)]
    at = (60 * minutes + seconds)[: len(kinds)]
    return Events(at, False, np.array(kinds[: len(at)], object)).in_order()


def _texts(group: Mapping[str, Any], name: str) -> list[str]:
    """A parameter's strings. A list of more than 255 continues in NAME2, NAME3, ..."""
    parts = takewhile(group.__contains__, (f"{name}{n}" if n > 1 else name for n in count(1)))
    return [str(text).strip() for part in parts for text in group[part]["value"]]
