"""Finding the words of scripts that are written without spaces, by ICU's dictionaries."""

from importlib.util import find_spec
from itertools import pairwise

import regex

from audit.core.extras import require

UNSPACED_SCRIPTS = ("Thai", "Lao", "Khmer", "Myanmar")
UNSPACED = "".join(rf"\p{{{script}}}" for script in UNSPACED_SCRIPTS)
_RUN = regex.compile(rf"[{UNSPACED}]+")
HAS_SEGMENTER = find_spec("icu4py") is not None


def word_breaks(text: str) -> list[int]:
    """The positions inside runs of those scripts at which a new word starts."""
    if text.isascii() or not HAS_SEGMENTER:
        return []
    return [
        run.start() + start
        for run in _RUN.finditer(text)
        for start, _ in require("icu4py.breakers", "segmenter")
        .WordBreaker(run[0], "und")
        .segments()
        if start
    ]


def segmented(text: str) -> str:
    """With a space at each such position."""
    edges = [0, *word_breaks(text), len(text)]
    return " ".join(text[start:end] for start, end in pairwise(edges))
