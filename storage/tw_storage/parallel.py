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
    """Many small items go together, since each alone would take less time than its task."""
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
    """The result of each item's future in turn. At most `window` are under way or waiting."""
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
