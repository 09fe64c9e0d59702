"""A batch of rows, ready for every measurement."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from audit.core.arrays import Array
from audit.core.memo import Memo
from audit.data.classes import Classes
from audit.data.corpus import Corpus
from audit.data.dataset import Dataset
from audit.stats.completion import Completion, complete
from audit.stats.estimate import Clusters
from audit.text.attributes import Texts
from audit.text.tokens import tokenise

# The reasons why a row is served none of the data's classes.
ABSTAINED = -1
"""The model refused, or gave no output."""
UNPARSED = -2
"""The output could not be parsed."""
OTHER_CLASS = -3
"""The model predicted a class that no row of the data has."""
FOLDS = 5
BUCKETS = 2048
"""Clusters are pooled into this many by their hash, so sums from any batches can be added up.

Pooled clusters are still independent; the cost is about 1.6% of noise in a standard error.
"""


def pooled_clusters(corpus: Corpus) -> Clusters:
    return Clusters((corpus.clusters % np.uint64(BUCKETS)).astype(int), BUCKETS, corpus.weights)


@dataclass(frozen=True)
class Predictions:
    """One model's answers, rows by classes."""

    raw: Array
    """Its own probabilities; zeros and ones if it gives only labels."""
    scores: Array
    """The same, calibrated to the labels."""
    decisions: Array
    """For each row the served class, or else `ABSTAINED`, `UNPARSED` or `OTHER_CLASS`."""

    @cached_property
    def served(self) -> Array:
        """The class that users get for each row, or `ABSTAINED` if it is none of the data's."""
        return np.maximum(self.decisions, ABSTAINED)

    @property
    def has_class(self) -> Array:
        """A mask of the rows for which the model predicted one of its classes."""
        return np.asarray((self.decisions >= 0) | (self.decisions == OTHER_CLASS))

    def take(self, rows: Array) -> "Predictions":
        """Return the predictions for the rows at the given indices."""
        return Predictions(self.raw[rows], self.scores[rows], self.decisions[rows])


@dataclass(frozen=True)
class Rows:
    texts: Texts
    classes: Classes
    codes: Array
    """Each row's class, or -1 where it has no label."""
    predictions: Sequence[Predictions]
    clusters: Clusters
    folds: Array
    days: Array | None
    weights: Array
    """The copies of a text share a weight of one."""
    positions: Array
    """Where each row stood in the data given."""
    keys: Array
    """A hash that rows of one cluster share, in any data."""
    marks: Array | None = None
    """Rows by labels, where a row may have several."""
    is_chosen: Array | bool = False
    """Which were labelled on request, and not at random."""
    once: Memo = field(default_factory=Memo)
    """For what depends on the labels. The texts have their own."""

    @classmethod
    def of(
        cls,
        data: Dataset,
        seed: int,
        predictions: Sequence[Predictions] = (),
        columns: Sequence[str] = (),
    ) -> "Rows":
        corpus, clusters = data.corpus, pooled_clusters(data.corpus)
        return cls(
            texts=Texts(corpus.frame, corpus.texts, tokenise(corpus.texts), columns=columns),
            classes=data.classes,
            codes=np.full(len(corpus.texts), -1) if data.codes is None else data.codes,
            predictions=predictions,
            clusters=clusters,
            folds=clusters.folds(FOLDS, np.random.default_rng(seed)),
            days=data.days,
            weights=corpus.weights,
            positions=corpus.positions,
            keys=corpus.clusters,
            marks=data.marks,
        )

    def of_model(self, number: int) -> "Rows":
        return replace(self, predictions=self.predictions[number : number + 1])

    def of_label(self, label: int, predictions: Sequence[Predictions]) -> "Rows":
        """As a task of two classes: whether a row has this one of several labels."""
        assert self.marks is not None
        name, codes = self.classes.names[label], self.marks[:, label].astype(int)
        classes = Classes((f"not {name}", name))
        return replace(self, classes=classes, codes=codes, predictions=predictions, once=Memo())

    def subset(self, name: str, mask: Array) -> "Rows":
        """Those of one `name` share what is computed on them."""
        if mask.all():
            return self
        rows = np.flatnonzero(mask)
        return Rows(
            self.texts.once(("subset", name), lambda: self.texts.subset(mask)),
            self.classes,
            self.codes[rows],
            [predictions.take(rows) for predictions in self.predictions],
            self.clusters.of_rows(rows),
            self.folds[rows],
            None if self.days is None else self.days[rows],
            self.weights[rows],
            self.positions[rows],
            self.keys[rows],
            None if self.marks is None else self.marks[rows],
            once=self.once(("subset", name), Memo),
        )

    def head(self, size: int) -> "Rows":
        """The first rows, which are a random sample."""
        return self.subset(f"first {size}", np.arange(len(self)) < size)

    @cached_property
    def at_random(self) -> Array:
        """A mask of the rows that stand for all: those whose labels nobody chose to get."""
        if self.marks is not None or not self.has_labels:
            return np.ones(len(self), dtype=bool)
        return np.asarray((self.codes >= 0) & ~np.asarray(self.is_chosen))

    @property
    def labelled(self) -> "Rows":
        """The random sample of the rows that has labels; all of them if none has."""
        return self.subset("labelled", self.at_random)

    @property
    def unlabelled(self) -> Array:
        """One row of each text that has no label."""
        return self.distinct[self.codes[self.distinct] < 0]

    @property
    def labelled_share(self) -> float:
        return float(np.average(self.at_random, weights=self.weights))

    @cached_property
    def completion(self) -> Completion:
        """Every row's label for the reported classes, or what stands in for it."""
        labels, *scores = (
            block[:, self.classes.reported]
            for block in (self.labels, *(own.scores for own in self.predictions))
        )
        return complete(labels, scores, self.at_random, self.weights)

    @cached_property
    def labels(self) -> Array:
        """Rows by classes: 1 for the row's label. All 0 where it has none."""
        return (self.codes[:, None] == np.arange(len(self.classes))).astype(float)

    @property
    def has_labels(self) -> bool:
        return self.marks is not None or self.codes.max() >= 0

    @property
    def scores(self) -> Array:
        """Rows by classes: the audited model's calibrated probabilities."""
        return self.predictions[0].scores

    @property
    def served(self) -> Array:
        return self.predictions[0].served

    @property
    def audited(self) -> Array:
        """The model's scores, or for a synthetic set its labels."""
        return self.scores if self.predictions else self.labels

    @cached_property
    def distinct(self) -> Array:
        """One row of each different text. They come in the order of their hashes, so at random."""
        return np.flatnonzero(~pd.Series(self.texts.written, dtype=object).duplicated())

    @cached_property
    def outcomes(self) -> Array:
        """The labels, if any, then each model's scores, with a column for each reported class."""
        blocks = [self.completion.labels] if self.codes.max() >= 0 else []
        return np.hstack(
            blocks + [own.scores[:, self.classes.reported] for own in self.predictions]
        )

    def sum(self, values: Array) -> Array:
        """Weighted totals by cluster, from which `Estimate.ratio` gets a mean and its error."""
        return self.clusters.sum(values.reshape(len(self), -1))

    def __len__(self) -> int:
        return len(self.weights)

    def weighted(self, weights: Array) -> "Rows":
        return replace(self, weights=weights, clusters=replace(self.clusters, weights=weights))

    def unweighted(self) -> "Rows":
        return replace(self.weighted(np.ones(len(self))), once=Memo())

    @property
    def training(self) -> list[Array]:
        """For each fold, the rows outside it."""
        return [np.flatnonzero(self.folds != fold) for fold in range(FOLDS)]

    def lift(self, flags: sparse.spmatrix, values: Array) -> tuple[Array, Array]:
        """For each flag: how many different texts have it, and how much higher `values` are."""
        count = flags.T @ self.weights
        centred = values - np.average(values, axis=0, weights=self.weights)
        spread = np.maximum(count * (1 - count / self.weights.sum()), 1e-6)
        return count, flags.T @ (self.weights[:, None] * centred) / spread[:, None]
