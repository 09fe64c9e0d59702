"""The length of a noisy vector, which its noise inflates."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtr, chndtrinc, ndtr

from audit.core.arrays import Array
from audit.stats.estimate import Estimate, critical_value
from audit.stats.tolerance import Bounded


@dataclass(frozen=True)
class Norm:
    """The length of the mean of a normal `vector` with the given covariance."""

    vector: Array
    covariance: Array
    clusters: float = np.inf

    @classmethod
    def of(cls, estimate: Estimate) -> "Norm":
        return cls(estimate.value, estimate.covariance, estimate.clusters.min(initial=np.inf))

    def less(self, other: "Norm", scale: float = 1.0) -> "Norm":
        """For an independent `other`."""
        covariance = self.covariance + scale**2 * other.covariance
        return Norm(self.vector - scale * other.vector, covariance, self.clusters)

    @property
    def value(self) -> float:
        """With the noise's expected part taken out."""
        return float(np.sqrt(max(self.vector @ self.vector - np.trace(self.covariance), 0)))

    def bounded(self, tolerance: float, tail: float, alpha: float) -> Bounded:
        return Bounded(self.value, self.interval(tail)[0], self.interval(alpha)[1], tolerance)

    def interval(self, tail: float) -> tuple[float, float]:
        """Bounds that each miss with chance `tail`, from a scaled non-central chi-square."""
        squared, noise = float(self.vector @ self.vector), float(np.trace(self.covariance))
        if noise <= 1e-9 * squared or noise < 1e-20:
            return self.value, self.value
        # Satterthwaite's scale, or the variance along the vector itself where that is larger.
        along = self.vector @ self.covariance @ self.vector / squared if squared else 0.0
        scale = max(float(np.sum(self.covariance**2)) / noise, along)
        statistic, df = squared / scale, noise / scale
        # A covariance from few clusters is itself uncertain, which thickens the tails.
        tail = max(float(ndtr(-critical_value(tail, self.clusters))), 1e-15)

        def bound(level: float) -> float:
            if chdtr(df, statistic) <= level:
                return 0.0
            return float(np.sqrt(scale * chndtrinc(statistic, df, level)))

        # A vector that is short by luck must not give an upper bound below the noise.
        return bound(1 - tail), max(bound(tail), float(np.sqrt(scale)))
