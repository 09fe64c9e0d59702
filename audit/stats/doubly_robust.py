"""The doubly robust estimate of an effect, given cross-fitted nuisance predictions.

With target weight w, its conditional mean w̄ and representer α = w̄ (a/m - (1-a)/(1-m)),
τ = mean[w (g1 - g0) + α (y - g_a)]. See Lin, Morency and Ben-Michael (2025), "Isolated Causal
Effects of Natural Language", arXiv:2410.14812.
"""

from dataclasses import dataclass

import numpy as np

from audit.core.arrays import Array
from audit.stats.estimate import Clusters, Estimate, Sums


@dataclass(frozen=True)
class Nuisance:
    propensity: Array
    """m, by row."""
    untreated: Array
    """g0, rows by outcomes."""
    treated: Array
    """g1, rows by outcomes."""

    def fitted(self, treatment: Array) -> Array:
        return np.where(treatment[:, None] == 1, self.treated, self.untreated)


@dataclass(frozen=True)
class Target:
    """Whose non-focal language the effect is averaged over. Weights need not average to one."""

    weight: Array
    mean_weight: Array
    observed: Array
    """1 on rows that have a treatment and an outcome; a separate target corpus has neither."""

    @classmethod
    def everyone(cls, rows: int) -> "Target":
        return cls(np.ones(rows), np.ones(rows), np.ones(rows))

    @classmethod
    def treated(cls, treatment: Array, propensity: Array) -> "Target":
        return cls(treatment, propensity, np.ones(len(treatment)))

    @classmethod
    def corpus(cls, observed: Array, chance_of_target: Array) -> "Target":
        return cls(1 - observed, chance_of_target / (1 - chance_of_target), observed)


def representer(treatment: Array, propensity: Array, target: Target) -> Array:
    contrast = treatment / propensity - (1 - treatment) / (1 - propensity)
    return np.asarray(target.observed * target.mean_weight * contrast)


def score_sums(
    treatment: Array,
    outcomes: Array,
    nuisance: Nuisance,
    target: Target,
    clusters: Clusters,
    missed: Array | float = 0.0,
) -> Sums:
    """`missed` is the second-order estimate of what the outcome model lacks."""
    m, observed = nuisance.propensity, target.observed
    alpha = representer(treatment, m, target)
    residual = observed[:, None] * (outcomes - nuisance.fitted(treatment))
    plug_in = target.weight[:, None] * (nuisance.treated - nuisance.untreated)
    arms = np.column_stack([1 - treatment, treatment]) * observed[:, None]
    scores = {
        "score": plug_in + alpha[:, None] * (residual - missed),
        "second_order": np.broadcast_to(-alpha[:, None] * missed, residual.shape),
        "weight": target.weight[:, None],
        "squared_error": residual**2,
        "alpha2": alpha[:, None] ** 2,
        "m_alpha": (target.weight * target.mean_weight / (m * (1 - m)))[:, None],
        "rows": np.ones((len(m), 1)),
        "arm_rows": arms,
        "arm_weight": arms * np.abs(alpha)[:, None],
        "arm_weight2": arms * alpha[:, None] ** 2,
        "untreated_total": arms[:, :1] * outcomes,
        "treated_total": arms[:, 1:] * outcomes,
    }
    return {name: clusters.sum(values) for name, values in scores.items()}


@dataclass(frozen=True)
class DoublyRobust:
    effect: Estimate
    naive: Estimate
    """The plain difference in means, which the paper calls the natural effect."""
    sigma2: Estimate
    """Fidelity: the outcome model's mean squared error, for each outcome."""
    nu2: Estimate
    """Overlap: the representer's second moment, debiased where that gives a possible value."""
    second_order: Estimate
    """The part of `effect` that is the correction for faint words."""
    effective_rows: Array
    """Kish's effective size of each arm under the weights."""

    @classmethod
    def of(cls, sums: Sums) -> "DoublyRobust":
        arms = sums["arm_rows"]
        observed = arms.sum(axis=1, keepdims=True)
        scale = observed.sum() * sums["rows"].sum() / sums["weight"].sum() ** 2
        debiased = 2 * sums["m_alpha"] - sums["alpha2"]
        # No overlap is better than a randomised trial's, but one heavy weight can make it seem so.
        least = np.sum(observed.sum() / np.maximum(arms.sum(axis=0), 1e-30))
        is_possible = scale * debiased.sum() >= least * sums["rows"].sum()
        second_moment = debiased if is_possible else sums["alpha2"]
        squares = np.maximum(sums["arm_weight2"].sum(axis=0), 1e-30)
        return cls(
            effect=Estimate.ratio(sums["score"], sums["weight"]),
            naive=Estimate.ratio(sums["treated_total"], arms[:, 1:])
            - Estimate.ratio(sums["untreated_total"], arms[:, :1]),
            sigma2=Estimate.ratio(sums["squared_error"], observed),
            nu2=Estimate.ratio(scale * second_moment, sums["rows"]),
            second_order=Estimate.ratio(sums["second_order"], sums["weight"]),
            effective_rows=sums["arm_weight"].sum(axis=0) ** 2 / squares,
        )
