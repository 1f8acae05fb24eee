"""Per-group statistics of the aligned store, in a form that merges across partitions."""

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

    def without(self, part: Self) -> tuple[Self, np.ndarray]:
        """Subtract `part`. Returns the groups that stay accurate, and the names of the others."""
        if not len(part.aligned.groups):
            return self, part.aligned.groups
        aligned = self.aligned.without(part.aligned)
        is_exact = ((2 * aligned.m2 >= self.aligned.m2) | (aligned.count == 0)).all(axis=(1, 2))
        remains, own_time = aligned.n_series > 0, self.own_time
        if len(own_time.groups):
            own_time = own_time.without(part.own_time)
            # Times near a series' start are close to zero, so judge cancellation by the largest.
            left, before = (abs(means.total).max(axis=1) for means in (own_time, self.own_time))
            is_exact &= 16 * left >= before
            own_time = own_time[remains & is_exact]
        rest = type(self)(aligned[remains & is_exact], own_time)
        return rest, aligned.groups[remains & ~is_exact]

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
        """Parse a receipt. None if it is missing or damaged, so that its partition is redone."""
        if not data:
            return None
        try:
            arrays = dict(np.load(io.BytesIO(data)))
        except BadZipFile, ValueError:
            return None
        groups = arrays.pop("groups").astype(object)
        own_time = Means(groups, arrays.pop("time_count"), arrays.pop("time_total"))
        return cls(Moments(groups, **arrays), own_time)
