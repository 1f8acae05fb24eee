"""Find the rows of a series store that a user means, by filter, id or source file."""

from collections.abc import Sequence
from contextlib import suppress
from functools import reduce

import numpy as np

from ..errors import InputError, listed
from ..readers.collection import read_inputs
from ..readers.discovery import locate
from ..readers.raw_series import RawSeries
from ..series.reader import BARRED, ID_HASH, SeriesStore, hash_ids
from ..series.user_columns import as_text
from ..store.folder import public_location
from .ledger import Ledger
from .plan import fetch, options_of


def choose_rows(
    series: SeriesStore,
    aligned: str | None,
    where: str | None,
    ids: Sequence[str],
    sources: Sequence[str],
) -> np.ndarray:
    """The rows that meet all the given criteria. `where` may use results in `aligned`."""
    chosen = [_passing(series, aligned, where)] if where else []
    chosen += [_named(series, ids)] if ids else []
    chosen += [_read_from(series, sources)] if sources else []
    return np.setdiff1d(reduce(np.intersect1d, chosen), series.removals)


def _passing(series: SeriesStore, aligned: str | None, where: str) -> np.ndarray:
    from ..aligned.reader import open_aligned
    from ..query.filters import Filter
    from ..query.selectable import sources
    from ..query.selection import select
    from ..store.dataset import to_dataset

    # Prefer the series store, since it also has the series that are not aligned yet.
    stored = to_dataset(series.snapshot, None)
    if aligned:
        results = open_aligned(aligned, chunks=None)
        with suppress(InputError):
            if not {*sources(results, Filter.parse(where, results).columns)} <= {*stored}:
                stored = results
    return select(stored, where).series.values


def _named(series: SeriesStore, ids: Sequence[str]) -> np.ndarray:
    found = _rows_by_id(series, np.array(ids, object))
    barred = series.snapshot[BARRED].read() if BARRED in series.snapshot.arrays else ()
    for name, was_removed in zip(ids, np.isin(hash_ids(np.array(ids)), barred), strict=True):
        if name not in found and not was_removed:
            raise InputError(f"{series.location} has no series with the id {name!r}")
    return np.array([*found.values()], np.int64)


def _rows_by_id(series: SeriesStore, ids: np.ndarray) -> dict[str, int]:
    hashes, wanted = hash_ids(ids), set(ids)
    is_suspect = np.concatenate([np.isin(b, hashes) for b in series.snapshot[ID_HASH].blocks()])
    rows = np.setdiff1d(np.flatnonzero(is_suspect), series.removals)
    names = series.snapshot["series_id"].take(rows)
    return {name: row for name, row in zip(names, rows.tolist(), strict=True) if name in wanted}


def _read_from(series: SeriesStore, sources: Sequence[str]) -> np.ndarray:
    ledger = Ledger(series.snapshot)
    places = {place: name for name in ledger.records for place in ledger.places(name)}
    places |= ledger.by_location
    names = set()
    for source in sources:
        url = public_location(source) if "://" in source else locate(source)[1]
        if (name := source if source in ledger.records else places.get(url)) is None:
            raise InputError(f"{source} is not among the store's inputs: {listed(ledger.records)}")
        names.add(name)
    whole = {name for name in names if names.issuperset(ledger.with_their_groups([name]))}
    parts = [_share_of(name, ledger, series) for name in names - whole]
    return np.concatenate([ledger.rows_of(whole), *parts])


def _share_of(name: str, ledger: Ledger, series: SeriesStore) -> np.ndarray:
    """The rows that came from one long table of a group, found by reading the file again."""
    options = options_of(ledger.records[name])
    if (file := fetch(name, ledger, options)) is None:
        raise InputError(
            f"{name} shares a record with other tables, and is gone or has changed: "
            "name its series with --where or --id"
        )
    pieces = (part for part in read_inputs([file], options, map) if isinstance(part, RawSeries))
    ids = np.concatenate([as_text(piece.batch.series_id) for piece in pieces])
    return np.intersect1d(
        np.array([*_rows_by_id(series, ids).values()], int), ledger.rows_of([name])
    )
