"""Decide the shape of a cell: missing, scalar, list, object or chat messages."""

import ast
import datetime
import json
import re
from collections.abc import Collection, Hashable, Mapping
from enum import Enum
from numbers import Number
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa

from audit.core.errors import InputError


class CellShape(Enum):
    """The shape of a cell. The value describes it in error messages."""

    MISSING = "no value"
    SCALAR = "a single value"
    LIST = "a list"
    OBJECT = "an object"
    MESSAGES = "chat messages"


_SCALAR_TYPES = (
    *(str, bytes, Number, np.generic, Enum, UUID),
    *(datetime.date, datetime.time, datetime.timedelta, pd.Period, pd.Interval),
)
# What `infer_dtype` returns for an object column that may hold containers.
_MIXED_DTYPES = ("mixed", "mixed-integer", "unknown-array")
# The keys of a chat message's role and content, in the formats of OpenAI, Gemini and ShareGPT.
_MESSAGE_KEYS = (("role", "content"), ("role", "parts"), ("from", "value"))
# The fields of the struct in which Spark writes a vector to Parquet.
_SPARK_VECTOR_KEYS = {"type", "size", "indices", "values"}
# An element of a flat list as JSON, Python or NumPy writes it. NumPy writes no commas.
_ELEMENT = r"""(?:"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|-?\d++(?:\.\d*+)?|True|False)"""
_FLAT_LIST = re.compile(rf"\[\s*+(?:{_ELEMENT}(?:[,\s]++|(?=\])))*+\]")


def to_python(cell: Any) -> Any:
    """Convert the outermost container of `cell` to a `list` or a `dict`.

    Tuples, sets, NumPy arrays, Arrow lists and Spark vectors become lists. Mappings, Arrow
    structs and Spark rows become dictionaries. Any other value is returned unchanged.
    """
    if isinstance(cell, str):
        return cell
    if isinstance(cell, pa.Scalar):
        return to_python(cell.as_py())
    if isinstance(cell, pa.Array):
        return cell.to_pylist()
    if isinstance(cell, np.ndarray):
        return cell.tolist()
    # PySpark is optional, so its rows and vectors are recognized by their methods.
    if hasattr(type(cell), "asDict"):
        return cell.asDict()
    if hasattr(type(cell), "toArray"):
        return cell.toArray().tolist()
    if isinstance(cell, Mapping):
        return _decode_spark_vector(cell) if cell.keys() == _SPARK_VECTOR_KEYS else dict(cell)
    if isinstance(cell, list | tuple | set | frozenset):
        return list(cell)
    return cell


def _decode_spark_vector(struct: Mapping[str, Any]) -> list[float]:
    if struct["indices"] is None:
        return list(struct["values"])
    vector = np.zeros(int(struct["size"]))
    vector[np.asarray(struct["indices"], dtype=int)] = struct["values"]
    return list(vector.tolist())


def parse_serialized(cell: Any) -> Any:
    """Parse a string that holds a list or an object, as a CSV export of nested data does.

    Both JSON and Python literals are read. Any other cell is converted by `to_python`.
    """
    if not isinstance(cell, str):
        return to_python(cell)
    source = cell.strip()
    if not source.startswith(("[", "{")):
        return cell
    if _FLAT_LIST.fullmatch(source):
        source = "[" + ",".join(re.findall(_ELEMENT, source)) + "]"
    for parse in (json.loads, ast.literal_eval):
        try:
            parsed = parse(source)
        except (ValueError, SyntaxError, TypeError, RecursionError):
            continue
        return parsed if isinstance(parsed, list | dict) else cell
    return cell


def parse_message(element: Any) -> tuple[str, Any] | None:
    """Return the lower-case role and the content of a chat message, or None for any other value."""
    message = to_python(element)
    if not isinstance(message, dict):
        return None
    for role_key, content_key in _MESSAGE_KEYS:
        if isinstance(message.get(role_key), str) and content_key in message:
            return message[role_key].lower(), to_python(message[content_key])
    return None


def get_cell_shape(cell: Any) -> CellShape | None:
    """Return the shape of `cell`, or None if its type is not supported."""
    value = to_python(cell)
    if isinstance(value, str):
        return CellShape.SCALAR
    if isinstance(value, dict):
        return CellShape.OBJECT
    if isinstance(value, list):
        # A tool call has no content, so one message is enough to identify a conversation.
        return CellShape.MESSAGES if any(map(parse_message, value)) else CellShape.LIST
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return CellShape.MISSING
    return CellShape.SCALAR if isinstance(value, _SCALAR_TYPES) else None


def has_only_scalars(values: pd.Series) -> bool:
    """Return whether every cell is a scalar or missing. Most columns need no Python loop."""
    if isinstance(values.dtype, pd.ArrowDtype):
        return not pa.types.is_nested(values.dtype.pyarrow_dtype)
    if values.dtype != object or pd.api.types.infer_dtype(values) not in _MIXED_DTYPES:
        return True
    return all(get_cell_shape(cell) in (CellShape.SCALAR, CellShape.MISSING) for cell in values)


def make_cell_error(column_name: Hashable, row: Hashable, problem: str) -> InputError:
    """Build the error for one cell. `problem` continues the sentence "The cell ... "."""
    return InputError(f"The cell in column {column_name!r}, row {row} (counted from 0), {problem}")


def describe_cell(cell: Any) -> str:
    """Describe the shape of `cell` for an error message, without quoting its content."""
    shape = get_cell_shape(cell)
    return shape.value if shape else f"a value of the unsupported type {type(cell).__name__}"


def check_cell_shapes(values: pd.Series, allowed_shapes: Collection[CellShape]) -> None:
    """Raise `InputError` for the first cell that is neither missing nor of an allowed shape."""
    if CellShape.SCALAR in allowed_shapes and has_only_scalars(values):
        return
    for row, cell in values.items():
        if get_cell_shape(cell) not in (*allowed_shapes, CellShape.MISSING):
            expected = " or ".join(shape.value for shape in allowed_shapes)
            raise make_cell_error(
                values.name, row, f"holds {describe_cell(cell)}. Expected {expected}."
            )
