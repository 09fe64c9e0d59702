"""Class names, matched whatever their type or spelling."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
import pandas as pd

from audit.core.arrays import Array
from audit.core.errors import InputError, listing
from audit.data.columns import stripped
from audit.data.label_cells import collapse_labels, to_single_labels

MAX_CLASSES = 200
_ALSO_WORDS = ("na", "n/a")
"""Spellings of "no value" that people also choose as the name of a class."""
_WHOLE_NUMBER = re.compile(r"([-+]?\d+)[.,]0*")


def _spelling(value: object) -> str:
    name = unicodedata.normalize("NFC", str(value).strip())
    whole = _WHOLE_NUMBER.fullmatch(name)
    return whole[1] if whole else name


def class_key(value: object) -> str:
    key = _spelling(value).casefold()
    return {"true": "1", "false": "0"}.get(key, key)


def make_missing_test(missing: Sequence[object] | None) -> Callable[[object], bool]:
    """Build a predicate for the values that are blank or among `missing`."""
    missing_keys = {"", *map(class_key, missing or ())}
    return lambda value: class_key(value) in missing_keys


def get_single_labels(values: pd.Series, missing: Sequence[object] | None = None) -> pd.Series:
    """Return each row's label as a scalar, and refuse a row that does not have exactly one."""
    return to_single_labels(values, make_missing_test(missing))


def _distinct(values: pd.Series) -> tuple[Array, list[str]]:
    codes, distinct = pd.factorize(values)
    return codes, [str(value).strip() for value in distinct]


def blank_like(names: Sequence[str]) -> list[str]:
    """The names that are also usual spellings of "no value"."""
    return list(compress(names, stripped(pd.Series(names, dtype=object)).isna()))


def unlabelled(labels: pd.Series, missing: Sequence[object]) -> Array:
    """A mask of the cells that are blank, or hold one of the `missing` values."""
    is_missing = make_missing_test(missing)
    codes, names = _distinct(collapse_labels(labels, is_missing))
    return np.array([*map(is_missing, names), True])[codes]


def ambiguous_label(name: str, why: str) -> InputError:
    return InputError(
        f"The label {name!r} may be a class or mark a missing label: {why}. If it is no class, set "
        f"missing_labels=[{name!r}] (--missing-labels={name}); if it is one, set "
        "missing_labels=[] (--missing-labels=)."
    )


@dataclass(frozen=True)
class Classes:
    """Class names in scikit-learn's order, which is also the order of probability columns."""

    names: tuple[str, ...]
    missing: tuple[str, ...] = ()
    """Values that mark a missing label, besides the usual spellings of "no value"."""

    @classmethod
    def of(
        cls,
        values: pd.Series,
        known: tuple[str, ...] = (),
        missing: Sequence[object] | None = None,
        is_predicted: Callable[[str], bool | None] = lambda name: None,
    ) -> "Classes":
        """The classes in `values`, and the `known` ones.

        A value such as `NA` is a class if it is known or `is_predicted`, which gives None where the
        model's output cannot tell. Otherwise only `missing` can settle it.
        """
        values = get_single_labels(values, missing)
        codes, names = _distinct(values)
        stated = tuple(map(class_key, missing or ()))
        absent = {"", *stated}
        for name in blank_like(names):
            if class_key(name) in {*absent, *map(class_key, known)}:
                continue
            predicted, is_a_word = is_predicted(name), class_key(name) in _ALSO_WORDS
            if predicted or (is_a_word and missing is not None):
                continue
            if is_a_word and predicted is None and not known:
                raise ambiguous_label(name, "no model or reference says which")
            absent.add(class_key(name))
        commonest = np.argsort(-np.bincount(codes[codes >= 0]), kind="stable")
        names = [names[index] for index in commonest if class_key(names[index]) not in absent]
        spellings: dict[str, str] = {}
        for name in [*known, *names]:
            spellings.setdefault(class_key(name), _spelling(name))
        if len(spellings) > MAX_CLASSES:
            raise InputError(
                f"Column {values.name!r} has {len(spellings):,} different values; the limit is "
                f"{MAX_CLASSES} classes. Is it the right column? If a cell joins several labels, "
                "give label_separator."
            )
        if len(spellings) == len(known):
            return cls(known, stated)
        if known and not set(map(class_key, names)) & set(map(class_key, known)):
            raise InputError(
                f"The labels {listing(names)} are none of the reference's classes, "
                f"{listing(known)}."
            )
        # scikit-learn puts the string "10" before "2", and the number after.
        is_text = pd.api.types.infer_dtype(values.astype(object), skipna=True) == "string"
        if not is_text and all(re.fullmatch(r"[-+]?\d+(\.\d+)?", key) for key in spellings):
            return cls(tuple(spellings[key] for key in sorted(spellings, key=float)), stated)
        return cls(tuple(sorted(spellings.values())), stated)

    def __len__(self) -> int:
        return len(self.names)

    def find(self, value: object) -> int | None:
        keys = [class_key(name) for name in self.names]
        return keys.index(class_key(value)) if class_key(value) in keys else None

    def encode(self, values: pd.Series, what: str) -> Array:
        """Each value's position among the classes, or -1 where it is blank."""
        codes, names = _distinct(get_single_labels(values, self.missing))
        position = {class_key(name): index for index, name in enumerate(self.names)}
        position = dict.fromkeys([*map(class_key, blank_like(names)), *self.missing], -1) | position
        strangers = [name for name in names if class_key(name) not in position]
        if strangers:
            raise InputError(
                f"These {what} match no class: {listing(strangers)}. "
                f"The classes are {listing(self.names, 20)}."
            )
        return np.array([position[class_key(name)] for name in names] + [-1])[codes]

    def count_rows(self, values: pd.Series) -> dict[str, int]:
        """Return the number of `values` in each class."""
        codes = self.encode(values, "labels")
        counts = np.bincount(codes[codes >= 0], minlength=len(self))
        return dict(zip(self.names, counts.tolist(), strict=True))

    def indicators(self, codes: Array) -> Array:
        return np.asarray(np.eye(len(self))[codes])

    @property
    def reported_names(self) -> list[str]:
        return [self.names[code] for code in self.reported]

    @property
    def reported(self) -> list[int]:
        """The classes that get their own effects. Of two, the first only mirrors the second."""
        return [1] if len(self) == 2 else list(range(len(self)))
