"""Add new inputs to a series store."""

import os
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..batch import Progress
from ..errors import DuplicateIdError, InputError, MisfitError
from ..options import ReadOptions
from ..parallel import Run, ordered_results
from ..readers.collection import Finished, Input, cost_of, find_inputs, read_inputs
from ..readers.files import TINY_BYTES, File
from ..readers.raw_series import RawSeries
from ..series.revision import LEFT_OUT
from ..series.writer import SeriesWriter, append_series
from ..store.folder import Folder, Location, open_folder
from ..store.snapshot import Snapshot
from ..store.transaction import finish_commit
from .bad_files import add_good_files
from .channels import fit_channels, fit_units
from .ledger import Record, Span, as_runs, joined
from .plan import Plan, check_unchanged, make_plan
from .summary import IngestSummary, Tally

Engine = Callable[[Sequence[Input]], AbstractContextManager[Run]]
"""Takes the new inputs, and starts the threads or the cluster that will read them."""

THREADS = min(os.cpu_count() or 1, 4)


@contextmanager
def threads(inputs: Sequence[Input]) -> Iterator[Run]:
    """The default engine. Threads suffice for most jobs, as Arrow and NumPy release the GIL."""
    # Tiny local files cost little but Python's own time, and threads would fight over the GIL.
    are_tiny = all(isinstance(one, File) and cost_of(one) <= TINY_BYTES for one in inputs)
    with ThreadPoolExecutor(1 if are_tiny else THREADS) as pool:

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
    set_aside: bool = False,
) -> IngestSummary:
    """Create a series store, or add to it the inputs that it does not hold yet.

    Running it again with the same inputs reads only new files. A refused input leaves the store as
    it was. `settle_seconds` and `set_aside` are for scheduled runs, and with either it is not an
    error to find no files.

    Args:
        inputs: A file, folder, glob or fsspec URL, or a list of them. Or data in memory, as for
            `read_series`.
        out: The path or URL of the series store.
        options: Settings that override what is inferred, and that cut recordings into series.
        engine: Takes the inputs to read, and returns a context manager that yields a parallel,
            ordered `map`. The default uses up to four threads.
        progress: Called with the number of series read so far, and an estimated total or None.
        dry_run: Read and summarise the new inputs, but write nothing.
        settle_seconds: Leave files modified within this many seconds for a later call.
        set_aside: List a bad file in a folder or glob and skip it until it changes, instead of
            raising an error.

    Returns:
        What was inferred, added and skipped. Print it to see what the command line shows.

    Raises:
        InputError: If an input is missing, malformed or ambiguous, or has changed since it was
            ingested and `options.changed` is "refuse".

    Examples:
        >>> from tw_storage import ingest
        >>> ingest("beats.npy", "beats.zarr").new_series
        60
        >>> again = ingest("beats.npy", "beats.zarr")
        >>> again.new_series, again.total_series
        (0, 60)
    """
    found = present = find_inputs(inputs, options, may_be_empty=bool(settle_seconds) or set_aside)
    if settle_seconds:
        latest = time.time() - settle_seconds
        found = [one for one in found if not isinstance(one, File) or one.modified <= latest]
    job = _Job(os.fspath(out), options, engine, progress, dry_run)
    if not dry_run:
        finish_commit(out, "series")
    summary = (
        add_good_files(job.add, found, out, options)
        if set_aside and not dry_run
        else job.add(found)
    )
    if summary.empty and not (
        summary.total_series or summary.superseded or settle_seconds or set_aside
    ):
        raise InputError(f"{summary.empty[0]}: has no rows of data")
    return replace(summary, waiting=len(present) - len(found))


@dataclass(frozen=True)
class _Job:
    out: str
    options: ReadOptions
    engine: Engine
    progress: Progress | None
    dry_run: bool

    def add(self, inputs: Sequence[Input], continued: Collection[str] = ()) -> IngestSummary:
        """Add all the inputs or none. `continued` names stored inputs that they extend."""
        # Planning takes no lock, so that finding nothing new writes nothing.
        store = _committed(open_folder(self.out))
        with threads(inputs) as run:
            plan = make_plan(inputs, store, self.options, run, continued)
        tally = Tally(store.attrs.get("channels", ()), store.attrs.get("units", {}))
        summary = IngestSummary(self.out, 0, store.n_series, dry_run=self.dry_run)
        if plan.new and self.dry_run:
            with self.engine(plan.new) as run:
                for _ in self._read(plan.new, run, tally):
                    pass
            summary = replace(
                summary, new_series=tally.series, total_series=store.n_series + tally.series
            )
        elif plan.inputs and not self.dry_run:
            try:
                with append_series(self.out, may_be_empty=True) as writer:
                    if writer.base.generation != store.generation:
                        plan = make_plan(inputs, writer.base, self.options, map, continued)
                    summary = self._write(writer, plan, tally)
            except DuplicateIdError as clash:
                more = plan.ledger.holding(clash.stored_rows) - {*continued}
                if not (more and tally.has_long_tables) or self.options.changed == "skip":
                    raise
                return self.add(inputs, {*continued, *more})
        return replace(
            summary,
            understood=tally.lines(),
            known=plan.known,
            read_again=tuple(plan.again),
            skipped=tuple(plan.skipped),
            unapplied=plan.unapplied,
            empty=tuple(tally.empty),
        )

    def _write(self, writer: SeriesWriter, plan: Plan, tally: Tally) -> IngestSummary:
        def is_planned(name: str, record: Record) -> bool:
            return name in plan.records and plan.records[name].items() <= record.items()

        if plan.again:
            writer.revise(plan.ledger.rows_of(plan.again))
        else:
            tally.series = writer.resume(is_planned)
        tally.channels, tally.units = writer.channels, writer.units
        if left := [*plan.again.values(), *(o for o in plan.new if o.name not in writer.sources)]:
            with self.engine(left) as run:
                _store(writer, self._read(left, run, tally), plan)
        superseded = writer.revision.superseded
        if plan.doubted and len(
            edited := np.intersect1d(plan.ledger.rows_of(plan.doubted), superseded)
        ):
            holders = plan.ledger.with_their_groups(plan.ledger.holding(edited.tolist()))
            raise InputError(next(plan.doubted[name] for name in holders if name in plan.doubted))
        added = writer.rows - len(writer.base)
        total = writer.base.n_series + added - len(superseded)
        return IngestSummary(
            self.out, added, total, superseded=len(superseded), barred=writer.revision.left_out
        )

    def _read(
        self, inputs: Sequence[Input], run: Run, tally: Tally
    ) -> Iterator[RawSeries | Finished]:
        sizes = {one.name: one.size if isinstance(one, File) else 1 for one in inputs}
        size_in_all, resumed = sum(sizes.values()), tally.series
        try:
            for part in read_inputs(inputs, self.options, run):
                if isinstance(part, Finished):
                    check_unchanged(part.inputs, self.options.annotator)
                    tally.finish(part)
                    yield part
                    continue
                piece = fit_units(fit_channels(part, tally.channels or part.channels), tally.units)
                tally.add(piece)
                yield piece
                if self.progress:
                    # Assume that the other inputs have as many series per byte as this one.
                    guess = (piece.expected or 0) * size_in_all // sizes[piece.metadata.file[0]]
                    self.progress(
                        tally.series, max(resumed + guess, tally.series) if guess else None
                    )
        except InputError:
            # A file that is still being written looks damaged, so report that cause first.
            check_unchanged(inputs, self.options.annotator)
            raise


def _committed(folder: Folder) -> Snapshot:
    found = Snapshot.find(folder, "series")
    return Snapshot(folder, "series") if found is None else found


def _store(writer: SeriesWriter, parts: Iterator[RawSeries | Finished], plan: Plan) -> None:
    runs: dict[str, list[Span]] = defaultdict(list)
    for part in parts:
        if isinstance(part, Finished):
            _enter(writer, part, plan, runs)
            writer.checkpoint()
            continue
        try:
            rows = writer.write(part.batch, part.metadata.where)
        except MisfitError as error:
            raise MisfitError(f"{part.metadata.where(0)}: {error}") from None
        files, starts = part.metadata.file, part.metadata.file_starts
        for start, some in zip(starts, np.split(rows, starts[1:]), strict=True):
            runs[files[start]] += as_runs(some[some != LEFT_OUT])


def _enter(writer: SeriesWriter, done: Finished, plan: Plan, runs: dict[str, list[Span]]) -> None:
    """Add inputs to the ledger. A group's rows are all listed under the input that names it."""
    groups = {one.name: done.groups.get(one.name, one.name) for one in done.inputs}
    rows: dict[str, list[Span]] = defaultdict(list)
    for name, group in groups.items():
        rows[group] += runs.pop(name, [])
    for name, group in groups.items():
        entry = {"group": group, "rows": joined(rows[name]), "is_empty": done.is_empty}
        writer.add_source(name, plan.records[name] | entry)
