"""Are the instruments relevant, jointly strong, and in agreement with one another?"""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from audit.core.arrays import Array
from audit.stats.iv import IVSystem


@dataclass(frozen=True)
class ChiSquare:
    statistic: float
    df: int

    @property
    def p_value(self) -> float:
        return float(chdtrc(self.df, self.statistic)) if self.df > 0 else 1.0

    @property
    def f(self) -> float:
        return self.statistic / max(self.df, 1)


def quadratic_form(vector: Array, covariance: Array) -> float:
    return float(vector @ np.linalg.pinv(covariance, rcond=1e-10, hermitian=True) @ vector)


def relevance(system: IVSystem, variable: Array) -> ChiSquare:
    """Robust Wald test that the instruments do not move `variable`."""
    covariance = system.moment_covariance(variable - system.project(variable))
    return ChiSquare(quadratic_form(system.moments(variable), covariance), system.count)


def joint_strength(system: IVSystem) -> ChiSquare:
    """Rank test: relevance for the mix of regressors that the instruments move least.

    Cragg and Donald's (1993) direction with a robust variance, on L - k + 1 degrees of freedom.
    """
    weakest = system.weakest_direction(system.regressors)[1]
    df = system.count - system.regressors.shape[1] + 1
    return ChiSquare(relevance(system, weakest).statistic, df)


def overidentification(system: IVSystem, outcome: Array) -> ChiSquare:
    """Hansen's (1982) J at the two-step GMM estimate."""
    covariance = system.moment_covariance(system.fit(outcome)[1])
    weight = np.linalg.pinv(covariance, rcond=1e-10, hermitian=True)
    x, y = system.moments(system.regressors), system.moments(outcome)
    moments = y - x @ np.linalg.lstsq(x.T @ weight @ x, x.T @ weight @ y, rcond=None)[0]
    return ChiSquare(float(moments @ weight @ moments), system.count - x.shape[1])
