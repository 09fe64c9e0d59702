"""JSON and JSON Lines, parsed without pandas, which guesses at dates and rounds long ids."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import pandas as pd

from audit.core.errors import InputError, listing

_LINE = re.compile(rb"([^\r\n]*+)(?:\r\n?|\n|\Z)")
_OBJECT_THEN_MORE = re.compile(rb"\s*+\{[^\r\n]*\}[ \t]*+[\r\n]\s*+\S")
# An LLM wraps its JSON in Markdown fences. No line of valid JSON starts with a backtick.
_CODE_FENCE = re.compile(rb"(?m)^[ \t]*```\w*[ \t]*(?=\r?$)")
_BATCH_ROWS = 20_000


class JsonFloat(float):
    """A JSON number whose `str` is its source text, such as `1.50`."""

    source_text: str

    def __new__(cls, source_text: str) -> "JsonFloat":
        number = super().__new__(cls, source_text)
        number.source_text = str(source_text)
        return number

    def __repr__(self) -> str:
        return self.source_text


def read_records(content: bytearray, preserve_text: bool = False) -> pd.DataFrame:
    """Parse JSON or JSON Lines into object columns. A null is None, and an absent key is NaN.

    With `preserve_text`, a number that is not an integer is a `JsonFloat`.
    """
    decoder = json.JSONDecoder(parse_float=JsonFloat if preserve_text else float)
    if b"```" in content:
        content = bytearray(_CODE_FENCE.sub(b"", content))
    if _OBJECT_THEN_MORE.match(content):
        records = _line_records(content, decoder)
        batches = iter(lambda: list(islice(records, _BATCH_ROWS)), [])
        frame = pd.concat(pd.DataFrame(batch, dtype=object) for batch in batches)
    else:
        frame = _table(_parse_json(content.decode(), decoder, first_line_number=1))
    return frame.dropna(how="all", ignore_index=True)


def _parse_json(source: str, decoder: json.JSONDecoder, first_line_number: int) -> Any:
    try:
        return decoder.decode(source)
    except json.JSONDecodeError as error:
        line = source.split("\n", error.lineno)[error.lineno - 1]
        raise InputError(
            f"line {first_line_number + error.lineno - 1:,} is not JSON ({error.msg}, at character "
            f"{error.colno:,}). It starts with {listing([line.strip()])}. Correct or remove it."
        ) from error


def _line_records(content: bytearray, decoder: json.JSONDecoder) -> Iterator[dict[str, Any]]:
    for number, match in enumerate(_LINE.finditer(content), 1):
        if line := match[1].strip():
            record = _parse_json(line.decode(), decoder, number)
            if not isinstance(record, dict):
                raise InputError(f"line {number:,} is not a JSON object.")
            yield record


def _table(parsed: Any) -> pd.DataFrame:
    if isinstance(parsed, dict):
        if {"columns", "data"} <= parsed.keys():
            return pd.DataFrame(parsed["data"], columns=parsed["columns"], dtype=object)
        if not all(isinstance(value, list | dict) for value in parsed.values()):
            parsed = [parsed]
    return pd.DataFrame(parsed, dtype=object)
