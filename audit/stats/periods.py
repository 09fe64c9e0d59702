"""Date instruments: periods that hold about equal numbers of rows."""

import numpy as np

from audit.core.arrays import Array


def period_starts(days: Array, wanted: int, least_rows: int = 10) -> Array:
    """The first date of each period. Equal dates stay together, and only their order matters."""
    dates, counts = np.unique(days, return_counts=True)
    before = np.concatenate([[0], counts.cumsum()])
    # A date that holds half the rows must not use up half the periods.
    capped = np.minimum(counts, np.ceil(len(days) / wanted))
    slot = (capped.cumsum() - capped / 2) * wanted // capped.sum()
    starts = [0]
    for candidate in np.flatnonzero(np.diff(slot)) + 1:
        rows = before[candidate]
        if min(rows - before[starts[-1]], len(days) - rows) >= least_rows:
            starts.append(int(candidate))
    return np.asarray(dates[starts])


def period_of(days: Array, starts: Array) -> Array:
    return np.asarray(np.searchsorted(starts[1:], days, side="right"))
