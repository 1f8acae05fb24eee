"""Read timestamps however they are spelled, and refuse those that can be read in two ways."""

import re
import warnings
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from ...errors import InputError
from .cells import Column, is_text, present, share_matching, shown, to_numbers

ISO = "ISO8601"
CLOCK = "clock"
ISO_LIKE = r"^\d{4}-\d\d"
CLOCK_LIKE = r"^\d+:\d\d(:\d\d(\.\d+)?)?$"
OFFSET = r"(:\d\d(?:\.\d+)?) ?(Z|UTC|[-+]\d\d(:?\d\d)?)$"


def spelling_of(blocks: Iterable[Column], where: str) -> str:
    """Infer a column's time format, reading more blocks only while day and month are ambiguous."""
    formats: list[str] = []
    example = ""
    for block in blocks:
        cells = present(block).drop_null()
        if not len(cells):
            continue
        formats = formats or _guesses(cells[0].as_py())
        if len(formats) == 1:
            return formats[0]
        readings = {}
        for spelling in formats:
            with suppress(ValueError):
                readings[spelling] = to_dates(cells, spelling)
        if len(readings) < 2:
            return next(iter(readings), formats[0])
        differing = np.flatnonzero(np.not_equal(*readings.values()))
        example = example or (shown(cells[differing[0]]) if len(differing) else "")
    if example:
        raise InputError(
            f"{where}: in {example} the day or the month may come first; "
            f"give --time-format {formats[0]!r} or {formats[1]!r}"
        )
    return formats[0] if formats else ISO


def to_times(
    cells: Column, spelling: str | None, decimal: str = ".", unit: str = "ns"
) -> np.ndarray:
    """Dates as datetime64 in UTC, and all else as float64; durations in seconds."""
    if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        return cells.cast(pa.timestamp(unit)).to_numpy(zero_copy_only=False)
    if pa.types.is_duration(cells.type):
        return cells.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s")
    if pa.types.is_time(cells.type):
        return to_times(cells.cast(pa.string()), CLOCK)
    if spelling is None:
        return to_numbers(cells, decimal).astype(np.float64, copy=False)
    cells = present(cells.cast(pa.string()))
    if spelling == CLOCK:
        cells = pc.replace_substring_regex(cells, r"^(\d+:\d\d)$", r"\1:00")
        return pd.to_timedelta(cells.to_pandas()).dt.total_seconds().to_numpy()
    if spelling == ISO:
        # Arrow is many times faster than pandas, on the commonest spellings.
        for zone in (None, "UTC"):
            with suppress(pa.ArrowInvalid):
                return to_times(cells.cast(pa.timestamp(unit, zone)), None, unit=unit)
    moments = pd.to_datetime(cells.to_pandas(), format=spelling, utc=True)
    return moments.dt.tz_localize(None).dt.as_unit(unit).to_numpy()


def to_dates(cells: Column, spelling: str | None) -> np.ndarray:
    """Like `to_times`, but allows dates such as 9999-12-31, which user columns use for 'never'."""
    try:
        return to_times(cells, spelling)
    except ValueError:
        return to_times(cells, spelling, unit="us")


def has_offset(cells: Column) -> bool:
    if is_text(cells):
        return share_matching(present(cells[:1]), OFFSET) > 0
    return bool(getattr(cells.type, "tz", None))


def to_wall_clock(cells: Column, spelling: str | None) -> np.ndarray:
    """The local times, without their offsets, which decide where a calendar day begins."""
    if is_text(cells):
        local = pc.replace_substring_regex(present(cells), OFFSET, r"\1")
        return to_times(local, spelling and re.sub(" ?%[zZ]", "", spelling))
    return to_times(pc.local_timestamp(cells) if getattr(cells.type, "tz", None) else cells, None)


def _guesses(text: str) -> list[str]:
    if re.match(ISO_LIKE, text):
        return [ISO]
    if re.match(CLOCK_LIKE, text):
        return [CLOCK]
    if re.match(r"\d{4}", text):
        orders = [False]
    else:
        orders = [True] if re.match(r"\d+\.", text) else [True, False]
    # pandas recognises a twelve-hour clock only in the morning.
    text = re.sub(r"(?i)\d\d?(:[\d:]+ ?)[ap]m", r"11\1AM", text)
    with warnings.catch_warnings(action="ignore"):
        guesses = [guess_datetime_format(text, dayfirst=day_first) for day_first in orders]
    return list(dict.fromkeys(guess for guess in guesses if guess)) or [ISO]
