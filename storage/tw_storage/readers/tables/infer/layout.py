"""What a table's columns mean."""

from dataclasses import dataclass, field
from typing import Literal

from ....options import ReadOptions
from ... import names
from .unassigned import Unassigned

Form = Literal["wide", "list", "long"]


@dataclass
class Layout:
    """Starts with what the user said. `by_name` or `by_position` fills in the rest."""

    form: Form | None
    signal: list[str]
    ids: list[str]
    time: list[str]
    """One column, or the date and the time of day."""
    label: list[str]
    channels: dict[str, list[str]] = field(default_factory=dict)
    """Each channel's columns: one a sample in a wide table, else just one."""
    others: list[str] = field(default_factory=list)

    @classmethod
    def asked(cls, columns: Unassigned, options: ReadOptions) -> "Layout":
        columns.take_asked(options.ignore_columns, "--ignore-columns")
        time = columns.take_asked([options.time_column], "--time-column")
        is_recording = time or options.events or options.period
        return cls(
            form=options.layout or ("long" if is_recording else None),
            signal=columns.take_asked(options.signal, "--signal"),
            ids=columns.take_asked(options.id_column, "--id-column"),
            time=time,
            label=columns.take_asked([options.label_column], "--label-column"),
        )

    @property
    def signal_columns(self) -> list[str]:
        return [name for columns in self.channels.values() for name in columns]

    def __str__(self) -> str:
        roles = {"id": self.ids, "time": self.time, "label": self.label}
        roles |= {"signal": self.signal_columns, "other columns": self.others}
        return names.described(f"{self.form} table", roles)
