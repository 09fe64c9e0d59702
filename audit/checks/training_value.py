"""Training value: does adding the synthetic rows help a model on real rows that it has not seen?"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field
from scipy import sparse
from scipy.special import expit

from audit.checks.protocol import Check, Context, Contrast, RealRows
from audit.checks.wording import figure_in_points
from audit.core.arrays import Array
from audit.core.options import Options
from audit.core.threads import in_threads
from audit.core.verdict import CheckResult
from audit.data.sources import Totals
from audit.stats.estimate import Estimate, PointEstimate
from audit.stats.ridge import sparse_ridge
from audit.text.overlap import MIN_COSINE
from audit.text.rows import Rows
from audit.text.similarity import nearest, unit_vectors, word_counts

_TESTED, _UNRELATED, _REWRITE = 4000, 0.95, 0.5
Learner = Callable[[Array, Array], Array]
"""From the numbers of the training rows and of the test rows, to the latter's scores."""


class GainPolicy(Options):
    max_loss: float = Field(
        default=0.01, ge=0, le=1, description="The balanced accuracy that adding the set may cost."
    )


class GainOptions(Options):
    estimator: Any = Field(
        default=None, exclude=True, description="Yours, unfitted, for the gain. It takes texts."
    )
    test: Any = Field(
        default=None,
        exclude=True,
        description="Real rows to measure the gain on, which are also protected. By default the "
        "gain is measured on the original, fold by fold.",
    )


@dataclass(frozen=True)
class Gain:
    """In balanced accuracy on held-out real rows."""

    synthetic: PointEstimate
    """From adding the set to the real rows."""
    real: PointEstimate
    """From the second half of the real rows, which doubles them."""
    baseline: float
    rows: int
    """The real rows that it was measured on."""


@dataclass(frozen=True)
class _Tested:
    """For each model, how far each test row's own class leads the others."""

    rows: Rows
    labels: Array
    """All 0 in a row that was not tested."""
    leads: dict[str, Array]

    def balanced(self, values: Array) -> Estimate:
        recall = Estimate.ratio(
            self.rows.sum(self.labels * values[:, None]), self.rows.sum(self.labels)
        )
        return recall[np.flatnonzero(self.labels.any(axis=0))].mean()

    def interval(self, values: Array) -> PointEstimate:
        """A class of a few rows can look unanimous by chance, so each gets one that differs."""
        summary, counts = (
            self.balanced(values).summary,
            np.trim_zeros(np.sort(self.labels.sum(axis=0))),
        )
        unseen = np.sum(1 / (counts + 1) ** 2) / len(counts) ** 2
        return PointEstimate.of(replace(summary, variance=summary.variance + unseen))


def _gains(tested: _Tested, hits: dict[str, Array], real: RealRows) -> Array:
    """Of each row. What curation changed is measured on the rows that it never saw."""
    if "whole" not in hits or real.choice is None:
        return np.asarray(hits["both"] - hits["real"])
    is_unseen, labels = real.choice.is_unseen, tested.labels
    stands_for = is_unseen * (labels @ (labels.sum(axis=0) / (is_unseen @ labels).clip(1)))
    return np.asarray(hits["whole"] - hits["real"] + stands_for * (hits["both"] - hits["whole"]))


class TrainingValue(Check):
    name = "training_value"

    def judge(self, sums: Totals, sample: Rows, context: Context) -> CheckResult:
        tested = _cross_fitted(sample, context)
        hits = {name: (own > 0).astype(float) for name, own in tested.leads.items()}
        real, alone = (tested.balanced(hits[name]).value.item() for name in ("real", "made"))
        gain = Gain(
            synthetic=tested.interval(_gains(tested, hits, context.real)),
            real=tested.interval(hits["real"] - hits["half"]),
            baseline=real,
            rows=int(tested.labels.sum()),
        )
        summary = (
            f"Adding the set changes balanced accuracy by {figure_in_points(gain.synthetic)} "
            f"points, from {real:.1%} on {gain.rows:,} real rows. Doubling the real rows changed "
            f"it by {figure_in_points(gain.real)}."
        )
        # Near misses count in part, which is far steadier on a few hundred rows.
        soft = {
            name: expit(4 * own / max(np.abs(own).mean(), 1e-12))
            for name, own in tested.leads.items()
        }
        loss = context.bound(
            tested.balanced(-_gains(tested, soft, context.real)), context.options.max_loss
        )
        findings = []
        if loss.value > loss.tolerance:
            sentence = (
                f"The set {'costs' if loss.low > loss.tolerance else 'may cost'} accuracy. "
                f"{summary}"
            )
            advice = (
                "Make the prompt keep each source's subject, wording and class, or add fewer rows."
            )
            findings.append(self.finding(loss.verdict, "training value", sentence, advice))
        about, (low, high) = (
            "Balanced accuracy on real rows of a model trained on it",
            gain.synthetic.ci,
        )
        metrics = {
            "gain": gain.synthetic.estimate,
            "gain_low": low,
            "gain_high": high,
            "gain_from_real": gain.real.estimate,
        }
        details = {"gauges": [Contrast(self.name, about, alone, real)], "gain": gain}
        return self.result(findings, summary, metrics=metrics, details=details)


def _cross_fitted(sample: Rows, context: Context) -> _Tested:
    """No model sees the rows that it is tested on, or their rewrites."""
    choice, given = context.real.choice, context.real.test
    real = choice.real if choice else context.real.rows
    test = given or real
    parts = {"test": test, "real": real, "made": sample}
    if choice and not given:
        parts["whole"] = choice.whole
    tested = np.where(np.arange(len(test)) < _TESTED, 0 if given else test.folds, -1)
    # A row that may not train while a fold is tested carries that fold's number.
    folds = np.concatenate(
        [
            np.append(tested, -1)[_sources(own, test, name in ("made", "whole"))]
            for name, own in parts.items()
        ]
    )
    part = np.repeat(list(parts), list(map(len, parts.values())))
    is_own = np.concatenate([own.positions >= 0 for own in parts.values()])
    is_half = np.concatenate([own.clusters.codes % 2 == 0 for own in parts.values()])
    training = {
        "real": part == "real",
        "half": (part == "real") & is_half,
        "made": part == "made",
        "both": np.isin(part, ("real", "made")) & is_own,
    }
    if "whole" in parts:
        training["whole"] = np.isin(part, ("real", "whole")) & is_own
    learn = _learner(list(parts.values()), context.options.estimator)
    leads = {name: np.zeros(len(test)) for name in training}

    def fit(fold: int) -> None:
        rows = np.flatnonzero(tested == fold)
        labels = test.labels[rows]
        for name, usable in training.items():
            if len(train := np.flatnonzero(usable & (folds != fold))):
                scores = learn(train, rows)
                rivals = np.where(labels, -np.inf, scores).max(axis=1)
                leads[name][rows] = np.sum(scores * labels, axis=1) - rivals

    list((map if context.options.estimator else in_threads)(fit, np.unique(tested[tested >= 0])))
    return _Tested(test, test.labels * (tested >= 0)[:, None], leads)


def _sources(rows: Rows, test: Rows, may_be_rewrites: bool) -> Array:
    """The test row that each row is, or is a rewrite of, or -1. It need not name its source."""
    first = pd.Series(np.arange(len(test)), test.keys).groupby(level=0).first()
    named = first.reindex(rows.keys, fill_value=-1).to_numpy()
    if not may_be_rewrites:
        return np.asarray(named)
    theirs, ours = unit_vectors(test.texts.tokens, rows.texts.tokens)
    theirs = theirs[:_TESTED]
    # Where real texts are alike too, as commands are, only more likeness than theirs counts.
    usual = np.quantile(nearest(theirs, theirs, own=True)[1], _UNRELATED)
    twin, cosine = nearest(ours, theirs)
    return np.where((named < 0) & (cosine >= np.clip(usual, _REWRITE, MIN_COSINE)), twin, named)


def _learner(parts: list[Rows], estimator: Any) -> Learner:
    codes, size = np.concatenate([own.codes for own in parts]), len(parts[0].classes)
    if estimator is not None:
        texts = np.array([text for own in parts for text in own.texts.written], dtype=object)

        def theirs(train: Array, test: Array) -> Array:
            from sklearn.base import clone

            fitted = clone(estimator).fit(texts[train].tolist(), codes[train])
            return np.asarray(np.eye(size)[fitted.predict(texts[test].tolist())])

        return theirs
    counts = sparse.vstack(word_counts(*(own.texts.tokens for own in parts)), format="csr")

    def ridge(train: Array, test: Array) -> Array:
        """On TF-IDF, with the classes weighted alike."""
        from sklearn.feature_extraction.text import TfidfTransformer

        seen = counts[:, np.flatnonzero(counts[train].getnnz(axis=0))]
        weighting, labels = (
            TfidfTransformer(sublinear_tf=True),
            np.eye(size, dtype="f4")[codes[train]],
        )
        features, rows = weighting.fit_transform(seen[train]), labels.sum(axis=0)
        root = np.sqrt(labels @ (len(train) / size / rows.clip(1)))[:, None].astype("f4")
        weights = sparse_ridge(features.multiply(root).tocsr(), root * (labels - 1 / size), 2.0)
        return np.asarray(weighting.transform(seen[test]) @ weights - (rows == 0))

    return ridge
