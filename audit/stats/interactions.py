"""How the leading confounding words act together. A subject is often settled by whichever of its
words leads in a text, which no sum over words can follow."""

import numpy as np
from scipy import sparse

from audit.core.arrays import Array

_MOST_WORDS, _LEAST_Z, _FAINT = 16, 3.0, 0.12


def leading_confounders(
    words: sparse.csr_matrix, treatment: Array, outcomes: Array, weights: Array
) -> Array:
    """The words that go most clearly with both the treatment and an outcome."""
    both = np.column_stack([treatment, outcomes])
    both = both - np.average(both, 0, weights)
    spread = np.sqrt(np.average(both**2, 0, weights)).clip(1e-9)
    squares = words.power(2).T @ weights + 1 / 2
    z = np.abs(words.T @ (weights[:, None] * both / spread)) / np.sqrt(squares)[:, None]
    of_treatment, of_outcome = z[:, 0], z[:, 1:].max(axis=1, initial=0)
    best = np.argsort(-of_treatment * of_outcome, kind="stable")[:_MOST_WORDS]
    best = best[np.minimum(of_treatment, of_outcome)[best] > _LEAST_Z]
    return best if len(best) > 1 else best[:0]


def interactions(values: Array) -> Array:
    """From those words' weights in each text: the weights, how far each leads, and their pairs."""
    first, second = np.triu_indices(values.shape[1], 1)
    has, cubes = values > 0, values**3
    leads = cubes / (cubes.sum(axis=1, keepdims=True) + _FAINT**3)
    return np.hstack([2 * values, leads, has[:, first] & has[:, second]], dtype=np.float32)
