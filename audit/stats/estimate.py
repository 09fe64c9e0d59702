"""Estimates that keep their influence values, so that any two on the same rows can be paired."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import ndtri, stdtrit

from audit.core.arrays import Array

Sums = dict[str, Array]
"""Totals by cluster. Those of two batches merge by addition, so large data can stream."""


def z_value(tail: float) -> float:
    """The normal quantile that leaves `tail` above it."""
    return float(-ndtri(tail))


def critical_value(tail: Array | float, clusters: Array | float) -> Array:
    """How many standard errors a bound needs when they come from only so many clusters.

    This is Student's t on G - 1 degrees of freedom, times the factor that unbiases the variance.
    """
    freedom = np.maximum(np.asarray(clusters) - 1, 1)
    return np.asarray(-stdtrit(freedom, tail) * np.sqrt(1 + 1 / freedom))


def effective_clusters(weights: Array) -> Array:
    """How many equal clusters these weights, clusters by k, amount to (Kish)."""
    return np.abs(weights).sum(axis=0) ** 2 / np.maximum(np.sum(weights**2, axis=0), 1e-300)


@dataclass(frozen=True)
class Clusters:
    """Rows that may depend on one another share a code below `count`."""

    codes: Array
    count: int
    weights: Array | None = None
    """What each row counts for in a sum."""

    @classmethod
    def of(cls, keys: Array) -> "Clusters":
        distinct, codes = np.unique(keys, return_inverse=True)
        return cls(codes, len(distinct))

    @cached_property
    def members(self) -> sparse.csr_matrix:
        """Clusters by rows."""
        rows = np.arange(len(self.codes))
        weights = np.ones(len(rows)) if self.weights is None else self.weights
        return sparse.csr_matrix((weights, (self.codes, rows)), (self.count, len(rows)))

    def of_rows(self, rows: Array) -> "Clusters":
        weights = None if self.weights is None else self.weights[rows]
        return Clusters(self.codes[rows], self.count, weights)

    def sum(self, values: Array) -> Array:
        """Rows by k, to clusters by k."""
        return np.asarray(self.members @ values)

    def means(self, values: Array) -> Array:
        return np.asarray(self.sum(values) / np.maximum(self.members.sum(axis=1), 1e-12))

    def folds(self, count: int, rng: np.random.Generator, strata: Array | None = None) -> Array:
        """A fold for each row. No cluster is split, and the `strata` are spread evenly."""
        order = rng.permutation(self.count)
        if strata is not None:
            order = order[np.argsort(self.sum(strata)[order] > 0, kind="stable")]
        return np.asarray((np.argsort(order) % count)[self.codes])


@dataclass(frozen=True)
class Summary:
    """Estimates and their variances, as a reference stores them."""

    value: Array
    variance: Array
    clusters: Array | float = np.inf

    @property
    def se(self) -> Array:
        return np.asarray(np.sqrt(np.maximum(self.variance, 0)))

    def interval(self, tail: Array | float = 0.025) -> tuple[Array, Array]:
        """Bounds that each miss with chance `tail`."""
        reach = critical_value(tail, self.clusters) * self.se
        return self.value - reach, self.value + reach


@dataclass(frozen=True)
class PointEstimate:
    """An estimate with its 95% interval."""

    estimate: float
    se: float
    ci: tuple[float, float]

    @classmethod
    def of(cls, summary: Summary, index: int = 0) -> "PointEstimate":
        clusters = np.broadcast_to(summary.clusters, summary.value.shape)[index]
        own = Summary(summary.value[index], summary.variance[index], clusters)
        low, high = own.interval()
        return cls(float(own.value), float(own.se), (float(low), float(high)))


@dataclass(frozen=True)
class Estimate:
    """k estimates, whose errors are to first order the column sums of `influence`."""

    value: Array
    influence: Array
    """Clusters by k."""
    clusters: Array
    """The effective number behind each estimate."""

    @classmethod
    def ratio(cls, totals: Array, weights: Array) -> "Estimate":
        """The ratio of two grand totals, from their sums by cluster."""
        whole = weights.sum(axis=0)
        whole = np.where(whole == 0, 1.0, whole)
        value = totals.sum(axis=0) / whole
        clusters = np.broadcast_to(effective_clusters(weights), value.shape)
        return cls(value, (totals - weights * value) / whole, clusters)

    @classmethod
    def joined(cls, parts: "list[Estimate]") -> "Estimate":
        """Side by side. They must come from the same rows."""
        fields = zip(*((own.value, own.influence, own.clusters) for own in parts), strict=True)
        return cls(*map(np.hstack, fields))

    def mean(self) -> "Estimate":
        influence = self.influence.mean(axis=1, keepdims=True)
        return Estimate(self.value.mean(keepdims=True), influence, self.clusters.max(keepdims=True))

    def __getitem__(self, columns: slice | list[int] | Array) -> "Estimate":
        return Estimate(self.value[columns], self.influence[:, columns], self.clusters[columns])

    def __sub__(self, other: "Estimate") -> "Estimate":
        fewer = np.minimum(self.clusters, other.clusters)
        return Estimate(self.value - other.value, self.influence - other.influence, fewer)

    def __mul__(self, factor: float) -> "Estimate":
        return Estimate(factor * self.value, factor * self.influence, self.clusters)

    @property
    def summary(self) -> Summary:
        variance = np.einsum("ck,ck->k", self.influence, self.influence)
        return Summary(self.value, variance, self.clusters)

    @property
    def covariance(self) -> Array:
        return np.asarray(self.influence.T @ self.influence)


@dataclass(frozen=True)
class Pair:
    """The same effects on the labels and on a model's predictions."""

    label: Summary
    model: Summary
    covariance: Array | float = 0.0
    """Zero when the two come from different rows."""

    @classmethod
    def on_same_rows(cls, label: Estimate, model: Estimate) -> "Pair":
        covariance = np.einsum("ck,ck->k", label.influence, model.influence)
        return cls(label.summary, model.summary, covariance)

    def gap(self, scale: float = 1.0) -> Summary:
        """The model's effect less `scale` times the labels'."""
        return Summary(
            self.model.value - scale * self.label.value,
            self.model.variance + scale**2 * self.label.variance - 2 * scale * self.covariance,
            np.minimum(self.model.clusters, self.label.clusters),
        )

    def excess(self, least: float, most: float, tail: float) -> tuple[Array, Array]:
        """Bounds on how far the model's effect lies outside `least` to `most` times the labels'.

        Lying above the range means lying above all of it, so the lower bound looks at several
        scales for free, and splits `tail` between the two sides. The upper bound takes the best
        of the scales, and splits `tail` among them.
        """
        gaps = [self.gap(scale) for scale in (least, 1.0, most)]
        low, high = np.stack([gap.interval(tail / 2) for gap in gaps], axis=1)
        lower = np.maximum(low.min(axis=0), -high.max(axis=0))
        low, high = np.stack([gap.interval(tail / len(gaps)) for gap in gaps], axis=1)
        return lower, np.maximum(high.min(axis=0), -low.max(axis=0))

    def outside(self, least: float, most: float) -> Array:
        """The estimate of the same."""
        gaps = np.array([self.gap(scale).value for scale in (least, most)])
        return np.asarray(np.maximum(gaps.min(axis=0), -gaps.max(axis=0)))


def stabilised(shares: Array, texts: Array) -> Array:
    """Anscombe's transform, after which a share of n texts has variance 1/n even near 0 or 1."""
    return np.asarray(2 * np.arcsin(np.sqrt((shares.clip(0, 1) * texts + 3 / 8) / (texts + 3 / 4))))
