"""The paper's regressions, on statsmodels."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr

from audit.core.arrays import Array

NOT_IDENTIFIED = (
    "Each fitted topic share is a straight line in the date, so the second stage has rank 2 however"
    " many topics there are. Its coefficients are one arbitrary solution of many: they restate the"
    " class's base rate and time trend, and are not effects of topics."
)


@dataclass(frozen=True)
class Line:
    """A regression on one variable."""

    intercept: float
    slope: float
    r_squared: float
    f: float
    p_value: float
    durbin_watson: float


@dataclass(frozen=True)
class Coefficients:
    """The intercept comes first."""

    values: Array
    se: Array
    p_values: Array
    rank: int = 2

    def aligns_with(self, original: "Coefficients", alpha: float = 0.05) -> bool:
        """The paper's rule: every topic has the same sign and the same significance."""
        same_sign = np.sign(self.values) == np.sign(original.values)
        same_significance = (self.p_values < alpha) == (original.p_values < alpha)
        return bool(np.all((same_sign & same_significance)[1:]))


def _with_constant(*columns: Array) -> Array:
    return np.column_stack([np.ones(len(columns[0])), *columns])


def line(y: Array, x: Array) -> Line:
    from statsmodels.regression.linear_model import OLS
    from statsmodels.stats.stattools import durbin_watson

    with np.errstate(all="ignore"):
        fit = OLS(y, _with_constant(x - x.mean())).fit()
        intercept, slope = fit.params
        figures = (fit.rsquared, fit.fvalue, fit.f_pvalue, durbin_watson(fit.resid))
    return Line(float(intercept - slope * x.mean()), float(slope), *map(float, figures))


def logit(y: Array, x: Array) -> Coefficients:
    from statsmodels.genmod.api import GLM, families

    # statsmodels gives HC0 when asked for HC3 outside OLS, so the leverage correction is made here.
    design = _with_constant(x - x.mean())
    with warnings.catch_warnings(action="ignore"):
        fit = GLM(y, design, families.Binomial()).fit()
    scores = design * (fit.resid_response / (1 - fit.get_hat_matrix_diag()))[:, None]
    influence = scores @ fit.cov_params() @ np.array([[1, 0], [-x.mean(), 1]])
    values = np.array([fit.params[0] - fit.params[1] * x.mean(), fit.params[1]])
    return _coefficients(values, influence.T @ influence, np.inf, 2)


def second_stage(y: Array, fitted: Array, robust: bool) -> Coefficients:
    """The minimum-norm solution, by OLS or by Huber's RLM.

    The rank is cut off explicitly: left to rounding error, coefficients can pass 1e10.
    """
    from statsmodels.regression.linear_model import OLS
    from statsmodels.robust.robust_linear_model import RLM

    left, sizes, right = np.linalg.svd(_with_constant(fitted), full_matrices=False)
    kept = sizes > 1e-8 * sizes[0]
    with warnings.catch_warnings(action="ignore"):
        fit = (RLM if robust else OLS)(y, left[:, kept]).fit()
    back = right[kept].T / sizes[kept]
    df = np.inf if robust else fit.df_resid
    return _coefficients(back @ fit.params, back @ fit.cov_params() @ back.T, df, int(kept.sum()))


def _coefficients(values: Array, covariance: Array, df: float, rank: int) -> Coefficients:
    se = np.sqrt(np.diag(covariance).clip(1e-300))
    return Coefficients(values, se, 2 * stdtr(df, -np.abs(values / se)), rank)
