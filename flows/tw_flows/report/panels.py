"""Turn plots into parts of a page.

Only the data is drawn as an image. Titles, ticks and legends become HTML, so they stay sharp at any
width and in any script, and hundreds of panels share one set of axes, which is what makes it fast.
"""

import base64
import io
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from PIL import Image

Limits = tuple[float, float]

_STEPS = [1, 2, 5, 10]


@dataclass(frozen=True)
class Panel:
    title: str
    image: str
    """A data URL."""
    x_ticks: list[tuple[float, str]]
    """Each tick's position, as a fraction of the axis, and its text."""
    y_ticks: list[tuple[float, str]]
    y_offset: str
    x_unit: str
    legend: list[tuple[str, str]]
    """The colour and text of each legend entry."""


class Easel:
    def __init__(self, inches: tuple[float, float], dpi: int) -> None:
        self._canvas = FigureCanvasAgg(Figure(inches, dpi, facecolor="white"))
        self._ax = self._canvas.figure.add_axes((0, 0, 1, 1), autoscale_on=False)
        self._ax.set_axis_off()
        self._ax.ticklabel_format(axis="x", style="plain", useOffset=False)
        self._ax.xaxis.set_major_locator(MaxNLocator(5 if inches[0] > 3 else 2, steps=_STEPS))

    def panel(
        self, title: str, plot: Callable[..., Axes], y_limits: Limits, x_unit: str = ""
    ) -> Panel:
        """Render `plot(ax=...)` as a panel. Descending `y_limits` mean rows of a heat map."""
        ax = plot(ax=self._ax)
        ax.set_ylim(y_limits)
        counts_rows = y_limits[0] > y_limits[1]
        ax.yaxis.set_major_locator(MaxNLocator(5, steps=_STEPS, integer=counts_rows))
        self._canvas.draw()
        image = io.BytesIO()
        pixels = Image.fromarray(np.asarray(self._canvas.buffer_rgba())).convert("RGB")
        pixels.save(image, "webp", quality=80, method=0)
        panel = Panel(
            title,
            f"data:image/webp;base64,{base64.b64encode(image.getvalue()).decode()}",
            _ticks(ax.xaxis),
            _ticks(ax.yaxis),
            ax.yaxis.get_major_formatter().get_offset(),
            x_unit,
            [
                (to_hex(line.get_color()), label)
                for line in ax.lines
                if not (label := str(line.get_label())).startswith("_")
            ],
        )
        for artist in [*ax.lines, *ax.collections, *ax.images]:
            artist.remove()
        return panel


def limits_of(*arrays: np.ndarray) -> Limits:
    """Axis limits with a margin, ignoring extreme values that would flatten the plot."""
    values = np.concatenate([array[np.isfinite(array)] for array in arrays], dtype=float)
    if not len(values):
        return -1, 1
    low, high = np.quantile(values, [0.002, 0.998])
    low, high = max(values.min(), 2 * low - high), min(values.max(), 2 * high - low)
    margin = 0.05 * (high - low) or 0.05 * abs(high) or 1
    return low - margin, high + margin


def _ticks(axis: Axis) -> list[tuple[float, str]]:
    start, end = axis.get_view_interval()
    values = axis.get_major_locator()()
    texts = axis.get_major_formatter().format_ticks(list(values))
    shares = (np.asarray(values) - start) / (end - start)
    return [(share, text) for share, text in zip(shares, texts, strict=True) if 0 <= share <= 1]


def channel_label(one: xr.Dataset) -> str:
    """The name of a dataset's only channel, with its unit if that is known."""
    unit = one.coords["unit"].item() if "unit" in one.coords else ""
    return f"{one.channel.item()} ({unit})" if unit else str(one.channel.item())
