"""Take series out of every store in a folder, for good."""

import posixpath
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np

from tw_storage import InputError, SeriesStore, append_series
from tw_storage.toolkit.base import (
    ROOT,
    RUN_LOCK,
    Folder,
    Location,
    Pointer,
    is_draft,
    listed,
    open_folder,
    public_location,
)
from tw_storage.toolkit.inputs import choose_rows
from tw_storage.toolkit.stores import follow_removals, stores_beside

from ..lifecycle.workspace import REPORT, REPORT_SIGNATURE, SERIES, occupy
from ..models import CHECKPOINTS, describe_model, is_model

_LISTED_IDS = 100


@dataclass(frozen=True)
class RemoveSummary:
    n_removed: int
    n_left: int
    first_ids: Sequence[str]
    stores: Sequence[str]
    trained: dict[str, int]
    """For each model in the folder, how many of the series it was trained on."""
    report: str | None
    """The report that is deleted too, since it may show the removed series."""
    dry_run: bool

    def __str__(self) -> str:
        if not self.n_removed:
            return f"No series to remove from {self.stores[0]} ({self.n_left:,} in all)."
        verb = "Would remove" if self.dry_run else "Removed"
        lines = [
            f"{verb} {self.n_removed:,} series, leaving {self.n_left:,}: {listed(self.first_ids)}",
            *(f"  from {store}" for store in self.stores),
        ]
        for model, count in self.trained.items():
            lines.append(
                f"{model} was trained on {count:,} of them, and keeps what it learned."
                if count
                else f"{model} was not trained on them."
            )
        if self.report:
            lines.append(f"{verb} {self.report}: the next run writes it anew, as `report` does.")
        return "\n".join(lines)


def remove(
    location: Location,
    *,
    where: str | None = None,
    ids: Sequence[str] = (),
    sources: Sequence[str] = (),
    dry_run: bool = False,
) -> RemoveSummary:
    """Remove the series that meet all the criteria given. A rerun completes a killed removal.

    `location` is the folder of a run, or a series store with its aligned stores beside it.
    """
    if not (where or ids or sources):
        raise InputError("say which series to remove, with --where, --id or --source")
    path = public_location(location)
    path = path if open_folder(path).read(ROOT) else f"{path}/{SERIES}"
    folder = open_folder(posixpath.dirname(path))
    with occupy(folder.location) if RUN_LOCK in folder.names() and not dry_run else nullcontext():
        series = SeriesStore(path)
        aligned = stores_beside(series)
        rows = choose_rows(series, _current(folder, aligned), where, ids, sources)
        has_report = len(rows) > 0 and REPORT in folder.names()
        summary = RemoveSummary(
            n_removed=len(rows),
            n_left=series.n_series - len(rows),
            first_ids=series.snapshot["series_id"].take(rows[:_LISTED_IDS]).tolist(),
            stores=[path, *aligned],
            trained=_trained_on(folder, series, rows),
            report=f"{folder}/{REPORT}" if has_report and _is_report(folder) else None,
            dry_run=dry_run,
        )
        if not dry_run:
            with append_series(path) as writer:
                if len(rows):
                    _remove_derived_files(folder)
                writer.remove(rows)
            follow_removals(SeriesStore(path))
    return summary


def _current(folder: Folder, aligned: Sequence[str]) -> str | None:
    """The aligned store whose results a filter may use: the current one, or the only one."""
    pointer = Pointer.read(folder.location)
    if pointer and (current := f"{folder}/{pointer.current.aligned}") in aligned:
        return current
    return aligned[0] if len(aligned) == 1 else None


def _trained_on(folder: Folder, series: SeriesStore, rows: np.ndarray) -> dict[str, int]:
    models = filter(is_model, (f"{folder}/{name}" for name in sorted(folder.names())))
    return {
        model: int((rows < saved["n_series"]).sum())
        for model in models
        if (saved := describe_model(model))
        and series.descends_from(saved["provenance"].get("series_identity", ""))
    }


def _is_report(folder: Folder) -> bool:
    return REPORT_SIGNATURE in (folder.read(REPORT, 0, 1024) or b"")


def _remove_derived_files(folder: Folder) -> None:
    """Delete the report and any training checkpoints, since both may contain the series."""
    for name in folder.names():
        if (name == REPORT and _is_report(folder)) or (name.startswith(REPORT) and is_draft(name)):
            folder.remove(name)
        for checkpoint in open_folder(f"{folder}/{name}/{CHECKPOINTS}").names():
            if checkpoint.endswith(".safetensors"):
                folder.remove(f"{name}/{CHECKPOINTS}/{checkpoint}")
