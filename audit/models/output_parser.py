"""The user's own parser for a model's outputs."""

import runpy
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from audit.core.errors import InputError, listing
from audit.models.outputs import UNPARSED_OUTPUT, as_table

OutputParser = Callable[[Any], Any]


def load_output_parser(parser: Any) -> Any:
    """Load a parser that is given as "FILE.py:FUNCTION". Any other value is returned unchanged."""
    if not isinstance(parser, str):
        return parser
    path, _, function_name = parser.rpartition(":")
    if not Path(path).is_file():
        raise InputError(f"output_parser must be a function or FILE.py:FUNCTION, not {parser!r}.")
    function = runpy.run_path(path).get(function_name)
    if not callable(function):
        raise InputError(f"output_parser: {path!r} defines no function {function_name!r}.")
    return function


def apply_output_parser(parser: OutputParser, table: pd.DataFrame) -> pd.DataFrame:
    """Return the table of the predictions that `parser` reads from a table of outputs.

    The parser gets a row's only output, or else a dictionary of its outputs.
    """
    outputs = table.iloc[:, 0].tolist() if table.shape[1] == 1 else table.to_dict("records")
    is_missing = table.isna().all(axis=1)
    outputs = [
        "" if missing else output for output, missing in zip(outputs, is_missing, strict=True)
    ]
    predictions = [None if output == "" else _parse_output(parser, output) for output in outputs]
    unparsed_outputs = [
        str(output) if prediction is None else None
        for output, prediction in zip(outputs, predictions, strict=True)
    ]
    return as_table(predictions).assign(**{UNPARSED_OUTPUT: unparsed_outputs}).set_axis(table.index)


def _parse_output(parser: OutputParser, output: Any) -> Any:
    try:
        return parser(output)
    except Exception as error:
        raise InputError(
            f"output_parser raised {type(error).__name__} for the output {listing([output])}. "
            "Return None for an output that states no class."
        ) from error
