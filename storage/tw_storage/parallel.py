"""Map over an executor in order, without running far ahead of the consumer."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any


def ordered_results(submit: Callable[[Any], Any], items: Iterable, window: int) -> Iterator[Any]:
    """The result of each item's future. At most `window` are under way or waiting."""
    pending: deque[Any] = deque()
    try:
        for item in items:
            pending.append(submit(item))
            if len(pending) >= window:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()
