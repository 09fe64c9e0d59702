"""Drawing an input anew: from all rows, or as a control from those of one class.

The same luck gives both draws like donors, since the donors stand in order. Where a kind says
nothing about the class the two are then mostly the same, and cost no prediction.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd

from audit.core.arrays import Array
from audit.edits.dealing import Edit, Marked

_GOLDEN = 0.618


class Dealer(Protocol):
    def draw(self, row: int, stratum: int | None, luck: Sequence[float]) -> Any:
        """`luck` is two numbers from 0 to 1. None leaves the row out."""


class Donors:
    def __init__(self, keys: Sequence[Any], classes: Array) -> None:
        order = np.array(sorted(range(len(keys)), key=keys.__getitem__))
        self._rows: dict[int | None, Array] = {None: order}
        self._rows |= {code: order[classes[order] == code] for code in np.unique(classes)}

    def __call__(self, stratum: int | None, luck: float) -> int:
        return int(_at(self._rows[stratum], luck))


def _at(pool: Sequence[Any] | Array, luck: float) -> Any:
    return pool[int(luck % 1 * len(pool))]


class SpanDealer:
    def __init__(
        self,
        edit: Edit,
        marked: Sequence[Marked],
        classes: Array,
        donor_texts: Sequence[Marked] | None = None,
    ) -> None:
        """`donor_texts` holds the spans that each row gives to others. The default is `marked`."""
        self.edit, self.marked = edit, marked
        self._donor_texts = marked if donor_texts is None else donor_texts
        self._donors = Donors(
            [[s.label or own.term(s) for s in own.spans] for own in self._donor_texts], classes
        )
        self._terms = defaultdict[tuple[str, int | None], list[str]](list)
        for own, code in zip(self._donor_texts, classes.tolist(), strict=True):
            for group, term in dict.fromkeys((span.group, own.term(span)) for span in own.spans):
                self._terms[group, None].append(term)
                self._terms[group, code].append(term)
        for terms in self._terms.values():
            terms.sort()

    def get_donor(self, stratum: int | None, uniform_draws: Sequence[float]) -> Marked:
        """Return the text whose spans `draw` copies, given the same arguments."""
        return self._donor_texts[self._donors(stratum, uniform_draws[0])]

    def draw(self, row: int, stratum: int | None, luck: Sequence[float]) -> str:
        own, donor = self.marked[row], self.get_donor(stratum, luck)

        def pick(group: str, number: int) -> str:
            return str(_at(self._terms[group, stratum], luck[1] + _GOLDEN * number))

        text = self.edit.deal(own, donor, pick) if own.spans or donor.spans else own.text
        return text if text.strip() else own.text


class ValueDealer:
    def __init__(self, values: pd.Series, classes: Array) -> None:
        keys = values if values.dtype.kind in "fiuM" else values.astype(str)
        self._values = values.tolist()
        self._donors = Donors(keys.rank(na_option="top").tolist(), classes)

    def draw(self, row: int, stratum: int | None, luck: Sequence[float]) -> Any:
        # A missing value is a value too.
        value = self._values[self._donors(stratum, luck[0])]
        return np.nan if value is None else value


@dataclass(frozen=True)
class RewriteDealer:
    """A user's edit has no control of its own size, so the text itself stands in."""

    rewrite: Callable[[str], str | None]
    texts: Sequence[str]

    def draw(self, row: int, stratum: int | None, luck: Sequence[float]) -> str | None:
        return (self.rewrite(self.texts[row]) or None) if stratum is None else self.texts[row]
