"""Whether to trust an alignment: what timing explains, and any signs of collapse or of noise."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Literal

import numpy as np

from tw_storage.curves import interpolate, invert

from .chance import Comparison, Errors, compare, group_means, match_pairs

if TYPE_CHECKING:
    from tw_model import ResNetTW

FEWEST_SERIES = 8

# Surrogates match noise closely, not exactly, so very smooth or skewed noise has a small lead.
_MODEL_MARGIN = 0.1
_PAIRS_MARGIN = 0.2

_LEAST_SHARED = 0.2
_SQUEEZE = 5
_MOST_SQUEEZED = 0.25
_LEAST_KEPT = 0.5

Finding = Literal["timing", "unconfirmed", "collapse", "missed", "nothing", "too few"]
HEADLINES: dict[Finding, str] = {
    "timing": "Timing explains {gain:.0%} of the variance in shape between series.",
    "unconfirmed": "Timing may explain up to {gain:.0%} of the variance in shape between series.",
    "collapse": "Do not trust this alignment: it squeezes features away.",
    "missed": "Do not trust this alignment: the series differ in timing, but the model misses it.",
    "nothing": "There is nothing to align: timing explains no more here than it does in noise.",
    "too few": "There are too few series in each group to judge the alignment.",
}


@dataclass(frozen=True)
class Evidence:
    model: Comparison
    pairs: Comparison
    """The same test without the model, which can have learned its training series by heart."""
    shared: float
    """The share of the series' variation over time that their groups' naive means have too."""
    kept: float
    """The share of the series' own variation over time that is left after alignment."""
    squeezed: float
    """The share of the series' time that is compressed at least five times."""

    @property
    def beats_noise(self) -> bool:
        return self.model.exceeds(_MODEL_MARGIN)

    @property
    def is_collapsed(self) -> bool:
        return self.kept < _LEAST_KEPT or self.squeezed > _MOST_SQUEEZED


@dataclass(frozen=True)
class Verdict:
    n_series: int
    held_out: bool
    evidence: Evidence | None

    @property
    def finding(self) -> Finding:
        if (evidence := self.evidence) is None:
            return "too few"
        has_timing = evidence.pairs.exceeds(_PAIRS_MARGIN) or (
            evidence.beats_noise and self.held_out
        )
        if not has_timing and evidence.shared < _LEAST_SHARED:
            return "nothing"
        if evidence.is_collapsed:
            return "collapse"
        if evidence.beats_noise:
            return "timing" if has_timing else "unconfirmed"
        return "missed" if has_timing else "nothing"

    def __str__(self) -> str:
        return HEADLINES[self.finding].format(gain=self.evidence and self.evidence.model.gain)


def judge(model: "ResNetTW", series: np.ndarray, groups: np.ndarray, *, held_out: bool) -> Verdict:
    """Judge a model on unaligned series (n, channel, T), each against the others of its group."""
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    series, group = series[sizes[group] > 1].astype(float), group[sizes[group] > 1]
    if len(series) < FEWEST_SERIES:
        return Verdict(len(series), held_out, None)

    scale = model.scale_[:, None]
    aligned, warp = _align(model, series)
    steps = np.diff(warp)
    variation = _variation(series / scale).mean()
    residual = _variation((series - group_means(series, group)) / scale).sum()
    evidence = Evidence(
        model=compare(partial(_errors, model), series, group),
        pairs=compare(match_pairs, series / scale, group),
        # Each mean has used up one series' worth of noise.
        shared=1 - residual / (len(series) - len(set(group))) / variation,
        kept=_variation(aligned / scale).mean() / variation,
        squeezed=float((steps * (steps * steps.shape[1] > _SQUEEZE)).sum(axis=1).mean()),
    )
    return Verdict(len(series), held_out, evidence)


def _errors(model: "ResNetTW", series: np.ndarray, group: np.ndarray) -> Errors:
    """In each series' own time, where neither squeezing nor smoothing can hide an error."""
    aligned, warp = _align(model, series)
    own_time = np.broadcast_to(np.linspace(0, 1, warp.shape[1]), warp.shape)
    fitted = interpolate(group_means(aligned, group), invert(warp, own_time)[:, None])
    errors = np.stack([series - group_means(series, group), series - fitted])
    errors[:, np.isnan(errors).any(axis=0)] = np.nan
    before, after = _variation(errors / model.scale_[:, None])
    return before, after


def _align(model: "ResNetTW", series: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    alignment = model.align(series, np.full(len(series), series.shape[-1]))
    return alignment.aligned, alignment.warp


def _variation(series: np.ndarray) -> np.ndarray:
    """Each series' variance over time, summed over its channels."""
    return np.ma.masked_invalid(series).var(axis=-1).filled(0).sum(axis=-1)
