"""Dealing spans so that no term goes with a class, even by chance.

A random deal gives some terms mostly to one class, or to the rows that their other words do not
explain, and a model learns that. So pairs of rows then trade their draws wherever that leaves a
ridge regression less to learn from the dealt words. Each term stays as common as it was.
"""

from collections import Counter, defaultdict

import numpy as np
import pandas as pd

from audit.core.arrays import Array
from audit.edits.dealers import SpanDealer
from audit.edits.dealing import Edit, Marked
from audit.stats.ridge import sparse_ridge
from audit.text.tfidf import Tfidf
from audit.text.tokens import split, tokenise

_OFFERS_A_ROW, _MOST_OFFERS = 6, 60_000
_SHRINKAGE = 10
"""A model learns little from a word in fewer texts than this."""


def balanced_deal(
    edit: Edit,
    marked: list[Marked],
    codes: Array,
    rng: np.random.Generator,
    donor_texts: list[Marked] | None = None,
) -> list[str]:
    """Return the texts with resampled spans. `donor_texts` is passed to `SpanDealer`."""
    dealer = SpanDealer(edit, marked, np.zeros_like(codes), donor_texts)
    size = len(marked)
    bare = [own.bare for own in marked]
    pulls, lucks = _pulls(bare, codes), rng.random((size, 2))

    def draw(row: int, luck: int) -> tuple[str, frozenset[str]]:
        """The text, and the words that it is dealt."""
        text = marked[row].text.strip() and dealer.draw(row, None, lucks[luck])
        dealt = " ".join(set(text.split()).difference(bare[row].split()))
        return text or marked[row].text, frozenset(split(dealt))

    hands = [draw(row, row) for row in range(size)]
    counts = Counter(word for _, words in hands for word in words)
    imbalance = defaultdict[str, Array](lambda: np.zeros(pulls.shape[1]))
    for (_, words), pull in zip(hands, pulls, strict=True):
        for word in words:
            imbalance[word] += pull
    offers = min(_OFFERS_A_ROW * size, _MOST_OFFERS)
    for one, other in rng.integers(size, size=(offers, 2)).tolist():
        if hands[one][1] == hands[other][1]:
            continue
        traded, after = {one: draw(one, other), other: draw(other, one)}, dict[str, Array]()
        for row, (_, words) in traded.items():
            for word in sorted(words ^ hands[row][1]):
                sign = 1 if word in words else -1
                after[word] = after.get(word, imbalance[word]) + sign * pulls[row]
        change = sum(
            (own @ own - imbalance[word] @ imbalance[word]) / (counts[word] + _SHRINKAGE)
            for word, own in after.items()
        )
        if change < 0:
            hands[one], hands[other] = traded.values()
            lucks[[one, other]] = lucks[[other, one]]
            imbalance.update(after)
    return [text for text, _ in hands]


def _pulls(texts: list[str], codes: Array) -> Array:
    """What each row would teach about a word that it is given: its class, and within the class,
    how little its other words explain it. A short text teaches more. Columns sum to zero."""
    tokens, labels = tokenise([f"{text} ." for text in texts]), pd.get_dummies(codes).to_numpy("f4")
    features, shares = Tfidf.fit(tokens)(tokens), labels.mean(axis=0)
    residual = labels - shares - features @ sparse_ridge(features, labels - shares, 1.0)
    surprise = pd.Series(np.sum(residual * labels, axis=1) / np.sqrt(tokens.lengths))
    within = (surprise - surprise.groupby(codes).transform("mean")).to_numpy()
    scaled = within[:, None] / max(within.std(), 1e-9)
    return np.asarray(np.hstack([labels - shares, labels * scaled]) / np.tile(np.sqrt(shares), 2))
