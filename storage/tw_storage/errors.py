"""Faults that the user can mend. Each message is one line that names the file and the cause."""


class InputError(ValueError):
    """An input file, option or query cannot be understood."""


class StoreError(ValueError):
    """A store is missing, foreign, damaged, busy, or does not fit what is being added."""


class StoreBusyError(StoreError):
    """Another process holds the store's lock."""
