"""Size limits on the input."""

from .errors import InputError

MAX_LENGTH = 2**20
MAX_CHANNELS = 1024
MAX_VALUES = 2**26
"""The limit on channels × samples of one series."""
MAX_CLASSES = 10_000


def check_size(source: str, channels: int, length: int) -> None:
    for count, limit, unit in (
        (channels, MAX_CHANNELS, "channels"),
        (length, MAX_LENGTH, "samples"),
        (channels * length, MAX_VALUES, "values"),
    ):
        if count > limit:
            raise InputError(f"{source}: a series has {count:,} {unit}, and the limit is {limit:,}")


def check_classes(source: str, classes: int) -> None:
    if classes > MAX_CLASSES:
        raise InputError(
            f"{source} has more than {MAX_CLASSES:,} different labels: "
            "if they are not classes, pass --ignore-labels"
        )
