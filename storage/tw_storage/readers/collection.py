"""Read many inputs as one collection, and give each series its id and label."""

import gzip
import os
import posixpath
import zipfile
import zlib
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, groupby
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..batch import SeriesBatch
from ..errors import EmptyInputError, InputError
from ..options import ReadOptions
from ..parallel import Run, batches
from .adjusting import adjusted
from .discovery import find_files
from .files import File
from .labels import read_labels
from .merging import merged, shape_of
from .parts import Part
from .raw_series import RawSeries, SeriesMetadata
from .recordings.ordering import Sorter
from .recordings.packing import Packer
from .registry import ONLY_FOR, format_of, module_of, reader_of
from .samples import Recordings, Samples

SMALL_FILE_BYTES = 1 << 20
"""Files up to this size are read whole, in batches. Larger ones are read in blocks."""
REQUEST_BYTES = 1 << 18


@dataclass(frozen=True)
class InMemory:
    name: str
    data: Any

    @property
    def url(self) -> str:
        return self.name


Input = File | InMemory
Reading = tuple[Sequence[Input], Iterable[RawSeries | Samples]]
"""Some inputs and the parts read from them. A long table is always the only input."""


@dataclass(frozen=True)
class Finished:
    """Signals that every series of these inputs has been yielded."""

    inputs: Sequence[Input]
    is_empty: bool = False
    groups: Mapping[str, str] = field(default_factory=dict)
    """The group of each long table, by name. Tables that share a record are in one group."""


def read_series(inputs: Any, options: ReadOptions = ReadOptions()) -> Iterator[SeriesBatch]:
    """Read the series that `ingest` would store, in batches, without writing a store.

    Args:
        inputs: A file, folder, glob or fsspec URL, or a list of them. Or data in memory: an array,
            a list of arrays of unequal length, a dict of named arrays, a data frame, an Arrow
            table or an xarray object.
        options: Settings that override what is inferred, and that cut recordings into series.

    Returns:
        A lazy iterator of `SeriesBatch`es of bounded size. Each has a `signal` of shape
        (series, channel, time), padded with NaN, and each series' length, id, label and times.

    Raises:
        InputError: During iteration, if an input is missing, empty, malformed or ambiguous.

    Examples:
        >>> from tw_storage import read_series
        >>> batch = next(read_series("beats.npy"))
        >>> batch.signal.shape
        (60, 1, 128)
        >>> batch.series_id[0]
        'beats.npy:0'
    """
    found = find_inputs(inputs, options)
    has_series = False
    for piece in read_inputs(with_unique_names(found), options, map):
        if isinstance(piece, RawSeries):
            has_series = True
            yield piece.batch
    if not has_series:
        raise EmptyInputError(f"{found[0].name}: has no rows of data")


def find_inputs(inputs: Any, options: ReadOptions, may_be_empty: bool = False) -> Sequence[Input]:
    """Resolve a location, several locations or one in-memory object into a list of inputs."""
    inputs = list(inputs) if isinstance(inputs, Iterator) else inputs
    many = inputs if isinstance(inputs, list | tuple) else [inputs]
    if not many:
        raise InputError("no inputs were given")
    if all(isinstance(one, str | os.PathLike) for one in many):
        files = find_files(many, options, may_be_empty)
        if files:
            _check_options(files[0].name, {file.format for file in files}, options)
        return files
    _check_options(name := type(inputs).__name__.lower(), {"object"}, options)
    return [InMemory(name, inputs)]


def _check_options(first: str, formats: set[str], options: ReadOptions) -> None:
    beside = {format_of(os.fspath(other)) for other in (options.events, options.labels) if other}
    unused = (name for name, own in ONLY_FOR.items() if not {*own} & (formats | beside))
    options.refuse(first, "this kind of input", *unused)


def with_unique_names(inputs: Sequence[Input], taken: Collection[str] = ()) -> list[Input]:
    """Prefix each file's name with its parent folders until the name is unique."""
    names: dict[str, str] = {}
    depth = 0
    while unnamed := [one.url for one in inputs if one.url not in names]:
        depth += 1
        tails = {url: "/".join(url.split("/")[-depth:]) for url in unnamed}
        count = Counter(tails.values())
        names |= {
            url: tail
            for url, tail in tails.items()
            if tail == url or (count[tail] == 1 and tail not in taken)
        }
    return [replace(one, name=names[one.url]) for one in inputs]


def read_inputs(
    inputs: Sequence[Input], options: ReadOptions, run: Run
) -> Iterator[RawSeries | Finished]:
    """Read the inputs in order, but long tables last and together: a series may span several."""
    labels = read_labels(options.labels, len(inputs), options.encoding) if options.labels else None
    folders = {one.name: _folder(one) for one in inputs} if options.label_from_folder else None
    seen: Counter[str] = Counter()
    count = 0
    for piece in _pieces(inputs, options, run):
        if isinstance(piece, Finished):
            if labels is not None and count != len(labels):
                raise InputError(
                    f"{options.labels}: has {len(labels)} labels for {count} series; "
                    "in a text file a title or an empty line counts as one"
                )
            yield piece
            continue
        metadata = piece.metadata
        start, count = count, count + len(metadata.row)
        if metadata.ids is None:
            metadata = replace(metadata, ids=_numbered_ids(metadata, seen[metadata.file[0]]))
            seen[metadata.file[0]] += len(metadata.row)
        if labels is not None:
            if count > len(labels):
                raise InputError(
                    f"{options.labels}: has only {len(labels)} labels, "
                    f"too few for {metadata.file[0]}"
                )
            metadata = replace(metadata, labels=labels[start:count])
        elif folders:
            metadata = replace(
                metadata, labels=np.array([folders[n] for n in metadata.file], dtype=object)
            )
        yield replace(piece, metadata=metadata).as_stored(options.keep_length, options.dtype)


def _numbered_ids(metadata: SeriesMetadata, before: int) -> np.ndarray:
    """Ids `<file>:<number>`, for several whole files or for one file after `before` series."""
    starts, count = metadata.file_starts, len(metadata.row)
    run = np.repeat(np.arange(len(starts)), np.diff(starts, append=count))
    numbers = pa.array(np.arange(before, before + count) - starts[run]).cast(pa.string())
    files = pa.array(metadata.file[starts], pa.string()).take(run)
    return pc.binary_join_element_wise(files, numbers, ":").to_numpy(zero_copy_only=False)


def cost_of(one: Input) -> int:
    """The cost of reading, in bytes. Remote files cost extra, so that their requests overlap."""
    return (one.size if one.is_local else one.size + REQUEST_BYTES) if isinstance(one, File) else 0


def check_readable(one: Input, options: ReadOptions) -> None:
    """Parse an input by itself, and keep nothing."""
    for _ in _read(one, options, map):
        pass


def is_empty(one: Input, options: ReadOptions) -> bool:
    with suppress(EmptyInputError):
        return next(_read(one, options, map), None) is None
    return True


def _pieces(
    inputs: Sequence[Input], options: ReadOptions, run: Run
) -> Iterator[RawSeries | Finished]:
    with ExitStack() as cleanup:
        packer = None if options.is_cut or options.timezone else Packer(cleanup)
        sorter, pooled = None, {}
        for some, parts in _parts(inputs, options, run):
            has_series = False
            for part in parts:
                has_series = True
                if isinstance(part, RawSeries):
                    yield part
                    continue
                sorter = sorter or Sorter(cleanup, packer)
                sorter.add(part)
                pooled[some[0].name] = some[0]
            if some[0].name not in pooled:
                yield Finished(some, is_empty=not has_series)
        if sorter:
            yield from _cut(sorter.recordings(), options)
            groups = {name: sorter.links.group_of(name) for name in pooled}
            yield Finished(list(pooled.values()), groups=groups)


def _parts(inputs: Sequence[Input], options: ReadOptions, run: Run) -> Iterator[Reading]:
    def is_small(one: Input) -> bool:
        return isinstance(one, File) and one.size <= SMALL_FILE_BYTES

    for small, group in groupby(inputs, is_small):
        if small:
            files = batches(list(group), cost_of)
            yield from chain.from_iterable(run(partial(_read_small, options), files))
        else:
            yield from (([one], _read(one, options, run)) for one in group)


def _read_small(options: ReadOptions, files: Sequence[File]) -> list[Reading]:
    """Read small files. Consecutive ones that each give one compatible RawSeries are merged."""

    def shape(read: tuple[File, list[Any]]) -> Hashable:
        return shape_of(read[1][0]) if [*map(type, read[1])] == [RawSeries] else None

    readings: list[Reading] = []
    for own, reads in groupby(zip(files, _read_each(files, options), strict=True), shape):
        if own is None:
            readings += (([file], parts) for file, parts in reads)
        else:
            some, pieces = zip(*((file, piece) for file, (piece,) in reads), strict=True)
            readings.append((some, [merged(pieces)]))
    return readings


def _read_each(files: Sequence[File], options: ReadOptions) -> list[list[RawSeries | Samples]]:
    if len(files) > 1 and all(file.format == "delimited" for file in files):
        # On an error, fall back to reading one by one, which names the file at fault.
        with suppress(InputError), _naming_faults(files[0].name):
            if parts := module_of("delimited", files[0].name).read_alike(files, options):
                return [list(_finished(part, options)) for part in parts]
    return [list(_read(file, options, map)) for file in files]


def _read(one: Input, options: ReadOptions, run: Run) -> Iterator[RawSeries | Samples]:
    # An empty file in a folder or glob is no error: it may be a day without data.
    harmless = [EmptyInputError] if isinstance(one, File) and not one.is_named else []
    with _naming_faults(one.name), suppress(*harmless):
        if isinstance(one, File):
            parts = reader_of(one)(one, options, run)
        else:
            from .formats.objects import read_object

            parts = read_object(one.name, one.data, options)
        first = next(parts, None)
        if first is None:
            raise EmptyInputError(f"{one.name}: has no rows of data")
        for part in chain([first], parts):
            yield from _finished(part, options)


def _finished(part: Part, options: ReadOptions) -> Iterable[RawSeries | Samples]:
    part = adjusted(part, options.missing_numbers, options.new_names)
    return _cut(part, options) if isinstance(part, Recordings) else [part]


def _cut(recordings: Recordings, options: ReadOptions) -> Iterator[RawSeries]:
    from .recordings.cutting import read_recordings

    return read_recordings(recordings, options)


@contextmanager
def _naming_faults(name: str) -> Iterator[None]:
    """Turn a library's parsing error into an InputError that names the file."""
    try:
        yield
    except InputError:
        raise
    except (ValueError, LookupError, EOFError, OSError, zipfile.BadZipFile, zlib.error) as error:
        # Disk and network errors may be transient, so they are raised unchanged.
        is_io = isinstance(error, OSError) and type(error) not in (OSError, gzip.BadGzipFile)
        if is_io or getattr(error, "errno", None):
            raise
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"{name}: cannot be read; is it truncated or damaged? ({cause})"
        ) from error


def _folder(one: Input) -> str:
    return posixpath.basename(posixpath.dirname(one.path)) if isinstance(one, File) else ""
