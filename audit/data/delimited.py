"""CSV and TSV: every row is read as written, or counted, or the file is refused."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import islice

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from audit.core.errors import InputError
from audit.data.columns import has_column
from audit.data.headers import HEADER_WITHIN, no_header, title_notes

_SEPARATORS = "\t,;|"
_BLOCK_BYTES = 2**18
_LINE = re.compile(rb"[^\r\n]*+(\r*+\n|\r|\Z)")
_OPENING_FENCE = re.compile(rb"\s*```")
_INNER_RETURN = re.compile(r"\r(?<!\r\r)\r*+(?!\n|\Z)")
# No decoded text holds a lone surrogate, so one can serve as the parser's escape character.
_ESCAPE = "\ud800"


@dataclass(frozen=True)
class _Layout:
    names: list[str]
    separator: str
    newline: str
    """Only the header's own line end ends a row: texts may hold an unquoted carriage return."""
    header_line: int
    is_header_quoted: bool
    start: int
    """The first byte after the header."""


def read_delimited(content: bytearray, text: str) -> tuple[pd.DataFrame, list[str]]:
    """The rows as strings, and notes on how they were read."""
    csv.field_size_limit(2**31 - 1)
    # An LLM wraps a table in a Markdown fence, whose opening line is skipped as a title.
    if _OPENING_FENCE.match(content):
        content = content.rstrip().removesuffix(b"```")
    layout, notes = _find_layout(content, text)
    is_quoted = _is_quoted(content, layout)
    if not is_quoted:
        notes.append("The file does not quote its cells, so quotation marks were read as text.")
    table = pa.concat_tables(_tables(content, layout, is_quoted))
    named = [position for position, name in enumerate(layout.names) if name]
    # A spreadsheet pads the header when an unquoted separator pushes cells past its last name.
    if beyond := table.columns[named[-1] + 1 :]:
        filled = [pc.not_equal(pc.utf8_trim_whitespace(cells), "") for cells in beyond]
        spilled, is_column = reduce(pc.or_, filled), pc.all(filled[0]).as_py()
        if not is_column and (count := pc.sum(spilled).as_py()):
            notes.append(
                f"Rows left out because their cells spill past the last named column: {count:,} "
                f"of {len(table):,}, first row {pc.index(spilled, True).as_py() + 1:,}. Quote "
                f"the texts that hold {layout.separator!r}, or name the column."
            )
            table = table.filter(pc.invert(spilled))
    frame = table.select(named).to_pandas()
    return frame.set_axis([layout.names[position] for position in named], axis="columns"), notes


def _cells(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator), [])]


def _find_layout(content: bytearray, text: str) -> tuple[_Layout, list[str]]:
    above: list[str] = []
    for match in islice(_LINE.finditer(content), HEADER_WITHIN):
        line = match[0].decode().rstrip("\r\n")
        splits = {separator: _cells(line, separator) for separator in ",\t;|"}
        if fitting := [mark for mark, cells in splits.items() if has_column(cells, text)]:
            separator = max(fitting, key=lambda mark: len(splits[mark]))
            newline = "\r" if match[1] == b"\r" else "\n"
            names = splits[separator]
            layout = _Layout(names, separator, newline, len(above) + 1, '"' in line, match.end())
            return layout, title_notes((_cells(title, separator) for title in above), names)
        above.append(line)
    first = next(filter(str.strip, above), "")
    raise no_header(_cells(first, next((mark for mark in _SEPARATORS if mark in first), ",")), text)


def _is_quoted(content: bytearray, layout: _Layout) -> bool:
    """Whether quotation marks enclose cells, as in RFC 4180, or are text, as in many TSVs."""
    if (first_mark := content.find(b'"', layout.start)) < 0:
        return True
    separator, newline = re.escape(layout.separator), layout.newline

    def first_misfit(pattern: str) -> int | None:
        """The line on which repeats of the pattern stop short of the end."""
        repeats = re.compile(f"(?:{pattern})*+".encode()).match(content, layout.start)
        if repeats is None or repeats.end() == len(content):
            return None
        return layout.header_line + 1 + content.count(newline.encode(), layout.start, repeats.end())

    def quoted(excluded: str = "") -> str:
        inside = f'[^"{excluded}]*+'
        return rf'(?<![^{separator}{newline}\n])"{inside}(?:""{inside})*+" *+(?![^{separator}\r\n])'

    cell = f"[^{separator}{newline}]*+"
    row = rf"{cell}(?:{separator}{cell}){{{len(layout.names) - 1}}}(?:{newline}|\Z)"
    may_be_plain = not layout.is_header_quoted and not first_misfit(rf"{row}|\s*?(?:{newline}|\Z)")
    is_tsv = layout.separator == "\t"
    if not first_misfit(f'[^"]++|{quoted()}'):
        if is_tsv and may_be_plain and (line := first_misfit(f'[^"]++|{quoted(newline)}')):
            raise InputError(
                f"the quotation mark on line {line:,} may open a text of several lines, or be "
                "part of a text of one. Quote the header's names to mean the first, or pass "
                "pandas.read_csv(path, sep='\\t', quoting=3, keep_default_na=False)."
            )
        return True
    # A CSV whose first quotation mark is on its last line was cut off inside that cell.
    has_later_line = 0 <= content.find(newline.encode(), first_mark) < len(content) - 1
    if may_be_plain and (is_tsv or has_later_line):
        return False
    inner_mark = rf'(?<=[^{separator}{newline}\n])"'
    if line := first_misfit(f'[^"]++|{quoted(newline if is_tsv else "")}|{inner_mark}'):
        raise InputError(
            f"a quotation mark on line {line:,} opens a cell and does not close it. Enclose that "
            "cell in quotation marks, and double those inside it."
        )
    return True


def _lines(content: bytearray, layout: _Layout) -> Iterator[str]:
    start = layout.start
    while start < len(content):
        end = content.find(layout.newline.encode(), start + _BLOCK_BYTES) + 1 or len(content)
        block = content[start:end].decode()
        if layout.newline == "\n":
            block = _INNER_RETURN.sub(lambda run: run[0].replace("\r", f"{_ESCAPE}\r"), block)
        yield from io.StringIO(block, newline="" if layout.newline == "\r" else "\n")
        start = end


def _tables(content: bytearray, layout: _Layout, is_quoted: bool) -> Iterator[pa.Table]:
    """The rows in small tables, so that few cells are Python strings at a time."""
    reader = csv.reader(
        _lines(content, layout),
        delimiter=layout.separator,
        quoting=csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE,
        escapechar=_ESCAPE,
    )
    width = len(layout.names)

    def as_table(cells: list[str]) -> pa.Table:
        columns = [pa.array(cells[at::width], pa.large_string()) for at in range(width)]
        return pa.table(columns, names=list(map(str, range(width))))

    cells: list[str] = []
    size = 0
    for row in reader:
        if not (joined := "".join(row).strip()):
            continue
        if len(row) != width:
            if "".join(row[width:]).strip():
                raise InputError(
                    f"line {layout.header_line + reader.line_num:,} has {len(row)} cells, and the "
                    f"header has {width}. Quote the texts that hold {layout.separator!r}."
                )
            row = (row + [""] * width)[:width]
        cells += row
        size += len(joined) + 50 * width
        if size > 32 * _BLOCK_BYTES:
            yield as_table(cells)
            cells, size = [], 0
    yield as_table(cells)
