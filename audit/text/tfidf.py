"""A frozen TF-IDF weighting, and its leading directions."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from audit.core.arrays import Array
from audit.text.stop_words import stop_words
from audit.text.tokens import Tokens

_MOST_WORDS = 6000
_SVD_TEXTS = 10_000
_MIXTURE_TEXTS = 5000
_THEMES = 10
_MOST_ENTRIES = 250_000


def _idf(frequency: Array, texts: int) -> Array:
    return np.asarray(np.log((1 + texts) / (1 + frequency)) + 0.5)


@dataclass(frozen=True)
class Tfidf:
    words: list[str]
    idf: Array
    sublinear: bool

    @classmethod
    def fit(cls, tokens: Tokens, topical: bool = False) -> "Tfidf":
        """`topical` plays down marks and stop words, so that subjects lead."""
        frequency = tokens.public_frequency
        ids = np.argsort(-frequency, kind="stable")[:_MOST_WORDS]
        ids = ids[frequency[ids] >= min(3, frequency.max(initial=1))]
        words = [tokens.vocabulary.tokens[token] for token in ids]
        idf = _idf(frequency[ids], len(tokens))
        if topical:
            stop, share = stop_words(tokens)[ids], frequency[ids] / len(tokens)
            everywhere = (share > np.where(stop, 0.1, 0.35)) | ~tokens.vocabulary.is_word[ids]
            idf *= np.where(everywhere, 0.15, np.where(stop, 0.7, 1))
        return cls(words, idf, sublinear=not topical)

    @classmethod
    def of_words(cls, tokens: Tokens, words: list[str]) -> "Tfidf":
        frequency = np.append(tokens.text_frequency, 0)[tokens.vocabulary.positions(words)]
        return cls(words, _idf(frequency, len(tokens)), sublinear=False)

    def __call__(self, tokens: Tokens) -> sparse.csr_matrix:
        """Texts by words, each row of unit length."""
        matrix = tokens.counts_of(self.words)
        frequency = 1 + np.log(matrix.data) if self.sublinear else matrix.data
        matrix.data = frequency * self.idf.astype(np.float32)[matrix.indices]
        sizes = np.diff(matrix.indptr)
        norms = np.sqrt(np.add.reduceat(matrix.data**2, matrix.indptr[:-1][sizes > 0]))
        matrix.data /= np.repeat(norms, sizes[sizes > 0])
        return matrix


def distinct_rows(matrix: Any, most: int) -> Any:
    """A sample without repeats: the copies of one text would claim a direction of their own.

    Rows come in the order of their texts' hashes, so the first ones are a random sample.
    """
    if sparse.issparse(matrix):
        # Long texts show as much in fewer rows.
        most = min(most, max(_MOST_ENTRIES * matrix.shape[0] // max(matrix.nnz, 1), most // 4))
    matrix = matrix[: 2 * most]
    fingerprints = matrix @ np.random.default_rng(0).random(matrix.shape[1])
    return matrix[np.sort(np.unique(fingerprints.round(9), return_index=True)[1])[:most]]


@dataclass(frozen=True)
class Projection:
    """Centres vectors, optionally onto their leading directions, with a mean square of one."""

    directions: Array | None
    centre: Array
    scale: float

    @classmethod
    def fit(cls, vectors: Array | sparse.csr_matrix, dimensions: int | None) -> "Projection":
        from sklearn.utils.extmath import randomized_svd

        vectors, directions = distinct_rows(vectors, _SVD_TEXTS), None
        if dimensions is not None and vectors.shape[1]:
            centred = vectors if sparse.issparse(vectors) else vectors - vectors.mean(axis=0)
            kept = min(dimensions, *vectors.shape)
            directions = randomized_svd(centred, kept, n_iter=3, random_state=0)[2].T.copy()
            vectors = vectors @ directions
        elif sparse.issparse(vectors):
            vectors = np.empty(vectors.shape)
        spread = float(np.sqrt(vectors.var(axis=0).mean())) if vectors.size else 0.0
        return cls(directions, vectors.mean(axis=0), spread or 1.0)

    def __call__(self, vectors: Array | sparse.csr_matrix) -> Array:
        reduced = vectors if self.directions is None else vectors @ self.directions
        return np.asarray((reduced - self.centre) / self.scale)


def factorise(matrix: sparse.csr_matrix, parts: int, seed: int) -> tuple[Array, Array]:
    """A rough non-negative factorisation: texts by parts, and parts (of unit length) by words."""
    from sklearn.decomposition import NMF

    # With no tolerance to reach, it does not warn of stopping early.
    factors = NMF(parts, init="nndsvda", max_iter=25, tol=0, random_state=seed)
    loadings = factors.fit_transform(matrix)
    lengths = np.linalg.norm(factors.components_, axis=1) + 1e-12
    return loadings * lengths, factors.components_ / lengths[:, None]


@dataclass(frozen=True)
class Mixture:
    """Each text's shares of a few broad themes. No linear projection gives shares."""

    directions: Array
    floor: float

    @classmethod
    def fit(cls, matrix: sparse.csr_matrix) -> "Mixture":
        sample = distinct_rows(matrix, _MIXTURE_TEXTS)
        if min(sample.shape) < 2 * _THEMES or not sample.nnz:
            return cls(np.empty((matrix.shape[1], 0)), 1.0)
        loadings, themes = factorise(sample, _THEMES, 0)
        directions = np.linalg.pinv(themes @ themes.T, rcond=1e-4) @ themes
        return cls(directions.T.copy(), 0.5 * float(loadings.sum(axis=1).mean()))

    def __call__(self, matrix: sparse.csr_matrix) -> Array:
        loadings = (matrix @ self.directions).clip(0)
        return np.asarray(loadings / (loadings.sum(axis=1, keepdims=True) + self.floor))
