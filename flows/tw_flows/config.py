"""What a user can choose. The CLI's flags and a pipeline's TOML file fill the same classes."""

import json
import posixpath
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, ClassVar, Literal, Self

from cyclopts import Parameter

from tw_model import Settings
from tw_storage import InputError, ReadOptions

# Each field of these is a flag of its own: --steps, not --model.steps.
ReadFlags = Annotated[ReadOptions, Parameter(name="*", group="Reading")]
ModelFlags = Annotated[Settings, Parameter(name="*", group="Model")]


@dataclass(frozen=True, kw_only=True)
class StageConfig:
    workers: int | None = None
    """Worker processes. Default: decided by the size of the job; a small one starts no cluster."""

    def __post_init__(self) -> None:
        if self.workers is not None and self.workers < 1:
            raise InputError(f"workers must be at least 1, not {self.workers}")


@dataclass(frozen=True, kw_only=True)
class DaskStageConfig(StageConfig):
    dask: str | None = None
    """Address of a Dask scheduler. Default: this machine."""


@dataclass(frozen=True, kw_only=True)
class IngestConfig(DaskStageConfig):
    read: ReadFlags = field(default_factory=ReadOptions)


@dataclass(frozen=True, kw_only=True)
class TrainConfig(StageConfig):
    ray: str | None = None
    """Address of a Ray cluster. Default: a local one."""
    ignore_labels: bool = False
    """Train and group without the labels. They stay in the stores."""
    reference: str | None = None
    """The id of a series to align all others to, such as a golden batch."""
    marks: Annotated[tuple[str, ...], Parameter(consume_multiple=True, show_default=False)] = ()
    """Columns that hold marks: a sample in each series that has one. With a table: those to use."""
    marks_table: str | None = None
    """A table of marks, in samples or in real time."""
    marks_time_format: str | None = None
    """How that table spells dates, as for strptime."""
    marks_decimal: Literal[".", ","] | None = None
    """That table's decimal mark."""
    marks_encoding: str = ReadOptions.encoding
    """That table's encoding."""
    model: ModelFlags = field(default_factory=Settings)

    @property
    def has_marks(self) -> bool:
        return bool(self.marks or self.marks_table)


@dataclass(frozen=True, kw_only=True)
class AlignConfig(DaskStageConfig):
    device: str = "auto"
    """'cpu' or 'cuda'. Default: CUDA when there is a GPU."""
    ignore_labels: bool = False
    """Group by the predicted class, also where a label is given."""


@dataclass(frozen=True, kw_only=True)
class ReportConfig:
    compare: str | None = None
    """The column whose groups the report compares. Default: the labels, if there are up to four."""
    compare_unit: str | None = None
    """The column of independent units. Default: one such as subject, or else each series."""


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """When a flow runs. With neither `every` nor `cron`, it runs on demand only."""

    every: float | None = None
    """Seconds between runs."""
    cron: str | None = None
    timezone: str = "UTC"

    def __post_init__(self) -> None:
        if self.every is not None and self.cron is not None:
            raise InputError("give either every or cron, not both")
        if self.every is not None and self.every <= 0:
            raise InputError(f"every must be a positive number of seconds, not {self.every:g}")


@dataclass(frozen=True, kw_only=True)
class RetrainSchedule(Schedule):
    on_drift: bool = False
    """Also retrain at the end of any run that finds drift."""
    keep: int | None = None
    """How many earlier models to keep, each with its aligned store. Default: all."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.keep is not None and self.keep < 1:
            raise InputError(f"keep must be at least 1, for a rollback, not {self.keep}")


@dataclass(frozen=True, kw_only=True)
class PipelineConfig:
    """Everything from the input files to the report."""

    inputs: tuple[str, ...]
    out: str
    """The folder for the stores, the models and the report."""
    settle_seconds: float = 30.0
    """A file that changed more recently than this waits for a later run."""
    set_aside: bool = True
    """List a bad file in a folder or glob and go on without it, in place of failing."""
    ingest: IngestConfig = field(default_factory=IngestConfig)
    train: TrainConfig = field(default_factory=TrainConfig)
    align: AlignConfig = field(default_factory=AlignConfig)
    report: ReportConfig = field(default_factory=ReportConfig)
    schedule: Schedule = field(default_factory=Schedule)
    retrain: RetrainSchedule = field(default_factory=RetrainSchedule)

    __pydantic_config__: ClassVar = {"extra": "forbid", "strict": True}

    def __post_init__(self) -> None:
        if not self.inputs:
            raise InputError("inputs is empty: name at least one file, folder or glob")
        read = self.ingest.read
        refuse_credentials(*self.inputs, self.out, read.events, read.labels, self.train.marks_table)
        refuse_credentials(self.ingest.dask, self.train.ray, self.align.dask)

    @classmethod
    def load(cls, file: str) -> Self:
        """Read a TOML file. Relative paths in it start from the file's folder."""
        from pydantic import TypeAdapter, ValidationError

        from tw_storage.toolkit.base import reach

        refuse_credentials(file)
        fs, path = reach(file)
        if not fs.isfile(path):
            raise InputError(f"{file} is not a file: name the pipeline's TOML file")
        try:
            table = tomllib.loads(fs.read_text(path, encoding="utf-8-sig"))
            # Strict validation takes tables for dataclasses, and lists for tuples, only from JSON.
            config = TypeAdapter(cls).validate_json(json.dumps(table, default=str))
        except ValidationError as error:
            raise InputError(f"{file}: {'; '.join(map(_explain, error.errors()))}") from None
        except ValueError as error:
            raise InputError(f"{file} is not TOML: {error}") from None

        def locate(location: str) -> str:
            if "://" in location:
                return location
            folder = posixpath.dirname(file if "://" in file else path)
            return posixpath.join(folder, posixpath.expanduser(location).removeprefix("./"))

        read = config.ingest.read
        tables = read.events, read.labels, config.train.marks_table
        events, labels, marks = (table and locate(table) for table in tables)
        return replace(
            config,
            inputs=tuple(map(locate, config.inputs)),
            out=locate(config.out),
            ingest=replace(config.ingest, read=replace(read, events=events, labels=labels)),
            train=replace(config.train, marks_table=marks),
        )


def _explain(fault: Mapping[str, Any]) -> str:
    """Name the key and never quote its value, which may be a secret."""
    key = ".".join(map(str, fault["loc"]))
    if fault["type"] == "unexpected_keyword_argument":
        return f"unknown key {key}"
    cause = fault["msg"].removeprefix("Value error, ")
    return f"{key}: {cause}" if key else cause


def refuse_credentials(*locations: str | None) -> None:
    """Locations are recorded in logs, flow runs and stores, so they must hold no secret."""
    for location in locations:
        if found := _URL_WITH_SECRET.search(location or ""):
            raise InputError(
                f"a {found['scheme']}:// URL holds a password or token, which would be recorded: "
                "put it in the environment or in fsspec's configuration"
            )


_URL_WITH_SECRET = re.compile(
    r"(?P<scheme>\w+)://"
    r"([^/@:]*:(?!\d+/)[^@]*@|[^?]*\?(.*&)?[\w-]*(key|password|secret|sig|signature|token)=)",
    re.IGNORECASE,
)
