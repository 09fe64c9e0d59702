"""Putting a model's probabilities on the labels' scale, without changing what moves them."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import log_softmax, softmax

from audit.core.arrays import Array

_FLOOR = 1e-4


@dataclass(frozen=True)
class Calibration:
    """softmax(sharpness * log p + offsets): it undoes regularisation and class weights."""

    sharpness: float
    offsets: Array

    def __call__(self, probabilities: Array) -> Array:
        return np.asarray(softmax(self.sharpness * _logits(probabilities) + self.offsets, axis=1))


def _logits(probabilities: Array) -> Array:
    return np.log(np.maximum(probabilities, _FLOOR))


def calibrate(probabilities: Array, labels: Array, weights: Array) -> Calibration:
    """Maximum likelihood by Newton's method; `labels` are indicators."""
    logits = _logits(probabilities)
    mean, weights = partial(np.average, axis=0, weights=weights), weights[:, None]
    centre = mean(logits)
    logits = logits - centre
    prior = np.log(mean(labels) + 0.5 / weights.sum())
    # The first parameter is the sharpness. A faint penalty keeps separable data finite.
    penalty = np.append(1e-2 * mean(logits**2).mean() + 1e-12, np.full(len(prior), 1e-2))

    def fitted(values: Array) -> Array:
        return np.asarray(log_softmax(values[0] * logits + prior + values[1:], axis=1))

    def loss(values: Array, log_p: Array) -> float:
        return float(penalty @ values**2 / 2 - np.sum(weights * labels * log_p))

    # From the model's own scale, unless the base rates alone fit better.
    starts = np.zeros(len(penalty)), np.append(1, centre - centre.mean() - prior + prior.mean())
    values, log_p = min(((own, fitted(own)) for own in starts), key=lambda pair: loss(*pair))
    for _ in range(20):
        p = np.exp(log_p)
        spread = logits - np.sum(p * logits, axis=1, keepdims=True)
        mass, residual = weights * p, weights * (labels - p)
        hessian = np.diag(penalty + np.append(np.sum(mass * spread**2), mass.sum(axis=0)))
        hessian[1:, 1:] -= mass.T @ p
        hessian[0, 1:] = hessian[1:, 0] = np.sum(mass * spread, axis=0)
        gradient = np.append(np.sum(residual * logits), residual.sum(axis=0))
        gradient -= penalty * values
        step, before = np.linalg.solve(hessian, gradient), loss(values, log_p)
        while loss(values + step, log_p := fitted(values + step)) > before + 1e-9:
            step /= 2
        values += step
        if step @ gradient < 1e-4:
            break
    if values[0] <= 0:
        # Turning a backwards model round would hide its fault.
        return Calibration(1.0, np.zeros(len(prior)))
    return Calibration(float(values[0]), prior + values[1:] - values[0] * centre)
