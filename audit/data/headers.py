"""Finding the row that names a table's columns."""

from collections.abc import Iterable, Sequence

from audit.core.errors import InputError, unknown

HEADER_WITHIN = 30


def no_header(first_row: Sequence[object], text: str) -> InputError:
    return InputError(
        f"none of its first {HEADER_WITHIN} rows is a header with the texts' column. "
        f"{unknown('column', text, first_row)} If the file has no header, add a first row that "
        "names its columns."
    )


def title_notes(above: Iterable[Sequence[object]], header: Sequence[object]) -> list[str]:
    """Counts the rows above the header that are as full as it is, and so may not be titles."""

    def filled(cells: Sequence[object]) -> int:
        return sum(bool(str(cell).strip()) for cell in cells)

    count = sum(filled(cells) >= max(filled(header), 2) for cells in above)
    return [f"Rows above the header, left out as titles: {count}."] if count else []
