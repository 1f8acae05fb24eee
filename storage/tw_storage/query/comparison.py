"""Whether groups differ in amplitude and in timing, where, and by how much."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
import xarray as xr
from scipy.ndimage import find_objects, label

from ..errors import InputError
from .averages import natural_order
from .circular import refuse_predicted, refuse_separated
from .independent_units import Units, likely_unit, unit_means
from .permutation import Contrast, contrast
from .timing import time_unit

_PERMUTATIONS_PER_PAIR = 200
_ROUNDINGS = 8
"""Values that differ by at most this many machine epsilons, relatively, count as equal."""
_REMNANT = 0.5
"""The assumed residual misalignment, as a fraction of the largest delay between two groups."""
_AT_PEAK = ("difference", "lower", "upper", "effect")


def compare(
    ds: xr.Dataset,
    by: str,
    *,
    unit: str | None = None,
    alpha: float = 0.05,
    robust: bool = True,
    permutations: int = 4999,
    random_state: int = 0,
) -> xr.Dataset:
    """Test groups for a difference in amplitude and, separately, in timing.

    Each pair of groups gets a max-|t| permutation test (Westfall and Young 1993; Nichols and Holmes
    2002), with Bonferroni's correction across pairs. `stretches` lists where they differ.

    Args:
        ds: An aligned store, or a selection from one.
        by: The column whose values are the groups, of which there may be up to 24.
        unit: The column of independent units. Each counts once, and groups that share units are
            paired. Default: a column such as subject, patient or record; else each series.
        alpha: The family-wise error rate of the stretches and bands.
        robust: Allow for unequal variances (Welch 1947), and for residual misalignment where the
            groups differ in timing. False gives the plain test with Student's t, as in spm1d.
        permutations: The number of random relabellings. With more than two groups it is raised to
            at least 200, or 1 / alpha, times the number of pairs.
        random_state: The seed of the relabellings.

    Returns:
        A dataset whose `p_amplitude` and `p_timing` are each adjusted for all times, channels and
        pairs. For each `pair`, the aspects `amplitude`, `timing` and `duration` have the two means
        (as in `amplitude_first` and `amplitude_second`), their `_difference`, a simultaneous
        confidence band from `_lower` to `_upper`, Hedges' g (Hedges 1981) as `_effect`, Student's
        `_t`, and the adjusted `_p`.

    Raises:
        InputError: If there are too few groups or units, or the model predicted the groups or was
            trained to tell them apart.

    Examples:
        >>> import tw_storage as tw
        >>> ds = tw.open_aligned("results/aligned.zarr")
        >>> found = tw.compare(ds, "label", unit="subject")
        >>> found.pair.values.tolist(), found.amplitude_difference.shape
        (['control vs long QT'], (1, 1, 128))
        >>> 0 < found.p_timing.item() <= 1
        True
    """
    if not 0 < alpha < 1 or alpha * (permutations + 1) < 1:
        raise InputError(f"alpha must be from 1 / permutations to below 1, not {alpha:g}")
    if unit == by:
        raise InputError(f"each group would be one {unit}: name the units within the groups")
    refuse_predicted(ds, by)
    unit = unit or likely_unit(ds, by)
    units = unit_means(ds, by, unit)
    refuse_separated(ds, by)
    groups = pd.unique(units.group)
    pairs = list(combinations(groups[natural_order(groups)], 2))
    if not pairs:
        raise InputError(f"there is nothing to compare: each series' {by} is {groups[0]!r}")

    # Each pair is tested at alpha / pairs (Bonferroni), and a smaller p takes more permutations.
    per_pair = max(_PERMUTATIONS_PER_PAIR, math.ceil(1 / alpha))
    permutations = max(permutations, per_pair * len(pairs) * (len(pairs) > 1))
    random = np.random.default_rng(random_state)
    test = partial(
        contrast,
        alpha=alpha / len(pairs),
        equal_variances=not robust,
        permutations=permutations,
        random=random,
    )
    found = xr.concat(
        [_compare_pair(ds, units, pair, test, robust) for pair in pairs],
        "pair",
        coords="all",
    )
    for name in "amplitude_p", "timing_p", "duration_p":
        found[name] = (found[name] * len(pairs)).clip(max=1)
    found["p_amplitude"] = found.amplitude_p.fillna(1).min()
    found["p_timing"] = np.minimum(found.timing_p.fillna(1).min(), found.duration_p.fillna(1).min())
    found.own_time.attrs["units"] = time_unit(ds)
    return found.assign_coords(channel=ds.channel, time=ds.time).assign_attrs(
        by=by, unit=unit, alpha=alpha, permutations=permutations, sampled=int(units.sampled)
    )


def _compare_pair(
    ds: xr.Dataset, units: Units, pair: tuple[str, str], test: partial, robust: bool
) -> xr.Dataset:
    first, second = (np.flatnonzero(units.group == group) for group in pair)
    n_units = len(np.union1d(units.unit[first], units.unit[second]))
    shared, *at = np.intersect1d(units.unit[first], units.unit[second], return_indices=True)
    if paired := len(shared) > 0:
        first, second = first[at[0]], second[at[1]]
    if min(len(first), len(second)) < 2:
        where = "is in both" if paired else "is in one of"
        advice = (
            ""
            if units.column == "series_id"
            else "; if series are independent, the unit is series_id"
        )
        raise InputError(
            f"only one {units.column} {where} {pair[0]!r} and {pair[1]!r}, "
            f"and a test takes two{advice}"
        )

    def test_on(
        values: np.ndarray, dtype: np.dtype | type, bias: np.ndarray | float = 0.0
    ) -> Contrast:
        precision = _ROUNDINGS * np.finfo(dtype).eps
        return test(values[first], values[second], paired=paired, precision=precision, bias=bias)

    # Test the duration as one more point of the timing curve, so that they share one error rate.
    timing = test_on(np.hstack([units.timing, units.duration]), np.float32)
    bias = (
        _left_by_alignment(timing, units.aligned[[*first, *second]], ds.time.values)
        if robust
        else 0.0
    )
    amplitude = test_on(units.aligned.reshape(len(units.aligned), -1), ds.aligned.dtype, bias)

    found = xr.Dataset()
    for name, curve in vars(amplitude).items():
        found[f"amplitude_{name}"] = ("channel", "time"), curve.reshape(units.aligned.shape[1:])
    for name, curve in vars(timing).items():
        found[f"timing_{name}"], found[f"duration_{name}"] = ("time", curve[:-1]), curve[-1]
    own_time = (units.timing * units.duration)[np.concatenate([first, second])].mean(axis=0)
    return found.assign(
        own_time=("time", own_time),
        n_first=len(first),
        n_second=len(second),
        n_unpaired=(n_units - len(shared)) * paired,
        paired=paired,
    ).assign_coords(pair=" vs ".join(pair), first=pair[0], second=pair[1])


def _left_by_alignment(
    timing: Contrast, aligned: np.ndarray, time: np.ndarray
) -> np.ndarray | float:
    """The amplitude difference at each point that residual misalignment alone could cause.

    No alignment is exact, and with enough data any shift is significant on the flanks of a wave.
    """
    if not ((timing.lower > 0) | (timing.upper < 0))[:-1].any():
        return 0.0
    shift = _REMNANT * np.nanmax(abs(timing.difference[:-1]))
    means = np.ma.masked_invalid(aligned).mean(axis=0).filled(np.nan)
    change = [
        np.interp(time + shift / 2, time, x) - np.interp(time - shift / 2, time, x) for x in means
    ]
    return np.nan_to_num(np.abs(change)).ravel()


def summarise_comparison(comparison: xr.Dataset) -> list[str]:
    """A result of `compare` in words: the p-values, and then what they were computed from."""
    p_values = (
        f"{name}: p = {comparison[f'p_{name.lower()}'].item():.2g}"
        for name in ("Amplitude", "Timing")
    )
    unit = comparison.attrs["unit"]
    counted = (
        "Each series counts as independent" if unit == "series_id" else f"Each {unit} counts once"
    )
    sample = ", in a random sample" * comparison.attrs["sampled"]
    lines = [
        f"{'. '.join(p_values)}.",
        f"{counted}{sample}; {comparison.permutations:,} permutations.",
    ]
    for name, pair in comparison.drop_dims(["channel", "time"]).to_dataframe().iterrows():
        sizes = (
            f"{pair.n_first:,} pairs" if pair.paired else f"{pair.n_first:,} and {pair.n_second:,}"
        )
        left_out = f"; {pair.n_unpaired:,} without a partner left out" * (pair.n_unpaired > 0)
        lines.append(f"{name}: {sizes}{left_out}.")
    return lines


def stretches(comparison: xr.Dataset) -> pd.DataFrame:
    """List the intervals of time in which a comparison is significant, with p at most its alpha.

    Args:
        comparison: A result of `compare`.

    Returns:
        A table with a row for each interval. `first` and `second` name the groups, and `aspect` and
        `channel` what differs. `from` and `to` are in template time, and `own_from` and `own_to` in
        the two groups' mean real time. `p` is the smallest in the interval. `difference`, `lower`,
        `upper` and `effect` are taken where |t| is largest.

    Examples:
        >>> import tw_storage as tw
        >>> ds = tw.open_aligned("results/aligned.zarr")
        >>> table = tw.stretches(tw.compare(ds, "label", unit="subject"))
        >>> table.columns[:6].tolist()
        ['first', 'second', 'aspect', 'channel', 'from', 'to']
        >>> bool((table.p <= 0.05).all())
        True
    """
    columns = ["first", "second", "aspect", "channel", "from", "to", "own_from", "own_to", "p"]
    pairs = (comparison.isel(pair=at) for at in range(comparison.sizes["pair"]))
    rows = [row for pair in pairs for row in _stretches_of(pair)]
    numbers = dict.fromkeys([*columns[4:], *_AT_PEAK], float)
    return pd.DataFrame(rows, columns=[*columns, *_AT_PEAK]).astype(numbers)


def _stretches_of(pair: xr.Dataset) -> Iterator[list[object]]:
    parts = [("amplitude", str(name), pair.sel(channel=name)) for name in pair.channel.values]
    for aspect, channel, part in [*parts, ("timing", "", pair), ("duration", "", pair)]:
        p, t, *sizes = (
            np.broadcast_to(part[f"{aspect}_{name}"].values, pair.time.shape)
            for name in ("p", "t", *_AT_PEAK)
        )
        # A change of sign ends a stretch.
        runs = (find_objects(label((p <= pair.alpha) & (sign * t > 0))[0]) for sign in (1, -1))
        for (run,) in sorted(run for side in runs for run in side):
            ends, peak = [run.start, run.stop - 1], run.start + abs(t[run]).argmax()
            yield [
                *(pair[name].item() for name in ("first", "second")),
                *(aspect, channel, *pair.time.values[ends], *pair.own_time.values[ends]),
                *(p[run].min(), *(size[peak] for size in sizes)),
            ]
