"""Pivot rows of tag and value, as process historians export them, into a column for each tag."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pyarrow as pa

from ...errors import InputError
from ...limits import MAX_VALUES
from ...spacing import since, values_at
from ..samples import Recordings, boundaries
from .tidying import regrouped

INTERPOLATED = "Values interpolated between a tag's own readings"
SCAN = 0.25
"""Readings within this share of the median interval between a tag's readings form one sample."""


def pivoted(recordings: Recordings) -> Recordings:
    """Pivot without losing readings. Records are held whole, to interpolate slow tags."""
    channels = recordings.like.channels

    def check(table: pa.Table, rows: int) -> None:
        if rows > MAX_VALUES:
            raise InputError(
                f"{recordings.where(table, len(table) - 1)}: its tags make more than "
                f"{MAX_VALUES:,} values in one record; choose fewer with --signal"
            )

    def whole_records(table: pa.Table) -> int:
        first = boundaries(table["record"].to_numpy())[-2]
        check(table, len(table) - first)
        return first

    def chunks() -> Iterator[pa.Table]:
        interpolated = 0
        for table in regrouped(recordings.chunks(), whole_records):
            time, tag, value = (table[name].to_numpy() for name in ("time", "tag", "value"))
            rows, blocks = [], []
            for start, stop in pairwise(boundaries(table["record"].to_numpy())):
                own = slice(start, stop)
                elapsed = since(time[own], time[start])
                edges = _scans(elapsed, tag[own])
                check(table[:stop], (len(edges) - 1) * len(channels))
                block, filled = _spread(elapsed, tag[own], value[own], edges, len(channels))
                rows.append(start + edges[:-1])
                blocks.append(block)
                interpolated += filled
            table = table.drop_columns(["tag", "value"]).take(np.concatenate(rows))
            for name, values in zip(channels, np.concatenate(blocks, axis=1), strict=True):
                table = table.append_column(f"channel:{name}", pa.array(values))
            yield table
        recordings.counts[INTERPOLATED] = interpolated

    return replace(recordings, chunks=chunks)


def _scans(elapsed: np.ndarray, tag: np.ndarray) -> np.ndarray:
    """Where each sample's readings start, and the end of the last."""
    by_tag = np.argsort(tag, kind="stable")
    steps = np.diff(elapsed[by_tag])[np.diff(tag[by_tag]) == 0]
    if len(steps):
        reach = SCAN * np.median(steps)
        scan = np.cumsum(np.diff(elapsed, prepend=0) > reach)
        edges = boundaries(scan)
        is_brief = (elapsed[edges[1:] - 1] - elapsed[edges[:-1]] <= reach).all()
        if is_brief and len(boundaries(tag[by_tag], scan[by_tag])) > len(tag):
            return edges
    return boundaries(elapsed)


def _spread(
    elapsed: np.ndarray, tag: np.ndarray, value: np.ndarray, edges: np.ndarray, tags: int
) -> tuple[np.ndarray, int]:
    """The values as (tag, sample), and how many of them are interpolated."""
    sample, times = np.repeat(np.arange(len(edges) - 1), np.diff(edges)), elapsed[edges[:-1]]
    block = np.full((tags, len(times)), np.nan, value.dtype)
    block[tag, sample] = value
    readings, counts = np.count_nonzero(~np.isnan(value)), np.bincount(tag, minlength=tags)
    for one in np.flatnonzero((counts > 1) & (counts < len(times))):
        own = tag == one
        block[one] = values_at(times[None], times[None, sample[own]], value[None, None, own])
    return block, int(np.count_nonzero(~np.isnan(block)) - readings)
