"""Summarise what an ingest inferred and added."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from ..limits import MAX_CLASSES
from ..readers import names
from ..readers.collection import Finished
from ..readers.raw_series import RawSeries, numbered_channels

MOST_LINES = 5
UNEVEN = "Unevenly spaced, and to be aligned by their times"


@dataclass(frozen=True)
class IngestSummary:
    """What a call of `ingest` inferred, added and skipped.

    `new_series` counts the series added to the store `out`, and `total_series` all that it now
    holds. After a dry run, both are what they would be. Printing it gives the command line's text.
    """

    out: str
    new_series: int
    total_series: int
    understood: tuple[str, ...] = ()
    """A line for each layout that was found, and one on the new series as a whole."""
    known: int = 0
    """How many inputs had been ingested before."""
    skipped: tuple[str, ...] = ()
    unapplied: tuple[str, ...] = ()
    """Flags that the inputs ingested before were not read with."""
    dry_run: bool = False
    waiting: int = 0
    """How many files were left for a later run, being newer than `settle_seconds`."""
    read_again: tuple[str, ...] = ()
    """Stored inputs that were read again, because they changed or new files extend them."""
    superseded: int = 0
    """How many stored series were replaced or dropped by reading those inputs again."""
    barred: int = 0
    """How many series were left out because they had been removed from the store."""
    empty: tuple[str, ...] = ()
    set_aside: Mapping[str, str] = field(default_factory=dict)
    """Each bad file that was passed over, and the cause."""

    def __add__(self, later: Self) -> Self:
        counts = ("new_series", "known", "superseded", "barred")
        lists = ("understood", "skipped", "read_again", "empty")
        sums = {name: getattr(self, name) + getattr(later, name) for name in counts + lists}
        return replace(later, unapplied=self.unapplied or later.unapplied, **sums)

    def __str__(self) -> str:
        verb = "Would add" if self.dry_run else "Added"
        done = f"{verb} {self.new_series:,} series to" if self.new_series else "Nothing new for"
        holds = f"{self.total_series:,} in all"
        holds += f"; inputs ingested before: {self.known:,}" if self.known else ""
        skipped = _at_most([f"Skipped {line}" for line in self.skipped])
        if self.read_again:
            outcome = "" if self.dry_run else f", and took out {self.superseded:,} outdated series"
            verb = "Would read" if self.dry_run else "Read"
            skipped.append(f"{verb} {_some(self.read_again)} again{outcome}.")
        if self.barred:
            skipped.append(f"Left out, since they were removed: {self.barred:,} series")
        if self.empty:
            skipped.append(f"No rows in {_some(self.empty)}")
        skipped += _at_most([f"Set aside {url}: {cause}" for url, cause in self.set_aside.items()])
        if self.unapplied:
            skipped.append(
                f"Not applied to the inputs ingested before: {', '.join(self.unapplied)}. "
                "To read them anew, use a new store."
            )
        if self.waiting:
            skipped.append(
                f"Left for a later run, being newer than settle_seconds: {self.waiting:,}"
            )
        elif not (self.new_series or self.known or skipped):
            skipped.append("No file matches the inputs.")
        return "\n".join([*self.understood, *skipped, f"{done} {self.out} ({holds})."])


@dataclass
class Tally:
    """Accumulates the summary's counts as series are read."""

    channels: Sequence[str]
    units: Mapping[str, str]
    series: int = 0
    counts: Counter[str] = field(default_factory=Counter)
    layouts: dict[str, dict[str, None]] = field(default_factory=dict)
    labels: Counter[str] = field(default_factory=Counter)
    lengths: set[int] = field(default_factory=set)
    empty: list[str] = field(default_factory=list)
    has_long_tables: bool = False

    def finish(self, part: Finished) -> None:
        self.empty += [one.name for one in part.inputs if part.is_empty]
        self.has_long_tables |= bool(part.groups)

    def add(self, piece: RawSeries) -> None:
        metadata = piece.metadata
        self.series += len(metadata.row)
        self.counts.update(piece.counts)
        files = metadata.file[metadata.file_starts].tolist()
        self.layouts.setdefault(metadata.layout, {}).update(dict.fromkeys(files))
        # Beyond the limit the labels cannot be classes, and counting them would waste memory.
        if metadata.labels is not None and len(self.labels) <= MAX_CLASSES:
            self.labels.update(metadata.labels.tolist())
        self.lengths |= {int(piece.length.min()), int(piece.length.max())}
        self.channels, self.units = piece.channels, piece.units
        self.counts[UNEVEN] += piece.uneven

    def lines(self) -> tuple[str, ...]:
        if not self.layouts:
            return ()
        lengths = " to ".join(f"{n:,}" for n in sorted({min(self.lengths), max(self.lengths)}))
        labels = [f"{label} ({count:,})" for label, count in self.labels.most_common() if label]
        # "channels: 0", the name of a lone channel, would read as a count.
        count = len(self.channels)
        is_named = tuple(self.channels) != numbered_channels(count)
        channels = self.channels if is_named else [f"{count:,} unnamed"]
        roles: dict[str, Collection[str]]
        roles = {
            "channels": channels,
            "units": dict.fromkeys(self.units.values()),
            "labels": labels or ["none"],
        }
        return (
            *_at_most([f"{_some(files)}: {text}" for text, files in self.layouts.items()]),
            names.described(f"{self.series:,} series of {lengths} samples", roles),
            *(f"{what}: {count:,}" for what, count in self.counts.items() if count),
        )


def _some(files: Collection[str]) -> str:
    return next(iter(files)) + (f" and {len(files) - 1:,} more" if len(files) > 1 else "")


def _at_most(lines: list[str]) -> list[str]:
    if len(lines) <= MOST_LINES:
        return lines
    return [*lines[:MOST_LINES], f"... and {len(lines) - MOST_LINES:,} more"]
