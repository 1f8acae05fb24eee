"""Parse and convert the units of channels."""

import re
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from .errors import InputError

if TYPE_CHECKING:
    import pint

SIMPLE = re.compile(r"([^\W\d]|[ °%/*.·²³]|\^-?\d(?!\d|\^)){1,30}")
"""The unit strings that may be passed to Pint, which evaluates expressions and so could hang."""
SPELLINGS = {"mv": "mV", "MV": "mV", "uv": "uV", "UV": "uV", "µv": "uV", "degrees": "deg"}
"""Non-standard spellings. Some recorders write in one case, so MV is taken as mV, not megavolts."""


def converted(values: np.ndarray, unit: str, to: str, channel: str) -> np.ndarray:
    """Convert values from `unit` to `to`; an empty unit matches any. `channel` is for the error."""
    if not unit or not to or unit == to:
        return values
    source, target = _parse(unit), _parse(to)
    registry = _registry()
    # Compare root units, not dimensions: degrees and percent are both dimensionless.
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
