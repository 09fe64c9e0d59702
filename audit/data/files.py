"""Tables in files, as people save them."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from audit.core.errors import InputError
from audit.data import parquet
from audit.data.archives import unzipped
from audit.data.cells import has_only_scalars
from audit.data.columns import column_name, infer_dtype
from audit.data.decoding import check_size, read_utf8
from audit.data.delimited import read_delimited
from audit.data.records import read_records
from audit.data.workbooks import read_workbook

_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_RECORDS = (".json", ".jsonl", ".ndjson")
_FORMATS = (*parquet.SUFFIXES, *_WORKBOOKS, *_RECORDS, ".csv", ".tsv")
_NUMBER = r"(-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?([eE][-+][0-9]+)?)?"
_NAME = "causal_audit file"
_NOTES = "causal_audit notes"


def read_table(
    path: str | Path, text: str, *, encoding: str | None = None, preserve_text: bool = False
) -> pd.DataFrame:
    """Read CSV, TSV, Excel, Parquet, JSON or JSON Lines, with every text as it is written.

    Parameters
    ----------
    path
        A file, which may be packed with gzip or zip, or a folder of Parquet files.
    text
        The name of the column of texts. It marks the header, and is never read as numbers.
    encoding
        The encoding of a CSV, TSV or JSON file. The default is UTF-8, with or without a byte
        order mark.
    preserve_text
        Whether to skip type inference, so that the table can be written back unchanged. CSV and
        TSV cells stay strings (`1.50`, `007`), and JSON, Excel and Parquet values keep their types.

    Returns
    -------
    pandas.DataFrame
        A row for each row of the file that is not empty.

    Examples
    --------
    >>> _ = open("reviews.csv", "wb").write("text;stars\\nОтлично;5".encode("windows-1251"))
    >>> audit.read_table("reviews.csv", "text", encoding="windows-1251").text[0]
    'Отлично'
    """
    path = Path(path)
    with reading(path), unzipped(path) as table_path:
        frame, notes = _parse_table(table_path, text, encoding, preserve_text)
    # A Parquet file stores the attributes of the frame that it was written from.
    frame.attrs.pop(_NOTES, None)
    for note in notes:
        add_reading_note(frame, f"{path.name}: {note}")
    frame.attrs[_NAME] = path.name
    return frame


def _parse_table(
    path: Path, text: str, encoding: str | None, preserve_text: bool
) -> tuple[pd.DataFrame, list[str]]:
    """Return the table in the format that the file's suffix names, and notes on how it was read."""
    # The format's suffix may come before that of the compression.
    suffixes = [suffix.lower() for suffix in reversed(path.suffixes[-2:])]
    format_suffix = next((suffix for suffix in suffixes if suffix in _FORMATS), None)
    check_size(path.stat().st_size)
    if path.is_dir() or format_suffix in parquet.SUFFIXES:
        dataset = parquet.open_dataset(path)
        check_size(sum(Path(file).stat().st_size for file in dataset.files))
        return parquet.to_frame(dataset.to_table(), preserve_text), []
    if format_suffix in _WORKBOOKS:
        frame, notes = read_workbook(path, text)
    elif format_suffix in _RECORDS:
        frame, notes = read_records(read_utf8(path, encoding), preserve_text), []
    else:
        frame, notes = read_delimited(read_utf8(path, encoding), text)
    text_column = column_name(frame, text)
    return frame if preserve_text else _with_types(frame, text_column), notes


def read_text(path: Path) -> str:
    with reading(path):
        return read_utf8(path, None).decode()


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Whatever stops the reading becomes an `InputError` that names the file."""
    if not path.exists():
        raise InputError(f"There is no file {str(path)!r}.")
    try:
        yield
    except Exception as error:  # each parser has its own exception types
        cause = "there is not enough memory." if isinstance(error, MemoryError) else str(error)
        raise InputError(f"Cannot read {str(path)!r}: {cause.strip()}") from error


def _with_types(frame: pd.DataFrame, text_column: Hashable) -> pd.DataFrame:
    """Give numeric columns their type, as a model expects."""
    for position, (name, values) in enumerate(frame.items()):
        numbers = None if name == text_column else _as_numbers(values)
        frame.isetitem(position, infer_dtype(values) if numbers is None else numbers)
    return frame


def _as_numbers(values: pd.Series) -> pd.Series | None:
    """None unless all are numbers. Long ids, `007`, and `1.10` beside `1.1` are names."""
    if not has_only_scalars(values):
        return None
    try:
        cells = values.astype("string[pyarrow]").fillna("")
    except UnicodeEncodeError:
        return None
    if not (cells.head(100).str.fullmatch(_NUMBER).all() and cells.str.fullmatch(_NUMBER).all()):
        return None
    if cells.str.contains(r"\.\d*[1-9]0+$").any():
        decimals = cells[cells.str.contains(r"\.\d+$")].str.replace(r".*\.", "", regex=True)
        if decimals.str.len().nunique() > 1:
            return None
    numbers = cells.mask(cells == "").astype("float64[pyarrow]").astype(float)
    return numbers.astype("int64") if cells.str.fullmatch(r"-?\d+").all() else numbers


def as_frame(data: Any, text: str, encoding: str | None = None) -> pd.DataFrame:
    """From a path, a pandas DataFrame, or a table with `to_pandas`, as in polars and datasets."""
    if isinstance(data, str | Path):
        return read_table(data, text, encoding=encoding)
    frame = data
    if hasattr(type(data), "to_pandas"):
        frame = data.to_pandas()
    elif hasattr(type(data), "to_df"):  # an MLflow evaluation dataset
        frame = data.to_df()
    if not isinstance(frame, pd.DataFrame):
        package = type(data).__module__.partition(".")[0]
        raise InputError(
            "The data must be a file's path, a pandas DataFrame or one table with a to_pandas "
            f"or to_df method, not {package}.{type(data).__name__}."
        )
    return frame


def name_of(data: Any) -> str | None:
    """Of the file that the data is, or was read from."""
    if isinstance(data, str | Path):
        return Path(data).name
    return data.attrs.get(_NAME) if isinstance(data, pd.DataFrame) else None


def add_reading_note(frame: pd.DataFrame, note: str) -> None:
    """Append `note` to what `reading_notes` returns for `frame`."""
    frame.attrs[_NOTES] = [*reading_notes(frame), note]


def reading_notes(frame: pd.DataFrame) -> list[str]:
    """Sentences on how the frame's file was read. Empty for a frame from elsewhere."""
    return list(frame.attrs.get(_NOTES, ()))
