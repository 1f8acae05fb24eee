"""Read named arrays as series, or as a recording to cut."""

from collections.abc import Iterator, Mapping
from functools import partial

from ...options import ReadOptions
from ...parallel import Run
from ..parts import Part
from ..samples import Recordings
from .packing import unpacked
from .plan import plan_arrays
from .recording import array_samples
from .roles import ArraySource
from .series import array_series


def read_arrays(
    file: str,
    arrays: Mapping[str, ArraySource],
    options: ReadOptions,
    run: Run,
    axes: tuple[str, ...] = (),
) -> Iterator[Part]:
    """Read the arrays. A lone one is named "". `axes` are the signal's, if the format says."""
    arrays = {name: unpacked(array) for name, array in arrays.items()}
    plan = plan_arrays(file, arrays, options, axes)
    if not options.is_cut:
        return array_series(file, arrays, plan, run)
    samples = partial(array_samples, file, arrays, plan)
    if "series" in plan.axes:
        return (part.by_column() for part in samples())
    return iter([Recordings.of_one(samples)])
