"""When did some series of ratios first change? Each split into earlier and later is tested."""

from dataclasses import dataclass

import numpy as np

from audit.core.arrays import Array
from audit.stats.estimate import critical_value, z_value

_PRIOR_PERIODS, _FEWEST_PERIODS, _FEW_ROWS = 4, 3, 2


@dataclass(frozen=True)
class Split:
    period: int
    """The first after the change."""
    before: Array
    after: Array
    evidence: Array
    """Twice the log-likelihood that each series gains; 0 where its change is not shown."""


def first_change(
    totals: Array, weights: Array, noise: Array, tolerance: Array, alpha: float
) -> Split | None:
    """From sums, periods by series. A period's ratio has the variance `noise` / weight.

    With no change beyond its `tolerance` in any series, one is reported with chance `alpha`. The
    clearest change is found first, and then the periods before it are searched for another.
    """
    early, weight = totals.cumsum(axis=0)[:-1], weights.cumsum(axis=0)[:-1]
    late, rest = totals.sum(axis=0) - early, weights.sum(axis=0) - weight
    weight, rest, noise = weight.clip(1e-9), rest.clip(1e-9), noise.clip(1e-12)
    before, after, inverse = early / weight, late / rest, 1 / weight + 1 / rest
    # Periods also differ for reasons of their own, so the error grows to match how far they scatter
    # about the two means. The rows' own noise counts as a few more periods.
    scatter = np.sum(totals**2 / weights.clip(1e-9), axis=0) - early * before - late * after
    freedom = (np.count_nonzero(weights, axis=0) - 2).clip(0) + _PRIOR_PERIODS
    spread = np.maximum((scatter + _PRIOR_PERIODS * noise) / freedom, noise)
    # Only the part beyond the rows' noise is estimated from so few periods (Satterthwaite).
    freedom = freedom / (1 - noise / spread).clip(0.1) ** 2
    t, tail = (
        (np.abs(after - before) - tolerance) / np.sqrt(spread * inverse),
        alpha / (2 * spread.size),
    )
    # The rows' values can be far from normal, so no change may rest on a few of them.
    t -= _FEW_ROWS * np.sqrt(inverse / spread)
    # Student's quantile is slow, and never under the normal one.
    is_over = t > z_value(tail)
    is_over[is_over] = t[is_over] > critical_value(tail, freedom[is_over])
    is_shown = is_over.any(axis=0)
    if not is_shown.any():
        return None
    evidence = is_shown * (after - before) ** 2 / (inverse * spread.min(axis=0))
    best = int(evidence.sum(axis=1).argmax())
    earlier = None
    if best + 1 >= _FEWEST_PERIODS:
        earlier = first_change(totals[: best + 1], weights[: best + 1], noise, tolerance, alpha)
    return earlier or Split(best + 1, before[best], after[best], evidence[best])
