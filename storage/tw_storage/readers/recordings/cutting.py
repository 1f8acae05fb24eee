"""Turn ordered samples into series: one for each record, or one for each cycle."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, pairwise

import numpy as np
import pyarrow as pa

from ...errors import InputError, listed
from ...limits import check_size
from ...options import UNCUT, ReadOptions
from .. import names
from ..packs import Pack
from ..raw_series import RawSeries, SeriesMetadata, ragged_pieces
from ..samples import Recordings, Samples, boundaries
from ..tables.cells import changes, is_blank, is_text, shown
from ..tables.joining import joined
from .at_events import AtEvents
from .cuts import Cuts, Cutter, Whole
from .plan import plan_cuts
from .tags import pivoted
from .tidying import tidied

TAG_ROWS = 5000


def read_recordings(recordings: Recordings, options: ReadOptions) -> Iterator[RawSeries]:
    if recordings.packs:
        plan_cuts(recordings, options)  # Called only to refuse flags that do not apply.
        yield from _from_packs(recordings, recordings.packs())
        return
    recordings = tidied(recordings, options.timezone)
    if recordings.like.is_tagged:
        recordings = pivoted(recordings)
    cutter = plan_cuts(recordings, options)
    pieces = _pieces(recordings, cutter)
    last = next(pieces, None)
    if last is None:
        raise InputError(
            f"{recordings.like.file}: no whole cycle lies inside it; check the events' records and "
            "times, and that --window is in the recording's unit of time"
        )
    for piece in pieces:
        yield last
        last = piece
    # The counts are complete only after the last cut, so the last RawSeries carries them.
    counts = dict(recordings.counts)
    if isinstance(cutter, AtEvents):
        events = [len(own) for own in cutter.events.values() if own]
        counts["Left out events with no whole cycle"] = sum(events) - cutter.kept
        counts["Left out recordings with no events"] = len(recordings.names) - len(events)
    yield replace(last, counts=counts)


def _pieces(recordings: Recordings, cutter: Cutter) -> Iterator[RawSeries]:
    held: list[pa.Table] = []
    roles, offset, is_cut = None, 0, not isinstance(cutter, Whole)
    # Dated samples may be uneven despite a fixed rate, since local clocks change.
    is_even = recordings.is_sampled and not recordings.like.is_dated
    for chunk, following in pairwise(chain(recordings.chunks(), [None])):
        table = joined([*held, chunk]).combine_chunks()
        cuts = cutter.cut(table, offset, final=following is None)
        for some in (some for some in cuts if some.ids):
            roles = roles or _Roles.of(recordings, table, some, cutter.description)
            for piece in _gather(recordings, roles, table, some):
                yield replace(piece, units=recordings.like.units, is_whole=is_cut, is_even=is_even)
        held = [table[cuts[-1].needed_from :]]
        if len(held[0]):
            where = recordings.where(held[0], 0) + ("" if is_cut else f", {UNCUT}")
            check_size(where, 1, len(held[0]))
            record_start = boundaries(table["record"].to_numpy())[-2]
            offset = cuts[-1].needed_from - record_start + (0 if record_start else offset)


def _from_packs(recordings: Recordings, packs: Iterator[Pack]) -> Iterator[RawSeries]:
    """Like `_pieces`, but faster: metadata is read from each series' first row alone."""
    roles, whole = None, Whole(recordings)
    for pack in packs:
        starts, channels = pack.starts, pa.table(pack.channels)
        edges = np.append(starts, len(channels))
        if roles is None:
            steady = _steady(recordings, channels, edges)
            roles = _Roles.given(recordings, pack.heads, steady, [], whole.description)
        as_metadata = (channels[name] for name in pack.channels if name not in roles.channels)
        is_plain = all(np.isin(changes(column), edges).all() for column in as_metadata)
        table = pack.heads if is_plain else pack.rows()
        (cuts,) = whole.cut(table, 0, final=True)
        metadata = _metadata(recordings, roles, table, cuts)
        values = [pack.channels[name] for name in roles.channels]
        times = pack.time if recordings.like.timed and not pack.shares_times else None
        for piece in _series(metadata, roles, values, starts, pack.lengths, times):
            is_shared = recordings.like.timed and pack.shares_times
            own = pack.time[None] if is_shared else piece.times
            yield replace(piece, times=own, units=recordings.like.units)


@dataclass(frozen=True)
class _Roles:
    """Which columns are signal and which are metadata. It takes whole series to tell."""

    channels: list[str]
    metadata: list[str]
    layout: str

    @classmethod
    def of(cls, recordings: Recordings, table: pa.Table, cuts: Cuts, cut: str) -> _Roles:
        channels, metadata = _columns(recordings, table)
        _refuse_unnamed_tag(recordings, table, channels, metadata)
        steady = _steady(recordings, table, boundaries(table["record"].to_numpy()))
        varying = [
            name
            for name in (metadata if cuts.anchors is None else [])
            # A label or an identifier that changes is an error, which `_metadata` raises.
            if _bare(name) != Samples.LABEL and not names.is_entity(_bare(name))
            if _stated(table[name], cuts)[1]
        ]
        return cls.given(recordings, table, steady, varying, cut)

    @classmethod
    def given(
        cls,
        recordings: Recordings,
        table: pa.Table,
        steady: list[str],
        varying: list[str],
        cut: str,
    ) -> _Roles:
        channels, metadata = _columns(recordings, table)
        notes = {"not signal, being constant in each series": steady}
        notes["left out, since they change within a series"] = varying
        said = [f"{why}: {listed([*map(_bare, some)])}" for why, some in notes.items() if some]
        return cls(
            [name for name in channels if name not in steady],
            [name for name in metadata if name not in varying] + steady,
            "; ".join(filter(None, [recordings.like.layout, *said, cut])),
        )


def _columns(recordings: Recordings, table: pa.Table) -> tuple[list[str], list[str]]:
    """The names of the table's channel columns, and those of its metadata columns."""
    metadata = [name for name in table.column_names if name.startswith("meta:")]
    return [f"channel:{name}" for name in recordings.like.channels], metadata


def _steady(recordings: Recordings, table: pa.Table, edges: np.ndarray) -> list[str]:
    """The channel columns that are really metadata, being constant between record `edges`."""
    channels, _ = _columns(recordings, table)
    doubtful = [name for name in channels if _bare(name) in recordings.like.doubtful]
    steady = [name for name in doubtful if len(channels) > 1 and _is_per_record(table[name], edges)]
    return steady if steady != channels else []


def _refuse_unnamed_tag(
    recordings: Recordings, table: pa.Table, channels: list[str], metadata: list[str]
) -> None:
    """Refuse a lone value column beside alternating text, which may name each row's channel."""
    filled = [name for name in channels if not is_blank(table[name][:TAG_ROWS]).all()]
    within = np.diff(table["record"][:TAG_ROWS].to_numpy()) == 0
    for name in metadata if len(filled) == 1 and not recordings.like.is_tagged else ():
        column = table[name][:TAG_ROWS]
        if _bare(name) == Samples.LABEL or not is_text(column) or is_blank(column).any():
            continue
        turns = np.count_nonzero(within[changes(column) - 1])
        if turns > max(len(column) / 2, 2 * len(column.unique())):
            raise InputError(
                f"{recordings.like.file}: column {_bare(name)} may name each reading's channel; "
                f"give --channel-column {_bare(name)} or --ignore-columns {_bare(name)}"
            )


def _metadata(recordings: Recordings, roles: _Roles, table: pa.Table, cuts: Cuts) -> SeriesMetadata:
    columns = {}
    unseen = [
        name
        for name in table.column_names
        if name.startswith("meta:") and name not in recordings.like.table.column_names
    ]
    for name in dict.fromkeys(roles.metadata + unseen):
        if name not in table.column_names:
            continue
        anchors = cuts.anchors
        if anchors is None:
            anchors, conflict = _stated(table[name], cuts)
            if conflict:
                old, new = (shown(table[name][row]) for row in conflict)
                raise InputError(
                    f"{recordings.where(table, conflict[1])}: {_bare(name) or 'the label'} "
                    f"changes within a series, from {old} to {new}; mend it, check --id-column "
                    "and --signal, or give it to --ignore-columns"
                )
        column = table[name].take(anchors)
        column = column.fill_null("") if pa.types.is_string(column.type) else column
        columns[_bare(name)] = column.to_numpy()
    labels = columns.pop(Samples.LABEL, None)
    own = {f"user_{name}" if name in cuts.columns else name: c for name, c in columns.items()}
    return SeriesMetadata(
        roles.layout,
        np.array(recordings.files, dtype=object)[table["file"].to_numpy()[cuts.starts]],
        table["row"].to_numpy()[cuts.starts],
        np.array(cuts.ids, dtype=object),
        labels if cuts.labels is None else cuts.labels,
        {**cuts.columns, **own},
    )


def _gather(
    recordings: Recordings, roles: _Roles, table: pa.Table, cuts: Cuts
) -> Iterator[RawSeries]:
    first = cuts.starts.min()
    used = table[first : cuts.stops.max()]
    values = [used[name].to_numpy() for name in roles.channels]
    starts, lengths = cuts.starts - first, cuts.stops - cuts.starts
    times = used["time"].to_numpy() if recordings.like.timed else None
    if grid := cuts.grid:
        values, times, lengths = [*map(grid.spread, values)], grid.times, grid.lengths
        starts = lengths.cumsum() - lengths
    elif times is None and cuts.anchors is not None:
        origin = cuts.columns["position"][0] - cuts.anchors[0] + first
        times = origin + np.arange(len(used), dtype=np.float64)
    return _series(_metadata(recordings, roles, table, cuts), roles, values, starts, lengths, times)


def _series(
    metadata: SeriesMetadata,
    roles: _Roles,
    values: list[np.ndarray],
    starts: np.ndarray,
    lengths: np.ndarray,
    times: np.ndarray | None,
) -> Iterator[RawSeries]:
    """Build RawSeries from `values`, which holds one flat array of samples for each channel."""
    starts = starts[:, None] + len(values[0]) * np.arange(len(values))
    counts = np.broadcast_to(lengths[:, None], starts.shape)
    channels = tuple(map(_bare, roles.channels))
    flat = np.concatenate(values) if len(values) > 1 else values[0]
    return ragged_pieces(metadata, flat, starts, counts, channels, times)


def _stated(column: pa.ChunkedArray, cuts: Cuts) -> tuple[np.ndarray, tuple[int, int] | None]:
    """A row that holds each series' value, and two rows of one series that disagree, if any do.

    Empty cells are ignored, since spreadsheets often fill in only a series' first row.
    """
    runs = np.union1d(cuts.starts, changes(column[: cuts.stops[-1]]))
    runs = runs[~is_blank(column.take(runs))]
    series = cuts.starts.searchsorted(runs, "right") - 1
    rows = cuts.starts.copy()
    rows[series] = runs
    differing = changes(column.take(runs))
    differing = differing[series[differing] == series[differing - 1]]
    return rows, (runs[differing[0] - 1], runs[differing[0]]) if len(differing) else None


def _is_per_record(column: pa.ChunkedArray, edges: np.ndarray) -> bool:
    """Whether it is constant in each record, but not overall as a sensor at rest would be."""
    rows = changes(column)
    return 0 < len(rows) < len(edges) and bool(np.isin(rows, edges).all())


def _bare(name: str) -> str:
    return name.partition(":")[2]
