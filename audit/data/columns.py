"""Finding a column by the name that a user typed, and reading numbers from it."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from audit.core.arrays import Array
from audit.core.errors import InputError, listing, unknown
from audit.data.cells import CellShape, check_cell_shapes, parse_serialized
from audit.data.fields import ABSENT, get_field, list_field_names, replace_field

MAX_CATEGORIES = 100
_BLANKS = ["", "na", "n/a", "#n/a", "nan", "nat", "null", "<na>"]


def header_key(name: object) -> str:
    return " ".join(str(name).replace("_", " ").split()).casefold()


def _match_headers(headers: Iterable[Any], name: Hashable) -> list[Hashable]:
    """Return the headers that equal `name`, or else those that differ in case or spacing."""
    exact_matches = [header for header in headers if header == name]
    return exact_matches or [header for header in headers if header_key(header) == header_key(name)]


def _split_field_name(headers: Iterable[Any], name: Hashable) -> tuple[Hashable, list[str]] | None:
    """Split a dotted name into the longest prefix that is a header, and the path inside it."""
    parts = str(name).split(".")
    for length in reversed(range(1, len(parts))):
        if parents := _match_headers(headers, ".".join(parts[:length])):
            return parents[0], parts[length:]
    return None


def _find_field(frame: pd.DataFrame, name: Hashable) -> tuple[Hashable, list[str]] | None:
    """Return the parent column and path of the nested field `name`. A real column wins."""
    if _match_headers(frame.columns, name) or not (field := _split_field_name(frame.columns, name)):
        return None
    parent, path = field
    is_absent = False
    for cell in column(frame, parent):
        value = get_field(cell, path)
        if value is not ABSENT and value is not None:
            return field
        is_absent |= value is ABSENT
    # In one batch of a large table, the parent may be null in every row.
    return None if is_absent else field


def has_column(header: pd.DataFrame | Iterable[object], name: Hashable) -> bool:
    """Return whether `name` is a column or a nested field. In a header row, its parent counts."""
    if isinstance(header, pd.DataFrame):
        return bool(_match_headers(header.columns, name) or _find_field(header, name))
    headers = list(header)
    return bool(_match_headers(headers, name) or _split_field_name(headers, name))


def column_name(frame: pd.DataFrame, name: Hashable) -> Hashable:
    """Return the frame's spelling of the column or nested field `name`, in any case or spacing."""
    if field := _find_field(frame, name):
        parent, path = field
        return ".".join([str(parent), *path])
    matches = _match_headers(frame.columns, name)
    if not matches:
        raise unknown("column", name, _list_addressable_names(frame))
    if len(matches) > 1:
        raise InputError(f"More than one column is named {name!r}: {listing(matches)}.")
    return matches[0]


def _list_addressable_names(frame: pd.DataFrame) -> list[str]:
    names = list(map(str, frame.columns))
    for header, values in frame.items():
        for cell in values.dropna().head(1):
            names.extend(list_field_names(cell, str(header)))
    return list(dict.fromkeys(names))


def column(frame: pd.DataFrame, name: Hashable) -> pd.Series:
    """Return the column or nested field `name`. A field is None in the rows that lack it."""
    if not (field := _find_field(frame, name)):
        return frame[column_name(frame, name)]
    parent, path = field
    values = (get_field(cell, path) for cell in frame[parent])
    cells = [None if value is ABSENT else value for value in values]
    return infer_dtype(pd.Series(cells, frame.index, object, column_name(frame, name)))


def get_scalar_column(frame: pd.DataFrame, name: Hashable) -> pd.Series:
    """Return the column or nested field `name`, and refuse a cell that is a list or an object."""
    values = column(frame, name)
    check_cell_shapes(values, [CellShape.SCALAR])
    return values


def infer_dtype(values: pd.Series) -> pd.Series:
    """Give an object column the dtype of its cells, where one dtype can hold them all."""
    try:
        return values.infer_objects()
    except UnicodeEncodeError:  # Arrow's strings cannot hold a lone surrogate, which JSON can
        return values


def _replace_fields(parents: pd.Series, path: Sequence[str], values: Iterable[Any]) -> Array:
    cells = [replace_field(cell, path, value) for cell, value in zip(parents, values, strict=True)]
    return np.asarray(pd.Series(cells, dtype=object))


def set_column(frame: pd.DataFrame, name: Hashable, values: Any) -> None:
    """Assign `values`, one for each row, to the column or nested field `name`, in place."""
    if field := _find_field(frame, name):
        parent, path = field
        frame[parent] = _replace_fields(frame[parent], path, values)
    else:
        frame[column_name(frame, name)] = values


def extract_fields(frame: pd.DataFrame, names: Iterable[Hashable]) -> pd.DataFrame:
    """Move the nested fields among `names` out of their parents and into columns.

    No copy stays in the parent, where a model that is given whole rows could read a label, or a
    text as it was before a perturbation. `frame` and its cells are not modified.
    """
    fields = {name: field for name in names if (field := _find_field(frame, name))}
    if not fields:
        return frame
    extracted = frame.copy()
    for name, (parent, path) in fields.items():
        extracted[column_name(frame, name)] = column(frame, name).array
        extracted[parent] = _replace_fields(extracted[parent], path, [ABSENT] * len(frame))
    return extracted


def restore_fields(frame: pd.DataFrame, names: Iterable[Hashable]) -> None:
    """Copy the columns that `extract_fields` made for `names` back into their parents, in place."""
    for name in names:
        if not (field := _split_field_name(frame.columns, name)):
            continue
        parent, path = field
        containers = map(parse_serialized, frame[parent])
        is_nested = any(isinstance(container, dict | list) for container in containers)
        # A parent that still has the field is unrelated to the real column of the same name.
        values = (get_field(cell, path) for cell in frame[parent])
        if is_nested and all(value is ABSENT or value is None for value in values):
            frame[parent] = _replace_fields(frame[parent], path, column(frame, name))


def stripped(values: pd.Series) -> pd.Series:
    """Values as trimmed strings, with the usual spellings of "no value" missing."""
    strings = values.astype("string").str.strip()
    return strings.mask(strings.str.lower().isin(_BLANKS))


def to_numbers(values: pd.Series) -> Array | None:
    """Floats with NaN for blanks, or None when some value is not a number."""
    if pd.api.types.is_numeric_dtype(values):
        return values.to_numpy(dtype=float, na_value=np.nan)
    strings = stripped(values).str.lower().replace({"true": "1", "false": "0"})
    present = strings.dropna()
    if not present.str.fullmatch(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?").all():
        return None
    commas = present[present.str.contains(",")]
    if len(commas) and commas.str.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}").all():
        raise InputError(
            f"In column {values.name!r}, the comma in {listing(commas.unique(), 3)} may mark "
            "decimals or thousands. Save the numbers with a decimal point and no separators."
        )
    return pd.to_numeric(strings.str.replace(",", ".")).to_numpy(dtype=float, na_value=np.nan)


@dataclass(frozen=True)
class _Numeric:
    name: str
    mean: float
    spread: float
    has_blanks: bool

    def __call__(self, values: pd.Series) -> Array:
        numbers = to_numbers(values)
        if numbers is None:
            raise InputError(f"Column {self.name!r} mixes numbers with other values.")
        known = np.isfinite(numbers)
        scaled = np.where(known, (numbers - self.mean) / self.spread, 0.0)
        return np.column_stack([scaled, ~known] if self.has_blanks else [scaled])


@dataclass(frozen=True)
class _Categorical:
    name: str
    levels: pd.Index

    def __call__(self, values: pd.Series) -> Array:
        codes = self.levels.get_indexer(stripped(values).str.lower())
        return np.asarray(codes[:, None] == np.arange(len(self.levels)))


@dataclass(frozen=True)
class Regressors:
    """Columns as regressors: numbers standardised, categories and blanks as indicators."""

    columns: list[_Numeric | _Categorical]

    @classmethod
    def fit(cls, frame: pd.DataFrame, names: Sequence[str]) -> "Regressors":
        columns: list[_Numeric | _Categorical] = []
        for name in names:
            values = get_scalar_column(frame, name)
            if (numbers := to_numbers(values)) is None:
                levels = pd.Index(stripped(values).str.lower().dropna().unique()).sort_values()
                if len(levels) > MAX_CATEGORIES:
                    raise InputError(
                        f"Column {name!r} has {len(levels):,} categories; the limit is "
                        f"{MAX_CATEGORIES}."
                    )
                columns.append(_Categorical(name, levels))
            elif len(known := numbers[np.isfinite(numbers)]):
                blanks = len(known) < len(numbers)
                columns.append(_Numeric(name, known.mean(), known.std() or 1.0, blanks))
            else:
                raise InputError(f"Column {name!r} is empty.")
        return cls(columns)

    def __call__(self, frame: pd.DataFrame) -> Array:
        blocks = [coding(get_scalar_column(frame, coding.name)) for coding in self.columns]
        return np.hstack([np.empty((len(frame), 0)), *blocks], dtype=float)
