"""Labels of which a row may have several: a column for each, or one column of lists."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from audit.core.arrays import Array
from audit.core.errors import InputError, listing
from audit.data.classes import Classes, class_key, make_missing_test, unlabelled
from audit.data.columns import column, column_name, get_scalar_column, stripped, to_numbers
from audit.data.label_cells import (
    holds_indicators,
    is_multilabel,
    parse_label_cells,
    read_indicators,
)
from audit.data.stray_labels import check_stray_labels

NO_LABEL = "(no label)"
_WRITTEN_LIST = re.compile(r"(?s)\[(.*)\]")
_BETWEEN_ITEMS = r""",|(?<=['"])\s+(?=['"])"""


def members(cells: pd.Series, separator: str | None) -> pd.Series:
    """Each cell's labels, under its index. A cell is a list, one written out, or joined labels."""

    def split(cell: object) -> object:
        if not isinstance(cell, str):
            return cell
        if written := _WRITTEN_LIST.search(cell):
            return [part.strip(" '\"") for part in re.split(_BETWEEN_ITEMS, written[1])]
        return re.split(separator, cell) if separator else cell

    named = cells.astype(object).map(split).explode().dropna()
    return named[named.astype(str).str.strip() != ""].astype(str)


@dataclass(frozen=True)
class LabelSets:
    labels: Classes
    columns: Sequence[str]
    separator: str | None
    has_indicators: bool = False
    """Whether each cell is a multi-hot vector, or an object from label to 0 or 1."""

    @classmethod
    def of(
        cls,
        frame: pd.DataFrame,
        columns: Sequence[str],
        separator: str | None,
        missing: Sequence[object] | None = None,
    ) -> "LabelSets | None":
        """Return None if each row has one class. `missing` is the option `missing_labels`."""
        missing_keys = tuple(map(class_key, missing or ()))
        if len(columns) > 1:
            names = tuple(str(column_name(frame, name)) for name in columns)
            return cls(Classes(names, missing_keys), columns, None)
        if not columns:
            return None
        is_missing = make_missing_test(missing)
        values = column(frame, columns[0])
        if not separator and not is_multilabel(values, is_missing):
            return None
        cells = parse_label_cells(values)
        if holds_indicators(cells, is_missing):
            names = tuple(map(str, read_indicators(cells, is_missing).columns))
            return cls(Classes(names, missing_keys), columns, None, has_indicators=True)
        separator = separator and re.escape(separator)
        named = _split_labels(cells, separator)
        named = named[~unlabelled(named, missing_keys)]
        is_numbered = named.str.fullmatch(r"\d+").all()
        labels = Classes.of(named.astype(int) if is_numbered else named, missing=missing_keys)
        # Tags are often rare and similar by design, so only punctuation variants are refused.
        label_counts = labels.count_rows(named)
        check_stray_labels(label_counts, values.name, missing, is_predicted=lambda name: True)
        return cls(labels, columns, separator)

    def __call__(self, frame: pd.DataFrame) -> Array:
        """Rows by labels: 1 or 0, and NaN in a row whose labels are missing."""
        missing = self.labels.missing
        if len(self.columns) > 1:
            indicator_columns = (get_scalar_column(frame, name) for name in self.columns)
            return np.column_stack([_marks(cells, missing) for cells in indicator_columns])
        cells = parse_label_cells(column(frame, self.columns[0]))
        if self.has_indicators:
            indicators = read_indicators(cells, make_missing_test(missing)).rename(columns=str)
            return np.asarray(indicators.reindex(columns=self.labels.names), dtype=float)
        cells = cells.reset_index(drop=True)
        named = _split_labels(cells, self.separator)
        marks = np.zeros((len(cells), len(self.labels) + 1))
        marks[named.index, self.labels.encode(named, "labels")] = 1
        marks[stripped(cells.astype(str)).isna() | cells.isna()] = np.nan
        marks[named.index[unlabelled(named, missing)]] = np.nan
        return marks[:, :-1]


def _split_labels(cells: pd.Series, separator: str | None) -> pd.Series:
    """Return each cell's labels under its index. `separator` also splits a list's elements."""
    named = members(cells, separator)
    if separator is None:
        return named
    parts = named.str.split(separator, regex=True).explode()
    return parts[parts.str.strip() != ""]


def _marks(cells: pd.Series, missing: Sequence[object]) -> Array:
    numbers = to_numbers(cells.mask(unlabelled(cells, missing)))
    if numbers is None or not np.isin(numbers[~np.isnan(numbers)], (0, 1)).all():
        raise InputError(
            f"With a column for each label, {cells.name!r} must hold 0 and 1, or true and false. "
            f"It holds {listing(cells.dropna().unique())}. List any value that marks a missing "
            "label in missing_labels (--missing-labels)."
        )
    return numbers
