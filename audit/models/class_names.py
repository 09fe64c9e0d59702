"""Which class a model means by a name of its own."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from audit.core.arrays import Array
from audit.core.errors import InputError, listing
from audit.data.classes import Classes, class_key

_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_WORD = re.compile(r"(?<![^\W_])-?\d+(?:\.\d+)?|[^\W\d_]+|\d+|[^\w\s()\[\]=:.,-]")
_NEGATED = re.compile(r" (no|non|not)$")
_OF_THE_NEGATIVE = re.compile(r" (no|non|not|neg|negative) ")


class Unmatched(InputError):
    """The model's names are not the data's. A `label_map` would mend that."""


def words_of(name: object) -> str:
    """Between single spaces, whatever joined them: `P(neg)`, `neg_prob` or `probNeg`."""
    words = _WORD.findall(_HUMP.sub(" ", str(name)))
    return f" {' '.join(map(class_key, words))} "


def class_named_by(name: object, classes: Classes) -> int:
    """The class in a column's name, or -1. In `p_not_spam` that is `not_spam`, and never `spam`."""
    if (exact := classes.find(name)) is not None:
        return exact
    words = words_of(name)
    fits = sorted((label for label in classes.names if words_of(label) in words), key=len)
    if not fits or any(words_of(label) not in words_of(fits[-1]) for label in fits):
        return -1
    is_negated = _NEGATED.search(words.partition(words_of(fits[-1]))[0])
    return -1 if is_negated else classes.names.index(fits[-1])


def match_columns(names: Sequence[str], classes: Classes) -> list[int]:
    """Return each score column's class index, or -1 for a class that the data lacks.

    The columns of one model share their affixes. So beside `p_balance`, the column
    `p_bill_balance` is another class, although it contains the name `balance`.
    """
    indices = [class_named_by(name, classes) for name in names]
    affixes = [
        words_of(name).replace(words_of(classes.names[index]), " ", 1) if index >= 0 else None
        for name, index in zip(names, indices, strict=True)
    ]
    affix_counts = Counter(affix for affix in affixes if affix is not None)
    if not affix_counts:
        return indices
    common_words = set(
        min(affix_counts, key=lambda affix: (-affix_counts[affix], len(affix))).split()
    )
    return [
        -1 if affix is None or set(affix.split()) > common_words else index
        for index, affix in zip(indices, affixes, strict=True)
    ]


def is_of_first_class(name: str, classes: Classes) -> bool:
    """A lone column is the second class's chance, unless its name says otherwise."""
    place, words = class_named_by(name, classes), words_of(name)
    first = class_key(classes.names[0])
    if place == 1:
        return False
    if place == 0 and (not first.isdigit() or class_key(name) == first):
        return True
    # A number in a name may as well count models, as in `model_0`.
    counts_classes = place == 0 and re.search(r" (p|prob\w*|class|label|score) ", words)
    shortens = any(len(word) > 2 and first.startswith(word) for word in words.split())
    if counts_classes or shortens or _OF_THE_NEGATIVE.search(words):
        raise InputError(
            f"Column {name!r} may hold the probability of either class, {listing(classes.names)}. "
            f"Say which: predictions={{CLASS: {name!r}}}, or --predictions CLASS={name}."
        )
    return False


def map_line(mapping: Mapping[str, Any]) -> str:
    flags = " ".join(f"--label-map '{name}={meant or ''}'" for name, meant in mapping.items())
    return f"label_map={dict(mapping)!r}" + (f" ({flags})" if len(mapping) <= 4 else "")


def likeliest_map(
    scores: pd.DataFrame, codes: Array, names: Sequence[str]
) -> dict[str, str | None]:
    """From each column to the class of the rows that it scores highest, one to one if possible.

    A column that no row supports maps to None, unless there is a class for every column.
    """
    agreement = scores.to_numpy(dtype=float).T @ np.eye(len(names))[codes]
    best = agreement.argmax(axis=1)
    columns, places = linear_sum_assignment(agreement, maximize=True)
    best[columns] = places
    is_supported = (agreement[np.arange(len(best)), best] > 0) | (len(best) == len(names))
    targets = [names[index] if is_supported[row] else None for row, index in enumerate(best)]
    return dict(sorted(zip(scores.columns, targets, strict=True)))
