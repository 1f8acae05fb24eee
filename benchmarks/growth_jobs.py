"""The jobs whose growth is measured. Each takes a folder, and none needs torch."""

import resource
import time
from collections.abc import Callable
from pathlib import Path

import tw_storage as tw
from tw_flows.stages.remove import remove
from tw_storage.query.mark_table import marks_in_table
from tw_storage.query.marks import marked_series, marks_in_columns

Job = Callable[[Path], object]

MARKS = ("peak", "trough")


def cost(job: Job, folder: Path) -> tuple[float, float]:
    """CPU seconds, and the most memory that this process has held, in GiB."""
    start = time.process_time()
    job(folder)
    return time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def compare(folder: Path) -> object:
    return tw.compare(tw.open_aligned(folder / "aligned.zarr"), "label", unit="subject")


def compare_series(folder: Path) -> object:
    return tw.compare(tw.open_aligned(folder / "aligned.zarr"), "label")


def own_time_averages(folder: Path) -> object:
    return tw.average(tw.open_aligned(folder / "aligned.zarr"), "subject", unaligned=True).load()


def why_odd_in_shape(folder: Path) -> object:
    return tw.outliers(tw.open_aligned(folder / "aligned.zarr"), "shape").load()


def why_odd_in_timing(folder: Path) -> object:
    return tw.outliers(tw.open_aligned(folder / "aligned.zarr"), "timing").load()


def events_by_marks(folder: Path) -> object:
    events = tw.to_series_time(tw.open_aligned(folder / "aligned.zarr"))
    return tw.export(events, folder / "events.parquet", overwrite=True)


def marks_from_columns(folder: Path) -> object:
    ds = tw.open_series(folder / "series.zarr")
    return marked_series(ds, marks_in_columns(ds, MARKS))


def marks_from_a_table(folder: Path) -> object:
    ds = tw.open_series(folder / "series.zarr")
    return marked_series(ds, marks_in_table(ds, folder / "marks.csv", (), tw.ReadOptions()))


def remove_one_id(folder: Path) -> object:
    return remove(folder, ids=["beat-7"])


def remove_a_subject(folder: Path) -> object:
    return remove(folder, where="subject = 7")


def find_cycles(folder: Path) -> object:
    return tw.ingest(folder / "record.hea", folder / "out.zarr", tw.ReadOptions(find_cycles=True))


ON_STORES: dict[str, Job] = {
    "compare, 100 units": compare,
    "compare, no units": compare_series,
    "own-time averages": own_time_averages,
    "why odd, in shape": why_odd_in_shape,
    "why odd, in timing": why_odd_in_timing,
    "events by marks": events_by_marks,
    "marks from columns": marks_from_columns,
    "marks from a table": marks_from_a_table,
    "remove one id": remove_one_id,
    "remove a subject": remove_a_subject,
}
