"""Which inputs are new to a store. Its ledger knows each one by location and by content."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from ..errors import InputError
from ..options import ReadOptions, flag
from ..parallel import Run
from ..readers.collection import Input, with_unique_names
from ..readers.discovery import inspect_file
from ..readers.files import File
from ..store.folder import public_location
from .content import identify

Record = dict[str, Any]


@dataclass
class Plan:
    new: list[Input] = field(default_factory=list)
    records: dict[str, Record] = field(default_factory=dict)
    """The ledger's entry for each new input, by name."""
    known: int = 0
    """How many inputs the store holds already, under their own name."""
    skipped: list[str] = field(default_factory=list)
    """Other inputs that are left out, and why."""
    unapplied: tuple[str, ...] = ()
    """Flags that are given now, but that some known input was not read with."""


def make_plan(
    inputs: Sequence[Input], ledger: Mapping[str, Record], options: ReadOptions, run: Run
) -> Plan:
    by_location = {record["location"]: record for record in ledger.values()}
    by_digest = {record["digest"]: name for name, record in ledger.items()}
    # Only a file that was touched since is worth reading.
    unsure = [
        one
        for one in inputs
        if not isinstance(one, File) or by_location.get(one.url, {}).get("version") != one.version
    ]
    plan = Plan(known=len(inputs) - len(unsure))
    records, settings = [], {"options": _chosen(options)}
    plan.unapplied = _unapplied(
        settings["options"], [by_location[one.url] for one in inputs if one.url in by_location]
    )
    sizes = [one.size for one in unsure if isinstance(one, File)]
    sizes += [record.get("size", 0) for record in ledger.values()]
    contents = list(run(partial(identify, options, np.unique(sizes)), unsure))
    names = {
        found.digest: one.name for one, found in zip(unsure, contents, strict=True)
    } | by_digest
    for one, (digest, beginnings, fewer_members) in zip(unsure, contents, strict=True):
        if not isinstance(one, File):
            one = replace(one, name=f"{one.name}-{digest[:8]}")
        before = by_location.get(one.url)
        earlier = next((names[start] for start in beginnings if start in names), None)
        if before and before["digest"] in (digest, *([] if "members" in before else fewer_members)):
            plan.known += 1
        elif before or (earlier and digest not in by_digest):
            fault = "has changed since it was ingested" if before else f"repeats all of {earlier}"
            if options.changed == "refuse":
                raise InputError(
                    f"{one.url}: {fault}; put only the new rows in a new file, "
                    "ingest into a new store, or pass it over with --changed skip"
                )
            plan.skipped.append(f"{one.url}: {fault}")
        elif digest in by_digest:
            plan.skipped.append(f"{one.url}: a copy of {by_digest[digest]}")
        else:
            by_digest[digest] = one.name
            state = _state(one) if isinstance(one, File) else {}
            plan.new.append(one)
            records.append({"location": one.url, "digest": digest} | state | settings)
    plan.new = with_unique_names(plan.new, ledger)
    plan.records = {one.name: record for one, record in zip(plan.new, records, strict=True)}
    return plan


def check_unchanged(inputs: Sequence[Input], annotator: str) -> None:
    """What was read must be what was found and digested."""
    for file in (one for one in inputs if isinstance(one, File)):
        if inspect_file(file.fs, file.path, annotator).version != file.version:
            raise InputError(f"{file.name}: changed while it was being read; nothing was added")


def _state(file: File) -> Record:
    return {"version": file.version, "size": file.size, "members": len(file.members)}


def _chosen(options: ReadOptions) -> dict[str, Any]:
    """The options that differ from the defaults, as JSON gives them back."""
    chosen = {k: v for k, v in asdict(options).items() if v != getattr(ReadOptions, k)}
    chosen |= {key: public_location(chosen[key]) for key in ("events", "labels") if key in chosen}
    return json.loads(json.dumps(chosen))


def _unapplied(chosen: Mapping[str, Any], records: Sequence[Record]) -> tuple[str, ...]:
    return tuple(
        flag(name)
        for name, value in chosen.items()
        if name != "changed" and any(record["options"].get(name) != value for record in records)
    )
