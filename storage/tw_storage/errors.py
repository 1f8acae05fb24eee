"""Errors that the user can fix. Each message is one line that names the file and the cause."""

from collections.abc import Collection, Sequence


class InputError(ValueError):
    """An input file, option or query is invalid. The one-line message gives the cause."""


class EmptyInputError(InputError):
    """A file has no rows, or only a header."""


class MissingSourceError(InputError):
    """A previously ingested file is needed again, but is missing or has changed."""


class DuplicateIdError(InputError):
    """Two series share an id. `stored_rows` are the committed rows that new series clash with."""

    def __init__(self, message: str, stored_rows: Sequence[int] = ()) -> None:
        super().__init__(message)
        self.stored_rows = stored_rows


class StoreError(ValueError):
    """A store cannot be read or written. The one-line message gives the cause.

    The store may be missing, damaged, locked by another writer, not written by resnet-tw, or
    incompatible with the series being added.
    """


class MisfitError(StoreError):
    """New series differ from the stored ones in their channels, units, precision or times."""


class StoreBusyError(StoreError):
    """Another process holds the store's lock."""


def listed(names: Collection[str]) -> str:
    """Join names into one line for an error message, abbreviating a list of more than eight."""
    shown = list(names) if len(names) <= 8 else [*list(names)[:6], "...", list(names)[-1]]
    return ", ".join("".join(filter(str.isprintable, " ".join(name.split()))) for name in shown)
