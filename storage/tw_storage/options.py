"""What a user can say about the inputs. Free of heavy imports, so that `--help` is instant."""

import codecs
from dataclasses import dataclass
from typing import Literal

from .errors import InputError


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read the inputs. Obvious layouts need none of these."""

    layout: Literal["wide", "long"] | None = None
    """Whether a table's rows are series (wide) or samples (long)."""
    signal: tuple[str, ...] = ()
    """The columns, variables or leads that hold the signal."""
    id_column: tuple[str, ...] = ()
    """The column or columns that say which series a row belongs to, or 'none'."""
    time_column: str | None = None
    """The column or variable of timestamps, or 'none'."""
    label_column: str | None = None
    """The column or variable of labels, or 'none'. Without a header, columns count from 0."""
    ignore_columns: tuple[str, ...] = ()
    """Columns or variables to leave out."""
    labels: str | None = None
    """A .npy or text file with one label for each series of a single input."""
    label_from_folder: bool = False
    """Label each series with the name of its file's folder."""
    header: bool | None = None
    """Whether a text table starts with column names."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark in a text table."""
    time_format: str | None = None
    """How dates are spelled, as for strptime: '%d/%m/%Y %H:%M'."""
    encoding: str = "utf-8-sig"
    """The encoding of text files."""
    time_axis: Literal[1, 2] | None = None
    """The time axis of a 3-D array: 2 for (series, channel, time), 1 for channels last."""
    events: str | None = None
    """Cut recordings at the events in this table: from one to the next, or with --window."""
    window: tuple[float, float] | None = None
    """The time to keep before and after each event. Default for WFDB beats: 0.25 0.45 seconds."""
    between_beats: bool = False
    """Cut WFDB records from one beat to the next, not into windows."""
    annotator: str = "atr"
    """The extension of a WFDB record's beat annotations."""
    period: Literal["hour", "day", "week", "month", "year"] | None = None
    """Cut recordings by the calendar."""
    closed: Literal["left", "right"] = "left"
    """'right' counts a reading at midnight to the period that it ends, as many meters do."""
    keep_length: bool = False
    """Treat missing samples at the end of a series as a gap, not as padding."""
    dtype: Literal["float32", "float64"] | None = None
    """Round the signal to this type. Default: float64 for text, else as precise as the input."""
    changed: Literal["refuse", "skip"] = "refuse"
    """What to do with a file that has changed since it was ingested."""

    def __post_init__(self) -> None:
        try:
            codecs.lookup(self.encoding)
        except LookupError:
            raise InputError(f"--encoding: there is none called {self.encoding!r}") from None
        if self.period and (self.events or self.window):
            raise InputError("--period cuts by the calendar, so it takes no --events or --window")
        if self.window and self.between_beats:
            raise InputError("give either --window or --between-beats")
        if self.window and (min(self.window) < 0 or sum(self.window) == 0):
            raise InputError("--window takes the time before and after an event, such as 0.2 0.4")
        if self.labels and self.label_from_folder:
            raise InputError("give either --labels or --label-from-folder")
