"""Which inputs are new to a store, and which must be read again, by location and by content."""

import json
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from ..errors import InputError, MissingSourceError
from ..options import ReadOptions, flag
from ..parallel import Run, batches
from ..readers.collection import Input, cost_of, is_empty, with_unique_names
from ..readers.discovery import find_file, inspect_file, locate
from ..readers.files import File
from ..store.folder import public_location
from ..store.snapshot import Snapshot
from .content import Content, identify, identify_each
from .ledger import BESIDE, Ledger, Record


@dataclass
class Plan:
    ledger: Ledger
    new: list[Input] = field(default_factory=list)
    again: dict[str, Input] = field(default_factory=dict)
    """Inputs to read again, by name. Their series replace those stored under that name."""
    records: dict[str, Record] = field(default_factory=dict)
    """The ledger's entry for each input that is to be read, by name."""
    doubted: dict[str, str] = field(default_factory=dict)
    """For inputs whose labels or events were edited, the error to raise if their series differ."""
    known: int = 0
    """How many inputs the store holds already, under their own name."""
    skipped: list[str] = field(default_factory=list)
    """Other inputs that are left out, and why."""
    unapplied: tuple[str, ...] = ()
    """Flags that are given now, but that some known input was not read with."""

    @property
    def inputs(self) -> list[Input]:
        return [*self.again.values(), *self.new]


def make_plan(
    inputs: Sequence[Input],
    store: Snapshot,
    options: ReadOptions,
    run: Run,
    continued: Collection[str] = (),
) -> Plan:
    """Decide which inputs to read. `continued` names stored inputs that the new ones extend."""
    planner = _Planner(inputs, store, options)
    planner.sort(run)
    planner.notice_edits()
    planner.complete_groups(continued)
    return planner.plan


def settings_of(options: ReadOptions) -> Record:
    """The non-default options, and the digests of the label and event files that they name."""
    chosen = {k: v for k, v in asdict(options).items() if v != getattr(ReadOptions, k)}
    beside = {key: find_file(chosen[key]) for key in BESIDE if key in chosen}
    chosen |= {key: public_location(chosen[key]) for key in beside}
    digests = {key: _digest(file, options) for key, file in beside.items()}
    return json.loads(json.dumps({"options": chosen, "beside": digests}))


def options_of(record: Record) -> ReadOptions:
    given = record["options"].items()
    return ReadOptions(**{key: tuple(v) if isinstance(v, list) else v for key, v in given})  # type: ignore[arg-type]


def fetch(name: str, ledger: Ledger, options: ReadOptions) -> File | None:
    """The file of an ingested input, or None if it is gone or has changed."""
    for location in ledger.places(name):
        with suppress(FileNotFoundError, InputError):
            file = inspect_file(*locate(location), options.annotator)
            if _digest(file, options) == ledger.records[name]["digest"]:
                return replace(file, name=name)
    return None


def is_untouched(one: Input, ledger: Ledger) -> bool:
    return isinstance(one, File) and ledger.at(one.url).get("version") == one.version


def check_unchanged(inputs: Sequence[Input], annotator: str) -> None:
    """Refuse any file that has changed since it was found and hashed."""
    for file in (one for one in inputs if isinstance(one, File)):
        if inspect_file(file.fs, file.path, annotator).version != file.version:
            raise InputError(f"{file.name}: changed while it was being read; nothing was added")


class _Planner:
    def __init__(self, inputs: Sequence[Input], store: Snapshot, options: ReadOptions) -> None:
        self.inputs, self.options = inputs, options
        self.settings: Record = settings_of(options) | {"store": store.folder.location}
        self.chosen: dict[str, Any] = self.settings["options"]
        beside = {self.chosen[key] for key in BESIDE if key in self.chosen}
        self.ledger = Ledger(store, {one.url for one in inputs} | beside)
        self.plan = Plan(self.ledger)
        self.unchanged: dict[str, Input] = {}

    def sort(self, run: Run) -> None:
        """Classify each input as known, a copy, changed or new."""
        ledger, plan = self.ledger, self.plan
        # Hash only the files that were modified since they were ingested.
        unsure = []
        for one in self.inputs:
            if is_untouched(one, ledger):
                self._know(one)
            else:
                unsure.append(one)
        sizes = [one.size for one in unsure if isinstance(one, File)]
        sizes += [record.get("size", 0) for record in ledger.records.values()]
        task = partial(identify_each, self.options, np.unique(sizes))
        contents = list(chain.from_iterable(run(task, batches(unsure, cost_of))))
        names = self._beginnings(unsure, contents) | ledger.by_digest
        outgrown = {start for content in contents for start in content.beginnings if start in names}
        held, records = dict(ledger.by_digest), []
        for one, (digest, beginnings, fewer_members) in zip(unsure, contents, strict=True):
            if not isinstance(one, File):
                one = replace(one, name=f"{one.name}-{digest[:8]}")
            before = ledger.at(one.url)
            repeats = [start for start in beginnings if start in names]
            record = self._record(one, digest) | ({"repeats": repeats} if repeats else {})
            stored = next((ledger.by_digest[d] for d in repeats[::-1] if d in ledger.by_digest), "")
            if before.get("digest") in (digest, *([] if "members" in before else fewer_members)):
                self._know(one)
            elif before:
                fault = f"{one.url}: has changed since it was ingested"
                if before.get("is_empty") or self._may_replace(fault):
                    self._read_again(ledger.by_location[one.url], one, record)
            elif digest in held:
                plan.skipped.append(f"{one.url}: a copy of {held[digest]}")
            elif repeats and not self._may_replace(
                f"{one.url}: repeats all of {names[repeats[0]]}"
            ):
                continue
            elif digest in outgrown and self.options.changed == "replace":
                plan.skipped.append(f"{one.url}: a later export repeats all of it")
            elif stored:
                self._read_again(stored, one, record)
            else:
                held[digest] = one.name
                plan.new.append(one)
                records.append(record)
        plan.new = with_unique_names(plan.new, ledger.records)
        plan.records |= {one.name: record for one, record in zip(plan.new, records, strict=True)}
        plan.unapplied = self._differences([ledger.records[name] for name in self.unchanged])

    def notice_edits(self) -> None:
        """Plan to read an input again if its file of labels or events has changed."""
        for key, digest in self.settings["beside"].items():
            records = self.ledger.records
            users = [n for n in records if records[n]["options"].get(key) == self.chosen[key]]
            if key == "labels":  # Labels apply to one input: a new one, or else the last.
                users = [] if self.plan.inputs else users[-1:]
            # 0.1.0 recorded no digest, so its inputs are read again only with --changed replace.
            unknown = None if self.options.changed == "replace" else digest
            for name in filter(self.unchanged.__contains__, users):
                if records[name].get("beside", {}).get(key, unknown) == digest:
                    continue
                fault = f"{self.chosen[key]}: has changed since {name} was ingested"
                if self.options.changed == "skip":
                    self.plan.skipped.append(fault)
                    continue
                if self.options.changed == "refuse":
                    self.plan.doubted[name] = _refusal(fault)
                self._read_again(name, self.unchanged[name])

    def complete_groups(self, continued: Collection[str]) -> None:
        """Plan to read the rest of each affected group too: a series may span its tables."""
        for name in self.ledger.with_their_groups([*self.plan.again, *sorted(continued)]):
            if name in self.plan.again:
                continue
            record = self.ledger.records[name]
            needs = f"{name} may hold rows of the same series, so it must be read again"
            other = {
                *self._differences([record]),
                *map(flag, record["options"].keys() - self.chosen),
            }
            if other := other - {"--changed"}:
                raise InputError(
                    f"{needs}, but it was read with another {', '.join(sorted(other))}"
                )
            if (one := self.unchanged.get(name) or fetch(name, self.ledger, self.options)) is None:
                raise MissingSourceError(
                    f"{needs}, but {record['location']} is gone or has changed"
                )
            self._read_again(name, one)

    def _beginnings(self, inputs: Sequence[Input], contents: Sequence[Content]) -> dict[str, str]:
        """The inputs that are a prefix of another, by digest. A bare header does not count."""
        starts = {start for content in contents for start in content.beginnings}
        return {
            content.digest: one.name
            for one, content in zip(inputs, contents, strict=True)
            if content.digest in starts and not is_empty(one, self.options)
        }

    def _know(self, one: Input) -> None:
        self.unchanged[self.ledger.by_location[one.url]] = one
        self.plan.known += 1

    def _may_replace(self, fault: str) -> bool:
        if self.options.changed == "refuse":
            raise InputError(_refusal(fault))
        if self.options.changed == "skip":
            self.plan.skipped.append(fault)
        return self.options.changed == "replace"

    def _read_again(self, name: str, one: Input, record: Record | None = None) -> None:
        """Plan to read an input again under its stored name, since ids may contain that name."""
        if record and name in self.plan.again:
            raise InputError(f"{one.url}: is a second new version of {name}; take one away")
        self.plan.again[name] = replace(one, name=name)
        self.plan.records[name] = record or self._record(one, self.ledger.records[name]["digest"])

    def _record(self, one: Input, digest: str) -> Record:
        state = _state(one) if isinstance(one, File) else {}
        return {"location": one.url, "digest": digest} | state | self.settings

    def _differences(self, records: Sequence[Record]) -> tuple[str, ...]:
        """The flags that are given now, but that one of these inputs was not read with."""
        return tuple(
            flag(name)
            for name, value in self.chosen.items()
            if name != "changed" and any(record["options"].get(name) != value for record in records)
        )


def _state(file: File) -> Record:
    return {"version": file.version, "size": file.size, "members": len(file.members)}


def _refusal(fault: str) -> str:
    return f"{fault}; take it with --changed replace, or pass it over with --changed skip"


def _digest(file: File, options: ReadOptions) -> str:
    return identify(options, np.arange(0), file).digest
