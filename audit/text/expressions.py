"""Users' regular expressions, run under a time limit, which the `re` module cannot set."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from time import thread_time
from typing import Any

import regex

from audit.core.errors import InputError

SPARE_SECONDS = 5.0
_SECONDS_PER_CHARACTER = 20e-6
# The two modules number their flags differently.
_FLAGS = ("ASCII", "DOTALL", "IGNORECASE", "MULTILINE", "VERBOSE")


def run_limited(pattern: re.Pattern[str], texts: Iterable[str], gap: str | None) -> Iterator[Any]:
    """Each text's first match or, given a `gap`, the text with that in place of every match.

    Texts earn time by their length, so one endless match stops, and so do many slow ones.
    """
    flags = sum(getattr(regex, name) for name in _FLAGS if pattern.flags & getattr(re, name))
    compiled = regex.compile(pattern.pattern, flags | regex.VERSION0)
    run = compiled.search if gap is None else partial(compiled.sub, gap)
    spare = SPARE_SECONDS
    for text in texts:
        allowed, start = spare + _SECONDS_PER_CHARACTER * (len(text) + 100), thread_time()
        try:
            # Holding the interpreter's lock keeps other threads' work out of the time measured.
            yield run(text, timeout=max(allowed, 0), concurrent=False)
        except TimeoutError:
            raise InputError(
                f"The regular expression {pattern.pattern!r} ran over its time limit of "
                f"{SPARE_SECONDS:g} seconds. Look for a repeated group that can match the same "
                "text in many ways, as (a|aa)+ does."
            ) from None
        spare = min(allowed - (thread_time() - start), SPARE_SECONDS)
