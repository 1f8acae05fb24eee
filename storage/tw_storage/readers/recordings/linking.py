"""Group the long tables that share a record, and so must be read together."""

from bisect import bisect_right

import numpy as np

from ..samples import Samples


class Links:
    def __init__(self) -> None:
        from scipy.cluster.hierarchy import DisjointSet  # Slow to import, and rarely needed.

        self._files = DisjointSet()
        self._parts: list[str] = []
        self._ends = [0]
        """How many records there were before the first part, and after each."""
        self._first_of_tags = ""

    def add(self, samples: Samples, records: np.ndarray) -> None:
        """Link the file to earlier ones with these records, numbered by first appearance."""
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
        """The name of the file's group, which is that of one of the files in it."""
        return self._files[file]
