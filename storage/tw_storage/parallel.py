"""Map over an executor in order, without running far ahead of the consumer."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import Any

Run = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]
"""An ordered, lazy `map`. It may send the function and the items to other machines."""

BATCH_ITEMS = 256
BATCH_BYTES = 4 << 20
FEWEST_BATCHES = 8


def batches[Item](
    items: Sequence[Item], size_of: Callable[[Item], int]
) -> Iterator[Sequence[Item]]:
    """Group small items into batches, so that the overhead of a task does not exceed its work."""
    most, start, size = min(len(items) // FEWEST_BATCHES, BATCH_ITEMS), 0, 0
    for stop, item in enumerate(items, 1):
        size += size_of(item)
        if stop - start >= most or size >= BATCH_BYTES or stop == len(items):
            yield items[start:stop]
            start, size = stop, 0


def ordered_results(
    submit: Callable[[Any], Any],
    items: Iterable[Any],
    window: int,
    result: Callable[[Any], Any] = lambda future: future.result(),
) -> Generator[Any]:
    """Submit the items and yield their results in order, with at most `window` outstanding."""
    pending: deque[Any] = deque()
    try:
        for item in items:
            pending.append(submit(item))
            if len(pending) >= window:
                yield result(pending.popleft())
        while pending:
            yield result(pending.popleft())
    finally:
        for future in pending:
            future.cancel()
