"""The two kinds of chart. A page sets them in HTML, so that they are legible at any width."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from audit.core.arrays import Array

COLOURS, BAND = ("#1f5fa8", "#c2570c", "#59636e"), "#cfe8d5"


@dataclass(frozen=True)
class Row:
    label: str
    marks: Sequence[tuple[float, float, float]]
    """For each series: an estimate, and its interval's ends."""
    band: tuple[float, float] | None = None
    note: str = ""


@dataclass(frozen=True)
class Intervals:
    description: str
    series: Sequence[str]
    rows: Sequence[Row]
    from_zero: bool = True

    @property
    def range(self) -> tuple[float, float]:
        marks = (
            value for row in self.rows for own in (*row.marks, row.band or ()) for value in own
        )
        return _padded(np.array([*marks, *[0.0][: self.from_zero]]))

    @property
    def ticks(self) -> list[float]:
        low, high = self.range
        steps = 10 ** np.floor(np.log10((high - low) / 4)) * np.array([1, 2, 5, 10])
        step = steps[np.argmax(steps * 5 >= high - low)]
        return (step * np.arange(np.ceil(low / step), high / step)).round(10).tolist()


@dataclass(frozen=True)
class Panel:
    title: str
    lines: Mapping[str, Array]


@dataclass(frozen=True)
class Lines:
    """Small panels over one axis of evenly spaced steps."""

    description: str
    steps: Sequence[str]
    panels: Sequence[Panel]
    unit: str = ""
    mark: int | None = None
    """A step to point out."""
    shared: Sequence[float] = field(default=())
    """Values that every panel's range takes in."""

    @property
    def series(self) -> list[str]:
        return list(dict.fromkeys(name for panel in self.panels for name in panel.lines))

    def range(self, panel: Panel) -> tuple[float, float]:
        values = np.concatenate([*panel.lines.values(), self.shared])
        values = values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)
        return float(values.min()), float(max(values.max(), values.min() + 1e-9))


Chart = Intervals | Lines


def _padded(values: Array) -> tuple[float, float]:
    room = max(0.06 * np.ptp(values), 1e-9)
    return float(values.min() - room), float(values.max() + room)
