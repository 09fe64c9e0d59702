"""How much confounding that the representation missed would it take to change the conclusion?

The bias is at most σ ν C_Y C_D (Chernozhukov, Cinelli, Newey, Sharma and Syrgkanis, "Long Story
Short"), where C_Y and C_D measure what the missed language adds to the outcome model and to the
representer.
"""

import math
from dataclasses import dataclass

import numpy as np

from audit.core.arrays import Array
from audit.core.errors import InputError
from audit.stats.doubly_robust import DoublyRobust
from audit.stats.estimate import z_value

LEVEL = 0.95


@dataclass(frozen=True)
class Bounds:
    c_y: float
    c_d: float
    low: float
    high: float
    confidence_low: float
    """One-sided confidence limit of `low`."""
    confidence_high: float


@dataclass(frozen=True)
class Sensitivity:
    estimate: float
    scale: float
    """σ ν."""
    covariance: Array
    """Of (estimate, scale)."""

    @classmethod
    def of(cls, fit: DoublyRobust, outcome: int = 0) -> "Sensitivity":
        effect, sigma2, nu2 = fit.effect[[outcome]], fit.sigma2[[outcome]], fit.nu2
        scale = np.sqrt(sigma2.value * nu2.value)
        influence = sigma2.value * nu2.influence + nu2.value * sigma2.influence
        both = np.hstack([effect.influence, influence / (2 * np.maximum(scale, 1e-12))])
        return cls(float(effect.value[0]), float(scale[0]), both.T @ both)

    @property
    def robustness_value(self) -> float:
        """The C_Y C_D at which the bound reaches zero: |τ| / (σ ν)."""
        return abs(self.estimate) / self.scale if self.scale > 1e-9 else 0.0

    @property
    def robustness_share(self) -> float:
        """The same on DoubleML's scale: the share of residual variation, equal in both models."""
        r = self.robustness_value
        return (math.sqrt(r**4 + 4 * r**2) - r**2) / 2

    def robustness_value_at_limit(self, level: float = LEVEL) -> float:
        """The C_Y C_D at which the bound's one-sided confidence limit reaches zero."""
        z2, size = z_value(1 - level) ** 2, abs(self.estimate)
        (variance, shared), (_, scale_variance) = self.covariance
        constant = size**2 - z2 * variance
        if constant <= 0 or self.scale <= 1e-9:
            return 0.0
        # The smaller root of (|τ| - c σν)² = z² var(|τ| - c σν).
        half = size * self.scale - z2 * math.copysign(1, self.estimate) * shared
        square = self.scale**2 - z2 * scale_variance
        return float(constant / (half + math.sqrt(max(half**2 - square * constant, 0))))

    def bounds(self, c_y: float, c_d: float, level: float = LEVEL) -> Bounds:
        if not (0 <= c_y <= 1 and 0 <= c_d < math.inf):
            raise InputError("c_y must be between 0 and 1, and c_d must be 0 or more.")
        if math.isinf(self.scale):
            return Bounds(c_y, c_d, -math.inf, math.inf, -math.inf, math.inf)
        ends, limits = [], []
        for sign in (-1, 1):
            mix = np.array([1, sign * c_y * c_d])
            ends.append(float(mix @ [self.estimate, self.scale]))
            se = math.sqrt(max(mix @ self.covariance @ mix, 0))
            limits.append(ends[-1] + sign * z_value(1 - level) * se)
        return Bounds(c_y, c_d, *ends, *limits)
