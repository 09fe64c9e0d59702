"""The bias that a doubly robust estimate keeps when confounding is spread thinly over many words.

That bias is mean[α δ], where δ is what the outcome model missed. No regression can learn δ from a
few thousand texts, but its product with α can be estimated: with K the texts' similarity beyond
what was adjusted for, δ̂_i ∝ Σ_j K_ij r_j over the other folds' residuals r. This is a second-order
influence function (Robins, Li, Tchetgen and van der Vaart 2008), scaled to be unbiased when the
missed effects of the words are exchangeable.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from audit.core.arrays import Array

_PROBES = 4
_ROWS_A_WORD = 6
"""One word is levelled for so many rows. Each adds noise, and takes out more of the bias."""
_MOST_NOISE = 0.08
"""In units of the residuals' spread. A noisier correction would cost more than the bias does."""
_ENOUGH_ROWS = 200
"""In the thinner arm. With fewer, a handful of heavily weighted texts would decide it."""
_Folds = dict[int, tuple[Array, sparse.csr_matrix, Array]]


def _by_fold(words: sparse.csr_matrix, base: Array, folds: Array) -> _Folds:
    parts = {fold: np.flatnonzero(folds == fold) for fold in np.unique(folds)}
    return {fold: (rows, words[rows], base[rows]) for fold, rows in parts.items()}


@dataclass(frozen=True)
class Missed:
    """δ̂ as a linear function of a text, for each fold."""

    on_words: dict[int, Array]
    on_base: dict[int, Array]

    def __call__(self, words: sparse.csr_matrix, base: Array, folds: Array) -> Array:
        return self.of_folds(_by_fold(words, base, folds))

    def of_folds(self, parts: _Folds) -> Array:
        size = sum(len(rows) for rows, _, _ in parts.values())
        missed = np.zeros((size, next(iter(self.on_base.values())).shape[1]))
        for fold in self.on_words.keys() & parts.keys():
            rows, words, base = parts[fold]
            missed[rows] = words @ self.on_words[fold] - base @ self.on_base[fold]
        return missed

    def scaled(self, factor: float, outcomes: slice = slice(None)) -> "Missed":
        sides = self.on_words, self.on_base
        return Missed(
            *({n: factor * own[:, outcomes] for n, own in side.items()} for side in sides)
        )


@dataclass(frozen=True)
class Similarity:
    """K = (W - B S') D (W - B S')', for words W, the columns B that were adjusted for, and a
    diagonal D."""

    words: sparse.csr_matrix
    base: Array
    slopes: Array
    left: Array
    """Each word's sum of squares beyond `base`."""

    @classmethod
    def of(cls, words: sparse.csr_matrix, base: Array) -> "Similarity":
        cross, gram = words.T @ base, (base.T @ base).astype(float)
        ridge = 1e-5 * np.diag(gram).mean() * np.eye(len(gram))
        slopes = cross @ np.linalg.inv(gram + ridge).astype(np.float32)
        squares = words.power(2).T @ np.ones(len(base), dtype=np.float32)
        return cls(words, base, slopes, (squares - np.sum(slopes * cross, axis=1)).clip(0))

    def missed(self, residual: Array, weights: Array, folds: Array) -> tuple[Missed, Array] | None:
        """With its values on these rows, or None if the words have nothing left to say.

        `residual` is rows by outcomes.
        """
        if self.left.sum() < 1e-3 * len(folds):
            return None
        # Without levelling the commonest words, the rarer ones' share of the bias is understated.
        ranked = np.sort(self.left)[::-1]
        levelled = ranked[min(len(folds) // _ROWS_A_WORD, len(ranked) // 2)]
        scale = (1 / (self.left + levelled + 1e-3)).astype(np.float32)[:, None]
        # Random signs go through the same sums, to measure Σ K_ij² without forming K.
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (len(folds), _PROBES))
        values = np.hstack(
            [weights[:, None] * residual, np.sqrt(weights)[:, None] * signs], dtype="f4"
        )
        parts = _by_fold(self.words, self.base, folds)
        own = {
            fold: words.T @ values[rows] - self.slopes @ (base.T @ values[rows])
            for fold, (rows, words, base) in parts.items()
        }
        total = sum(own.values())
        on_words = {fold: scale * (total - part) for fold, part in own.items()}
        raw = Missed(on_words, {fold: self.slopes.T @ part for fold, part in on_words.items()})
        missed, probes = np.split(raw.of_folds(parts), [-_PROBES], axis=1)
        squares = max(weights @ np.mean(probes**2, axis=1), 1e-12)
        factor = float(self.left @ scale[:, 0] * weights.mean() / squares)
        return raw.scaled(factor, slice(-_PROBES)), factor * missed


def affordable(bias: Array, sigma2: float, effective_rows: float) -> float:
    """The share of a correction to make, given its terms by cluster."""
    quiet = _MOST_NOISE**2 * sigma2 / max(float(np.sum(bias**2)), 1e-30)
    return min(1.0, quiet, effective_rows / _ENOUGH_ROWS)
