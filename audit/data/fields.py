"""Read and replace a nested field of one cell, by a path of object keys and list indices."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from audit.data.cells import CellShape, get_cell_shape, parse_serialized, to_python

ABSENT: Any = object()
"""The value of a field that a cell does not have. It differs from a field that is null."""
_LIST_INDEX = re.compile(r"-?\d+")


def _is_blank(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return get_cell_shape(value) is CellShape.MISSING


def _has_index(container: Any, key: str) -> bool:
    if not (isinstance(container, list) and _LIST_INDEX.fullmatch(key)):
        return False
    return -len(container) <= int(key) < len(container)


def get_field(cell: Any, path: Sequence[str]) -> Any:
    """Return the value at `path`, None if a parent is blank, or `ABSENT` if there is no field."""
    value = cell
    for key in path:
        container = parse_serialized(value)
        if isinstance(container, dict) and key in container:
            value = container[key]
        elif _has_index(container, key):
            value = container[int(key)]
        else:
            return None if _is_blank(container) else ABSENT
    return value


def replace_field(cell: Any, path: Sequence[str], value: Any) -> Any:
    """Return a copy of `cell` with `value` at `path`. The value `ABSENT` removes the field.

    A cell that was a serialized list or object is returned as JSON.
    """
    if not path:
        return value
    container = parse_serialized(cell)
    key = path[0]
    if _has_index(container, key):
        child = replace_field(container[int(key)], path[1:], value)
        container[int(key)] = None if child is ABSENT else child
    elif isinstance(container, dict) and key in container:
        container[key] = replace_field(container[key], path[1:], value)
        if container[key] is ABSENT:
            del container[key]
    elif value is ABSENT or _is_blank(value):
        return cell
    else:
        container = container if isinstance(container, dict) else {}
        container[key] = replace_field(None, path[1:], value)
    return json.dumps(container, ensure_ascii=False) if isinstance(cell, str) else container


def list_field_names(cell: Any, prefix: str) -> Iterator[str]:
    """Yield the dotted names of the fields in `cell`. Of a list of objects, the first is used."""
    container = parse_serialized(cell)
    if isinstance(container, dict):
        for key, child in container.items():
            yield from list_field_names(child, f"{prefix}.{key}")
    elif isinstance(container, list) and container and isinstance(to_python(container[0]), dict):
        yield from list_field_names(container[0], f"{prefix}.0")
    else:
        yield prefix
