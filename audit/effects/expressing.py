"""The words that express an attribute which is given as a column.

Holding them fixed would hold the attribute itself fixed in part. A word that goes along with an
attribute makes it likelier; one that expresses it all but settles it, in texts that have no other
such word, and together such words account for most of its texts.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.special import betainc

from audit.core.arrays import Array
from audit.text.attributes import Attribute, Column, Texts

_SETTLES, _LEAST_ODDS_RATIO, _MOST_TEXTS, _BY_CHANCE, _ROUNDS = 0.85, 8, 0.5, 0.05, 8
_ALWAYS = 0.97


@dataclass(frozen=True)
class OwnWords:
    sure: list[str]
    doubtful: list[str]
    """They settle it too, but account for few of its texts, or they settle its absence."""


def expressing_words(texts: Texts, treatment: Array, weights: Array) -> OwnWords:
    tokens = texts.tokens
    usable = np.flatnonzero(tokens.public_frequency >= 2)
    names, has = np.array(tokens.vocabulary.tokens)[usable], tokens.counts[:, usable].sign()
    present, share = _cover(has, treatment, weights)
    # What an attribute never comes with is as often another subject, which must be held fixed.
    absent = _cover(has, 1 - treatment, weights)[0] if present else []
    sure, doubtful = (present, absent) if share > _MOST_TEXTS else ([], present + absent)
    return OwnWords(names[sure].tolist(), names[doubtful].tolist())


def with_own_words(
    attribute: Attribute, texts: Texts, treatment: Array, weights: Array
) -> Attribute:
    if not isinstance(attribute, Column):
        return attribute
    return replace(attribute, words=expressing_words(texts, treatment, weights).sure)


def _cover(has: sparse.csc_matrix, event: Array, weights: Array) -> tuple[list[int], float]:
    """The words that settle the event, clearest first, and the share of its texts that have one."""
    rate, purity = (
        np.average(event, weights=weights),
        (has.T @ (weights * event)) / (has.T @ weights).clip(1e-9),
    )
    odds = _LEAST_ODDS_RATIO * rate / (1 - rate)
    candidates = np.flatnonzero(purity >= max(_SETTLES, odds / (1 + odds)))
    columns, free, found = has[:, candidates], weights.astype(float), list[int]()
    # As texts are accounted for, the event grows rare in the rest, and rarer words stand out.
    for _ in range(_ROUNDS):
        hits, texts, before = columns.T @ (free * event), columns.T @ free, len(found)
        chances = betainc(hits.clip(1e-9), texts - hits + 1, free @ event / max(free.sum(), 1e-9))
        # Only words in as many texts could have done as well by chance.
        rivals = np.searchsorted(np.sort(-has.getnnz(axis=0)), -texts, side="right")
        for n in np.argsort(chances, kind="stable"):
            if hits[n] < 1 or chances[n] * max(rivals[n], 1) > _BY_CHANCE:
                continue
            rows = columns.indices[columns.indptr[n] : columns.indptr[n + 1]]
            if free[rows] @ event[rows] >= max(
                hits[n] / 2, (1 - 2 * (1 - _SETTLES)) * free[rows].sum()
            ):
                found.append(int(candidates[n]))
                free[rows] = 0
        if len(found) == before:
            break
    # The other words of a phrase account for no further text, and give the event away all the same.
    hits, texts = columns.T @ (weights * event), columns.T @ weights
    always = (hits >= _ALWAYS * texts) & (rate**hits * has.shape[1] < _BY_CHANCE) & bool(found)
    found += [n for n in candidates[always].tolist() if n not in found]
    return found, float(1 - free @ event / (weights @ event))
