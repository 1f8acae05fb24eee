"""The units of channels, as files spell them."""

import re
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from .errors import InputError

if TYPE_CHECKING:
    import pint

SIMPLE = re.compile(r"([^\W\d]|[ °%/*.·²³]|\^-?\d(?!\d|\^)){1,30}")
"""Pint evaluates expressions, so it is shown nothing that could take long."""
SPELLINGS = {"mv": "mV", "MV": "mV", "uv": "uV", "UV": "uV", "µv": "uV", "degrees": "deg"}
"""No signal is in megavolts, but some recorders write all in one case."""


def converted(values: np.ndarray, unit: str, to: str, channel: str) -> np.ndarray:
    """Values in another unit. An unknown one, "", fits any. `channel` names them in a refusal."""
    if not unit or not to or unit == to:
        return values
    source, target = _parse(unit), _parse(to)
    registry = _registry()
    # Degrees and percent both have no dimension, but differ in their root.
    if source and target and len({registry.get_root_units(u)[1] for u in (source, target)}) == 1:
        return registry.convert(values, source, target).astype(values.dtype, copy=False)
    if unit.casefold() == to.casefold():
        return values
    raise InputError(f"{channel} is in {unit}, which cannot be converted to {to}")


@cache
def _parse(unit: str) -> pint.Unit | None:
    spelled = re.sub(r"(?<=[a-z])([23])$", r"^\1", SPELLINGS.get(unit, unit))
    if not SIMPLE.fullmatch(spelled):
        return None
    try:
        return _registry().parse_units(spelled)
    except Exception:  # Pint's parser raises errors of many kinds.
        return None


@cache
def _registry() -> pint.UnitRegistry:
    import pint

    return pint.UnitRegistry()
