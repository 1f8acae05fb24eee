"""Gather what the report shows, and fill in its template."""

from collections.abc import Iterator
from dataclasses import fields
from functools import partial
from typing import TYPE_CHECKING

import jinja2
import numpy as np
import pandas as pd
import xarray as xr

from tw_model import Settings
from tw_storage.toolkit.analysis import (
    DISTANCES,
    reduce_blocks,
    separates_labels,
    stored_average,
    usable,
)
from tw_storage.toolkit.base import listed

from .comparison import Section
from .gallery import MOST_GROUPS, group_panels, sample_groups
from .marks import mark_table
from .odd import ranking
from .panels import Easel, Panel, limits_of
from .plots import plot_training
from .verdict import FEWEST_SERIES, Verdict

if TYPE_CHECKING:
    from tw_model import ResNetTW

_ROOMY_ROWS = 12
"""Up to this many rows of panels are drawn large."""
_OPEN_GROUPS = 4
"""With more groups than that, this many are expanded and the others open on a click."""
_MOST_CHANNELS = 3
_EXAMPLE_IDS = 10
_REASONS = {
    "constant": "Constant: there is no shape to align",
    "one_sample": "Only one sample",
    "all_missing": "Every value is missing",
    "infinite": "Holds an infinite value",
    "out_of_range": "Far outside the model's range: a stray value such as −9999, or other units",
}


def render(
    title: str,
    ds: xr.Dataset,
    model: ResNetTW,
    verdict: Verdict,
    comparison: Section | None,
    inputs: list[str],
    stamp: str,
) -> str:
    n_groups, averages = ds.sizes["group"], stored_average(ds)
    compact = n_groups > _ROOMY_ROWS
    large = Easel((3.6, 1.9), dpi=160)
    easel = Easel((2.1, 1.4), dpi=120) if compact else large
    most_channels = int(np.clip(_ROOMY_ROWS // max(n_groups, 1), 1, _MOST_CHANNELS))
    places = [*ds.attrs.get("marks", {}).values()]
    groups = [
        {
            "name": g.name,
            "n_series": g.n_series,
            "rows": list(group_panels(g, easel, most_channels, places)),
        }
        for g in sample_groups(ds, averages, MOST_GROUPS)
    ]
    counts = {"series": "series", "group": "groups", "channel": "channels", "time": "samples"}
    return _template().render(
        title=title,
        stamp=stamp,
        facts=[
            f"{ds.sizes[dim]:,} {dim if ds.sizes[dim] == 1 else plural}"
            for dim, plural in counts.items()
        ],
        verdict=verdict,
        fewest_series=FEWEST_SERIES,
        compact=compact,
        open_groups=_OPEN_GROUPS,
        n_groups=n_groups,
        groups=groups,
        marks=mark_table(ds, averages, model.mark_errors_),
        n_marked=model.provenance_.get("n_marked"),
        separates_labels=separates_labels(ds),
        comparison=comparison,
        compared=list(comparison.pairs(large)) if comparison else [],
        rankings=[ranking(ds, averages, kind, Easel((2.6, 1.7), dpi=160)) for kind in DISTANCES],
        unaligned=list(_unaligned(ds)),
        training=list(_training(model.history_, large)),
        provenance=_provenance(ds, model, inputs),
    )


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = "{:,}".format
    environment.filters["percent"] = lambda share, digits=0: f"{share:z.{digits}%}"
    environment.filters["size"] = lambda value: f"{float(f'{value:.3g}'):zg}"
    return environment.get_template("report.html.j2")


def _unaligned(ds: xr.Dataset) -> Iterator[tuple[str, int, list[str]]]:
    """Each reason for leaving series unaligned, with its count and the first few ids."""

    def first_few(parts: list[pd.DataFrame]) -> pd.DataFrame:
        rows = pd.concat(parts)
        place = rows.groupby("status").cumcount()
        total = rows.groupby("status").n.transform("sum")
        return rows.assign(n=total.where(place == 0, 0))[place < _EXAMPLE_IDS]

    def failed(block: xr.Dataset) -> pd.DataFrame:
        return first_few([block.status.to_dataframe()[~usable(block)].assign(n=1)])

    for status, rows in reduce_blocks(ds, ["status"], failed, first_few).groupby("status"):
        ids = ds.series_id.isel(series=rows.index.values).values
        yield _REASONS.get(status, status), rows.n.sum(), list(ids)


def _training(history: dict[str, list[float]], easel: Easel) -> Iterator[Panel]:
    for name, curve in history.items():
        if name != "step" and curve:
            plot = partial(plot_training, {"step": history["step"], name: curve})
            yield easel.panel(f"{name.capitalize()} by step", plot, limits_of(np.array(curve)))


def _provenance(ds: xr.Dataset, model: ResNetTW, inputs: list[str]) -> dict[str, str]:
    chosen = [
        f"{field.name} = {getattr(model, field.name)}"
        for field in fields(Settings)
        if field.name != "device" and getattr(model, field.name) != field.default
    ]
    chosen += ["labels ignored"] * ds.attrs["ignore_labels"]
    chosen += ["a given reference"] * (model.reference is not None)
    return {
        "Inputs": listed(inputs) + f" ({len(inputs):,} in all)" * (len(inputs) > 1),
        "Series store": ds.attrs["series_store"],
        "Model": ds.attrs["model"],
        "Fingerprint": model.fingerprint,
        "Trained on": f"{model.n_series_:,} series, for {max(model.history_['step']):,} steps",
        "Settings": ", ".join(chosen) or "the defaults",
        "Version": f"resnet-tw {ds.attrs['package_version']}",
    }
