"""Checking a command's output files before any work is done."""

import os
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from audit.core.errors import InputError
from audit.core.storage import check_output
from audit.effects.reference import FILE_NAME

_DATA = (
    "context_files",
    "data",
    "file",
    "label_sheets",
    "original",
    "protected",
    "report",
    "reviewed",
    "target",
    "test",
    "training",
)
_SETTINGS = ("lexicon", "policy", "prompt", "reference", "representation")
_INPUTS = (*_DATA, *_SETTINGS, "model_uri", "model_uris")
_OUTPUTS = ("out", "html", "markdown", "accept", "changes", "fates", "review_sheet")


def _paths(args: Namespace, options: tuple[str, ...]) -> Iterator[tuple[str, Path]]:
    for option in options:
        given = getattr(args, option, None) or []
        for value in [given] if isinstance(given, str) else given:
            if option == "representation":
                value = value.removeprefix("lexicon:")
            is_reference = option == "reference" and os.path.isdir(value)
            if is_reference or (option, args.command) == ("out", "reference"):
                value = os.path.join(value, FILE_NAME)
            if ":/" not in value[2:]:  # not a URI
                yield option, Path(value)


def _is_same(first: Path, second: Path) -> bool:
    if os.path.exists(first) and os.path.exists(second):
        return first.samefile(second)
    return os.path.realpath(first) == os.path.realpath(second)


def check_outputs(args: Namespace) -> None:
    """Each output must be writable, and be neither an input nor another output."""
    inputs = [path for _, path in _paths(args, _INPUTS)]
    earlier: list[Path] = []
    for option, path in _paths(args, _OUTPUTS):
        check_output(path)
        places = [path, *path.resolve().parents]
        is_input = any(_is_same(place, source) for place in places for source in inputs)
        is_sheet = option == "review_sheet" or args.command == "rows-to-label"
        if path.exists() and (is_sheet or is_input):
            raise InputError(
                f"Writing {str(path)!r} would overwrite your work. Choose another name."
            )
        for other in earlier:
            outer, inner = sorted((path.resolve(), other.resolve()))
            if _is_same(path, other) or inner.is_relative_to(outer):
                raise InputError(
                    f"The outputs {str(other)!r} and {str(path)!r} would overwrite each other."
                )
        earlier.append(path)
