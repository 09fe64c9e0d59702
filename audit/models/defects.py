"""Rows that a generator spoiled: refusals, fragments and noise."""

from itertools import pairwise

import numpy as np
import pandas as pd
import regex

from audit.core.arrays import Array
from audit.data.columns import column, has_column, stripped
from audit.data.corpus import read_texts
from audit.models.reasoning import has_reasoning_markup
from audit.models.refusals import is_refusal
from audit.text.tokens import split

_DANGLING = regex.compile(
    r"(,|\w;|\s[(\[]|\b(the|an|and|or|but|of|because|which|their|its|el|los|las|del|una|y|pero|porque))\s*$"
)
SHORTEST = 6
OUTCOME_COLUMN = "generation_outcome"
_OUTCOMES = {"refused": "refusal", "cut off": "truncated"}


def unfinished(synthetic: pd.DataFrame, text: str) -> Array:
    """For each row, what shows beyond doubt that it is no whole answer, or an empty string."""
    reasons = [
        "reasoning" if has_reasoning_markup(written) else ""
        for written in read_texts(synthetic, text).tolist()
    ]
    if has_column(synthetic, OUTCOME_COLUMN):
        marks = stripped(column(synthetic, OUTCOME_COLUMN)).str.lower().tolist()
        reasons = [_OUTCOMES.get(mark, reason) for mark, reason in zip(marks, reasons, strict=True)]
    return np.array(reasons, dtype=object)


def defect(text: str) -> str | None:
    """Why the text cannot be training data, if so."""
    words = [token for token in split(text) if token[0].isalnum()]
    visible = "".join(text.split())
    if is_refusal(text):
        return "refusal"
    if len(words) < SHORTEST:
        return "five tokens or fewer"
    # No vowel in most Latin words, mostly marks, lost characters, or a loop.
    latin = [word for word in words if word.isascii() and word.isalpha() and len(word) > 3]
    unspeakable = sum(bool(regex.search("^[^aeiouy]+$|[^aeiouy]{6}", word)) for word in latin)
    pairs = list(pairwise(words))
    if (
        unspeakable > 0.4 * len(words)
        or sum(map(len, words)) < 0.4 * len(visible)
        or visible.count("\ufffd") > 2
        or len(set(pairs)) < 0.35 * len(pairs)
    ):
        return "unintelligible"
    return "truncated" if _DANGLING.search(text) else None
