"""Read the text of each cell in a text column."""

import re
from collections.abc import Hashable
from typing import Any

import pandas as pd

from audit.core.errors import listing
from audit.data.cells import (
    CellShape,
    describe_cell,
    get_cell_shape,
    has_only_scalars,
    make_cell_error,
    parse_message,
    parse_serialized,
    to_python,
)
from audit.data.fields import list_field_names

_USER_ROLES = {"user", "human"}
# These messages hold instructions or answers, either of which can name the row's label.
_OMITTED_ROLES = {"system", "developer", "assistant", "gpt", "model", "ai", "tool", "function"}
_SERIALIZED_OBJECTS = re.compile(r"\[\s*\{")


def convert_to_texts(values: pd.Series) -> pd.Series:
    """Return a string for each cell, which is empty where the cell is missing.

    A cell is a scalar, a list of one scalar, or chat messages. The text of chat messages is the
    user's messages, one on each line. Any other cell raises `InputError` with its column and row.
    """
    if values.dtype == object and pd.api.types.infer_dtype(values) == "string":
        values = values.map(_replace_surrogates, na_action="ignore")
    elif values.dtype == object or not has_only_scalars(values):
        cells = [_read_text(cell, values.name, row) for row, cell in values.items()]
        values = pd.Series(cells, values.index, object, values.name)
    texts = values.astype("string[pyarrow]").fillna("")
    is_serialized = texts.str.startswith("[").to_numpy(dtype=bool)
    if is_serialized.any():
        texts[is_serialized] = [
            _read_serialized_chat(text, values.name, row)
            for row, text in texts[is_serialized].items()
        ]
    return texts


def _replace_surrogates(text: str) -> str:
    """Replace the lone surrogate of a text that was cut inside an emoji, which Arrow refuses."""
    return text.encode(errors="replace").decode()


def _read_serialized_chat(text: str, column_name: Hashable, row: Hashable) -> str:
    """Read chat messages that a CSV file holds as JSON. Other JSON is an ordinary text."""
    parsed = parse_serialized(text) if _SERIALIZED_OBJECTS.match(text) else text
    is_chat = get_cell_shape(parsed) is CellShape.MESSAGES
    if is_chat and any(role in _USER_ROLES for role, _ in filter(None, map(parse_message, parsed))):
        return _read_text(parsed, column_name, row)
    return text


def _read_text(cell: Any, column_name: Hashable, row: Hashable) -> str:
    if isinstance(cell, str):
        return _replace_surrogates(cell)
    value = to_python(cell)
    match get_cell_shape(value):
        case CellShape.MISSING:
            return ""
        case CellShape.SCALAR if isinstance(value, bytes):
            try:
                return value.decode()
            except UnicodeDecodeError:
                raise make_cell_error(column_name, row, "holds bytes that are not UTF-8.") from None
        case CellShape.SCALAR:
            return _read_text(str(value), column_name, row)
        case CellShape.LIST if len(value) <= 1 and has_only_scalars(pd.Series(value, dtype=object)):
            return _read_text(value[0] if value else None, column_name, row)
        case CellShape.MESSAGES:
            return _read_user_messages(value, column_name, row)
    field_names = [
        name for name in list_field_names(value, str(column_name)) if name != column_name
    ]
    if field_names:
        remedy = f"Name the field that holds the text: {listing(field_names)}."
    else:
        remedy = "Convert each cell to one string."
    raise make_cell_error(column_name, row, f"holds {describe_cell(cell)}, not a text. {remedy}")


def _read_user_messages(messages: list[Any], column_name: Hashable, row: Hashable) -> str:
    parts = []
    for role, content in filter(None, map(parse_message, messages)):
        if role in _USER_ROLES:
            parts.extend(content if isinstance(content, list) else [content])
        elif role not in _OMITTED_ROLES:
            raise make_cell_error(
                column_name,
                row,
                f"has a chat message with the unknown role {role!r}. Expected 'user', 'assistant' "
                "or 'system'. Rename the role, or convert each cell to one string.",
            )
    texts = []
    for part in map(to_python, parts):
        text = part.get("text") if isinstance(part, dict) else part
        if isinstance(part, dict) and not isinstance(text, str):
            raise make_cell_error(
                column_name,
                row,
                "has a chat message with a part that is not text, such as an image.",
            )
        texts.append(_read_text(text, column_name, row))
    return "\n".join(texts)
