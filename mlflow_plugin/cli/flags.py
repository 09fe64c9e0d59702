"""Flags from the declarations of options, and parsed flags back to keywords."""

import csv
import json
import re
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from collections.abc import Collection, Iterable
from typing import Annotated, Any, Literal, get_args, get_origin

from audit import InputError, Policy
from audit.core.options import Options


def comma_list(value: str) -> list[str]:
    return [item.strip() for item in value.split(",") if item.strip()]


def pair(value: str) -> tuple[str, str]:
    name, equals, rest = value.partition("=")
    if not (name and equals and rest):
        raise ArgumentTypeError(f"{value!r} is not of the form NAME=VALUE")
    return name.strip(), rest


def one_or_more(value: str) -> str | list[str]:
    """Columns, between commas. A name that holds one is in double quotes."""
    names = [name.strip() for name in next(csv.reader([value], skipinitialspace=True), [""])]
    return names if names[1:] else names[0]


def _waiver(value: str) -> tuple[str, str]:
    """An id may end in column=NAME or label=NAME."""
    if found := re.fullmatch(r"(?s)(.+?(?<!/column)(?<!/label))=(.+)", value):
        return found[1], found[2]
    raise ArgumentTypeError(f"{value!r} is not of the form ID=REASON")


def _kinds(value: str) -> list[Any]:
    """Kinds, or one named list of terms."""
    name, equals, terms = value.partition("=")
    return [{name.strip(): comma_list(terms)}] if equals else [*comma_list(value)]


def _mapping(value: str) -> tuple[str, str]:
    """As a pair, but a lone value is for all, and nothing after the sign means none."""
    name, _, rest = value.rpartition("=")
    return name.strip(), rest


def _parse_param(value: str) -> tuple[str, Any]:
    """Parse NAME=VALUE. The value is read as JSON if it is valid JSON, and else is a string."""
    name, text = pair(value)
    try:
        return name, json.loads(text)
    except ValueError:
        return name, text


_LIST: dict[str, Any] = {"type": comma_list, "metavar": "A,B"}
PAIRS: dict[str, Any] = {"type": pair, "action": "append", "metavar": "NAME=VALUE"}
_KINDS: dict[str, Any] = {"type": _kinds, "action": "extend", "metavar": "A,B|NAME=a,b"}
_BY_NAME = {
    "label_map",
    "threshold",
    "min_f1",
    "min_precision",
    "min_recall",
    "min_robustness_value",
    "params",
    "waivers",
}
# Where a value is typed otherwise than it is given in Python.
_SPELT: dict[str, dict[str, Any]] = {
    "attributes": {
        "flag": "--attribute",
        "help": "also compare this effect: NAME=a,b or NAME=regex:R, column:C or category:C",
    },
    "treatment": {"help": "a 0/1 column, or words:a,b, regex:R, category:C or topic:N"},
    "representation": _LIST,
    "label_map": {"type": _mapping, "metavar": "NAME=CLASS"},
    "threshold": {"type": _mapping, "metavar": "[CLASS=]VALUE"},
    "min_f1": {"type": _mapping, "metavar": "[CLASS=]VALUE"},
    "must_not_matter": _KINDS,
    "may_matter": _KINDS,
    "confounding": {"type": float, "nargs": 2, "action": "append", "metavar": ("C_Y", "C_D")},
    "context_files": {"flag": "--context", "type": str, "action": "append", "metavar": "FILE"},
    "report": {"action": "append", "metavar": "FILE"},
    "label_sheets": {"flag": "--label-sheet", "type": str, "action": "append", "metavar": "FILE"},
    "params": {"type": _parse_param},
    "output_parser": {"metavar": "FILE.py:FUNCTION"},
    "training": {"metavar": "FILE"},
    "waivers": {"metavar": "ID=REASON", "type": _waiver},
    "test": {"metavar": "FILE"},
    "protected": {"type": str, "action": "append", "metavar": "FILE"},
    "prompt": {"help": "a file that holds a template with {text}, {label} and {context}"},
}


def _shape(annotation: Any) -> dict[str, Any]:
    """Values stay strings, since the options convert and check them."""
    kinds = {get_origin(kind) or kind for kind in (annotation, *get_args(annotation))}
    if str in kinds and Annotated in kinds:
        return {"type": one_or_more, "metavar": "A[,B]"}
    if bool in kinds:
        return {"action": BooleanOptionalAction}
    if get_origin(annotation) is Literal:
        return {"choices": get_args(annotation)}
    return PAIRS if dict in kinds else _LIST if list in kinds else {"metavar": "VALUE"}


def add_flags(
    parser: ArgumentParser, kind: type[Options], skip: Collection[str] = (), require: bool = True
) -> None:
    titles = ("settings" if require else "language model", "policy")
    groups = [parser.add_argument_group(title) for title in titles]
    for name, field in kind.model_fields.items():
        if name not in (*skip, "checks", "estimator"):
            about = field.description or ""
            if isinstance(field.default, str | int | float):
                about += f" Default: {field.default}."
            spec = {"help": about, **_shape(field.annotation), **_SPELT.get(name, {})}
            groups[name in Policy.model_fields].add_argument(
                spec.pop("flag", f"--{name.replace('_', '-')}"),
                dest=name,
                required=require and field.is_required(),
                **spec,
            )


def attribute(value: str, otherwise: str, lexicon: str | None = None) -> dict[str, Any]:
    """`KIND:VALUE`, where a value with no known kind is of the kind `otherwise`."""
    kind, colon, rest = value.partition(":")
    if not colon or kind not in ("words", "regex", "column", "category", "topic"):
        kind, rest = otherwise, value
    if kind == "words":
        return {kind: comma_list(rest)}
    if kind == "category" and lexicon:
        return {kind: rest, "lexicon": lexicon}
    return {kind: int(rest) if kind == "topic" and rest.isdigit() else rest}


def given(args: Namespace, names: Iterable[str]) -> dict[str, Any]:
    options = {name: value for name in names if (value := getattr(args, name, None)) is not None}
    if "attributes" in options:
        options["attributes"] = {name: attribute(spec, "words") for name, spec in args.attributes}
    for name in options.keys() & _BY_NAME:
        pairs = dict(options[name])
        options[name] = pairs[""] if pairs.keys() == {""} else pairs
    for name in ("representation", "dimensions"):
        if len(options.get(name, ())) == 1:
            options[name] = options[name][0]
    return options


def calibration(args: Namespace) -> dict[str, dict[str, list[str]]]:
    groups: dict[str, dict[str, list[str]]] = {}
    for key, pairs in (("words", args.mask), ("features", args.drop)):
        for name, value in pairs or ():
            groups.setdefault(name, {})[key] = comma_list(value)
    return groups


def prediction_columns(values: list[str]) -> str | list[str] | dict[str, str]:
    named = [value.split("=", 1) for value in values if "=" in value]
    if named and len(named) < len(values):
        raise InputError("Give every prediction column as CLASS=COLUMN, or none.")
    return dict(named) or (values if values[1:] else values[0])
