"""What a user can choose about each stage. The CLI's flags and a TOML file fill the same classes."""

from dataclasses import dataclass, field
from typing import Annotated

from cyclopts import Parameter

from tw_model.settings import Settings
from tw_storage.errors import InputError
from tw_storage.options import ReadOptions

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
    """Address of a Dask scheduler. Default: a local cluster."""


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
    model: ModelFlags = field(default_factory=Settings)


@dataclass(frozen=True, kw_only=True)
class AlignConfig(DaskStageConfig):
    device: str = "auto"
    """'cpu' or 'cuda'. Default: CUDA when there is a GPU."""
    ignore_labels: bool = False
    """Group by the predicted class, also where a label is given."""
