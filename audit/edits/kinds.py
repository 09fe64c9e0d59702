"""The kinds that an audit experiments with: those built in, and those that a policy declares."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from audit.core.errors import InputError, require_known
from audit.edits.boilerplate import boilerplate_edit
from audit.edits.dealing import Edit, Span
from audit.edits.identity import IDENTITY
from audit.edits.names import names_edit
from audit.edits.patterns import PATTERN_KINDS, terms_edit

COLUMN = "column:"
FORBIDDEN = ("boilerplate", "typography")
BUILT_IN = ("boilerplate", *PATTERN_KINDS, "names", "identity", "dated")


@dataclass(frozen=True)
class Rewrite:
    """A user's edit of a whole text, such as a paraphrase. None leaves the text out."""

    rewrite: Callable[[str], str | None]


def declarations(entries: Sequence[Any]) -> dict[str, Any]:
    """By name: the user's terms or function, or None for a built-in kind or a column."""
    declared: dict[str, Any] = {}
    for entry in entries:
        if isinstance(entry, Mapping):
            declared |= entry
        else:
            require_known("kind", [] if str(entry).startswith(COLUMN) else [entry], BUILT_IN)
            declared[entry] = None
    for name, given in declared.items():
        is_list = isinstance(given, list | tuple) and all(
            isinstance(term, str) and term.strip("* ") for term in given
        )
        if not (given is None or callable(given) or (is_list and given)):
            raise InputError(f"{name!r} must be a list of terms, or a function of one text.")
    return declared


def make_inline_edits(texts: Sequence[str]) -> Mapping[str, Edit]:
    """Return the built-in edits other than boilerplate. They also match inside boilerplate."""
    return {**PATTERN_KINDS, "names": names_edit(texts), "identity": IDENTITY}


def built_in_kinds(texts: Sequence[str]) -> Mapping[str, Edit]:
    boilerplate = boilerplate_edit(texts)

    def beside_boilerplate(edit: Edit) -> Edit:
        """The city in a dateline is not counted again as a name."""

        def find(text: str) -> list[Span]:
            taken = boilerplate.find(text)
            return [
                span
                for span in edit.find(text)
                if not any(own.start <= span.start < own.end for own in taken)
            ]

        return replace(edit, find=find)

    return {"boilerplate": boilerplate} | {
        name: beside_boilerplate(edit) for name, edit in make_inline_edits(texts).items()
    }


def users_kind(given: Any, example: str) -> Edit | Rewrite:
    """A function is a tagger if it returns (start, end) pairs, and otherwise a rewrite."""
    if not callable(given):
        return terms_edit(given)
    function = cache(given)
    if isinstance(function(example), str | None):
        return Rewrite(function)
    return Edit(lambda text: sorted(Span(start, end) for start, end in function(text)))
