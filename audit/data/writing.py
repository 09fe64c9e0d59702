"""Writing tables so that no text is changed, and none is run, unless the user says so."""

import csv
import io
import json
import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args
from zipfile import ZIP_DEFLATED, ZipFile

import pandas as pd

from audit.core.errors import InputError, require_known
from audit.core.storage import replace_together
from audit.data.cells import has_only_scalars, to_python
from audit.data.fields import ABSENT
from audit.data.records import JsonFloat

Formulas = Literal["refuse", "keep", "guard"]
SEPARATORS = {".csv": ",", ".tsv": "\t"}
# A spreadsheet runs a cell that starts so, unless the cell is a number or a bare sign.
_FORMULA = re.compile(r"(?![-+][\d.,]*([eE][-+]?\d+)?\Z)[=+\-@\t\r]")
_HALF_CHARACTER = re.compile(r"[\ud800-\udfff]")
# pandas ends a CSV cell at a null. XML has no control characters, and XlsxWriter takes <r> for its
# own markup.
_UNFIT = {
    **dict.fromkeys(SEPARATORS, re.compile(r"[\0\ud800-\udfff]")),
    ".xlsx": re.compile(r"[\0-\x08\v\f\x0e-\x1f\ud800-\udfff\ufffe\uffff]|(?s:\A<r>.*</r>\Z)"),
}
_JSON_ENCODER = json.JSONEncoder(
    ensure_ascii=False,
    default=lambda value: value.tolist() if hasattr(value, "tolist") else str(value),
)


class OutputTable(NamedTuple):
    """The arguments of one call of `write_table`."""

    frame: pd.DataFrame
    path: str | Path
    formulas: Formulas


def guarded(cell: object) -> object:
    """The cell as `formulas="guard"` writes it to CSV or TSV."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def check_writable(
    path: str | Path, frame: pd.DataFrame | None = None, *, formulas: Formulas = "refuse"
) -> None:
    """Raise what `write_table` would, before the work that fills the table is done."""
    suffix = Path(path).suffix.lower()
    require_known("output file type", [suffix], _WRITERS)
    require_known("value of formulas", [formulas], get_args(Formulas))
    if Path(path).is_dir():
        raise InputError(f"{str(path)!r} is a folder.")
    if frame is None:
        return
    cells = [*frame.columns, *frame.select_dtypes(exclude="number").to_numpy(object).ravel()]
    texts = [cell for cell in cells if isinstance(cell, str)]
    if suffix in SEPARATORS and formulas == "refuse" and (run := [*filter(_FORMULA.match, texts)]):
        raise InputError(
            f"A spreadsheet would run {len(run):,} of the texts in {str(path)!r} as formulas, "
            f"since they start with a character such as {run[0][0]!r}. Write .jsonl, .parquet or "
            ".xlsx, which hold them safely. Or set formulas (--formulas) to 'keep', to write "
            "them as they are, or to 'guard', to put an apostrophe before each."
        )
    if suffix == ".xlsx" and (len(frame) >= 2**20 or max(map(len, texts), default=0) >= 2**15):
        raise InputError(
            "An Excel sheet holds 1,048,575 rows, and 32,767 characters a cell, which is too few "
            f"for {str(path)!r}. Write .jsonl or .parquet."
        )
    # A guarded sheet is for people, so what other programs would read from it does not matter.
    unfit = _HALF_CHARACTER if formulas == "guard" else _UNFIT.get(suffix, _HALF_CHARACTER)
    if suffix != ".jsonl" and (found := next(filter(None, map(unfit.search, texts)), None)):
        raise InputError(
            f"A text has {found[0][:3]!r}, which would not be read back from {str(path)!r}. Write "
            ".jsonl, which holds any text."
        )


def write_table(frame: pd.DataFrame, path: str | Path, *, formulas: Formulas = "refuse") -> None:
    """Write a table in the format that the file's suffix names.

    Parameters
    ----------
    frame
        The rows. The index is not written.
    path
        A `.csv`, `.tsv`, `.xlsx`, `.parquet` or `.jsonl` file.
    formulas
        What CSV and TSV do with a text that a spreadsheet would run, such as `=1+1` or `@name`:
        "refuse" raises `InputError`, "keep" writes it as it is, and "guard" puts an apostrophe
        before it. The other formats hold such texts unchanged, and never as formulas.

    Examples
    --------
    >>> audit.write_table(audit.simulate(100).data, "rows.parquet")
    """
    write_tables([OutputTable(frame, path, formulas)])


def write_tables(tables: Sequence[OutputTable]) -> None:
    """Write all of `tables`. If one cannot be written, no file is created or changed."""
    for table in tables:
        check_writable(table.path, table.frame, formulas=table.formulas)
    with replace_together([Path(table.path) for table in tables]) as temp_paths:
        for (frame, path, formulas), temp_path in zip(tables, temp_paths, strict=True):
            suffix = Path(path).suffix.lower()
            if suffix in SEPARATORS and formulas == "guard":
                frame = frame.astype(object).map(guarded).rename(columns=guarded)
            _WRITERS[suffix](frame, temp_path)


def _encode_json(cell: Any) -> str:
    """Encode `cell` as `json.dumps` does, but keep a number's source text, and omit absent keys."""
    value = to_python(cell)
    if isinstance(value, JsonFloat):
        return value.source_text
    if isinstance(value, list):
        return f"[{', '.join(map(_encode_json, value))}]"
    if isinstance(value, dict):
        members = (
            f"{_encode_json(str(key))}: {_encode_json(member)}"
            for key, member in value.items()
            if member is not ABSENT
        )
        return f"{{{', '.join(members)}}}"
    return _JSON_ENCODER.encode(value)


def _serialize_nested_cells(frame: pd.DataFrame) -> pd.DataFrame:
    """Return `frame` with each list and object as JSON, for a format that has flat cells."""
    serialized = frame.copy(deep=False)
    for position, (_, values) in enumerate(frame.items()):
        if not has_only_scalars(values):
            cells = [
                _encode_json(cell) if isinstance(to_python(cell), list | dict) else cell
                for cell in values
            ]
            serialized.isetitem(position, pd.Series(cells, values.index, dtype=object))
    return serialized


def _write_delimited(sep: str, frame: pd.DataFrame, path: Path) -> None:
    frame = _serialize_nested_cells(frame)
    frame.to_csv(path, sep=sep, index=False, quoting=csv.QUOTE_NONNUMERIC, encoding="utf-8-sig")


def _write_workbook(frame: pd.DataFrame, path: Path) -> None:
    frame = _serialize_nested_cells(frame)
    zoned = frame.select_dtypes("datetimetz")
    frame = frame.assign(**{name: times.dt.tz_convert(None) for name, times in zoned.items()})
    plain = {"strings_to_formulas": False, "strings_to_urls": False}
    # Excel keeps 15 digits of a number, and ids are often longer.
    frame = frame.astype(object).map(
        lambda cell: str(cell) if isinstance(cell, int) and abs(cell) >= 10**15 else cell
    )
    book = io.BytesIO()
    with pd.ExcelWriter(book, engine="xlsxwriter", engine_kwargs={"options": plain}) as writer:
        # XlsxWriter would still take "{=...}" for an array formula.
        sheet = writer.book.add_worksheet("Sheet1")
        sheet.add_write_handler(
            str, lambda own, *cell: own.write_string(*cell) if cell[2] else None
        )
        frame.to_excel(writer, sheet_name="Sheet1", index=False)
    # pandas reads Excel's spelling of a carriage return as seven letters. Both read XML's.
    with ZipFile(book) as written, ZipFile(path, "w", ZIP_DEFLATED) as mended:
        for name in written.namelist():
            part = written.read(name).replace(b"<t>", b'<t xml:space="preserve">')
            mended.writestr(name, re.sub(rb"(?<!_x005F)_x000D_", b"&#13;", part))


def _write_parquet(frame: pd.DataFrame, path: Path) -> None:
    # A column has one type, but a sheet's texts may include a bare number.
    mixed = [
        name
        for name, cells in frame.select_dtypes(exclude="number").items()
        if cells.dtype == object
        and cells.dropna().map(lambda cell: isinstance(cell, str)).nunique() > 1
    ]
    frame = frame.astype(dict.fromkeys(mixed, "string"))
    frame.attrs = {}
    frame.to_parquet(path, index=False)


def _write_lines(frame: pd.DataFrame, path: Path) -> None:
    # pandas would round numbers to ten decimals.
    rows = frame.astype(object).where(frame.notna(), None).itertuples(index=False, name=None)
    with path.open("w", encoding="utf-8", errors="backslashreplace") as file:
        for row in rows:
            record = dict(zip(frame.columns, row, strict=True))
            file.write(_encode_json(record) + "\n")


_WRITERS: dict[str, Callable[[pd.DataFrame, Path], None]] = {
    **{suffix: partial(_write_delimited, separator) for suffix, separator in SEPARATORS.items()},
    ".xlsx": _write_workbook,
    ".parquet": _write_parquet,
    ".jsonl": _write_lines,
}
