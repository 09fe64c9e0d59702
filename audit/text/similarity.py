"""Texts as unit vectors over all their words, and which of them are alike."""

import numpy as np
from scipy import sparse

from audit.core.arrays import Array
from audit.text.tokens import Tokens

_COMMON, _AT_ONCE = 0.05, 2000


def word_counts(*corpora: Tokens, marks: bool = True) -> list[sparse.csr_matrix]:
    """Each corpus over the tokens of all."""
    tokens = dict.fromkeys(token for corpus in corpora for token in corpus.vocabulary.tokens)
    words = [token for token in tokens if marks or token[0].isalnum()]
    return [corpus.counts_of(words) for corpus in corpora]


def unit_vectors(*corpora: Tokens) -> list[sparse.csr_matrix]:
    """Over every word, since rare words are what tell texts apart."""
    from sklearn.feature_extraction.text import TfidfTransformer

    flags = [counts.sign() for counts in word_counts(*corpora, marks=False)]
    weighting = TfidfTransformer().fit(sparse.vstack(flags))
    return [weighting.transform(own) for own in flags]


def nearest(
    probes: sparse.csr_matrix, pool: sparse.csr_matrix, own: bool = False
) -> tuple[Array, Array]:
    """Each probe's likeliest twin in the pool, and their cosine. With `own`, another row."""
    # Common words would pair every probe with most rows, so the others choose the twin.
    rare = pool.multiply(pool.getnnz(axis=0) <= max(_COMMON * pool.shape[0], 10)).T.tocsr()
    twins = []
    for start in range(0, probes.shape[0], _AT_ONCE):
        overlap = probes[start : start + _AT_ONCE] @ rare
        if own:
            overlap = overlap - overlap.multiply(sparse.eye(*overlap.shape, start))
        twins.append(np.where(overlap.getnnz(axis=1), _argmax(overlap), -1))
    twin = np.concatenate(twins)
    return twin, np.ravel(probes.multiply(pool[twin]).sum(axis=1)) * (twin >= 0)


def _argmax(matrix: sparse.csr_matrix) -> Array:
    """Of each row. SciPy's loops over the rows in Python."""
    sizes, best = np.diff(matrix.indptr), np.zeros(matrix.shape[0], dtype=int)
    tops = np.ravel(matrix.max(axis=1).toarray())
    at = np.flatnonzero(matrix.data == np.repeat(tops, sizes))
    best[np.searchsorted(matrix.indptr, at, side="right") - 1] = matrix.indices[at]
    return best


def witnesses(flags: sparse.csc_matrix, vectors: sparse.csr_matrix) -> Array:
    """For each column of flags, how many unrelated texts its texts amount to.

    Twenty rewrites of one text share their rare words. Kish's count, with the cosine of what is
    particular to two texts as their correlation, makes them two or three.
    """
    texts, totals = flags.getnnz(axis=0).clip(1), (flags.T @ vectors).tocsr()
    # The words that nearly all of them share are the cue itself, which relates nothing.
    shared = (flags.T @ vectors.sign()).tocsr()
    shared.data = (shared.data < np.repeat(texts, np.diff(shared.indptr))).astype(float)
    totals, centre = totals.multiply(shared), np.ravel(vectors.mean(axis=0))
    length = (
        np.ravel(totals.power(2).sum(axis=1))
        - 2 * texts * (totals @ centre)
        + texts**2 * (centre @ centre)
    )
    return np.asarray(texts**2 / np.maximum(length, texts))
