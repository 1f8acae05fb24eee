"""Options for reading inputs. Free of heavy imports, so that `--help` is instant."""

import codecs
import zoneinfo
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from .errors import InputError


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Options that say how to read inputs and cut them into series. Obvious layouts need none.

    Each field is a keyword argument, and also a command-line flag: `label_column` is
    `--label-column`.

    Raises:
        InputError: If an option is invalid, or two contradict each other.

    Examples:
        >>> import tw_storage as tw
        >>> options = tw.ReadOptions(time_column="timestamp", period="day")
        >>> options.is_cut
        True
    """

    layout: Literal["wide", "long", "columns"] | None = None
    """Whether rows are series (wide) or samples (long), or each column is a series (columns)."""
    signal: tuple[str, ...] = ()
    """The columns, variables or leads that hold the signal. Leads may be counted from 0."""
    rename: tuple[str, ...] = ()
    """OLD=NEW gives a channel another name, so that inputs can share a store."""
    id_column: tuple[str, ...] = ()
    """The column or columns that say which series a row belongs to, or 'none'."""
    time_column: str | None = None
    """The column or variable of timestamps, or 'none'."""
    label_column: str | None = None
    """The column or variable of labels, or 'none'. Without a header, columns count from 0."""
    channel_column: str | None = None
    """The column that names each row's channel in a table of tags and values, or 'none'."""
    ignore_columns: tuple[str, ...] = ()
    """Columns or variables to leave out."""
    labels: str | None = None
    """A .npy or text file with one label for each series of a single input."""
    label_from_folder: bool = False
    """Label each series with the name of its file's folder."""
    missing: tuple[str | float, ...] = ()
    """Codes that stand for a missing value, such as -9999 or Bad."""
    sheet: str | None = None
    """The sheet of a workbook."""
    header: bool | None = None
    """Whether a text table starts with column names."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark in a text table."""
    time_format: str | None = None
    """How dates are spelled, as for strptime: '%d/%m/%Y %H:%M'."""
    timezone: str | None = None
    """The zone of a recording's local clock, such as Europe/Berlin."""
    encoding: str = "utf-8-sig"
    """The encoding of text files."""
    time_axis: Literal[1, 2] | None = None
    """The time axis of a 3-D array: 2 for (series, channel, time), 1 for channels last."""
    events: str | None = None
    """Cut recordings at the events in this table: to their end or the next, or with --window."""
    event: tuple[str, ...] = ()
    """The kinds of event to cut at, by label, or 'all'. EDF and C3D files bring their own."""
    find_cycles: bool = False
    """Cut recordings without annotations at the same point of each beat, breath or stride."""
    cycle_length: float | None = None
    """About how long a cycle is, if --find-cycles would choose another rhythm."""
    window: tuple[float, float] | None = None
    """The time to keep before and after each event. Default for heartbeats: 0.25 0.45 seconds."""
    between_beats: bool = False
    """Cut heartbeats from one beat to the next, not into windows."""
    annotator: str = "atr"
    """The extension of a WFDB record's beat annotations, or 'none' to leave it uncut."""
    period: Literal["hour", "day", "week", "month", "year"] | None = None
    """Cut recordings by the calendar."""
    closed: Literal["left", "right"] = "left"
    """'right' counts a reading at midnight to the period that it ends, as many meters do."""
    keep_length: bool = False
    """Treat missing samples at the end of a series as a gap, not as padding."""
    dtype: Literal["float32", "float64"] | None = None
    """Round the signal to this type. Default: float64 for text, else as precise as the input."""
    changed: Literal["refuse", "skip", "replace"] = "refuse"
    """What to do with a file that has changed since it was ingested."""

    def __post_init__(self) -> None:
        try:
            codecs.lookup(self.encoding)
        except LookupError:
            raise InputError(f"--encoding: there is none called {self.encoding!r}") from None
        if self.period and (self.events or self.event or self.window or self.between_beats):
            raise InputError("--period cuts by the calendar, so it takes no --events or --window")
        if self.find_cycles and (self.events or self.event or self.period):
            raise InputError("give only one of --find-cycles, --events and --period")
        if self.cycle_length is not None and not (self.find_cycles and self.cycle_length > 0):
            raise InputError("--cycle-length takes a positive time, and goes with --find-cycles")
        if self.closed == "right" and not self.period:
            raise InputError("--closed says where a --period ends, so it needs one")
        if self.timezone and self.timezone not in zoneinfo.available_timezones():
            raise InputError(f"--timezone takes a name like Europe/Berlin, not {self.timezone!r}")
        if not all(old and new for old, new in self.new_names.items()):
            raise InputError("--rename takes OLD=NEW, such as MLII=II")
        if self.window and self.between_beats:
            raise InputError("give either --window or --between-beats")
        if self.window and (min(self.window) < 0 or sum(self.window) == 0):
            raise InputError("--window takes the time before and after an event, such as 0.2 0.4")
        if self.labels and self.label_from_folder:
            raise InputError("give either --labels or --label-from-folder")

    @property
    def is_cut(self) -> bool:
        """Whether the inputs are recordings, to be cut into series."""
        return bool(self.events or self.event or self.window or self.period or self.find_cycles)

    @property
    def new_names(self) -> dict[str, str]:
        return {old: new for old, _, new in (pair.partition("=") for pair in self.rename)}

    @property
    def missing_numbers(self) -> list[float]:
        numbers = []
        for code in self.missing:
            with suppress(ValueError):
                numbers.append(float(str(code).replace("−", "-").replace(",", ".")))
        return numbers

    def refuse(self, file: str, kind: str, *names: str) -> None:
        """Raise if any named option is set, since this `kind` of input would silently ignore it."""
        for name in names:
            if getattr(self, name) not in (getattr(ReadOptions, name), "none", ("none",)):
                raise InputError(f"{file}: {flag(name)} does not apply to {kind}")


CUTTING = ("events", "event", "window", "period", "find_cycles", "between_beats", "timezone")
UNCUT = "not cut by --events, --event, --period or --find-cycles"
ROLES = ("layout", "signal", "id_column", "time_column", "label_column", "channel_column")


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"
