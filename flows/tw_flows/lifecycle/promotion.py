"""Whether a retrained model is better than the current one, on series that neither trained on."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

import tw_model
from tw_storage import InputError, SeriesBatch, SeriesStore

BLOCKS, BLOCK_ROWS = 40, 250
"""Both models are judged on this many blocks of this many rows, spread across the store."""
FEWEST_SERIES = 30
SMALLEST_GAIN = 0.02


@dataclass(frozen=True)
class Contest:
    """Each model's error on each held-out series."""

    current: np.ndarray
    candidate: np.ndarray

    @property
    def won(self) -> bool:
        """Whether the candidate's gain is large enough to matter, and over two standard errors."""
        gain = self.current - self.candidate
        standard_error = gain.std(ddof=1) / np.sqrt(len(gain))
        return bool(gain.mean() > max(SMALLEST_GAIN * self.current.mean(), 2 * standard_error))

    def __str__(self) -> str:
        return (
            f"The new model is {'' if self.won else 'not '}better on {len(self.current):,} "
            f"held-out series: its error is {self.candidate.mean():.3g}, "
            f"against {self.current.mean():.3g}."
        )


def compare(current: tw_model.ResNetTW, candidate: tw_model.ResNetTW, series: str) -> Contest:
    store = SeriesStore(series)
    errors: list[tuple[float, float]] = []
    for rows in _sample(store, len(store)):
        numbers = np.arange(rows.start, rows.stop)
        unseen = candidate.held_out(numbers)
        # A format 1 model held out other rows. It may have seen these, which only favours it.
        if current.hold_out_["scattered"]:
            unseen &= current.held_out(numbers)
        if unseen.any():
            batch = store.read(rows)
            errors += zip(
                _errors(current, batch, unseen, current.scale_),
                _errors(candidate, batch, unseen, current.scale_),
                strict=True,
            )
    scored = np.array([pair for pair in errors if np.isfinite(pair).all()])
    if len(scored) < FEWEST_SERIES:
        raise InputError(f"{series} has too few usable held-out series to compare two models")
    return Contest(*scored.T)


def familiar(model: tw_model.ResNetTW, series: str) -> list[np.ndarray]:
    """A sample of the series that `model` was trained on. Its warps of new shapes mean little."""
    store = SeriesStore(series)
    batches = map(store.read, _sample(store, min(model.n_series_, len(store))))
    return [x[:, :n] for b in batches for x, n in zip(b.signal, b.length, strict=True) if n]


def _sample(store: SeriesStore, stop: int) -> Iterator[slice]:
    """Runs of rows spread evenly over those before `stop`, or all of them if they are few."""
    for row in range(0, stop, max(BLOCK_ROWS, -(-stop // BLOCKS))):
        yield from store.batches(slice(row, min(row + BLOCK_ROWS, stop)))


def _errors(
    model: tw_model.ResNetTW, batch: SeriesBatch, chosen: np.ndarray, scale: np.ndarray
) -> np.ndarray:
    """The RMS difference between each series and its template, warped back onto that series.

    In the series' own time, a model gains nothing by squeezing away what it cannot match.
    """
    signal = batch.signal[chosen]
    found, templates = model.align(signal, batch.length[chosen]), model.templates_
    errors = np.full(len(signal), np.nan)
    for row in np.flatnonzero(found.status == tw_model.STATUSES.index("ok")):
        observed = signal[row, :, : found.length[row]]
        time = np.linspace(0, 1, observed.shape[1])
        expected = [np.interp(time, found.warp[row], c) for c in templates[found.predicted[row]]]
        errors[row] = _misfit(observed / scale[:, None], expected / scale[:, None])
    return errors


def _misfit(observed: np.ndarray, expected: np.ndarray) -> float:
    """The RMS error after fitting gain and offsets, so warping to match height cannot win."""
    missing = np.isnan(observed + expected)
    both = (np.ma.array(curves, mask=missing) for curves in (observed, expected))
    series, template = (curves - curves.mean(1, keepdims=True) for curves in both)
    gain = max(0, (series * template).sum() / ((template**2).sum() + 1e-20))
    return float(np.sqrt(((series - gain * template) ** 2).mean()))
