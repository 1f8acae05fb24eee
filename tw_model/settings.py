"""What a user can choose about a model. Free of torch, so that the CLI can list it at once."""

import re
from dataclasses import dataclass
from numbers import Integral
from typing import Literal

MODEL_FORMAT = "resnet-tw model"
# Beyond this, float32 could not keep every warp strictly increasing.
MAX_TEMPLATE_LENGTH = 2**15
DEVICE_NAME = re.compile(r"auto|cpu|cuda(:\d+)?")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The estimator's parameters. `None` lets the training data decide."""

    template_length: int | None = None
    """Samples in the template and in each aligned series. Default: the median length."""
    channels: tuple[int, ...] | None = None
    """Indices of the channels that drive the warp. Default: all."""
    n_clusters: int | None = None
    """Find this many shapes while aligning them. Any labels are not used."""
    free_ends: bool = False
    """Let series shift and stretch as a whole, for windows cut with jitter."""
    fixed_window: bool = False
    """Treat trailing NaN as a gap in a full-length window, not as padding."""
    max_shift: float | None = None
    """The furthest that a warp may move a sample, in samples of the template. Default: no limit."""
    classify: bool = False
    """Train the warps to tell labelled classes apart too. Groups can then not be compared."""
    objective: Literal["default", "paper"] = "default"
    """'paper' is the variance term and prior of Huang et al. alone."""
    lambda_var: float = 100.0
    """The paper's prior: larger allows larger warps."""
    lambda_smooth: float = 0.1
    """The paper's prior: the fraction of a series over which slopes are correlated."""
    steps: int | None = None
    """Optimiser steps."""
    batch_size: int | None = None
    """Series per step, over all workers."""
    device: str = "auto"
    """'cpu', 'cuda', 'cuda:1', ... Default: CUDA when there is a GPU."""
    random_state: int | None = 0
    """The seed of every random choice in training."""

    @property
    def labels_shape_the_loss(self) -> bool:
        """Whether each series is pulled to its own class's mean, however alike the classes are."""
        return self.classify or self.objective == "paper"

    def __post_init__(self) -> None:
        minimums = {"template_length": 2, "n_clusters": 1, "steps": 1, "batch_size": 1}
        for name, least in minimums.items():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Integral) and int(value) >= least):
                raise ValueError(
                    f"{name} must be a whole number of at least {least}, not {value!r}."
                )
        if (self.template_length or 0) > MAX_TEMPLATE_LENGTH:
            raise ValueError(f"template_length can be at most {MAX_TEMPLATE_LENGTH:,}.")
        if self.objective not in ("default", "paper"):
            raise ValueError(f"objective must be 'default' or 'paper', not {self.objective!r}.")
        if not (self.lambda_var > 0 and self.lambda_smooth > 0):
            raise ValueError("lambda_var and lambda_smooth must be positive.")
        if self.max_shift is not None and not self.max_shift >= 0:
            raise ValueError(f"max_shift must be zero or more samples, not {self.max_shift!r}.")
        if not DEVICE_NAME.fullmatch(self.device):
            raise ValueError(
                f"device must be 'auto', 'cpu', 'cuda' or 'cuda:N', not {self.device!r}."
            )
