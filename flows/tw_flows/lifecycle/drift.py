"""Whether new series still look like those that the model was trained on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import bdtrc

from tw_storage import open_aligned

from ..models import load_model

SCORES = {"amplitude_distance": "shape", "phase_distance": "timing"}
FEWEST_SERIES, MOST_SERIES = 20, 200_000
ORDINARY_SHARE = 0.05
"""The largest share of baseline series that can exceed the outlier threshold, `fence`."""
DRIFT_SHARE = 0.1
FALSE_ALARM_RATE = 1e-3


@dataclass(frozen=True)
class Drift:
    n_series: int
    unusual: Mapping[str, int]
    """How many series exceed the outlier threshold, in shape and in timing."""

    @property
    def found(self) -> bool:
        """Whether enough series are unusual to matter, and too many to be chance."""
        most = max(self.unusual.values())
        chance = bdtrc(most - 1, self.n_series, ORDINARY_SHARE)
        return bool(most >= DRIFT_SHARE * self.n_series and chance < FALSE_ALARM_RATE)

    def __str__(self) -> str:
        shares = " and ".join(
            f"{count / self.n_series:.0%} are unusual in {aspect}"
            for aspect, count in self.unusual.items()
        )
        verdict = "Drift" if self.found else "No drift"
        return f"{verdict}: of the latest {self.n_series:,} series, {shares}."


def measure_drift(aligned: str, model: str, new_rows: range) -> Drift:
    """Compare the new rows' distances with those that the model saw in training."""
    baseline = load_model(model).baseline_
    # If there are too few new series to judge, include those just before them.
    size = np.clip(len(new_rows), FEWEST_SERIES, MOST_SERIES)
    rows = slice(max(0, new_rows.stop - size), new_rows.stop - 1)
    latest = open_aligned(aligned, chunks=None).sel(series=rows)
    unusual = {
        aspect: int(np.sum(latest[score].values > fence(baseline[score])))
        for score, aspect in SCORES.items()
    }
    return Drift(latest.sizes["series"], unusual)


def fence(percentiles: Sequence[float]) -> float:
    """The outlier threshold: the 95th percentile plus its distance from the median.

    The margin allows for a baseline from a few training series, which fit better than unseen ones.
    """
    return 2 * percentiles[95] - percentiles[50]
