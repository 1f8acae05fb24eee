"""Concatenate tables whose columns may differ."""

from collections import Counter
from collections.abc import Sequence

import pyarrow as pa

from .cells import to_text


def joined(tables: Sequence[pa.Table]) -> pa.Table:
    """Concatenate tables. A user column whose types clash between them becomes text."""
    try:
        return pa.concat_tables(tables, promote_options="permissive")
    except pa.ArrowTypeError, pa.ArrowInvalid:
        types = {(field.name, field.type) for table in tables for field in table.schema}
        count = Counter(name for name, _ in types if name.startswith("meta:"))
        clashing = {name for name in count if count[name] > 1}
        spelled = [
            pa.table({n: to_text(t[n]) if n in clashing else t[n] for n in t.column_names})
            for t in tables
        ]
        return pa.concat_tables(spelled, promote_options="permissive")
