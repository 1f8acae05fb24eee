"""Make the times of sorted rows unique: convert local times to UTC, and drop duplicate rows."""

import zoneinfo
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import datetime
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa

from ...errors import InputError
from ..samples import Recordings, boundaries, with_column
from ..tables.cells import changes
from ..tables.joining import joined

REPEATS = "Left out rows that repeat another"
FAMILIAR_ZONES = ("Europe/Berlin", "Europe/London", "America/New_York", "Australia/Sydney")


def tidied(recordings: Recordings, zone: str | None) -> Recordings:
    like = recordings.like
    if zone and not like.is_dated:
        raise InputError(f"{like.file}: --timezone needs a column of dates")
    if recordings.is_sampled and not zone:
        return recordings

    def settled(table: pa.Table) -> int:
        """The number of leading rows that no later row can duplicate or precede."""
        first = boundaries(table["record"].to_numpy())[-2]
        time = table["time"][first:].to_numpy()
        # An hour that the clock shows twice lies within one day.
        return first + int(np.searchsorted(time, time[-1].astype("M8[D]") if zone else time[-1]))

    def chunks() -> Iterator[pa.Table]:
        repeats = 0
        for table in regrouped(recordings.chunks(), settled):
            if zone:
                table = _in_zone(recordings, table, zone)
            if zone or like.is_tagged:
                table = table.take(np.lexsort(_keys(table)[::-1]))
            distinct = _distinct(recordings, table, may_be_local=not (zone or like.has_offset))
            repeats += len(table) - len(distinct)
            yield distinct
        recordings.counts[REPEATS] = repeats

    return replace(recordings, chunks=chunks)


def regrouped(chunks: Iterator[pa.Table], settled: Callable[[pa.Table], int]) -> Iterator[pa.Table]:
    """The same rows, with each table's tail, from `settled` on, moved to the next."""
    held = next(chunks)
    for chunk in chunks:
        if count := settled(held):
            yield held[:count]
        held = joined([held[count:], chunk])
    yield held


def to_utc(wall: np.ndarray, zone: str, first_time: bool = True) -> np.ndarray:
    """Local times in UTC. Skipped ones become NaT; `first_time` resolves ambiguous ones."""
    local = pd.DatetimeIndex(wall).tz_localize(zone, np.full(len(wall), first_time), "NaT")
    return local.tz_convert(None).to_numpy()


def _keys(table: pa.Table) -> list[np.ndarray]:
    return [table[n].to_numpy() for n in ("record", "time", "tag") if n in table.column_names]


def _in_zone(recordings: Recordings, table: pa.Table, zone: str) -> pa.Table:
    time = table["time"].to_numpy()
    if recordings.like.has_offset:
        wall = pd.DatetimeIndex(time, tz="UTC").tz_convert(zone).tz_localize(None)
        return with_column(table, "wall", wall.to_numpy())
    first, second = (to_utc(time, zone, first_time) for first_time in (True, False))
    if (skipped := np.isnat(first)).any():
        row = int(skipped.argmax())
        raise InputError(
            f"{recordings.where(table, row)}: clocks in {zone} never showed {_shown(time[row])}; "
            "check --timezone"
        )
    utc = np.where(_is_second_time(table, np.flatnonzero(first != second)), second, first)
    return with_column(with_column(table, "wall", time), "time", utc)


def _is_second_time(table: pa.Table, twice: np.ndarray) -> np.ndarray:
    """Which rows are in the second pass of a repeated hour, judged by their order in the file."""
    is_second = np.zeros(len(table), bool)
    if not len(twice):
        return is_second
    record, wall, *tag = _keys(table)
    file, row = table["file"].to_numpy(), table["row"].to_numpy()
    newest_first = np.sign(np.diff(row)[wall[1:] > wall[:-1]]).sum() < 0
    hours = [key[twice] for key in (record, wall.astype("M8[M]"), *tag)]
    order = np.lexsort([-row[twice] if newest_first else row[twice], file[twice], *hours])
    for start, stop in pairwise(boundaries(*(key[order] for key in hours))):
        rows = twice[order[start:stop]]
        steps = np.append(1, np.diff(wall[rows]).astype(np.int64))
        # The clock jumps back, unless the file was sorted by it.
        is_second[rows[steps.argmin() :] if steps.min() < 0 else rows[steps == 0]] = True
    return is_second


def _distinct(recordings: Recordings, table: pa.Table, may_be_local: bool) -> pa.Table:
    firsts = boundaries(*_keys(table))[:-1]
    if len(firsts) == len(table):
        return table
    said = [name for name in table.column_names if name.startswith(("channel:", "meta:", "value"))]
    conflicts = np.setdiff1d(np.concatenate([changes(table[name]) for name in said]), firsts)
    if not len(conflicts):
        return table.take(firsts)
    row = int(conflicts[0])
    first, second = sorted(
        [row - 1, row], key=lambda at: (table["file"][at].as_py(), table["row"][at].as_py())
    )
    moment = table["time"].to_numpy()[row]
    advice = "name the column that tells them apart with --id-column or --channel-column"
    if may_be_local and (zone := _zone_that_repeats(moment)):
        advice = f"if that is the autumn clock change, name the zone, as in --timezone {zone}"
    raise InputError(
        f"{recordings.where(table, second)}: duplicate timestamp {_shown(moment)} in series "
        f"{recordings.names[table['record'][row].as_py()]!r}, "
        f"as in {recordings.where(table, first)} but with other values; {advice}"
    )


def _zone_that_repeats(moment: np.generic) -> str | None:
    if not isinstance(moment, np.datetime64):
        return None
    wall: datetime = pd.Timestamp(moment).to_pydatetime(warn=False)
    for name in (*FAMILIAR_ZONES, *sorted(zoneinfo.available_timezones())):
        local = wall.replace(tzinfo=zoneinfo.ZoneInfo(name))
        if local.timestamp() < local.replace(fold=1).timestamp():
            return name
    return None


def _shown(moment: np.generic) -> str:
    return str(pd.Timestamp(moment) if isinstance(moment, np.datetime64) else moment)
