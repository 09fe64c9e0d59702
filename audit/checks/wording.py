"""Figures as the findings and sections word them."""

import re
from collections.abc import Sequence

from audit.stats.estimate import PointEstimate
from audit.stats.tolerance import Bounded

# Greedy, because a quoted text can itself contain a quotation mark and a full stop.
_ROW_QUOTES = re.compile(r' Such as: ".*"\.', re.DOTALL)


def more_rows(needed: int | None) -> str:
    return f"About {needed:,} labelled rows in all should settle it." if needed else ""


def points(value: float, signed: bool = False) -> str:
    """A probability in whole percentage points. An interval's end can lie past what is possible."""
    whole = round(100 * min(max(value, -1), 1))
    return f"{whole:+d}" if signed and whole else str(whole)


def span(ends: tuple[float, float]) -> str:
    return " to ".join(points(end, signed=True) for end in ends)


def with_interval(figure: PointEstimate) -> str:
    size = points(figure.estimate, signed=True)
    return f"{size} {'point' if size in ('+1', '-1') else 'points'} (interval {span(figure.ci)})"


def in_whole_points(figure: PointEstimate) -> str:
    return f"{points(figure.estimate, signed=True)} ({span(figure.ci)})"


def figure_in_points(figure: PointEstimate) -> str:
    size, low, high = (
        f"{100 * min(max(own, -1), 1):+z.1f}" for own in (figure.estimate, *figure.ci)
    )
    return f"{size} ({low} to {high})"


def with_bounds(excess: Bounded) -> str:
    return (
        f"(bounds {100 * max(excess.low, 0):.1f} to {100 * min(excess.high, 1):.1f}); "
        f"{points(excess.tolerance)} are tolerated."
    )


def quoted(spans: Sequence[str]) -> str:
    return ", ".join(f'"{span}"' for span in spans)


def remove_row_quotes(text: str) -> str:
    """Remove ` Such as: "a", "b".`, the sentence in which a check quotes single rows or outputs."""
    return _ROW_QUOTES.sub("", text)
