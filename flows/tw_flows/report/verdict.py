"""Whether to trust an alignment: what timing explains, and any signs of collapse or of noise."""

from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Literal

import numpy as np

from tw_storage.toolkit.analysis import interpolate, invert

from .coverage import FitCounts
from .peaks import distorted_share
from .surrogates import Comparison, Errors, compare, group_means, match_pairs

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
_MOST_DISTORTED = 0.15
_STRAY = 10
"""Series that vary this many times as much as the median are left out, or they would dominate."""

Finding = Literal[
    "timing",
    "unconfirmed",
    "range",
    "misfit",
    "collapse",
    "distortion",
    "missed",
    "nothing",
    "too few",
]
HEADLINES: dict[Finding, str] = {
    "timing": "Timing explains {gain:.0%} of the variance in shape between series.",
    "unconfirmed": "Timing may explain up to {gain:.0%} of the variance in shape between series.",
    "range": "Do not trust the averages: most {series} are far outside the model's range.",
    "misfit": "Do not trust this alignment: {misfit:.0%} of the {series} do not fit the model.",
    "distortion": "Do not trust this alignment: it turns peaks into plateaus or spikes.",
    "collapse": "Do not trust this alignment: it squeezes features away.",
    "missed": "Do not trust this alignment: the series differ in timing, but the model misses it.",
    "nothing": "There is nothing to align: timing explains no more here than it does in noise.",
    "too few": "There are too few series in each group to judge the alignment.",
}


@dataclass(frozen=True)
class Evidence:
    model: Comparison
    pairs: Comparison
    """The same test with pairwise DTW, since the model may have memorised its training series."""
    shared: float
    """The share of the series' variance over time that their groups' naive means explain."""
    kept: float
    """The share of the series' own variation over time that is left after alignment."""
    squeezed: float
    """The share of the series' time that is compressed at least five times."""
    distorted: float
    """The share of tallest peaks whose width is unusual only after alignment."""

    @property
    def beats_noise(self) -> bool:
        return self.model.gain > 0 and self.model.exceeds(_MODEL_MARGIN)

    @property
    def is_collapsed(self) -> bool:
        return self.kept < _LEAST_KEPT or self.squeezed > _MOST_SQUEEZED

    @property
    def is_distorted(self) -> bool:
        return self.distorted > _MOST_DISTORTED


@dataclass(frozen=True)
class Verdict:
    n_series: int
    held_out: bool
    evidence: Evidence | None
    n_stray: int = 0
    """How many series the evidence leaves out, because they vary far more than the others."""
    whole: FitCounts = field(default_factory=FitCounts)
    added: FitCounts = field(default_factory=FitCounts)
    """The fit counts of the series that were added after training."""

    @property
    def doubted(self) -> FitCounts | None:
        """The counts that show a poor fit, if any. Added series are checked alone first."""
        tallies = self.added, self.whole
        return next((each for each in tallies if each.is_out_of_range or each.is_misfit), None)

    @property
    def finding(self) -> Finding:
        if self.doubted:
            return "range" if self.doubted.is_out_of_range else "misfit"
        if (evidence := self.evidence) is None:
            return "too few"
        has_timing = evidence.pairs.exceeds(_PAIRS_MARGIN) or (
            evidence.beats_noise and self.held_out
        )
        if not has_timing and evidence.shared < _LEAST_SHARED:
            return "nothing"
        if evidence.is_collapsed:
            return "collapse"
        if evidence.is_distorted:
            return "distortion"
        if evidence.beats_noise:
            return "timing" if has_timing else "unconfirmed"
        return "missed" if has_timing else "nothing"

    def __str__(self) -> str:
        doubted = self.doubted or FitCounts()
        return HEADLINES[self.finding].format(
            gain=self.evidence and self.evidence.model.gain,
            series="new series" if doubted is self.added else "series",
            misfit=1 - (doubted.n_fit or 0) / max(doubted.n_warped, 1),
        )


def judge(model: ResNetTW, series: np.ndarray, groups: np.ndarray, *, held_out: bool) -> Verdict:
    """Judge a model on unaligned series (n, channel, T), each against the others of its group."""
    scale = model.scale_[:, None]
    spread = np.sqrt(_variation(series / scale))
    stray = spread > _STRAY * np.median(spread) if len(series) else spread.astype(bool)
    _, group, sizes = np.unique(groups[~stray], return_inverse=True, return_counts=True)
    series, group = series[~stray][sizes[group] > 1].astype(float), group[sizes[group] > 1]
    if len(series) < FEWEST_SERIES:
        return Verdict(len(series), held_out, None)

    aligned, warp = _align(model, series)
    steps = np.diff(warp)
    shapes = _equally_high(series, scale)
    residual = _variation((shapes - group_means(shapes, group)) / scale).sum()
    evidence = Evidence(
        model=compare(partial(_errors, model), shapes, group),
        pairs=compare(match_pairs, shapes / scale, group),
        # Each group's mean uses up one degree of freedom.
        shared=1 - residual / (len(series) - len(set(group))) / _variation(shapes / scale).mean(),
        kept=_variation(aligned / scale).sum() / _variation(series / scale).sum(),
        squeezed=float((steps * (steps * steps.shape[1] > _SQUEEZE)).sum(axis=1).mean()),
        distorted=_distorted(series / scale, aligned / scale, warp, group),
    )
    return Verdict(len(series), held_out, evidence, int(stray.sum()))


def _distorted(
    series: np.ndarray, aligned: np.ndarray, warp: np.ndarray, group: np.ndarray
) -> float:
    """The distorted share over all groups, weighting channels by the variance of their average."""
    shares = []
    for rows in (group == each for each in np.unique(group)):
        weights = _variation(
            np.ma.masked_invalid(aligned[rows]).mean(axis=0).filled(np.nan)[:, None]
        )
        shares.append(rows.mean() * distorted_share(series[rows], warp[rows], weights))
    return sum(shares)


def _equally_high(series: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """The series at the median amplitude and offset, whose differences would mask timing."""
    height = np.sqrt(_variation(series / scale))[:, None, None]
    level = np.ma.masked_invalid(series).mean(axis=-1, keepdims=True)
    typical = np.ma.filled(np.ma.median(level, axis=0), 0)
    return (series - level.filled(0)) * np.median(height) / np.where(
        height > 0, height, 1
    ) + typical


def _errors(model: ResNetTW, series: np.ndarray, group: np.ndarray) -> Errors:
    """Errors before and after alignment, in each series' own time so squeezing cannot hide any."""
    aligned, warp = _align(model, series)
    own_time = np.broadcast_to(np.linspace(0, 1, warp.shape[1]), warp.shape)
    fitted = interpolate(group_means(aligned, group), invert(warp, own_time)[:, None])
    errors = np.stack([series - group_means(series, group), series - fitted])
    errors[:, np.isnan(errors).any(axis=0)] = np.nan
    before, after = _variation(errors / model.scale_[:, None])
    return before, after


def _align(model: ResNetTW, series: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    alignment = model.align(series, np.full(len(series), series.shape[-1]))
    return alignment.aligned, alignment.warp


def _variation(series: np.ndarray) -> np.ndarray:
    """Each series' variance over time, summed over its channels."""
    return np.ma.masked_invalid(series).var(axis=-1).filled(0).sum(axis=-1)
