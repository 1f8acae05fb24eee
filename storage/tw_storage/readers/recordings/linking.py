"""Which long tables depend on each other, because a record runs through them."""

import pyarrow.compute as pc
from scipy.cluster.hierarchy import DisjointSet

from .samples import Samples


class Links:
    def __init__(self) -> None:
        self._files = DisjointSet()
        self._first_files: dict[str | None, str] = {}

    def add(self, samples: Samples) -> None:
        self._files.add(samples.file)
        if samples.ids is not None:
            records = pc.unique(samples.ids).to_pylist()
        else:
            # Without ids each file is a record, unless each tag has a file of its own.
            records = [None] if samples.is_tagged else []
        for other in {self._first_files.setdefault(record, samples.file) for record in records}:
            self._files.merge(other, samples.file)

    def group_of(self, file: str) -> str:
        """The name of one of the files that this one is linked with, the same for them all."""
        return self._files[file]
