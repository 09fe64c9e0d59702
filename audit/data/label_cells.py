"""Read the labels in each cell of a label column, in the formats of annotation tools."""

from collections.abc import Callable, Hashable
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from audit.core.errors import listing
from audit.data.cells import (
    CellShape,
    describe_cell,
    get_cell_shape,
    has_only_scalars,
    make_cell_error,
    parse_serialized,
)
from audit.data.fields import list_field_names

MissingTest = Callable[[object], bool]
"""Tells whether a value marks a missing label."""
# An object with only one of these keys wraps its labels: MLflow's expectations and Hugging Face
# (label, labels), Label Studio (choices), spaCy (cats) and Argilla (value).
_WRAPPER_KEYS = {"label", "labels", "choices", "cats", "value"}
_FLAT_SHAPES = (CellShape.SCALAR, CellShape.MISSING)


def _is_plain(values: pd.Series) -> bool:
    """Return whether every cell is a scalar that is not a serialized list or object."""
    if not has_only_scalars(values):
        return False
    if values.dtype.kind != "O":
        return True
    return not any(isinstance(parse_serialized(cell), list | dict) for cell in values.unique())


def _is_number(value: object) -> bool:
    return isinstance(value, Real | np.bool_)


def parse_label_cells(values: pd.Series) -> pd.Series:
    """Convert each cell to a scalar, a list of scalars, or a dictionary from label to scalar.

    Any other cell raises `InputError` with its column and row.
    """
    if _is_plain(values):
        return values
    cells = [_parse_label_cell(cell, values.name, row) for row, cell in values.items()]
    return pd.Series(cells, values.index, object, values.name)


def _parse_label_cell(cell: Any, column_name: Hashable, row: Hashable) -> Any:
    value = parse_serialized(cell)
    while isinstance(value, dict) and len(value) == 1 and value.keys() <= _WRAPPER_KEYS:
        value = parse_serialized(*value.values())
    match get_cell_shape(value):
        case CellShape.MISSING:
            return None
        case CellShape.SCALAR:
            return None if isinstance(value, str) and not value.strip() else value
        case CellShape.LIST if all(get_cell_shape(element) in _FLAT_SHAPES for element in value):
            return value
        case CellShape.OBJECT if not value.keys() & _WRAPPER_KEYS and all(
            _is_number(element) or element is None for element in value.values()
        ):
            return value
        case CellShape.MESSAGES:
            remedy = f"To use the last message as the label, name '{column_name}.-1.content'."
        case _:
            remedy = _suggest_label_fields(cell, str(column_name))
    problem = f"holds {describe_cell(value)} that cannot be read as labels. {remedy}"
    raise make_cell_error(column_name, row, problem)


def _suggest_label_fields(cell: Any, column_name: str) -> str:
    field_names = [name for name in list_field_names(cell, column_name) if name != column_name]
    if field_names:
        return f"Name the field that holds the label: {listing(field_names, 20)}."
    return "Expected one label or a flat list of labels for the whole text."


def holds_indicators(cells: pd.Series, is_missing: MissingTest) -> bool:
    """Return whether the parsed `cells` are indicator objects or vectors, and not lists of labels.

    Lists of numbers are vectors if they have one length, and either hold only 0 and 1 or cannot be
    class indices, which are distinct integers.
    """
    if any(isinstance(cell, dict) for cell in cells):
        return True
    lists = [cell for cell in cells if isinstance(cell, list) and len(cell) > 1]
    rows = [
        [value for value in cell if pd.notna(value) and not is_missing(value)] for cell in lists
    ]
    if not rows or not all(_is_number(value) for row in rows for value in row):
        return False
    if any(len(set(row)) < len(row) or any(value % 1 for value in row) for row in rows):
        return True
    lengths = {len(cell) for cell in cells if isinstance(cell, list) and cell}
    return len(lengths) == 1 and all(value in (0, 1) for row in rows for value in row)


def read_indicators(cells: pd.Series, is_missing: MissingTest) -> pd.DataFrame:
    """Convert parsed indicator objects or vectors to a table of 0, 1 and NaN.

    The table has a column for each label, in sorted order. A vector's labels are its indices.
    """
    vector_length = next((len(cell) for cell in cells if isinstance(cell, list) and cell), None)
    records = []
    for row, cell in cells.items():
        if isinstance(cell, dict):
            indicators = cell
        elif isinstance(cell, list) and len(cell) in (0, vector_length):
            indicators = dict(enumerate(cell))
        elif not isinstance(cell, list) and (pd.isna(cell) or is_missing(cell)):
            indicators = {}
        else:
            problem = "differs in shape or length from the column's other label vectors or objects."
            raise make_cell_error(cells.name, row, problem)
        record = {}
        for label, value in indicators.items():
            if pd.isna(value) or is_missing(value):
                record[label] = np.nan
            elif value in (0, 1):
                record[label] = float(value)
            else:
                raise make_cell_error(
                    cells.name,
                    row,
                    f"has the value {value!r} at {label!r}. Expected 0 or 1 for each label. "
                    "Convert scores or votes to labels, or name the field that holds the label.",
                )
        records.append(record)
    return pd.DataFrame(records, index=cells.index, dtype=float).sort_index(axis="columns")


def collapse_labels(values: pd.Series, is_missing: MissingTest) -> pd.Series:
    """Reduce each cell to a hashable value: None, its one label, or a tuple of its labels.

    An empty list is None, as doccano writes it for an unlabelled text. Indicators that are all 0
    are an empty tuple.
    """
    if _is_plain(values):
        return values
    cells = parse_label_cells(values)
    if holds_indicators(cells, is_missing):
        indicators = read_indicators(cells, is_missing)
        names = np.array(indicators.columns, dtype=object)
        labels = [_collapse_indicators(row, names) for row in indicators.to_numpy()]
    else:
        labels = [_collapse_list(cell) if isinstance(cell, list) else cell for cell in cells]
    return pd.Series(labels, values.index, object, values.name)


def _collapse_list(labels: list[Any]) -> Any:
    distinct_labels = tuple(dict.fromkeys(labels))
    return distinct_labels if len(distinct_labels) > 1 else next(iter(distinct_labels), None)


def _collapse_indicators(row: Any, names: Any) -> Any:
    return () if len(row) and (row == 0).all() else _collapse_list(names[row == 1].tolist())


def has_empty_lists(values: pd.Series) -> bool:
    """Return whether some cell is a list of no labels."""
    if _is_plain(values):
        return False
    return any(isinstance(cell, list) and not cell for cell in parse_label_cells(values))


def is_multilabel(values: pd.Series, is_missing: MissingTest) -> bool:
    """Return whether the cells are sets of labels, and not one class for each row."""
    if _is_plain(values):
        return False
    labels = collapse_labels(values, is_missing).dropna().unique()
    if any(isinstance(label, tuple) for label in labels):
        return True
    # With only `["spam"]` and `[]`, the empty list must be the negative case.
    return len(labels) == 1 and has_empty_lists(values)


def to_single_labels(values: pd.Series, is_missing: MissingTest) -> pd.Series:
    """Return each row's label as a scalar, and refuse a row that has a set of labels."""
    labels = collapse_labels(values, is_missing)
    if labels is not values:
        for row, label in labels.items():
            if isinstance(label, tuple):
                problem = f"has {len(label)} labels. Expected one class for each row."
                raise make_cell_error(values.name, row, problem)
    return labels
