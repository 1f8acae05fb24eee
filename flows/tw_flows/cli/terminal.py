"""Keep the terminal for progress bars and the summary, and send the engines' chatter to a file."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from rich.console import Console

from ..display.progress import screen

STDOUT, STDERR = 1, 2


@contextmanager
def quiet_engines() -> Iterator[None]:
    """Whatever is printed or logged in the block, by child processes too, goes to a log file."""
    descriptor, name = tempfile.mkstemp(prefix="resnet-tw-", suffix=".log")
    path = Path(name)
    with os.fdopen(descriptor, "w") as log, os.fdopen(os.dup(STDERR), "w") as terminal:
        token = screen.set(Console(file=terminal))
        try:
            with _redirect(STDOUT, log), _redirect(STDERR, log):
                yield
        except Exception as error:
            if path.stat().st_size:
                error.add_note(f"Log: {path}")
            raise
        else:
            if path.stat().st_size:
                print(f"Log: {path}", file=terminal)
        finally:
            screen.reset(token)
            if not path.stat().st_size:
                path.unlink()


@contextmanager
def _redirect(descriptor: int, target: IO[str]) -> Iterator[None]:
    # Child processes inherit the descriptor, so replacing sys.stdout would not be enough.
    original = os.dup(descriptor)
    _flush()
    os.dup2(target.fileno(), descriptor)
    try:
        yield
    finally:
        _flush()
        os.dup2(original, descriptor)
        os.close(original)


def _flush() -> None:
    sys.stdout.flush()
    sys.stderr.flush()
