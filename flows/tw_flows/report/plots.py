"""The report's plots. Each draws on the axes it is given, or on pyplot's current, and returns them.

Series are arrays (series, time) of one channel, and time runs from 0 to 1 unless `time` is given.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from numpy.typing import ArrayLike

BEFORE, AFTER, GUIDE = "#c2570c", "#1160b0", "#64707d"

FIRST, SECOND = "#0f766e", "#9d3a9b"

_MOST_LINES = 60
_SECONDS = {"days": 86_400, "hours": 3600, "minutes": 60, "seconds": 1, "milliseconds": 1e-3}


def plot_overlay(series: ArrayLike, ax: Axes | None = None, *, color: str = AFTER) -> Axes:
    """Plot series on top of each other. Of more than 60, an evenly spaced subset is drawn.

    Args:
        series: One channel, of shape (series, time). Time is drawn from 0 to 1.
        ax: The axes to draw on. By default, pyplot's current axes.
        color: The colour of the lines.

    Returns:
        The axes.

    Examples:
        >>> import numpy as np
        >>> from tw_flows.report import plot_overlay
        >>> ax = plot_overlay(np.load("beats.npy"))
    """
    ax, series = _axes(ax), np.asarray(series)
    series = series[:: -(-len(series) // _MOST_LINES)]
    points = np.stack(np.broadcast_arrays(_time(series), series), axis=-1)
    alpha = np.clip(1.6 / np.sqrt(len(series)), 0, 0.9)
    ax.add_collection(
        LineCollection(list(points), colors=color, linewidths=0.5 + alpha, alpha=alpha)
    )
    ax.autoscale_view()
    return ax


def plot_heatmap(
    series: ArrayLike, ax: Axes | None = None, *, limits: tuple[float, float] | None = None
) -> Axes:
    """Plot series as a heat map, with a row for each and the first at the top.

    Args:
        series: One channel, of shape (series, time). Time is drawn from 0 to 1.
        ax: The axes to draw on. By default, pyplot's current axes.
        limits: The values of the darkest and the brightest colour. By default, the data's range.

    Returns:
        The axes.

    Examples:
        >>> from tw_flows.report import plot_heatmap
        >>> from tw_storage import open_aligned
        >>> ds = open_aligned("results/aligned.zarr").isel(channel=0)
        >>> ax = plot_heatmap(ds.aligned)
    """
    ax, series = _axes(ax), np.asarray(series)
    low, high = limits or (None, None)
    extent = (0, 1, len(series) + 0.5, 0.5)
    ax.imshow(
        series,
        "viridis",
        vmin=low,
        vmax=high,
        extent=extent,
        aspect="auto",
        interpolation="nearest",
    )
    return ax


def plot_average(
    average: ArrayLike,
    spread: ArrayLike,
    ax: Axes | None = None,
    *,
    naive: ArrayLike | None = None,
    time: ArrayLike | None = None,
    marks: Sequence[float] = (),
) -> Axes:
    """Plot an aligned average in a band of one standard deviation.

    Args:
        average: One channel of a group's aligned average, of shape (time,).
        spread: The standard deviation at each time.
        ax: The axes to draw on. By default, pyplot's current axes.
        naive: The average of the unaligned series, to draw for comparison.
        time: The group's `own_time`. By default, the common time from 0 to 1.
        marks: Positions on the template, from 0 to 1, to show as vertical lines.

    Returns:
        The axes.

    Examples:
        >>> from tw_flows.report import plot_average
        >>> from tw_storage import open_aligned
        >>> control = open_aligned("results/aligned.zarr").isel(channel=0).sel(group="control")
        >>> ax = plot_average(control.average, control.spread)
    """
    average, spread = np.asarray(average), np.asarray(spread)
    time = _time(average) if time is None else np.asarray(time)
    ax = _axes(ax, time)
    ax.fill_between(time, average - spread, average + spread, color=AFTER, alpha=0.16, linewidth=0)
    ax.plot(time, average, color=AFTER, linewidth=1.6, label="aligned ± s.d.")
    if naive is not None:
        evenly = np.linspace(time[0], time[-1], len(time))
        ax.plot(evenly, naive, color=BEFORE, linewidth=1, label="naive")
    for at in np.interp(marks, _time(average), time):
        ax.axvline(at, color=GUIDE, linewidth=0.7, linestyle=":")
    return ax


def plot_means(
    first: ArrayLike,
    second: ArrayLike,
    ax: Axes | None = None,
    *,
    time: ArrayLike,
    names: Sequence[str],
) -> Axes:
    """The means of two groups."""
    ax = _axes(ax, time)
    for mean, color, name in zip((first, second), (FIRST, SECOND), names, strict=True):
        # A label that starts with "_" would be left out of the legend.
        ax.plot(time, mean, color=color, linewidth=1.6, label=f" {name}")
    return ax


def plot_difference(
    difference: ArrayLike,
    lower: ArrayLike,
    upper: ArrayLike,
    ax: Axes | None = None,
    *,
    time: ArrayLike,
    differs: ArrayLike,
) -> Axes:
    """A difference in its confidence band, shaded where the groups differ."""
    ax = _axes(ax, time)
    _shade(ax, np.asarray(time), np.asarray(differs))
    ax.axhline(0, color=GUIDE, linewidth=0.8)
    ax.fill_between(time, lower, upper, color=AFTER, alpha=0.16, linewidth=0)
    ax.plot(time, difference, color=AFTER, linewidth=1.6)
    return ax


def plot_spread(before: ArrayLike, after: ArrayLike, ax: Axes | None = None) -> Axes:
    """Plot the standard deviation across series at each time, before and after alignment.

    Args:
        before: The standard deviation of the unaligned series, of shape (time,).
        after: The standard deviation of the aligned series.
        ax: The axes to draw on. By default, pyplot's current axes.

    Returns:
        The axes.

    Examples:
        >>> from tw_flows.report import plot_spread
        >>> from tw_storage import open_aligned, unaligned
        >>> ds = open_aligned("results/aligned.zarr")
        >>> before, after = unaligned(ds).std("series"), ds.aligned.std("series")
        >>> ax = plot_spread(before.isel(channel=0), after.isel(channel=0))
    """
    ax = _axes(ax)
    for spread, color, label in (after, AFTER, "after"), (before, BEFORE, "before"):
        ax.plot(_time(np.asarray(spread)), spread, color=color, linewidth=1.3, label=label)
    return ax


def plot_warps(warps: ArrayLike, ax: Axes | None = None, *, color: str = AFTER) -> Axes:
    """Plot up to 60 warps as delays from the template.

    A delay is how much later than the template a series reaches a point, as a share of its length.

    Args:
        warps: The warps, of shape (series, time), such as an aligned store's `warp`.
        ax: The axes to draw on. By default, pyplot's current axes.
        color: The colour of the lines.

    Returns:
        The axes.

    Examples:
        >>> from tw_flows.report import plot_warps
        >>> from tw_storage import open_aligned
        >>> ax = plot_warps(open_aligned("results/aligned.zarr").warp)
    """
    warps = np.asarray(warps)
    ax = plot_overlay(warps - _time(warps), ax, color=color)
    ax.axhline(0, color=GUIDE, linewidth=0.8)
    return ax


def plot_outlier(
    series: ArrayLike,
    average: ArrayLike,
    spread: ArrayLike,
    ax: Axes | None = None,
    *,
    stretch: tuple[float, float] | None = None,
) -> Axes:
    """Plot one aligned series against its group's average and spread.

    Args:
        series: One channel of the aligned series, of shape (time,).
        average: The same channel of its group's average.
        spread: The group's standard deviation at each time.
        ax: The axes to draw on. By default, pyplot's current axes.
        stretch: The start and end of an interval to shade, from 0 to 1, such as the `odd_from` and
            `odd_to` that `tw_storage.outliers` gives.

    Returns:
        The axes.

    Examples:
        >>> from tw_flows.report import plot_outlier
        >>> from tw_storage import open_aligned
        >>> ds = open_aligned("results/aligned.zarr").isel(channel=0)
        >>> group = ds.sel(group=ds.label.values[0])
        >>> ax = plot_outlier(ds.aligned[0], group.average, group.spread, stretch=(0.5, 0.7))
    """
    ax, series = plot_average(average, spread, ax), np.asarray(series)
    ax.plot(time := _time(series), series, color=BEFORE, linewidth=1.5, label="this series")
    if stretch:
        _shade(ax, time, (time >= stretch[0]) & (time <= stretch[1]))
    return ax


def plot_delay(delay: ArrayLike, ax: Axes | None = None, *, stretch: tuple[float, float]) -> Axes:
    """How much later than its group one series reaches each point, shaded over the `stretch`."""
    ax, time = _axes(ax), _time(np.asarray(delay))
    _shade(ax, time, (time >= stretch[0]) & (time <= stretch[1]))
    ax.axhline(0, color=GUIDE, linewidth=0.8)
    ax.plot(time, delay, color=BEFORE, linewidth=1.5)
    return ax


def plot_training(history: Mapping[str, Sequence[float]], ax: Axes | None = None) -> Axes:
    """Plot a model's training curves against the step.

    Args:
        history: A model's `history_`: the steps under "step", and a curve under each other key.
        ax: The axes to draw on. By default, pyplot's current axes.

    Returns:
        The axes.

    Examples:
        >>> from tw_flows.report import plot_training
        >>> ax = plot_training({"step": [100, 200, 300], "loss": [0.9, 0.5, 0.4]})
    """
    ax = _axes(ax)
    for name in sorted(history.keys() - {"step"}):
        ax.plot(history["step"], history[name], ".-", linewidth=1.5, markersize=3, label=name)
    ax.set_xlim(0, max(history["step"]))
    return ax


def readable_unit(time: np.ndarray, unit: str) -> tuple[float, str]:
    """The size and name of a readable unit: for seconds, the largest that fits three times."""
    if unit != "seconds":
        return 1, unit
    longest = np.nanmax(abs(time), initial=0)
    unit = next((name for name, size in _SECONDS.items() if longest >= 3 * size), "milliseconds")
    return _SECONDS[unit], unit


def _shade(ax: Axes, time: np.ndarray, where: np.ndarray) -> None:
    """Shade the selected points, up to halfway to their neighbours so that a single one shows."""
    edges = np.concatenate([time[:1], (time[1:] + time[:-1]) / 2, time[-1:]])
    height = np.append(where, where[-1]).astype(float)
    across = ax.get_xaxis_transform()
    ax.fill_between(
        edges,
        height,
        step="post",
        transform=across,
        color="#f5c542",
        alpha=0.3,
        linewidth=0,
        zorder=0,
    )


def _axes(ax: Axes | None, time: ArrayLike = (0, 1)) -> Axes:
    if ax is None:
        from matplotlib import pyplot  # Imported late: it picks a backend, which reports avoid.

        ax = pyplot.gca()
    ax.set_xlim(*np.asarray(time)[[0, -1]])
    return ax


def _time(series: np.ndarray) -> np.ndarray:
    return np.linspace(0, 1, series.shape[-1])
