"""The one cross-fitter: nuisance models by fold, clipped weights, and doubly robust scores."""

from dataclasses import dataclass, replace

import numpy as np

from audit.core.arrays import Array
from audit.stats.doubly_robust import Nuisance, Target, representer, score_sums
from audit.stats.estimate import Clusters, Sums
from audit.stats.nuisance import Controls, FoldModels, Learner
from audit.stats.second_order import Missed, affordable
from audit.text.attributes import Attribute, Topic

_GATE_MARGIN = 0.04
"""A gate must not turn on a few heavy weights, so it clips harder than a single study."""
_TOPIC_MARGIN = 0.15
"""A topic can be nearly a language of its own."""


_MANY_ROWS = 6000


def gate_folds(clusters: Clusters, folds: Array, sample_rows: int) -> Array:
    """Halves of a large sample train the nuisance models well, at two fifths of the cost."""
    return clusters.codes % 2 if sample_rows > _MANY_ROWS else folds


def study_margin(weights: Array) -> float:
    """No text may stand in for more than about the square root of their number, or for 100."""
    return float(max(weights.sum() ** -0.5, 0.01))


def gate_margin(attribute: Attribute, weights: Array) -> float:
    least = _TOPIC_MARGIN if isinstance(attribute, Topic) else _GATE_MARGIN
    return max(least, study_margin(weights))


@dataclass(frozen=True)
class Units:
    """What is known of each row besides the rest of its text."""

    treatment: Array
    outcomes: Array
    weights: Array
    clusters: Clusters
    folds: Array
    observed: Array
    """0 on the rows of a separate target corpus."""


@dataclass(frozen=True)
class Scores:
    sums: Sums
    fitted: Array
    representer: Array


@dataclass(frozen=True)
class CrossFitter:
    models: FoldModels
    source: FoldModels | None
    """With a separate target corpus, the chance that a text is from it."""
    target: str
    share: float
    margin: Array | float
    missed: Missed | None = None

    @classmethod
    def fit(
        cls,
        controls: Controls,
        units: Units,
        learner: Learner,
        target: str,
        margin: Array | float,
        lead: int = 1,
        corrects: bool = True,
    ) -> tuple["CrossFitter", Scores]:
        """With its scores on these rows. It `corrects` for interactions and faint words."""
        seen, treatment = units.observed == 1, units.treatment

        def by_fold(event: Array, outcomes: Array, usable: Array | bool) -> FoldModels:
            folds = np.unique(units.folds)
            training = {fold: np.flatnonzero((units.folds != fold) & usable) for fold in folds}
            return FoldModels.fit(
                controls, event, outcomes, units.weights, training, learner, lead, corrects
            )

        models = by_fold(treatment, units.outcomes, seen)
        source = None if seen.all() else by_fold(1 - units.observed, units.outcomes[:, :0], True)
        fitter = cls(models, source, target, float(treatment[seen].mean()), margin)
        predicted = fitter._predict(controls, units)
        has_words = corrects and controls.words is not None
        missed, values = (
            _missed(controls, units, *predicted[:2], lead) if has_words else (None, 0.0)
        )
        return replace(fitter, missed=missed), _scores(units, *predicted, values)

    def scores(self, controls: Controls, units: Units) -> Scores:
        missed = self.missed(controls.words, controls.base, units.folds) if self.missed else 0.0
        return _scores(units, *self._predict(controls, units), missed)

    def _predict(self, controls: Controls, units: Units) -> tuple[Nuisance, Target, Array]:
        """With a mask of the rows whose weights were clipped."""
        nuisance = self.models.predict(controls, units.folds)
        nuisance, clipped = self._clip(nuisance, self.target, self.share)
        if self.source:
            chance = self.source.predict(controls, units.folds)
            chance, foreign = self._clip(chance, "iatt", 1 - units.observed.mean())
            return nuisance, Target.corpus(units.observed, chance.propensity), clipped | foreign
        if self.target == "iatt":
            return nuisance, Target.treated(units.treatment, nuisance.propensity), clipped
        return nuisance, Target.everyone(len(clipped)), clipped

    def _clip(self, nuisance: Nuisance, target: str, share: float) -> tuple[Nuisance, Array]:
        """Bound the weights, and say which rows that touched. IATT needs no lower bound."""
        raw, margin = nuisance.propensity, np.minimum(2 * self.margin, 1)
        low = 1e-6 if target == "iatt" else margin * min(share, 0.5)
        high = 1 - margin * min(1 - share, 0.5)
        clipped = (raw > high) | ((raw < low) & (target != "iatt"))
        return replace(nuisance, propensity=raw.clip(low, high)), clipped


def _scores(
    units: Units, nuisance: Nuisance, target: Target, clipped: Array, missed: Array | float
) -> Scores:
    treatment, observed, clusters = units.treatment, units.observed, units.clusters
    sums = score_sums(treatment, units.outcomes, nuisance, target, clusters, missed)
    sums["clipped"] = clusters.sum(clipped * target.weight)
    squared_error = observed * (treatment - nuisance.propensity) ** 2
    sums["brier"] = clusters.sum(squared_error).sum(keepdims=True)
    scale = observed.sum() / max(target.weight.sum(), 1e-12)
    alpha = scale * representer(treatment, nuisance.propensity, target)
    return Scores(sums, nuisance.fitted(treatment), alpha)


def _missed(
    controls: Controls, units: Units, nuisance: Nuisance, target: Target, lead: int
) -> tuple[Missed | None, Array | float]:
    """With its values on these rows. Scaled down where the first `lead` would be too noisy."""
    treatment, weights, total = units.treatment, units.weights * units.observed, units.clusters.sum
    residual = units.outcomes - nuisance.fitted(treatment)
    if not (found := controls.similarity.missed(residual, weights, units.folds)):
        return None, 0.0
    (missed, values), alpha = found, representer(treatment, nuisance.propensity, target)[:, None]
    bias = total(alpha * values[:, :lead]) / max(total(target.weight).sum(), 1e-12)
    arms = np.column_stack([treatment, 1 - treatment]) * np.abs(alpha)
    rows = total(arms).sum(axis=0) ** 2 / total(arms**2).sum(axis=0).clip(1e-30)
    sigma2 = float(np.average(residual[:, :lead] ** 2, 0, weights).sum())
    share = affordable(bias, sigma2, rows.min())
    return missed.scaled(share), share * values
