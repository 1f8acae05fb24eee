"""The one table that every benchmark adds rows to."""

import operator
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Row:
    """One measured figure, and the target that it is held to, if any."""

    name: str
    value: float
    detail: str = ""
    target: tuple[Literal[">=", "<="], float] | None = None

    def __str__(self) -> str:
        verdict = ""
        if self.target:
            relation, bound = self.target
            met = {">=": operator.ge, "<=": operator.le}[relation](self.value, bound)
            verdict = f"{relation} {bound:g} {'met' if met else 'MISSED'}"
        return f"| {self.name:<58} | {self.value:>9.4g} | {verdict:<16} | {self.detail} |"


HEADER = f"| {'figure':<58} | {'value':>9} | {'target':<16} | detail |\n|---|---:|---|---|"
