"""Remove the association between a class and a column other than the text."""

from typing import Any

import numpy as np
import pandas as pd

from audit.core.arrays import Array
from audit.data.columns import stripped
from audit.fixing.sharing import SharingRule


def find_common_values(values: pd.Series, rule: SharingRule) -> Array:
    """Return a mask of the rows whose value may be copied to other rows."""
    strings = list(map(str, values))
    common_strings = rule.find_common([[string] for string in strings])
    return np.array([string in common_strings for string in strings])


def get_placeholder(values: pd.Series) -> Any:
    """Return a value of the column's type that says nothing about any row."""
    if pd.api.types.is_numeric_dtype(values):
        return values.dtype.type(0)
    value_type = pd.api.types.infer_dtype(values.astype(object), skipna=True)
    if value_type == "string":
        # Numbers that were read from a CSV file as strings must remain numbers.
        is_numeric = pd.to_numeric(stripped(values).dropna(), errors="coerce").notna().all()
        return "0" if is_numeric else ""
    return 0 if value_type in ("integer", "floating", "mixed-integer-float") else None


def resample_column(values: pd.Series, rule: SharingRule, rng: np.random.Generator) -> list[Any]:
    """Give every row one of the common values at random, or a placeholder if none is common."""
    donor_rows = np.flatnonzero(find_common_values(values, rule))
    if not len(donor_rows):
        return [get_placeholder(values)] * len(values)
    return list(values.iloc[rng.permutation(np.resize(rng.permutation(donor_rows), len(values)))])


def resample_value(
    values: pd.Series,
    has_value: Array,
    receives_value: Array,
    label_indices: Array,
    rule: SharingRule,
    rng: np.random.Generator,
) -> list[Any]:
    """Move one value of a column to other rows, or remove it if it is not common.

    Parameters
    ----------
    values
        The column.
    has_value, receives_value
        Masks of the rows that have the value now, and of those that are to have it.
    label_indices
        The class of each row.
    """
    is_common = find_common_values(values, rule)
    cells = values.to_numpy(dtype=object)
    new_cells = cells.copy()
    receives_value = receives_value & (has_value & is_common).any()
    loses_value = has_value & ~receives_value
    donor_rows = np.flatnonzero(is_common & ~has_value)
    # Values that are a minority of the column would mark the rows that receive them.
    if len(donor_rows) > np.sum(~has_value) / 2:
        new_cells[loses_value] = cells[rng.choice(donor_rows, loses_value.sum())]
    else:
        is_cleared = _equalize_rates(loses_value, ~receives_value, label_indices, rng)
        new_cells[is_cleared] = get_placeholder(values)
    new_cells[receives_value] = cells[np.argmax(has_value & is_common)]
    return list(new_cells)


def _equalize_rates(
    is_selected: Array, is_eligible: Array, label_indices: Array, rng: np.random.Generator
) -> Array:
    """Add eligible rows to the mask `is_selected` until it has the same rate in every class."""
    class_masks = [label_indices == label_index for label_index in np.unique(label_indices)]
    rate = max(is_selected[in_class].mean() for in_class in class_masks)
    extended = is_selected.copy()
    for in_class in class_masks:
        missing_count = round(rate * in_class.sum()) - is_selected[in_class].sum()
        candidates = np.flatnonzero(in_class & is_eligible & ~is_selected)
        extended[rng.permutation(candidates)[:missing_count]] = True
    return extended
