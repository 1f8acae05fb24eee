"""Named arrays from any container, as series or as a recording to cut."""

import math
from collections.abc import Iterator, Mapping

from ...errors import InputError
from ...options import ReadOptions
from ...parallel import Run
from ..parts import Part
from .recording import array_recording
from .roles import Array, find_roles
from .series import read_array_series


def read_arrays(
    file: str, arrays: Mapping[str, Array], options: ReadOptions, run: Run
) -> Iterator[Part]:
    """A lone array has the name ""."""
    roles = find_roles(file, arrays, options)
    shape = arrays[roles.signal[0]].shape
    if not math.prod(shape):
        raise InputError(f"{file}: is empty, with shape {shape}")
    if options.events or options.period or options.window:
        return iter([array_recording(file, arrays, roles)])
    return read_array_series(file, arrays, roles, options, run)
