"""Nuisance models from scikit-learn estimators."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from audit.core.arrays import Array
from audit.core.errors import InputError, require_known
from audit.stats.nuisance import Arms, Chance, Design, Learner, Linear


@dataclass(frozen=True)
class Estimators:
    """Either may be None, which leaves that model linear."""

    propensity: Any
    outcome: Any

    def chance(self, design: Design, event: Array) -> Chance:
        if self.propensity is None:
            return Linear().chance(design, event)
        return _conditional_mean(self.propensity, design, event, slice(None))

    def arms(self, design: Design, treatment: Array, y: Array, lead: int) -> Arms:
        if self.outcome is None:
            return Linear().arms(design, treatment, y, lead)

        def fit(arm: int) -> Chance:
            fits = [_conditional_mean(self.outcome, design, own, treatment == arm) for own in y.T]
            return lambda new: np.column_stack([mean(new) for mean in fits])

        untreated, treated = fit(0), fit(1)
        return lambda new: (untreated(new), treated(new))


def _conditional_mean(estimator: Any, design: Design, y: Array, rows: Array | slice) -> Chance:
    from sklearn.base import clone, is_classifier
    from sklearn.utils.validation import has_fit_parameter

    x, y = design.x[rows], y[rows]
    if len(np.unique(y)) < 2:
        return lambda new: np.full(len(new), y.sum() / max(len(y), 1))
    gives_chances = hasattr(estimator, "predict_proba") and np.isin(y, (0, 1)).all()
    if is_classifier(estimator) and not gives_chances:
        raise InputError(
            "A classifier can serve as a nuisance model only if it has predict_proba and the "
            'outcome is 0 or 1. Give learner={"propensity": classifier, "outcome": regressor}.'
        )
    weighted = has_fit_parameter(estimator, "sample_weight") and design.weights.min() < 1
    keywords = {"sample_weight": design.weights[rows]} if weighted else {}
    fitted = clone(estimator).fit(x[:, 1:], y, **keywords)
    if is_classifier(fitted):
        return lambda new: np.asarray(fitted.predict_proba(new[:, 1:])[:, 1])
    return lambda new: np.asarray(fitted.predict(new[:, 1:]))


def make_learner(spec: Any, seed: int) -> Learner:
    if isinstance(spec, Mapping):
        require_known("learner key", spec, ("propensity", "outcome"))
        return Estimators(spec.get("propensity"), spec.get("outcome"))
    if hasattr(spec, "fit"):
        return Estimators(spec, spec)
    require_known("learner", [spec], ("linear", "boosting"))
    if spec == "linear":
        return Linear()
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    # Shallow and slow: an overconfident propensity makes extreme weights.
    shape = {"max_depth": 3, "learning_rate": 0.06, "l2_regularization": 5.0, "max_bins": 63}
    return Estimators(
        HistGradientBoostingClassifier(**shape, random_state=seed),
        HistGradientBoostingRegressor(**shape, random_state=seed),
    )
