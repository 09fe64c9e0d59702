"""A linear model of the labels on words. Its score sums up all the effects that the labels have."""

from dataclasses import dataclass, field

import numpy as np

from audit.core.arrays import Array
from audit.stats.ridge import sparse_ridge
from audit.text.rows import Rows
from audit.text.tfidf import Tfidf


@dataclass(frozen=True)
class LabelModel:
    tfidf: Tfidf
    weights: Array
    """Folds by words by classes. A reference keeps one set, for rows that it has not seen."""
    column: str | None = field(default=None, repr=False)
    """The one that it reads, if not the whole text."""

    @classmethod
    def of(cls, rows: Rows) -> "LabelModel":
        """The one that all checks of these rows share."""

        def covariance(model: LabelModel) -> float:
            labels = rows.completion.labels
            return float(
                np.sum(rows.weights @ (model.score(rows) * (labels - labels.mean(axis=0))))
            )

        def best() -> LabelModel:
            # A column such as a premise, which recurs with every label, hides the others' signal.
            names = [None, *rows.texts.columns] if rows.texts.columns[1:] else [None]
            fits = [
                cls.fit(rows, Tfidf.fit(rows.texts.of_column(own).tokens), own) for own in names
            ]
            return max(fits, key=covariance) if fits[1:] else fits[0]

        return rows.once("label model", best)

    @classmethod
    def fit(cls, rows: Rows, tfidf: Tfidf, column: str | None = None) -> "LabelModel":
        labels = rows.labels[:, rows.classes.reported]
        weights = rows.weights * (rows.codes >= 0)
        root = np.sqrt(weights, dtype=np.float32)[:, None]
        features = tfidf(rows.texts.of_column(column).tokens).multiply(root).tocsr()
        centred = root * (labels - np.average(labels, axis=0, weights=weights))
        centred = centred.astype(np.float32)
        training = (train[weights[train] > 0] for train in rows.training)
        fits = [sparse_ridge(features[train], centred[train], 2.0) for train in training]
        return cls(tfidf, np.array(fits, dtype=float), column)

    def score(self, rows: Rows) -> Array:
        """Rows by reported classes, each row scored by weights that never saw its label."""

        def scores() -> Array:
            features = self.tfidf(rows.texts.of_column(self.column).tokens)
            values = np.empty((len(rows), self.weights.shape[2]))
            for fold, weights in enumerate(self.weights):
                own = np.flatnonzero(rows.folds % len(self.weights) == fold)
                values[own] = features[own] @ weights
            return values

        # The entry holds the model, so that its id cannot pass to another.
        return rows.once(id(self), lambda: (self, scores()))[1]

    def frozen(self, rows: Rows) -> "LabelModel":
        """One set of weights, scaled so that the labels move one for one with its score."""
        score = self.score(rows) - np.average(self.score(rows), axis=0, weights=rows.weights)
        covariance = np.sum(rows.weights @ (score * rows.outcomes))
        slope = max(covariance, 0) / max(np.sum(rows.weights @ score**2), 1e-12)
        return LabelModel(self.tfidf, (slope * self.weights.mean(axis=0, keepdims=True)).round(5))
