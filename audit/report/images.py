"""Charts as PNG images. Users' words are only ever drawn as plain text."""

import io
import re
from typing import Any

import numpy as np

from audit.report.charts import BAND, COLOURS, Chart, Intervals, Lines

_STYLE = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}
_LONGEST = 70


def render(chart: Chart) -> bytes:
    import matplotlib.style
    from matplotlib.figure import Figure

    with matplotlib.style.context(["default", _STYLE]):
        parts = 1.5 * len(chart.panels) if isinstance(chart, Lines) else 0.42 * len(chart.rows)
        figure, image = Figure((10, 1.2 + parts), layout="constrained"), io.BytesIO()
        figure.suptitle(_drawable(chart.description), fontsize=11)
        if isinstance(chart, Lines):
            _lines(figure, chart)
        else:
            _intervals(figure, chart)
        figure.savefig(image, format="png", dpi=100)
    return image.getvalue()


def _drawable(words: str) -> str:
    """An image has one font, and would draw other scripts as boxes."""
    from matplotlib import font_manager

    glyphs = font_manager.get_font(font_manager.findfont("DejaVu Sans")).get_charmap()
    words = "".join(own if ord(own) in glyphs else "?" for own in re.sub(r"\s", " ", words))
    return words if len(words) <= 2 * _LONGEST else f"{words[: 2 * _LONGEST]}…"


def _intervals(figure: Any, chart: Intervals) -> None:
    axes, places = figure.subplots(), np.arange(len(chart.rows))
    for place, row in enumerate(chart.rows):
        if row.band:
            axes.barh(place, row.band[1] - row.band[0], 0.8, row.band[0], color=BAND)
    for number, name in enumerate(chart.series):
        value, low, high = np.array([row.marks[number] for row in chart.rows]).T
        heights = places + 0.3 * (number - (len(chart.series) - 1) / 2)
        axes.hlines(heights, low, high, color=COLOURS[number])
        axes.plot(value, heights, "o", color=COLOURS[number], label=name)
    axes.set_yticks(places, [_drawable(row.label[:_LONGEST]) for row in chart.rows])
    axes.set(xlim=chart.range, ylim=(len(places) - 0.5, -0.5))
    if any(chart.series):
        axes.legend()


def _lines(figure: Any, chart: Lines) -> None:
    column = figure.subplots(len(chart.panels), sharex=True, squeeze=False)[:, 0]
    for axes, panel in zip(column, chart.panels, strict=True):
        for name, values in panel.lines.items():
            axes.plot(values, ".-", color=COLOURS[chart.series.index(name)], label=name)
        if chart.mark is not None:
            axes.axvline(chart.mark, color="#c62828")
        axes.set_title(_drawable(panel.title), fontsize=10, loc="left")
        axes.set_ylabel(chart.unit)
        if len(panel.lines) > 1:
            axes.legend()
    ticks = range(0, len(chart.steps), max(len(chart.steps) // 5, 1))
    column[-1].set_xticks(ticks, [_drawable(chart.steps[n]) for n in ticks])
