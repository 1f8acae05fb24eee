"""The HTML report, and its plots for use on any matplotlib axes."""

from .comparison import plot_comparison
from .gallery import plot_before_after
from .plots import (
    plot_average,
    plot_heatmap,
    plot_outlier,
    plot_overlay,
    plot_spread,
    plot_training,
    plot_warps,
)

__all__ = [
    "plot_average",
    "plot_before_after",
    "plot_comparison",
    "plot_heatmap",
    "plot_outlier",
    "plot_overlay",
    "plot_spread",
    "plot_training",
    "plot_warps",
]
