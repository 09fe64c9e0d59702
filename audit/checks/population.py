"""The texts that experiments draw on, and the spans that are found in them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from audit.core.arrays import Array
from audit.core.memo import Memo
from audit.edits.dealing import Edit, Marked
from audit.edits.kinds import Rewrite, built_in_kinds, declarations, users_kind
from audit.text.rows import Rows

POPULATION = 1000
"""A kind or a cue in one text of a hundred is then seen ten times. No model passes the search for
shortcuts on fewer."""
_CHARACTERS, _FEWEST = 1_000_000, 300


@dataclass(frozen=True)
class Population:
    """Different texts of one column, at random; fewer where they are long."""

    column: str
    rows: Array
    texts: list[str]
    _marked: Memo = field(default_factory=Memo)

    @classmethod
    def of(cls, sample: Rows) -> list["Population"]:
        """One for each column of text, on the same rows."""

        def draw() -> list[Population]:
            rows, texts = sample.distinct[:POPULATION], sample.texts
            lengths = np.cumsum([len(texts.written[row]) for row in rows])
            rows = rows[: max(np.searchsorted(lengths, _CHARACTERS), _FEWEST)]
            return [
                cls(name, rows, [texts.of_column(name).written[row] for row in rows])
                for name in texts.columns
            ]

        return sample.texts.once("population", draw)

    @classmethod
    def declared(cls, sample: Rows, entries: Sequence[Any]) -> dict[str, Edit | Rewrite]:
        """The user's own kinds among a policy's entries."""
        example = cls.of(sample)[0].texts[0]
        return {
            name: sample.texts.once(("declared", name), partial(users_kind, given, example))
            for name, given in declarations(entries).items()
            if given
        }

    @cached_property
    def kinds(self) -> Mapping[str, Edit]:
        return built_in_kinds(self.texts)

    def marked(self, edit: Edit) -> list[Marked]:
        return self._marked(edit, lambda: list(map(edit.mark, self.texts)))
