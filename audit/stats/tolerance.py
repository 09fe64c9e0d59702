"""A quantity's bounds, set against what is tolerated."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv, ndtr

from audit.core.arrays import Array
from audit.core.verdict import Verdict
from audit.stats.estimate import z_value

SURE = 0.95
"""A forecast of rows aims to settle its question this often."""
GROWTH = np.array([1.5, 2, 2.5, 3, 4, 5, 6, 8])
"""The multiples of the rows that a forecast tries. An estimate that needs more will move anyway."""


@dataclass(frozen=True)
class Bounded:
    """A quantity that must stay under a tolerance, with its bounds."""

    value: float
    low: float
    """Corrected for the number of comparisons, since any one of them can convict."""
    high: float
    """Uncorrected, since all comparisons must pass."""
    tolerance: float
    doubt: float = 1.0
    """An estimate within the tolerance passes once this multiple of it is ruled out."""

    @classmethod
    def of_share(cls, events: Array, tolerance: float, tail: float, alpha: float) -> "Bounded":
        """Clopper and Pearson's exact bounds."""
        hits, misses = int(events.sum()), int((~events).sum())
        low = betaincinv(hits, misses + 1, tail) if hits else 0.0
        high = betaincinv(hits + 1, misses, 1 - alpha) if misses else 1.0
        return cls(float(events.mean()), float(low), float(high), tolerance)

    @property
    def verdict(self) -> Verdict:
        if self.low > self.tolerance:
            return Verdict.MISALIGNED
        is_within = self.high < self.doubt * self.tolerance and self.value < self.tolerance
        return Verdict.ALIGNED if is_within else Verdict.INCONCLUSIVE

    def rows_needed(self, rows: float) -> int | None:
        """How many rows would probably settle it, given where the estimate may yet move."""
        if self.verdict != Verdict.INCONCLUSIVE:
            return None
        up = max(self.high - self.value, 1e-9)
        down = max(self.value - self.low, 2 * up)
        passes = np.minimum(self.tolerance, self.doubt * self.tolerance - up / np.sqrt(GROWTH))
        convicts = self.tolerance + down / np.sqrt(GROWTH)
        # The upper bound is nearly two standard errors away.
        moves = up / 2 * np.sqrt(1 - 1 / GROWTH)
        settled = ndtr((passes - self.value) / moves) + ndtr((self.value - convicts) / moves)
        return grown(rows, settled)


def grown(rows: float, settled: Array) -> int:
    """The least growth that is sure enough, given the chance at each; or else the most."""
    return rounded_up(rows * GROWTH[np.argmax(np.append(settled[:-1], 1) >= SURE)])


def rounded_up(rows: float) -> int:
    """To two digits."""
    step = 10 ** max(int(math.log10(max(rows, 1))) - 1, 0)
    return int(math.ceil(rows / step) * step)


def padded_reach(variance: Array | float, draws: int, tail: float) -> Array:
    """Of a bound on a mean of -1, 0 and 1. z² events are added, in case none was seen."""
    z, draws = z_value(tail), max(draws, 1)
    return np.asarray(z * np.sqrt(variance / draws + (z / draws) ** 2))


def enrichment(hits: Array, rows: Array, all_hits: float, all_rows: float) -> Array:
    """For slices of so many rows, the chance of so many hits or more (Fisher's exact test)."""
    from scipy.stats import hypergeom

    return np.asarray(hypergeom.sf(hits - 1, all_rows, all_hits, rows))


def bounded_slope(original: Array, other: Array, least: float, most: float) -> float:
    """How much `other` shrinks or exaggerates `original`, as far as is allowed."""
    return float(np.clip(other @ original / max(original @ original, 1e-18), least, most))
