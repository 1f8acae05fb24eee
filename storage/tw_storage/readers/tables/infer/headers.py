"""The columns of a wide table that are samples, and the times that their names give."""

import re
from collections import defaultdict

import numpy as np
import pyarrow as pa

from ..cells import TIME_LIKE
from ..times import spelling_of, to_times

NUMBERED = re.compile(r"(.*?)[\s_.]*((?:(?<![^\W_])-)?\d+(?:[.,]\d+)?(?:e-?\d+)?)(\D*)")
DAY_SECONDS = 86400


def sample_columns(columns: list[str]) -> dict[str, list[str]]:
    """Group the sample columns by channel: numbered names such as x_0, x_1, y_0, or dates."""
    if len(dated := [name for name in columns if TIME_LIKE.search(name)]) > 1:
        return {"time": dated}
    groups: dict[str, list[str]] = defaultdict(list)
    for name in columns:
        if match := NUMBERED.fullmatch(name):
            groups[(match[1] + match[3]).strip("_ ")].append(name)
    longest = max(map(len, groups.values()), default=0)
    return {
        channel: sorted(group, key=_number)
        for channel, group in groups.items()
        if len(group) > max(1, longest // 2)
    }


def header_times(columns: list[str], time_format: str | None, file: str) -> np.ndarray | None:
    """The time of each column, where the names say it."""
    if all(map(TIME_LIKE.search, columns)):
        header = pa.array(columns)
        times = to_times(header, time_format or spelling_of([header], file))
        # A day may run on past midnight.
        return times if times.dtype.kind == "M" else np.unwrap(times, period=DAY_SECONDS)
    if list(sample_columns(columns).values()) != [columns]:
        return None
    times = np.array([_number(name) for name in columns])
    # V1, V2, ... are sample numbers and not times, so count them from 0.
    return times - 1 if times[0] == 1 and not columns[0][0].isdigit() else times


def _number(name: str) -> float:
    return float(NUMBERED.sub(r"\2", name).replace(",", "."))
