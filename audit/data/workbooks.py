"""Excel and OpenDocument workbooks."""

import zipfile
from pathlib import Path

import pandas as pd

from audit.core.errors import InputError
from audit.data.columns import has_column
from audit.data.decoding import check_size
from audit.data.headers import HEADER_WITHIN, no_header, title_notes


def read_workbook(path: Path, text: str) -> tuple[pd.DataFrame, list[str]]:
    """The sheet that has the column of texts, and notes on how it was read."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            check_size(sum(member.file_size for member in archive.infolist()))
    sheets = pd.read_excel(
        path, sheet_name=None, header=None, dtype=object, na_filter=False, engine="calamine"
    )
    tops = {name: grid.head(HEADER_WITHIN).to_numpy().tolist() for name, grid in sheets.items()}
    starts = {
        name: found[0]
        for name, rows in tops.items()
        if (found := [number for number, cells in enumerate(rows) if has_column(cells, text)])
    }
    if not starts:
        raise no_header(next((rows[0] for rows in tops.values() if rows), []), text)
    if len(starts) > 1:
        raise InputError(f"sheets {list(starts)} each have a column {text!r}. Save one on its own.")
    [(name, start)] = starts.items()
    header = [str(cell).strip() for cell in tops[name][start]]
    notes = title_notes(tops[name][:start], header)
    grid = sheets[name].iloc[start + 1 :]
    filled = (grid.notna() & (grid != "")).to_numpy()
    named = [position for position, cell in enumerate(header) if cell]
    if count := filled[:, named[-1] + 1 :].any(axis=1).sum():
        notes.append(f"Rows with cells past the last named column, which were not read: {count:,}.")
    frame = grid.iloc[filled.any(axis=1), named].reset_index(drop=True)
    return frame.set_axis([header[position] for position in named], axis="columns"), notes
