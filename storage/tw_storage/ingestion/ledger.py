"""What a series store records of its inputs: where each was, what it held, and its series."""

import operator
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import takewhile
from typing import Any

import numpy as np

from ..series.reader import read_ledger
from ..store.snapshot import Snapshot

Record = dict[str, Any]
Span = list[int]
"""The start and stop of consecutive rows."""

BESIDE = ("events", "labels")
"""The options that name a file which is read along with the inputs."""


class Ledger:
    """Long tables that were read together and share a record form a group.

    Any other input is a group of its own. A group is only ever read again as a whole.
    """

    def __init__(self, store: Snapshot, present: Collection[str] = ()) -> None:
        """`present` holds the current inputs' locations, to detect a project that has moved."""
        self._store = store
        self.records: dict[str, Record] = {}
        """The latest entry of each input, by name."""
        self.by_digest: dict[str, str] = {}
        """The input's name for each digest, including the digests of its earlier versions."""
        entries = [(name, stop, record or {}) for name, stop, record in read_ledger(store)]
        here = store.folder.location
        start, group = 0, ""
        for name, stop, record in entries:
            # Entries written by 0.1.0 name no group. A group's first entry covers all its rows.
            group = name if stop > start else group
            implied: Record = {"group": group, "rows": [[start, stop]]}
            implied |= {"location": name, "digest": name, "options": {}}  # From `append_series`.
            self.records.pop(name, None)
            self.records[name] = _found_again(implied | record, here, present)
            if not record.get("is_empty"):
                self.by_digest |= dict.fromkeys(
                    [record["digest"], *record.get("repeats", ())], name
                )
            start = stop
        self.by_location = {record["location"]: name for name, record in self.records.items()}
        self._members = defaultdict(list)
        for name, record in self.records.items():
            self._members[record["group"]].append(name)

    def at(self, location: str) -> Record:
        """The entry of the input at this location. Empty if there is none."""
        return self.records.get(self.by_location.get(location, ""), {})

    def places(self, name: str) -> Iterator[str]:
        """The locations where an input may be now, if it has moved along with the store."""
        record = self.records[name]
        return _places(record["location"], record.get("store"), self._store.folder.location)

    def with_their_groups(self, names: Iterable[str]) -> list[str]:
        groups = dict.fromkeys(self.records[name]["group"] for name in names)
        return [name for group in groups for name in self._members[group]]

    def rows_of(self, names: Iterable[str]) -> np.ndarray:
        """The rows that hold the series of these inputs' groups, in rising order."""
        runs = [run for n in self.with_their_groups(names) for run in self.records[n]["rows"]]
        rows = np.concatenate([np.arange(0), *(np.arange(*run) for run in runs)])
        return np.setdiff1d(rows, self._store.removed_rows())

    def holding(self, rows: Sequence[int]) -> set[str]:
        """The name of one input from each group that holds any of these rows."""
        ordered = np.sort(rows)
        return {
            name
            for name, record in self.records.items()
            if any(np.ptp(ordered.searchsorted(run)) for run in record["rows"])
        }


def joined(spans: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, stop in sorted(spans):
        if merged and merged[-1][1] == start:
            merged[-1][1] = stop
        else:
            merged.append([start, stop])
    return merged


def as_runs(rows: np.ndarray) -> list[Span]:
    ordered = np.sort(rows)
    if len(rows) and ordered[-1] - ordered[0] == len(rows) - 1:
        return [[int(ordered[0]), int(ordered[-1]) + 1]]
    runs = np.split(ordered, np.flatnonzero(np.diff(ordered) > 1) + 1)
    return [[int(run[0]), int(run[-1]) + 1] for run in runs if len(run)]


def _found_again(record: Record, store: str, present: Collection[str]) -> Record:
    """The entry with its locations updated, if its files have moved along with the store."""
    if record.get("store") == store:
        return record

    def now(location: str) -> str:
        return next(
            filter(present.__contains__, _places(location, record.get("store"), store)), location
        )

    options = {key: now(v) if key in BESIDE else v for key, v in record["options"].items()}
    return record | {"location": now(record["location"]), "options": options}


def _places(location: str, then: str | None, now: str) -> Iterator[str]:
    """Candidate locations of a file, given the store's old (`then`) and current locations."""
    yield location
    own, new = location.split("/"), now.split("/")
    if then is not None:
        old = then.split("/")
        shared = _shared(own, old)
        yield "/".join(new[: max(0, len(new) - len(old) + shared)] + own[shared:])
        return
    # 0.1.0 did not record the store's location, so try each tail of the path under its parents.
    for above in range(len(new) - 1, _shared(own, new), -1):
        yield from ("/".join(new[:above] + own[start:]) for start in range(1, len(own) - 1))


def _shared(one: list[str], other: list[str]) -> int:
    return sum(takewhile(bool, map(operator.eq, one, other, strict=False)))
