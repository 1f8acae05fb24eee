"""Labels as users pass them, turned into class indices."""

from datetime import date

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets


def encode_labels(y: ArrayLike | None, n_series: int) -> tuple[np.ndarray, np.ndarray]:
    """The sorted labels, and each series' index into them: -1 for None, NaN or ""."""
    classes = np.full(n_series, -1)
    if y is None:
        return np.array([]), classes
    # A list keeps each item's type, where NumPy would turn NaN among text into "nan".
    given = np.array(y, dtype=object) if isinstance(y, list | tuple) else np.asarray(y)
    given = column_or_1d(given.astype(object) if given.dtype.kind == "T" else given, warn=True)
    if len(given) != n_series:
        raise ValueError(f"X has {n_series} series but y has {len(given)} labels.")
    if given.dtype == object:
        labelled = np.array([_is_label(value) for value in given])
        present = given[labelled].tolist()
        dates = present and all(isinstance(value, date) for value in present)
        values = np.array(present, dtype="datetime64" if dates else None)
    else:
        labelled = given != "" if given.dtype.kind == "U" else given == given
        values = given[labelled]
    check_classification_targets(values)
    labels, classes[labelled] = np.unique(values, return_inverse=True)
    return labels, classes


def to_json(labels: np.ndarray) -> dict[str, object]:
    """The arguments with which `np.array` makes `labels` again."""
    plain = {"M": str, "S": str, "m": int}.get(labels.dtype.kind, labels.dtype)
    return {"object": labels.astype(plain).tolist(), "dtype": labels.dtype.str}


def _is_label(value: object) -> bool:
    # NaN and pandas' NA are the values that do not equal themselves.
    return value is not None and str(value == value) == "True" and value != ""
