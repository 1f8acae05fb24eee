"""The report's outliers, and what is unusual about each."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd
import xarray as xr

from tw_storage import outliers
from tw_storage.toolkit.analysis import (
    OutlierKind,
    clock_of,
    column,
    group_keys,
    group_name,
    likely_unit,
    with_timestamps,
)

from .panels import Easel, Panel, channel_label, limits_of
from .plots import plot_delay, plot_outlier, readable_unit

_LISTED, _PLOTTED = 10, 2


@dataclass(frozen=True)
class Ranking:
    kind: OutlierKind
    rows: pd.DataFrame
    unit: str
    """The unit of the column `odd_by` in a ranking by timing."""
    panels: list[Panel]
    one_per: str | None
    """The column that identifies subjects, if each is listed only once."""


def ranking(ds: xr.Dataset, averages: xr.Dataset, kind: OutlierKind, easel: Easel) -> Ranking:
    odd, one_per = _oddest(ds, kind)
    odd = with_timestamps(odd)[0].compute()
    rows = odd.drop_dims(["channel", "time"]).drop_dims("sample", errors="ignore").to_dataframe()
    owners = [one_per or "series_id"]
    rows["owner"] = [group_name(key, owners) for key in group_keys(odd, owners)]
    groups = averages.sel(group=column(odd, "group"))
    if kind == "shape":
        pairs = zip(odd.aligned[:_PLOTTED], rows.itertuples(), strict=False)
        panels = [
            _shape_panel(*pair, groups.isel(group=at), easel) for at, pair in enumerate(pairs)
        ]
        return Ranking(kind, rows, "", panels, one_per)

    delays = clock_of(odd).elapsed(odd.warp.values) - groups.own_time.values
    size, unit = readable_unit(delays, groups.own_time.units)
    panels = [
        easel.panel(
            f"{row.series_id}: delay, in {unit}",
            partial(plot_delay, delay, stretch=(row.odd_from, row.odd_to)),
            limits_of(delay, -delay),
        )
        for delay, row in zip(delays[:_PLOTTED] / size, rows.itertuples(), strict=False)
    ]
    return Ranking(kind, rows.assign(odd_by=rows.odd_by / size), unit, panels, one_per)


def _oddest(ds: xr.Dataset, kind: OutlierKind) -> tuple[xr.Dataset, str | None]:
    """The top outliers, and the subject column if there are enough subjects to list each once."""
    if (individual := likely_unit(ds)) != "series_id":
        odd = outliers(ds, kind, count=_LISTED, one_per=individual)
        if odd.sizes["series"] == _LISTED:
            return odd, individual
    return outliers(ds, kind, count=_LISTED), None


def _shape_panel(aligned: xr.DataArray, row: Any, group: xr.Dataset, easel: Easel) -> Panel:
    """A series against its group, in the channel where it is oddest."""
    # Channel names may contain commas, so take the longest name that starts the list.
    leading = (
        name for name in group.channel.values if f"{row.odd_channels}, ".startswith(f"{name}, ")
    )
    channel = max(leading, key=len)
    series, average, spread = (
        curves.sel(channel=channel).values for curves in (aligned, group.average, group.spread)
    )
    plot = partial(plot_outlier, series, average, spread, stretch=(row.odd_from, row.odd_to))
    limits = limits_of(series, average - spread, average + spread)
    return easel.panel(
        f"{row.series_id}: channel {channel_label(group.sel(channel=channel))}", plot, limits
    )
