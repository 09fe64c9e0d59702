"""Keep the text of protected rows out of every column of a synthetic table."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, Field

from audit.checks.privacy import PrivacyPolicy
from audit.checks.training_value import GainOptions
from audit.core.arrays import Array
from audit.core.errors import InputError
from audit.data.cells import parse_serialized
from audit.data.columns import column_name, has_column
from audit.data.corpus import read_texts
from audit.data.fields import replace_field
from audit.data.files import as_frame
from audit.models.defects import OUTCOME_COLUMN
from audit.synthetic.linking import IdOptions, digest_texts
from audit.text.identifiers import MAX_RARE_NAME_TEXT_COUNT, extract_addresses, extract_identifiers
from audit.text.shared_content import (
    ORIGINAL,
    Overlap,
    find_content_overlaps,
    find_embedded_texts,
    find_overlaps,
)

# A shorter cell, such as a status or an id, may equal a very short original by coincidence.
_MIN_QUOTED_WORDS = 3
# If more of a column's distinct values are protected text, it holds source texts, and all of
# them are redacted.
_MAX_QUOTED_SHARE = 0.5

_Path = tuple[str, ...]
_Tables = Annotated[
    list[Any], BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
]


class ProtectionOptions(PrivacyPolicy, GainOptions, IdOptions):
    protected: _Tables = Field(
        default=[],
        exclude=True,
        description="Evaluation sets, besides `test`, that synthetic rows must not copy or quote.",
    )


def _read_protected_tables(
    original: pd.DataFrame, options: ProtectionOptions
) -> dict[str, pd.DataFrame]:
    """Return the original, `test` and each of `protected`, by set name."""
    tables = {ORIGINAL: original}
    if options.test is not None:
        tables["the test set"] = options.test
    for number, table in enumerate(options.protected, start=1):
        tables[f"protected set {number}"] = table
    frames = {}
    for name, table in tables.items():
        frame = as_frame(table, options.text, options.encoding)
        if not len(frame) or not has_column(frame, options.text):
            raise InputError(f"{name.capitalize()} has no rows with the column {options.text!r}.")
        frames[name] = frame
    return frames


def _read_protected_texts(
    tables: dict[str, pd.DataFrame], options: ProtectionOptions
) -> dict[str, list[str]]:
    return {name: read_texts(table, options.text).tolist() for name, table in tables.items()}


def find_row_overlaps(
    original: pd.DataFrame, synthetic: pd.DataFrame, options: ProtectionOptions
) -> list[Overlap]:
    """Search the text of every row of `synthetic` for the content of every protected row."""
    texts = read_texts(synthetic, options.text).tolist()
    tables = _read_protected_tables(original, options)
    return find_overlaps(texts, _read_protected_texts(tables, options), options.public_content)


def redact_metadata(
    rows: pd.DataFrame, original: pd.DataFrame, options: ProtectionOptions
) -> pd.DataFrame:
    """Replace protected text by its digest, in every column but the text and the label.

    The identifiers and passages in the protected tables' other columns are replaced too. A source
    column that held the originals' texts still links each row to its original.
    """
    fields = _list_metadata_fields(rows, options)
    if fields.empty:
        return rows
    distinct_values = fields["value"].drop_duplicates()
    tables = _read_protected_tables(original, options)
    is_copy, is_private = _classify_values(distinct_values.tolist(), tables, options)
    fields["is_copy"] = fields["value"].isin(distinct_values[is_copy])
    fields["is_private"] = fields["value"].isin(distinct_values[is_private])
    redacted = rows.copy()
    for (column_index, path), group in fields.groupby(["column_index", "path"], sort=False):
        quotes = _select_redacted_fields(group)
        if len(quotes):
            cells = redacted.iloc[:, column_index].tolist()
            for row, digest in zip(quotes["row"], digest_texts(quotes["value"]), strict=True):
                cells[row] = replace_field(cells[row], path, digest)
            redacted.isetitem(column_index, pd.Series(cells, rows.index))
    return redacted


def _classify_values(
    values: Sequence[str], tables: dict[str, pd.DataFrame], options: ProtectionOptions
) -> tuple[Array, Array]:
    """Return masks of the values that copy a protected text, and that contain private content."""
    protected_sets = _read_protected_texts(tables, options)
    overlaps = find_overlaps(values, protected_sets, options.public_content)
    if metadata_values := _list_protected_metadata(tables, options):
        metadata_sets = {ORIGINAL: metadata_values}
        overlaps += find_content_overlaps(values, metadata_sets, options.public_content)
    is_copy = np.any([overlap.is_shared for overlap in overlaps if overlap.is_copy], axis=0)
    is_shared = np.any([overlap.is_shared for overlap in overlaps if not overlap.is_copy], axis=0)
    protected_texts = list(chain(*protected_sets.values()))
    has_embedded_text = find_embedded_texts(values, protected_texts, _MIN_QUOTED_WORDS)
    return is_copy, is_shared | has_embedded_text


def _list_protected_metadata(
    tables: dict[str, pd.DataFrame], options: ProtectionOptions
) -> list[str]:
    """List the distinct strings outside the text, label and id columns, except categories.

    A category is a frequent value without an identifier or an address, such as `Customer Care`.
    """
    id_column = options.id_column or "id"
    fields = pd.concat(
        _list_metadata_fields(table, options, id_column) for table in tables.values()
    )
    return [
        value
        for value, count in Counter(fields["value"]).items()
        if count <= MAX_RARE_NAME_TEXT_COUNT
        or any(extract_identifiers(value))
        or extract_addresses(value)
    ]


def _list_metadata_fields(
    rows: pd.DataFrame, options: ProtectionOptions, *skipped_columns: str
) -> pd.DataFrame:
    """List each string outside the text, label and `skipped_columns`, with its location."""
    names = (options.text, options.label, *skipped_columns)
    skipped_names = {str(column_name(rows, name)) for name in names if has_column(rows, name)}
    skipped_names.add(OUTCOME_COLUMN)
    records = [
        (row, column_index, path, value)
        for column_index, (name, cells) in enumerate(rows.items())
        for row, cell in enumerate(cells.tolist())
        for path, value in _iterate_strings(cell, ())
        if ".".join(map(str, (name, *path))) not in skipped_names
    ]
    return pd.DataFrame(records, columns=["row", "column_index", "path", "value"])


def _iterate_strings(cell: Any, path: _Path) -> Iterator[tuple[_Path, str]]:
    """Yield the path and the value of each string in `cell`, such as a chat message's content."""
    value = parse_serialized(cell)
    if isinstance(value, str):
        # Arrow rejects a lone surrogate, which JSON can hold.
        yield path, value.encode(errors="replace").decode()
    elif isinstance(value, dict):
        for key, child in value.items():
            yield from _iterate_strings(child, (*path, key))
    elif isinstance(value, list):
        for index, child in enumerate(value):
            yield from _iterate_strings(child, (*path, str(index)))


def _select_redacted_fields(fields: pd.DataFrame) -> pd.DataFrame:
    """Select the values to redact among those of one column or nested field."""
    quotes = fields[fields["is_copy"] | fields["is_private"]]
    if quotes["value"].nunique() > _MAX_QUOTED_SHARE * fields["value"].nunique():
        return fields
    has_long_quote = any(len(value.split()) >= _MIN_QUOTED_WORDS for value in quotes["value"])
    return quotes if has_long_quote else quotes[quotes["is_private"]]
