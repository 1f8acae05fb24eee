"""Detectors of heartbeats and other cycles. Each processes one record, a block at a time."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.ndimage import gaussian_filter1d, uniform_filter1d

from ... import names
from .landmarks import Paced
from .period import find_periods

ECG_NAME = re.compile(r"e[ck]g|^(lead_?)?(ml)?(ii|iii|av[rlf])$")
ECG_RATES = (80, 20_000)
QRS_SECONDS = 0.12
CHANCE = (0.3, 12)
"""A rhythm is taken for noise if its clarity and its longest run of cycles are below these."""
CLEAR = 0.6
"""The first channel with this share of the best clarity is used, so subjects use the same one."""


class Detector(Protocol):
    channel: str
    point: str
    """The name of the point in a cycle that it marks, for the summary."""

    def detect(self, signal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The sample of each mark, and the greatest length of a cycle that starts there."""


@dataclass
class Heartbeats:
    """WFDB's XQRS detector, which also finds beats that are early or of another shape."""

    channel: str
    rate: float
    point = "R peak"

    def detect(self, signal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        from wfdb.processing import xqrs_detect

        # Rescale, since XQRS expects beats of about a millivolt until it has adapted.
        height = np.quantile(abs(signal - np.median(signal)), 0.995)
        beats = np.empty(0, np.int64)
        if height and len(signal) > self.rate:
            beats = xqrs_detect(signal / height, self.rate, verbose=False).astype(np.int64)
        return beats, np.full(len(beats), 3 * self.rate)


@dataclass
class Cycles:
    """Detects any rhythm. The first block's template is kept, so the marked point never shifts."""

    channel: str
    period: float
    leeway: float
    template: np.ndarray
    scale: float
    point = "steepest rise"

    def detect(self, signal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        signal = (signal - signal.mean()) / self.scale
        periods = find_periods(signal, self.period, self.leeway)
        if not len(periods.at):
            return periods.at, periods.period
        marks = Paced.of(signal, periods).landmarks(self.template)
        return marks, 1.6 * np.interp(marks, periods.at, periods.period)


def choose_detector(
    signals: Mapping[str, np.ndarray], units: Mapping[str, str], step: float, length: float | None
) -> Detector | None:
    """A detector, or None if nothing repeats. `length` is a rough period, in `step`'s unit."""
    for name, signal in signals.items() if not length else ():
        if _is_ecg(name, units.get(name, ""), signal, 1 / step):
            return Heartbeats(name, 1 / step)
    found: list[tuple[Cycles, float]] = []
    for name, signal in signals.items():
        found += filter(None, [_cycles(name, signal, length and length / step)])
        if found and found[0][1] >= CLEAR:
            break
    best = max((clarity for _, clarity in found), default=0)
    return next((cycles for cycles, clarity in found if clarity >= CLEAR * best), None)


def _cycles(channel: str, signal: np.ndarray, near: float | None) -> tuple[Cycles, float] | None:
    if not (scale := float(signal.std())):
        return None
    signal, leeway = (signal - signal.mean()) / scale, 1.6 if near else 3
    if not near and len((rough := find_periods(signal)).at):
        near = rough.typical
    if not near or not len((periods := find_periods(signal, near, leeway)).at):
        return None
    if periods.clarity < CHANCE[0] and periods.longest_run < CHANCE[1]:
        return None
    template = Paced.of(signal, periods).template()
    if template is None:
        return None
    return Cycles(channel, near, leeway, template, scale), periods.clarity


def _is_ecg(name: str, unit: str, signal: np.ndarray, rate: float) -> bool:
    """Whether it is an ECG: by name, or as a voltage with one dominant spike in most seconds."""
    if not ECG_RATES[0] <= rate <= ECG_RATES[1]:
        return False
    if ECG_NAME.search(names.plain(name)):
        return True
    second, width = int(rate), int(QRS_SECONDS * rate)
    if not unit.lower().endswith("v") or len(signal) < second:
        return False
    energy = gaussian_filter1d(signal[: len(signal) // second * second], 0.006 * rate, order=1) ** 2
    in_spike = width * uniform_filter1d(energy, width).reshape(-1, second).max(axis=1)
    return bool(np.mean(in_spike > 0.75 * energy.reshape(-1, second).sum(axis=1)) > 0.5)
