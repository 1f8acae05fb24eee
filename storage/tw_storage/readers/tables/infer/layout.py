"""What a table's columns mean."""

from dataclasses import dataclass, field
from typing import Literal

from ....options import ROLES, ReadOptions
from ... import names
from .column_pool import ColumnPool

Form = Literal["wide", "list", "long", "columns"]


@dataclass
class Layout:
    """The columns' roles. The user's flags set some, and `by_name` or `by_position` the rest."""

    stated: frozenset[str]
    """The role options that the user gave, even if as 'none'."""
    form: Form | None
    signal: list[str]
    ids: list[str]
    time: list[str]
    """One column, the date and the time of day, or the frame and the sub-frame."""
    label: list[str]
    tag: list[str]
    """The column that names each row's channel, where a row holds one reading."""
    chosen_tags: list[str]
    """The tags that --signal selects. Empty if all are wanted."""
    unit: list[str] = field(default_factory=list)
    """The column with each tag's unit."""
    channels: dict[str, list[str]] = field(default_factory=dict)
    """Each channel's columns: one for each sample in a wide table, and otherwise just one."""
    others: list[str] = field(default_factory=list)
    hint: str = ""

    @classmethod
    def asked(cls, columns: ColumnPool, options: ReadOptions) -> Layout:
        columns.take_asked(options.ignore_columns, "--ignore-columns")
        time = columns.take_asked([options.time_column], "--time-column")
        tag = columns.take_asked([options.channel_column], "--channel-column")
        # Where there are tags, --signal may name some of them, as well as the column of values.
        has_tags = tag or names.first_named(columns.left, names.TAG)
        tags = [name for name in options.signal if has_tags and not names.match(name, columns.left)]
        return cls(
            stated=frozenset(role for role in ROLES if getattr(options, role)),
            form=options.layout or ("long" if time or tag or tags or options.is_cut else None),
            signal=columns.take_asked((n for n in options.signal if n not in tags), "--signal"),
            ids=columns.take_asked(options.id_column, "--id-column"),
            time=time,
            label=columns.take_asked([options.label_column], "--label-column"),
            tag=tag,
            chosen_tags=tags,
        )

    @property
    def signal_columns(self) -> list[str]:
        return [name for columns in self.channels.values() for name in columns]

    def __str__(self) -> str:
        roles = {"id": self.ids, "time": self.time, "label": self.label, "channel": self.tag}
        roles |= {"signal": self.signal_columns, "unit": self.unit, "other columns": self.others}
        kind = "table with a series a column" if self.form == "columns" else f"{self.form} table"
        return names.described(kind, roles) + self.hint
