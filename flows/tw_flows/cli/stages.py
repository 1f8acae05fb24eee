"""One command per stage. None starts Prefect, and each imports its stage only when it runs."""

import posixpath
from collections.abc import Iterator, Mapping
from textwrap import shorten
from typing import Annotated

from cyclopts import Parameter

import tw_storage
from tw_storage import StoreError

from ..config import AlignConfig, IngestConfig, ReportConfig, TrainConfig
from ..display.progress import progress_bar
from .terminal import quiet_engines

FLAT = Parameter(name="*")
Several = Annotated[tuple[str, ...], Parameter(consume_multiple=True, show_default=False)]


def ingest(
    inputs: list[str],
    /,
    *,
    out: str = "series.zarr",
    dry_run: bool = False,
    config: Annotated[IngestConfig, FLAT] = IngestConfig(),
) -> str:
    """Read files into a series store. Files that it already holds are skipped.

    Args:
        inputs: Files, folders or globs, local or at a URL.
        out: The series store to create or add to.
        dry_run: Only show how the files would be read.
    """
    from ..stages.ingest import ingest

    with quiet_engines(), progress_bar("Reading") as progress:
        return str(ingest(inputs, out, config, progress=progress, dry_run=dry_run))


def train(
    series: str,
    /,
    *,
    out: str,
    overwrite: bool = False,
    config: Annotated[TrainConfig, FLAT] = TrainConfig(),
) -> str:
    """Train a model on a series store.

    Args:
        series: The series store.
        out: The folder to save the model in.
        overwrite: Replace another model that is there.
    """
    from ..stages.train import train

    with quiet_engines(), progress_bar("Training") as progress:
        return str(train(series, out, config, overwrite=overwrite, progress=progress))


def align(
    series: str, /, *, model: str, out: str, config: Annotated[AlignConfig, FLAT] = AlignConfig()
) -> str:
    """Align and average a series store. Rows that are already aligned are skipped.

    Args:
        series: The series store.
        model: The folder of a trained model.
        out: The aligned store to create or add to.
    """
    from ..stages.align import align

    with quiet_engines(), progress_bar("Aligning") as progress:
        return str(align(series, model, out, config, progress=progress))


def remove(
    folder: str,
    /,
    *,
    where: str | None = None,
    id: Several = (),
    source: Several = (),
    dry_run: bool = False,
) -> str:
    """Erase series from every store in a folder. Later runs do not bring them back.

    Args:
        folder: The folder of a run, or a series store with its aligned stores beside it.
        where: The series that pass this filter, such as "subject = 17".
        id: The series with these ids.
        source: The series that were read from these files.
        dry_run: Only show what would go.
    """
    from ..stages.remove import remove

    with quiet_engines():
        return str(remove(folder, where=where, ids=id, sources=source, dry_run=dry_run))


def report(
    aligned: str,
    /,
    *,
    out: str | None = None,
    model: str | None = None,
    config: Annotated[ReportConfig, FLAT] = ReportConfig(),
) -> str:
    """Write one self-contained HTML page about an aligned store.

    Args:
        aligned: The aligned store, or the folder of a run.
        out: The page to write. Default: report.html, in the folder of a run or else here.
        model: The model's folder, if it has moved since the store was aligned.
    """
    from tw_storage.toolkit.base import Pointer

    from ..stages.report import report

    if out is None:
        out = posixpath.join(aligned if Pointer.read(aligned) else "", "report.html")
    with quiet_engines():
        return str(report(aligned, out, config, model=model))


def info(path: str, /, *, verify: bool = False) -> str:
    """Describe a store or a model.

    Args:
        path: A series store, an aligned store, a model's folder, or the folder of a run.
        verify: Also read every chunk, and fail if one is missing or damaged.
    """
    from tw_storage.toolkit.base import current_store

    from ..models import is_model, load_model

    location = current_store(path)
    if is_model(location):
        model = load_model(location)
        facts = {
            "fingerprint": model.fingerprint,
            "trained on": f"{model.n_series_:,} series",
            "classes": model.classes_.tolist(),
            "trained to tell the labels apart": model.separates_labels or None,
            "marks": model.marks_ or None,
            "channels": model.n_channels_,
            "template length": model.template_length_,
            "provenance": model.provenance_,
        }
    else:
        if verify and (faults := tw_storage.verify(location)):
            raise StoreError(
                f"{location} is damaged: {'; '.join(faults[:5])} ({len(faults)} in all)"
            )
        facts = tw_storage.describe(location)
    return "\n".join([f"{location}{' is intact' if verify else ''}", *_outline(facts, "  ")])


def _outline(facts: Mapping[str, object], indent: str) -> Iterator[str]:
    for name, value in facts.items():
        if isinstance(value, Mapping):
            yield f"{indent}{name}:"
            yield from _outline(value, f"{indent}  ")
        elif isinstance(value, list):
            items = shorten(", ".join(map(str, value)), 200, placeholder=" ...")
            yield f"{indent}{name} ({len(value):,}): {items}"
        elif value is not None:
            yield f"{indent}{name}: {value}"
