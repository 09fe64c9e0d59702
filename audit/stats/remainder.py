"""The confounding that an estimate probably still holds, and an interval that allows for it."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr

from audit.core.arrays import Array
from audit.stats.estimate import Summary, critical_value

MISSED_SHARE = 0.3
"""Of each move of the estimate. What a representation misses goes the way of what it found. More
rows hardly lower that share, since part of the confounding has a form that no sum of words has."""


def remainder(moves: Sequence[Summary]) -> Array:
    """How much further the estimate may have to move, given how far enriching the representation
    has moved it. A move counts as far as it stands out from its noise."""
    shown = (own.value * (1 - 4 * own.variance / (own.value**2 + 1e-300)).clip(0) for own in moves)
    return np.asarray(MISSED_SHARE * sum(shown))


def widened(estimate: Summary, remaining: Array) -> tuple[Array, Array]:
    """A 95% interval for a truth that lies from 0 to `remaining` beyond the estimate's mean.

    It can miss on one side only at either end of that range (Imbens and Manski 2004).
    """
    width = np.abs(remaining) / np.maximum(estimate.se, 1e-300)
    tail = np.full_like(width, 0.025)
    for _ in range(20):
        tail = (tail + 0.05 - ndtr(-critical_value(tail, np.inf) - width)) / 2
    reach = critical_value(tail, estimate.clusters) * estimate.se
    return estimate.value + remaining.clip(None, 0) - reach, estimate.value + remaining.clip(
        0
    ) + reach
