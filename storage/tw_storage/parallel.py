"""Map over an executor in order, without running far ahead of the consumer."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any

Run = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]
"""An ordered, lazy `map`. It may send the function and the items to other machines."""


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
