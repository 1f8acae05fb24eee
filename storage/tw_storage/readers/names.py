"""What the name of a column or variable says about its role."""

import re
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache

from ..errors import InputError, listed

ID = ("series_id", "id", "unique_id", "item_id", "series", "ids", "series_ids")
LABEL = ("label", "labels", "class", "class_label", "class_name", "category")
LABEL_IF_NOT_SIGNAL = ("target", "y")
TIME = (
    *("timestamp", "timestamps", "time_stamp", "datetime", "date_time", "time", "times", "t"),
    *("ts", "ds", "seconds", "elapsed", "elapsed_time", "timestep", "time_step", "timepoint"),
    *("step", "frame", "sample", "date"),
)
TIME_UNIT = re.compile(r"_(s|sec|secs|seconds|ms|us|ns|min|h|utc|local|index|idx)$")
CALENDAR = ("year", "month", "week", "weekday", "day", "hour", "minute", "second")
SUB_FRAME = "sub_frame"
TAG = (
    *("tag", "tag_name", "tagname", "tag_id", "variable", "variable_name", "parameter", "channel"),
    *("signal", "metric", "measurement", "quantity", "field", "point", "point_name", "attribute"),
)
NOTE = ("note", "notes", "comment", "comments", "remark", "remarks")
ENTITY = (
    *("subject", "patient", "participant", "user", "site", "station", "meter", "device"),
    *("sensor", "machine", "session", "trial", "batch", "run", "record", "recording", "cycle"),
    *("name", "group", "fold", "split"),
)
REPEAT = (
    *("trial", "subject", "patient", "participant", "run", "batch", "cycle", "stride", "beat"),
    *("rep", "repetition", "replicate", "sweep", "curve", "series", "client", "customer"),
)
"""Prefixes of numbered columns, such as trial1, that are series and not channels."""


@lru_cache(maxsize=1 << 14)
def plain(name: str) -> str:
    """Normalise a name: 'Series ID', 'seriesId' and ' series_id' all become 'series_id'."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return "_".join(re.findall(r"[^\W_]+", words.casefold()))


def first_named(names: Iterable[str], wanted: Iterable[str]) -> str | None:
    """The one of `names` whose normalised form comes first in `wanted`, if any."""
    by_plain = {plain(name): name for name in names}
    return next((by_plain[name] for name in wanted if name in by_plain), None)


def match(name: str, names: Collection[str]) -> str | None:
    return name if name in names else first_named(names, filter(None, [plain(name)]))


def renamed(name: str, new_names: Mapping[str, str]) -> str:
    return new_names.get(match(name, new_names) or name, name)


def time_rank(name: str) -> int:
    """Rank a name as a time column, lowest likeliest. A unit may follow, as in 'Time (s)'."""
    bare = TIME_UNIT.sub("", plain(name))
    return TIME.index(bare) if bare in TIME else len(TIME)


def is_time(name: str) -> bool:
    return time_rank(name) < len(TIME)


def is_entity(name: str) -> bool:
    """Whether the name is that of an identifier, which is never signal even if it is a number."""
    return plain(name) in ID + ENTITY or plain(name).endswith("_id")


def is_index(name: str) -> bool:
    """Whether the name is blank, or that of the row index that pandas and R write."""
    return re.fullmatch(r"(index|unnamed_\d+|index_level_\d)?", plain(name)) is not None


def resolve(asked: Iterable[str], names: Collection[str], file: str, flag: str) -> list[str]:
    """The names that the user gave for a flag, as this file spells them."""
    found = []
    for name in asked:
        if spelled := match(name, names):
            found.append(spelled)
        elif name != "none":
            raise InputError(f"{file}: {flag} names {name!r}, but there are only {listed(names)}")
    return found


def choose(
    asked: str | None, guess: str | None, names: Collection[str], file: str, flag: str
) -> str | None:
    """What the user asked for, which may be 'none', or else the guess."""
    return guess if asked is None else next(iter(resolve([asked], names, file, flag)), None)


def natural_key(name: str) -> list[int | str]:
    """A key for natural sorting: part-2 before part-10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d{1,18})", name))]


def described(what: str, roles: Mapping[str, Collection[str]]) -> str:
    found = (f"{role}: {listed(columns)}" for role, columns in roles.items() if any(columns))
    return "; ".join([what, *found])
