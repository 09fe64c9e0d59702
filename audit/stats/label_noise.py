"""The share of labels that were drawn at random.

Where a task is only hard, labels agree ever more with a score as it grows surer. Random labels put
a ceiling on that: P(label) = (1 - ε) softmax(β score + offsets) + ε / classes.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from audit.core.arrays import Array


def fit_noise(
    scores: Array, codes: Array, weights: Array, most: float = 0.99
) -> tuple[float, float]:
    """ε, held to `most`, and its log-likelihood. `scores` are out of fold, rows by classes."""
    rows, size = np.arange(len(codes)), scores.shape[1]
    scores, shares = scores / (scores.std() + 1e-12), weights / weights.sum()

    def loss(values: Array) -> tuple[float, Array]:
        noise, clean = values[0], softmax(values[1] * scores + values[2:], axis=1)
        own = clean[rows, codes]
        chance = (1 - noise) * own + noise / size + 1e-12
        slopes = (np.eye(size)[codes] - clean) * (shares * (1 - noise) * own / chance)[:, None]
        gradient = [shares @ ((1 / size - own) / chance), np.sum(slopes * scores), *slopes.sum(0)]
        return -shares @ np.log(chance), -np.array(gradient)

    start = np.array([most / 4, 1, *np.zeros(size)])
    bounds = [(0, most), (0, 50), *[(-20, 20)] * size]
    best = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds)
    return float(best.x[0]), float(-best.fun * weights.sum())
