"""Prepare a table that was read with `preserve_text` for the format that it is written in."""

from collections.abc import Collection, Hashable
from pathlib import Path
from typing import Any

import pandas as pd

from audit.data.fields import ABSENT
from audit.data.writing import SEPARATORS


def convert_cells(
    frame: pd.DataFrame, input_path: Path, output_path: Path, text_columns: Collection[Hashable]
) -> pd.DataFrame:
    """Return `frame` with the cell types that let `output_path` hold what `input_path` held."""
    output_suffix = output_path.suffix.lower()
    if output_suffix in SEPARATORS:
        return frame
    is_delimited = any(suffix.lower() in SEPARATORS for suffix in input_path.suffixes[-2:])
    converted = frame.copy()
    for position, (name, values) in enumerate(frame.items()):
        if is_delimited and name not in text_columns:
            converted.isetitem(position, _parse_numbers(values))
        elif output_suffix == ".jsonl" and values.dtype == object:
            # The JSON reader gives NaN for a key that a record lacks, and None for a null.
            is_absent = [isinstance(cell, float) and pd.isna(cell) for cell in values]
            converted.isetitem(position, values.mask(is_absent, ABSENT))
    return converted


def _parse_numbers(values: pd.Series) -> pd.Series:
    """Convert a column of strings to numbers, if every number is written as its string was."""
    strings = values.astype(str)
    filled = strings[strings != ""]
    numbers: list[Any]
    # Excel and many JSON parsers keep 15 digits.
    if filled.str.fullmatch(r"0|-?[1-9][0-9]{0,14}").all():
        numbers = [int(cell) if cell else None for cell in strings]
    elif filled.str.fullmatch(r"-?[0-9]+\.[0-9]+").all() and all(
        str(float(cell)) == cell for cell in filled
    ):
        numbers = [float(cell) if cell else None for cell in strings]
    else:
        return values
    return pd.Series(numbers, values.index, dtype=object)
