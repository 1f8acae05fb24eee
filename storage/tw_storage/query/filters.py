"""Filters such as `label = N, V and start >= 2024-03-01`. They are parsed, never run as code."""

import operator
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..errors import InputError
from .selectable import column, column_names

_WORD = r"""'[^']*'|"[^"]*"|[^\s'",<>=!()\[\]&|]+"""
_CONDITION = re.compile(
    rf"\s*(?P<name>{_WORD})\s*(?P<relation>[=!<>]=|[=<>])"
    rf"\s*(?P<values>(?:{_WORD})(?:\s*,\s*(?:{_WORD}))*)"
    r"(?:\s+(?P<joint>(?i:and|or))\s+(?=\S)|\s*\Z)"
)
_NUMBER = re.compile(r"[-+]?[\d.]+")
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_KINDS = dict.fromkeys("iuf", "a number") | {"M": "a date like 2024-03-01", "b": "true or false"}


@dataclass(frozen=True)
class Condition:
    name: str
    relation: str
    values: list[Any]
    others: list[str]
    """Columns to compare with."""

    def __call__(self, block: xr.Dataset) -> np.ndarray:
        left = column(block, self.name)
        rights = [*self.values, *(column(block, other) for other in self.others)]
        compare = _ORDERS.get(self.relation, operator.eq)
        found = np.any([compare(left, right) for right in rights], axis=0)
        return ~found if self.relation == "!=" else found


@dataclass(frozen=True)
class Filter:
    alternatives: list[list[Condition]]
    """A series passes if it meets every condition of any one of these."""

    @classmethod
    def parse(cls, text: str, ds: xr.Dataset) -> Filter:
        types = {name: ("series", np.empty(0, ds[name].dtype)) for name in column_names(ds)}
        nothing = xr.Dataset(types, attrs=ds.attrs)
        alternatives: list[list[Condition]] = [[]]
        position = 0
        while match := _CONDITION.match(text, position):
            alternatives[-1].append(_condition(match, nothing))
            if not match["joint"]:
                return cls(alternatives)
            if match["joint"].lower() == "or":
                alternatives.append([])
            position = match.end()
        raise InputError(
            f"cannot read the filter at {text[position:]!r}: write conditions such as "
            "label = N, V and site != 'New York' and phase_distance < 0.1"
        )

    @property
    def columns(self) -> list[str]:
        return [name for all_ in self.alternatives for c in all_ for name in (c.name, *c.others)]

    def __call__(self, block: xr.Dataset) -> np.ndarray:
        met = [[condition(block) for condition in all_] for all_ in self.alternatives]
        return np.any([np.all(masks, axis=0) for masks in met], axis=0)


def _condition(match: re.Match[str], ds: xr.Dataset) -> Condition:
    name, relation, words = (
        _unquote(match["name"]),
        match["relation"],
        re.findall(_WORD, match["values"]),
    )
    if relation in _ORDERS and len(words) > 1:
        raise InputError(f"{name} {relation} takes one value, not {match['values']}")
    kind = _kind(ds, name)
    if relation in _ORDERS and kind == "text" and _NUMBER.fullmatch(words[0]):
        raise InputError(f"{name} is text, where 10 < 9: list the values, or quote {words[0]}")
    others = [word for word in words if word in column_names(ds) and _kind(ds, word) == kind]
    values = [_value(_unquote(word), kind, name) for word in words if word not in others]
    return Condition(name, relation, values, others)


def _kind(ds: xr.Dataset, name: str) -> str:
    return _KINDS.get(column(ds, name).dtype.kind, "text")


def _value(word: str, kind: str, name: str) -> Any:
    try:
        if kind == _KINDS["f"]:
            return int(word) if word.isdigit() else float(word)
        if kind == _KINDS["M"]:
            return pd.to_datetime(word, format="ISO8601", utc=True).to_datetime64()
        if kind == _KINDS["b"]:
            return {"true": True, "false": False}[word.lower()]
    except KeyError, ValueError:
        raise InputError(f"compare {name} with {kind}, not {word!r}") from None
    return word


def _unquote(word: str) -> str:
    return word[1:-1] if word[0] in "'\"" else word
