"""Ridge and logistic ridge regressions that learn one penalty for each block of columns.

Penalties follow MacKay's (1992) evidence updates, which need no inner cross-validation. Block 0
is all but unpenalised.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.special import expit

from audit.core.arrays import Array


@dataclass
class Start:
    """What one fold's fits hand to the next, which then takes fewer steps. The penalties are a few
    numbers learned from thousands of rows, so sharing them lets no row's outcome leak."""

    ridge: dict[int, float] = field(default_factory=dict)
    logistic: dict[int, float] = field(default_factory=dict)
    """Each block's penalty."""
    coefficients: Array | None = None
    """Of the logistic fit's columns before the words."""


def _begun(penalty: Array, blocks: Array, known: dict[int, float]) -> tuple[Array, bool]:
    """With the penalties that are known, and whether all are."""
    for block, value in known.items():
        penalty[blocks == block] = value
    return penalty, known.keys() >= set(blocks.tolist())


def inverse_of(curvature: Array, penalty: Array) -> Array:
    factor, failed = lapack.dpotrf(curvature + np.diag(penalty), lower=True)
    if failed:
        return np.asarray(np.linalg.pinv(curvature + np.diag(penalty), hermitian=True))
    root = lapack.dtrtri(factor, lower=True)[0]
    return np.asarray(root.T @ root)


def _learn_penalty(
    penalty: Array, blocks: Array, inverse: Array, squares: Array, noise: float, least: float
) -> Array:
    used = np.bincount(blocks, 1 - penalty * np.diag(inverse))
    learned = np.clip(noise * (used + 1e-6) / (np.bincount(blocks, squares) + 1e-12), least, 1e7)
    return np.where(blocks == 0, penalty, learned[blocks])


def ridge(
    gram: Array, cross: Array, total: float, rows: float, blocks: Array, lead: int, start: Start
) -> Array:
    """Coefficients, columns by outcomes, from X'X and X'Y.

    The penalties are learned on the first `lead` outcomes, whose sum of squares is `total`.
    """
    penalty, is_known = _begun(np.where(blocks == 0, 1e-2, 30.0), blocks, start.ridge)
    for _ in range(0 if is_known else 3):
        inverse = inverse_of(gram, penalty)
        slopes = inverse @ cross[:, :lead]
        error = max(total - np.sum(slopes * (2 * cross[:, :lead] - gram @ slopes)), 0)
        noise = error / max(rows - np.sum(1 - penalty * np.diag(inverse)), 1)
        penalty = _learn_penalty(penalty, blocks, inverse, np.sum(slopes**2, axis=1), noise, 0.1)
    start.ridge |= dict(zip(blocks.tolist(), penalty, strict=True))
    # Shrinkage that is best for prediction leaves confounding in, so it is eased.
    return np.asarray(
        inverse_of(gram, np.where(np.isin(blocks, (1, 4)), penalty / 4, penalty)) @ cross
    )


def logistic_ridge(
    features: Array, outcome: Array, weights: Array, blocks: Array, start: Start
) -> Array:
    """Coefficients by Newton's method. The first column must be the constant."""
    share = (weights @ outcome + 0.5) / (weights.sum() + 1)
    coefficients = np.zeros(features.shape[1])
    coefficients[0] = np.log(share / (1 - share))
    penalty, is_known = _begun(np.where(blocks == 0, 0.25, 2.0), blocks, start.logistic)
    if start.coefficients is not None:
        coefficients[: len(start.coefficients)] = start.coefficients
    penalty[0] = 1e-6

    def score(values: Array) -> Array:
        return np.asarray(features @ values.astype(features.dtype))

    def loss(index: Array) -> float:
        return float(weights @ (np.log1p(np.exp(-np.abs(index))) + index.clip(0) - outcome * index))

    index = curved_at = score(coefficients)
    misfit = loss(index)
    for iteration in range(25):
        chance = expit(index)
        # The curvature is most of the cost, and hardly changes once the steps are small.
        if is_stale := np.std(index - curved_at) > 0.5 or not iteration:
            root = np.sqrt(weights * chance * (1 - chance)).astype(features.dtype)
            weighted, curved_at = features * root[:, None], index
            curvature = weighted.T @ weighted
        if is_stale or not is_known:
            inverse = inverse_of(curvature, penalty)
        residual = (weights * (outcome - chance)).astype(features.dtype)
        gradient = residual @ features - penalty * coefficients
        step, before = inverse @ gradient, misfit + penalty @ coefficients**2 / 2
        for _ in range(10):
            misfit = loss(index := score(coefficients + step))
            if misfit + penalty @ (coefficients + step) ** 2 / 2 <= before + 1e-2:
                break
            step = step / 2
        coefficients = coefficients + step
        if (is_known or iteration >= 3) and step @ gradient < 1.0:
            break
        if iteration < 4 and not is_known:
            penalty = _learn_penalty(penalty, blocks, inverse, coefficients**2, 1.0, 0.25)
    start.logistic |= dict(zip(blocks.tolist(), penalty, strict=True))
    start.coefficients = coefficients[blocks < 2]
    return coefficients


def sparse_ridge(
    features: sparse.csr_matrix, outcomes: Array, penalty: float, steps: int = 15
) -> Array:
    """Ridge weights for many sparse columns and centred outcomes, by conjugate gradients."""
    transposed = features.T.tocsr()
    residual = transposed @ outcomes
    scale = (np.asarray(transposed.power(2).sum(axis=1)) + penalty) ** -1.0
    weights, direction = np.zeros_like(residual), scale * residual
    size = np.sum(residual * direction, axis=0)
    for _ in range(steps):
        moved = transposed @ (features @ direction) + penalty * direction
        length = size / np.maximum(np.sum(direction * moved, axis=0), 1e-30)
        weights += length * direction
        residual -= length * moved
        size, previous = np.sum(residual**2 * scale, axis=0), size
        direction = scale * residual + size / np.maximum(previous, 1e-30) * direction
    return np.asarray(weights)
