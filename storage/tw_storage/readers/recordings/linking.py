"""Which long tables depend on each other, because a record runs through them."""

from bisect import bisect_right

import numpy as np

from ..samples import Samples


class Links:
    def __init__(self) -> None:
        from scipy.cluster.hierarchy import DisjointSet  # It takes long, and few jobs need it.

        self._files = DisjointSet()
        self._parts: list[str] = []
        self._ends = [0]
        """How many records there were before the first part, and after each."""
        self._first_of_tags = ""

    def add(self, samples: Samples, records: np.ndarray) -> None:
        """Records are numbered as they first appear."""
        self._files.add(samples.file)
        known = self._ends[-1]
        self._parts.append(samples.file)
        self._ends.append(max(known, int(records.max()) + 1))
        earlier = np.sort(records[records < known])
        while len(earlier):
            part = bisect_right(self._ends, earlier[0])
            self._files.merge(self._parts[part - 1], samples.file)
            earlier = earlier[earlier.searchsorted(self._ends[part]) :]
        if samples.is_tagged and samples.ids is None:
            # Each tag may have a file of its own.
            self._first_of_tags = self._first_of_tags or samples.file
            self._files.merge(self._first_of_tags, samples.file)

    def group_of(self, file: str) -> str:
        """The name of one of the files that this one is linked with, the same for them all."""
        return self._files[file]
