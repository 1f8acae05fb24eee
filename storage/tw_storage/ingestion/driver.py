"""Add what is new among some inputs to a series store."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from ..batch import Progress
from ..errors import InputError, StoreError
from ..options import ReadOptions
from ..parallel import Run, ordered_results
from ..readers.collection import Finished, Input, find_inputs, read_inputs
from ..readers.files import File
from ..readers.pieces import Piece
from ..series.reader import read_ledger
from ..series.writer import SeriesWriter, append_series
from ..store.folder import Location, open_folder
from ..store.snapshot import Snapshot
from .channels import fit_channels, fit_units
from .ledger import Plan, check_unchanged, make_plan
from .summary import IngestSummary, Tally

Engine = Callable[[Sequence[Input]], AbstractContextManager[Run]]
"""Given the new inputs, starts whatever is to read them."""

THREADS = min(os.cpu_count() or 1, 4)


@contextmanager
def threads(inputs: Sequence[Input]) -> Iterator[Run]:
    """Enough for most jobs, since Arrow and NumPy release the GIL."""
    with ThreadPoolExecutor(THREADS) as pool:

        def run(task: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
            return ordered_results(lambda item: pool.submit(task, item), items, THREADS + 1)

        yield run


def ingest(
    inputs: Any,
    out: Location,
    options: ReadOptions = ReadOptions(),
    *,
    engine: Engine = threads,
    progress: Progress | None = None,
    dry_run: bool = False,
    settle_seconds: float = 0.0,
) -> IngestSummary:
    """Create the series store `out`, or add to it the inputs that it does not hold yet.

    `inputs` is a path, folder, glob or URL, a list of these, or an object that holds series.
    With `settle_seconds`, as for a scheduled run, files written to more recently than that
    wait for the next call, and it is no error to find none.
    """
    found = present = find_inputs(inputs, options, may_be_empty=bool(settle_seconds))
    if settle_seconds:
        latest = time.time() - settle_seconds
        found = [one for one in found if not isinstance(one, File) or one.modified <= latest]

    # Planning takes no lock, so that finding nothing new writes nothing.
    folder = open_folder(out)
    store = Snapshot.find(folder, "series") or Snapshot(folder, "series")
    ledger = {name: record for name, _, record in read_ledger(store)}
    with threads(found) as run:
        plan = make_plan(found, ledger, options, run)
    tally = Tally(store.attrs.get("channels", ()), store.attrs.get("units", {}))
    before = len(store)
    if plan.new and dry_run:
        with engine(plan.new) as run:
            for _ in _read(plan.new, options, run, tally, progress):
                pass
    elif plan.new:
        with append_series(out) as writer:
            if writer.sources != ledger:
                plan, before = make_plan(found, writer.sources, options, map), writer.rows
            tally.series = writer.resume(lambda name, record: plan.records.get(name) == record)
            tally.channels, tally.units = writer.channels, writer.units
            if left := [one for one in plan.new if one.name not in writer.sources]:
                with engine(left) as run:
                    _write(writer, _read(left, options, run, tally, progress), plan)
    return IngestSummary(
        out=os.fspath(out),
        new_series=tally.series,
        total_series=before + tally.series,
        understood=tally.lines(),
        known=plan.known,
        skipped=tuple(plan.skipped),
        unapplied=plan.unapplied,
        dry_run=dry_run,
        waiting=len(present) - len(found),
    )


def _read(
    inputs: Sequence[Input], options: ReadOptions, run: Run, tally: Tally, progress: Progress | None
) -> Iterator[Piece | Finished]:
    sizes = {one.name: one.size if isinstance(one, File) else 1 for one in inputs}
    size_in_all, resumed = sum(sizes.values()), tally.series
    try:
        for part in read_inputs(inputs, options, run):
            if isinstance(part, Finished):
                check_unchanged(part.inputs, options.annotator)
                yield part
                continue
            piece = fit_units(fit_channels(part, tally.channels or part.channels), tally.units)
            tally.add(piece)
            yield piece
            if progress:
                # The other inputs are taken to be as dense as this one.
                guess = (piece.expected or 0) * size_in_all // sizes[piece.facts.file[0]]
                progress(tally.series, max(resumed + guess, tally.series) if guess else None)
    except InputError:
        # A file that is still being written looks damaged, but the cause is another.
        check_unchanged(inputs, options.annotator)
        raise


def _write(writer: SeriesWriter, parts: Iterator[Piece | Finished], plan: Plan) -> None:
    for part in parts:
        if isinstance(part, Finished):
            for one in part.inputs:
                writer.add_source(one.name, plan.records[one.name])
            writer.checkpoint()
            continue
        try:
            writer.write(part.batch, part.facts.where)
        except StoreError as error:
            raise StoreError(f"{part.facts.where(0)}: {error}") from None
