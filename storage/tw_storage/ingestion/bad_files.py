"""In a scheduled run, ingest the good files and keep a list of the bad ones."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from importlib.metadata import version
from operator import add

import xxhash

from ..errors import InputError, MisfitError, MissingSourceError
from ..options import ReadOptions
from ..readers.collection import Input, check_readable
from ..readers.files import File
from ..store.fence import read_journal
from ..store.folder import Location, open_folder
from ..store.snapshot import Snapshot
from ..store.transaction import transaction
from .ledger import Ledger
from .plan import is_untouched, settings_of
from .summary import IngestSummary

Add = Callable[[Sequence[Input]], IngestSummary]

_FAULTS = (InputError, MisfitError, PermissionError)
_MENDED_ELSEWHERE = (MissingSourceError, PermissionError)
"""Errors that can be fixed without changing the file, so it is retried in every run."""


def add_good_files(
    add_all: Add, inputs: Sequence[Input], out: Location, options: ReadOptions
) -> IngestSummary:
    folder = open_folder(out)
    listed = read_journal(folder).get("set_aside", {})
    sifter = _Sifter(add_all, options)
    for one in inputs:
        if _is_optional(one) and listed.get(one.url, {}).get("tried") == sifter.attempt(one):
            sifter.bad[one.url] = listed[one.url]
    try:
        summary = add_all(sifter.good(inputs))
    except _FAULTS:
        ledger = Ledger(Snapshot.find(folder, "series") or Snapshot(folder, "series"))
        sifter.screen([one for one in sifter.good(inputs) if not is_untouched(one, ledger)])
        summary = reduce(add, sifter.bisect(sifter.good(inputs)))
    if sifter.bad != read_journal(folder).get("set_aside", {}):
        with transaction(out, "series") as held:
            held.note(set_aside=sifter.bad or None)
    return replace(summary, set_aside={url: entry["cause"] for url, entry in sifter.bad.items()})


def _is_optional(one: Input) -> bool:
    return isinstance(one, File) and not one.is_named


class _Sifter:
    def __init__(self, add_all: Add, options: ReadOptions) -> None:
        self._add, self._options = add_all, options
        self._settings = json.dumps([settings_of(options), version("resnet-tw")])
        self.bad: dict[str, dict[str, str]] = {}

    def attempt(self, one: Input) -> str:
        """A hash of the file's version, the options and our version. A new hash means a retry."""
        state = one.version if isinstance(one, File) else ""
        return xxhash.xxh3_64_hexdigest(f"{state} {self._settings}".encode())

    def good(self, inputs: Sequence[Input]) -> list[Input]:
        return [one for one in inputs if one.url not in self.bad]

    def screen(self, inputs: Sequence[Input]) -> None:
        """Set aside the files that fail when read alone, so the rest can be read together."""
        for one in inputs:
            try:
                check_readable(one, self._options)
            except _FAULTS as fault:
                self._set_aside(one, fault)

    def bisect(self, inputs: Sequence[Input]) -> Iterator[IngestSummary]:
        """Find the files that do not fit the store or those before them, and add the others."""
        try:
            yield self._add(inputs)
        except _FAULTS as fault:
            if len(inputs) > 1:
                yield from self.bisect(inputs[: len(inputs) // 2])
                yield from self.bisect(inputs[len(inputs) // 2 :])
            elif inputs:
                self._set_aside(inputs[0], fault)
                yield self._add([])
            else:
                raise

    def _set_aside(self, one: Input, fault: Exception) -> None:
        if not _is_optional(one):
            raise fault
        tried = "" if isinstance(fault, _MENDED_ELSEWHERE) else self.attempt(one)
        self.bad[one.url] = {"tried": tried, "cause": str(fault)}
