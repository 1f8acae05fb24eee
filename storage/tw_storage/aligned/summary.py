"""What the store keeps of each group, in a form that merges across partitions."""

import io
from dataclasses import dataclass, field
from typing import Any, Self
from zipfile import BadZipFile

import numpy as np

from ..moments import Means, Moments


@dataclass(frozen=True)
class Summary:
    aligned: Moments = field(default_factory=Moments)
    own_time: Means = field(default_factory=Means)
    """The time that a series takes to reach each point of the template."""

    def __add__(self, other: Self) -> Self:
        return type(self)(self.aligned + other.aligned, self.own_time + other.own_time)

    def to_bytes(self) -> bytes:
        arrays: dict[str, Any] = vars(self.aligned) | {
            "groups": self.aligned.groups.astype(str),
            "time_count": self.own_time.count,
            "time_total": self.own_time.total,
        }
        np.savez(file := io.BytesIO(), **arrays)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes | None) -> Self | None:
        """None for a missing or damaged receipt, whose partition is then done again."""
        if not data:
            return None
        try:
            arrays = dict(np.load(io.BytesIO(data)))
        except (BadZipFile, ValueError):
            return None
        groups = arrays.pop("groups").astype(object)
        own_time = Means(groups, arrays.pop("time_count"), arrays.pop("time_total"))
        return cls(Moments(groups, **arrays), own_time)
