"""An outline as one self-contained page."""

import re
from collections.abc import Mapping
from functools import cache
from importlib.resources import files

import jinja2
import numpy as np

from audit.core.arrays import Array
from audit.report.charts import BAND, COLOURS, Chart
from audit.report.outline import SHORT_LIST, Outline, example_lines

_MOST_FINDINGS = 300
"""On a page, which must stay small."""


def _along(value: float, ends: tuple[float, float]) -> float:
    """In per cent of the way."""
    return round(100 * (value - ends[0]) / (ends[1] - ends[0]), 2)


def _path(values: Array, ends: tuple[float, float]) -> str:
    """In a box of 100 by 100. A missing value breaks the line."""
    steps, known = np.linspace(0, 100, len(values)), np.isfinite(values)
    return "".join(
        f"{'L' if n and known[n - 1] else 'M'}{steps[n]:.1f} {100 - _along(values[n], ends):.1f}h0"
        for n in np.flatnonzero(known)
    )


@cache
def _template() -> jinja2.Template:
    page = files("audit.report").joinpath("page.html").read_text(encoding="utf-8")
    template = jinja2.Template(page, autoescape=True, trim_blocks=True)
    template.globals = {
        **template.globals,
        "parts": re.compile(r"`([^`]+)`").split,
        "verdicts": ("aligned", "misaligned", "inconclusive"),
        "example_lines": example_lines,
        "along": _along,
        "path": _path,
        "digits": lambda value: f"{value:z.0f}" if abs(value) >= 10 else f"{value:z.2g}",
        "colours": COLOURS,
        "band": BAND,
        "short": SHORT_LIST,
        "most": _MOST_FINDINGS,
    }
    return template


def render(outline: Outline, charts: Mapping[str, Chart]) -> str:
    return _template().render(outline=outline, charts=charts)
