"""Anderson and Rubin's (1949) test and confidence sets, valid at any instrument strength."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri

from audit.core.arrays import Array
from audit.stats.iv import IVSystem
from audit.stats.iv_diagnostics import ChiSquare, quadratic_form


@dataclass(frozen=True)
class ConfidenceSet:
    """A union of intervals, which may be empty or unbounded."""

    intervals: list[tuple[float, float]]

    def __contains__(self, value: float) -> bool:
        return any(low <= value <= high for low, high in self.intervals)

    @property
    def is_bounded(self) -> bool:
        return all(math.isfinite(high - low) for low, high in self.intervals)


WHOLE_LINE = ConfidenceSet([(-math.inf, math.inf)])


def anderson_rubin(system: IVSystem, residual: Array) -> ChiSquare:
    """Test that `residual`, y - Xb under the null, is unrelated to the instruments.

    The statistic is m' V^-1 m for m = Z'e, with V estimated under the null. The robust V is too
    small when few residuals are non-zero, as for a rare class, and the classical V is too small
    under clustering, so the smaller statistic of the two counts.
    """
    moments, total = system.moments(residual), float(system.inner(residual, residual))
    unexplained = total - moments @ moments
    if total < 1e-12 * system.rows:
        return ChiSquare(0.0, system.count)
    classical = system.residual_df * (moments @ moments) / max(unexplained, 1e-18)
    robust = quadratic_form(moments, system.moment_covariance(residual))
    return ChiSquare(float(min(classical, robust)), system.count)


def design_effect(system: IVSystem, residual: Array) -> float:
    """By how much clustering and uneven noise inflate the moments' variance; at least 1."""
    classical = system.count * system.inner(residual, residual) / system.rows
    robust = np.trace(system.moment_covariance(residual))
    return float(max(1.0, robust / classical)) if classical > 0 else 1.0


def subvector_set(
    system: IVSystem, outcome: Array, mix: Array, inflation: float = 1.0, alpha: float = 0.05
) -> ConfidenceSet:
    """The values of mix'b that the subvector test accepts, with the rest of b left free.

    The test is that of Guggenberger, Kleibergen, Mavroeidis and Chen (2012), on L - k + 1 degrees
    of freedom, with its critical value multiplied by `inflation`. It accepts where
    (1, -b)' [Y'PY - c Y'MY] (1, -b) <= 0 for Y = (y, X); minimising over the free coefficients
    leaves a quadratic in one unknown.
    """
    k = len(mix)
    joined = np.column_stack([outcome, system.regressors])
    explained = system.moments(joined)
    inside = explained.T @ explained
    critical = inflation * chdtri(system.count - k + 1, alpha) / system.residual_df
    change = np.eye(k + 1)
    change[1:, 1:] = np.column_stack([mix / (mix @ mix), np.linalg.svd(mix[None])[2][1:].T])
    form = change.T @ (inside - critical * (system.inner(joined, joined) - inside)) @ change
    free = form[2:, 2:]
    if free.size and np.linalg.eigvalsh(free)[0] <= 0:
        return WHOLE_LINE
    profiled = form[:2, :2] - form[:2, 2:] @ np.linalg.solve(free, form[2:, :2])
    (constant, half), (_, square) = profiled
    discriminant = half**2 - square * constant
    if discriminant < 0 or square == 0:
        return ConfidenceSet([]) if square > 0 else WHOLE_LINE
    low, high = sorted(float((half + sign * math.sqrt(discriminant)) / square) for sign in (-1, 1))
    return ConfidenceSet([(low, high)] if square > 0 else [(-math.inf, low), (high, math.inf)])
