"""Read inputs into the series store, on Dask when there is much to parse."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import tw_storage
from tw_storage import IngestSummary
from tw_storage.toolkit.base import Location, Progress, Run
from tw_storage.toolkit.inputs import THREADS, File, Input, threads

from ..config import IngestConfig
from ..engines.dask import dask_client, dask_map

LARGE_BYTES = 2 << 30
PARSED_FORMATS = ("delimited", "parquet", "ts", "wfdb")
"""Arrays are left out: sending them between processes costs more than reading them."""


def ingest(
    inputs: Sequence[Location],
    out: Location,
    config: IngestConfig,
    *,
    progress: Progress | None = None,
    dry_run: bool = False,
    settle_seconds: float = 0.0,
    set_aside: bool = False,
) -> IngestSummary:
    return tw_storage.ingest(
        inputs,
        out,
        config.read,
        engine=partial(_engine, config),
        progress=progress,
        dry_run=dry_run,
        settle_seconds=settle_seconds,
        set_aside=set_aside,
    )


@contextmanager
def _engine(config: IngestConfig, inputs: Sequence[Input]) -> Iterator[Run]:
    files = [one for one in inputs if isinstance(one, File)]
    is_large = sum(file.size for file in files if file.format in PARSED_FORMATS) >= LARGE_BYTES
    if not config.dask and not (config.workers > 1 if config.workers else is_large):
        with threads(inputs) as run:
            yield run
        return
    workers = config.workers or (None if config.dask else THREADS)
    with dask_client(config.dask, workers, locations=[file.url for file in files[:1]]) as client:
        yield partial(dask_map, client)
