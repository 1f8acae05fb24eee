"""Faults that the user can mend. Each message is one line that names the file and the cause."""

from collections.abc import Collection, Sequence


class InputError(ValueError):
    """An input file, option or query cannot be understood."""


class EmptyInputError(InputError):
    """A file has no rows, or only a header."""


class MissingSourceError(InputError):
    """A file that was ingested is needed again, and is no longer there as it was."""


class DuplicateIdError(InputError):
    """Two series have one id. `stored_rows` are the committed ones that new series clash with."""

    def __init__(self, message: str, stored_rows: Sequence[int] = ()) -> None:
        super().__init__(message)
        self.stored_rows = stored_rows


class StoreError(ValueError):
    """A store is missing, foreign, damaged, busy, or does not fit what is being added."""


class MisfitError(StoreError):
    """New series differ from the stored ones in their channels, units, precision or times."""


class StoreBusyError(StoreError):
    """Another process holds the store's lock."""


def listed(names: Collection[str]) -> str:
    """Names for a message: a few at most, on one line."""
    shown = list(names) if len(names) <= 8 else [*list(names)[:6], "...", list(names)[-1]]
    return ", ".join("".join(filter(str.isprintable, " ".join(name.split()))) for name in shown)
