"""Predictions that were made before the audit, as columns of the data."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from audit.core.errors import InputError
from audit.data.classes import MAX_CLASSES
from audit.models.outputs import as_table


def _names_columns(predictions: Any, data: Any) -> bool:
    if isinstance(predictions, list | tuple):
        as_long_as_data = isinstance(data, pd.DataFrame) and len(predictions) == len(data)
        is_few = not as_long_as_data and len(predictions) <= MAX_CLASSES
        return is_few and all(isinstance(name, str) for name in predictions)
    return isinstance(predictions, str | Mapping)


def as_columns(data: Any, values: Any, name: str) -> tuple[Any, Any]:
    """The data with the predictions in it, so that they stay with their rows, and their columns."""
    if _names_columns(values, data):
        return data, values
    table = as_table(values)
    in_memory = isinstance(data, pd.DataFrame)
    if not in_memory or len(table) != len(data):
        rows = f"{len(data):,} rows" if in_memory else "data that is not in memory"
        raise InputError(f"There are {len(table):,} predictions for {rows}.")
    index = values.index if isinstance(values, pd.Series | pd.DataFrame) else data.index
    if not index.equals(data.index) and index.isin(data.index).all():
        raise InputError(
            "The predictions have the data's index in another order. Put them in a column of "
            "the data, or pass a plain array in the order of its rows."
        )
    columns = {key: f"{name}: {key}" for key in table.columns}
    return data.assign(**{columns[key]: cells.to_numpy() for key, cells in table.items()}), columns
