"""A classifier's output, in any of its usual forms, as one plain table.

The table has one column of labels or chances, or a column of scores for each class. Scores may
have the served label beside them.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from pydantic_core import to_jsonable_python

from audit.core.errors import InputError, listing, unknown
from audit.data.cells import CellShape, get_cell_shape, to_python
from audit.data.columns import header_key, to_numbers

SERVED = "served label"
_UNNAMED = "output #"
UNPARSED_OUTPUT = "unparsed output"
"""The column of the outputs for which `output_parser` returned None. It is NaN in other rows."""
SIGMOID_PREFIX = "sigmoid of "
"""Starts the name of a pipeline's only score, which the name of its only label ends."""
LABEL_NAMES = (
    *("label", "labels", "predicted label", "predicted class", "prediction", "predictions"),
    *("predicted", "class", "category", "answer", SERVED),
)


def is_unnamed(table: pd.DataFrame) -> bool:
    return all(name.startswith(_UNNAMED) for name in _get_score_names(table))


def own_name(column: str) -> str:
    """What the model calls a column: its name, or else its position."""
    return column.removeprefix(_UNNAMED)


def scores_in(table: pd.DataFrame) -> pd.DataFrame:
    names = _get_score_names(table)
    return table if len(names) == table.shape[1] else table[names]


def _get_score_names(table: pd.DataFrame) -> list[str]:
    return [name for name in table.columns.tolist() if name not in (SERVED, UNPARSED_OUTPUT)]


def unwrap_single_label(output: Any) -> Any:
    """Return the only element of a list of labels, and any other output unchanged."""
    if not _is_list(output):
        return output
    if len(output) > 1:
        raise InputError(
            "The model gives a text several labels, and the data has one class for each row. Give "
            "its labels as lists, as a column for each, or with label_separator."
        )
    return output[0] if len(output) else None


def answers_in(output: Any) -> int:
    """How many rows it answers for."""
    if _is_labels_and_scores(output):
        output = output[0]
    if isinstance(output, Mapping):
        output = next(iter(output.values()), ())
    return len(output) if hasattr(output, "__len__") and not isinstance(output, str) else 1


def as_table(output: Any, chosen: str | None = None, classes: int = 0) -> pd.DataFrame:
    """`chosen` names one of several outputs. Without it, the number of `classes` may tell."""
    table = to_frame(output).reset_index(drop=True)
    if chosen is not None and not is_unnamed(table):
        if chosen not in table and table.shape[1] > 1:
            raise unknown("output", chosen, table.columns)
        table = table[[chosen]] if chosen in table else table
    first = {name: _first(cells) for name, cells in table.items()}
    if first and all(map(_is_entry, first.values())) and len(first) > 1:
        return _by_label(table.to_numpy().tolist())
    if _is_list(first.get("labels")) and _is_list(first.get("scores")):
        # A zero-shot pipeline sorts each row's classes by their scores.
        return pd.DataFrame(map(dict, map(zip, table["labels"], table["scores"]))).fillna(0)
    nested = [name for name, cell in first.items() if _holds_scores(cell)]
    labels = _label_column(table.drop(columns=nested)) if table.shape[1] > 1 else None
    if nested:
        scores = _unfolded(table[_the_scores({name: first[name] for name in nested}, classes)])
    elif labels is not None:
        others = table.drop(columns=labels)
        scores = others[[name for name, cells in others.items() if not _is_text(cells)]]
    else:
        return table
    if labels is None:
        return scores
    return scores.assign(**{SERVED: table[labels]}) if scores.shape[1] else table[[labels]]


def to_frame(output: Any) -> pd.DataFrame:
    """Convert a model's output to a DataFrame whose cells are of built-in types."""
    if _is_labels_and_scores(output):
        output = [
            [{"label": label, "score": score} for label, score in zip(*row, strict=True)]
            for row in zip(*output, strict=True)
        ]
    if isinstance(output, Mapping):
        output = pd.DataFrame({name: list(_array(values)) for name, values in output.items()})
    elif isinstance(output, pd.Series):
        output = output.to_frame(output.name if isinstance(output.name, str) else f"{_UNNAMED}0")
    elif not isinstance(output, pd.DataFrame):
        values = _array(output)
        if values.ndim > 2:
            raise InputError(
                f"Predictions must have one or two dimensions, not shape {values.shape}. Return a "
                "row of scores for each text."
            )
        output = pd.DataFrame(values)
    prefix = _UNNAMED if isinstance(output.columns, pd.RangeIndex) else ""
    table = output.set_axis([f"{prefix}{name}" for name in output.columns], axis="columns")
    if table.columns.has_duplicates:
        raise InputError(f"Two prediction columns have one name: {listing(table.columns)}.")
    for name in table.columns[table.dtypes == object]:  # noqa: E721
        table[name] = _to_builtin_cells(table[name])
    is_lone = table.shape[1] == 1 and table.dtypes.iloc[0] == object  # noqa: E721
    if is_lone and any(isinstance(row, Mapping) for row in table.iloc[:, 0]):
        return to_frame(
            pd.DataFrame(
                [row if isinstance(row, Mapping) else {} for row in table.iloc[:, 0]]
            ).rename(columns=str)
        )
    return table


def _is_labels_and_scores(output: Any) -> bool:
    """Return whether `output` is a pair of label lists and score arrays, as fastText returns."""
    if not (isinstance(output, tuple) and len(output) == 2):
        return False
    return all(_is_list(part) and len(part) and _is_list(part[0]) for part in output)


def _to_builtin_cells(cells: pd.Series) -> pd.Series:
    """Convert tensors, vectors, enumerations, dataclasses and pydantic models in `cells`."""
    if pd.api.types.infer_dtype(cells) == "string":
        return cells
    converted = [to_jsonable_python(cell, fallback=_to_builtin) for cell in cells]
    return pd.Series(converted, cells.index, dtype=object).infer_objects()


def _to_builtin(value: Any) -> Any:
    if get_cell_shape(value) == CellShape.MISSING:
        return None
    if get_cell_shape(value) in (CellShape.LIST, CellShape.OBJECT):
        return to_python(value)
    # A PyTorch tensor that requires grad, or is on a GPU, does not convert through NumPy.
    if hasattr(value, "tolist"):
        return value.tolist()
    return np.asarray(value).tolist() if hasattr(value, "__array__") else str(value)


def _array(values: Any) -> Any:
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        values = values.float() if values.is_floating_point() else values
    if isinstance(values, str | bytes) or not hasattr(values, "__len__"):
        raise InputError(
            f"The model returned {repr(values)[:60]}. Return a prediction for each text, as a list."
        )
    if not isinstance(values, list | tuple):
        return values.toarray() if hasattr(values, "toarray") else np.asarray(values)
    # Rows may differ in length, as lists of labels do.
    return pd.Series(values, dtype=object).infer_objects().to_numpy()


def _first(cells: pd.Series) -> Any:
    present = (
        cell for cell in cells if cell is not None and not (_is_list(cell) and not len(cell))
    )
    return next(present, None)


def _is_list(cell: Any) -> bool:
    return get_cell_shape(cell) == CellShape.LIST


def _is_entry(cell: Any) -> bool:
    return isinstance(cell, Mapping) and {"label", "score"} <= cell.keys()


def _holds_scores(cell: Any) -> bool:
    return isinstance(cell, Mapping) or (_is_list(cell) and not isinstance(cell[0], str))


def _by_label(rows: Any) -> pd.DataFrame:
    """From a Hugging Face pipeline, which leaves out the classes past its `top_k`."""
    rows = [row if _is_list(row) else () for row in rows]
    if all(len(row) <= 1 for row in rows):
        return as_table([row[0] if len(row) else None for row in rows])
    scores = [{str(entry["label"]): entry["score"] for entry in row} for row in rows]
    table = pd.DataFrame(scores)
    return table.fillna(0).where(table.notna().any(axis=1), axis=0)


def _unfolded(cells: pd.Series) -> pd.DataFrame:
    first = _first(cells)
    if isinstance(first, Mapping):
        return as_table(cells)
    if _is_entry(first[0]):
        return _by_label(cells.tolist())
    if any(_is_list(cell) and len(cell) != len(first) for cell in cells):
        return cells.to_frame()  # lists of labels, which are numbers
    return to_frame(np.array([[np.nan] * len(first) if cell is None else cell for cell in cells]))


def _the_scores(cells: dict[str, Any], classes: int) -> str:
    widths = (classes, 1) if classes == 2 else (classes,)
    fitting = [name for name, cell in cells.items() if len(cell) in widths or len(cells) == 1]
    if len(fitting) != 1:
        raise InputError(
            f"The model has several outputs: {listing(cells)}. Name the one with the classes' "
            f"scores: output={(fitting or list(cells))[0]!r}, or --output."
        )
    return fitting[0]


def _is_text(cells: pd.Series) -> bool:
    return cells.dtype.kind == "O" and all(
        to_numbers(pd.Series([cell])) is None for cell in cells.dropna().head(5)
    )


def _label_column(table: pd.DataFrame) -> str | None:
    for name, cells in table.items():
        if header_key(name) in LABEL_NAMES and not (cells.dtype.kind == "f" and (cells % 1).any()):
            return str(name)
    texts = [name for name, cells in table.items() if _is_text(cells) and cells.notna().any()]
    return texts[0] if len(texts) == 1 and not is_unnamed(table) else None
