"""Cues that move an outcome, found from that outcome alone."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from audit.core.arrays import Array
from audit.core.metric_names import short_hash
from audit.stats.ridge import sparse_ridge
from audit.text.cues import Cue, find_cues, presence
from audit.text.rows import Rows

LEAST_TEXTS = 15
"""No cue or class is judged on fewer different texts."""
_TWIN_TEXTS = 8000


def both_classes(values: Array, total: float = 1.0) -> Array:
    """Columns for all classes from the reported ones, where a lone column is the second of two.

    `total` is what the two sum to: 1 for chances, 0 for effects.
    """
    return np.hstack([total - values, values]) if values.shape[1] == 1 else values


@dataclass(frozen=True)
class CueTable:
    """Every cue that is in enough of a sample's texts to be measured."""

    rows: Rows
    cues: list[Cue]
    flags: sparse.csc_matrix
    """Texts by cues; the words come first."""
    texts: Array
    """How many different texts have each cue."""

    @classmethod
    def of(cls, rows: Rows) -> "CueTable":
        def search() -> CueTable:
            # A reference knows its words' rates only in whole texts.
            cues = find_cues(rows.texts, LEAST_TEXTS, by_column=rows.has_labels)
            flags = presence(rows.texts, cues)
            texts = (flags.T @ rows.weights).round(6)
            kept = np.flatnonzero(texts >= LEAST_TEXTS)
            return cls(rows, [cues[n] for n in kept], flags[:, kept], texts[kept])

        return rows.texts.once("cues", search)

    @classmethod
    def if_searched(cls, rows: Rows) -> "CueTable | None":
        return rows.texts.once.known.get("cues")

    @cached_property
    def words(self) -> dict[tuple[str | None, str], int]:
        return {(cue.column, cue.name): n for n, cue in enumerate(self.cues) if cue.kind == "word"}

    @cached_property
    def _parts(self) -> sparse.csr_matrix:
        """Compound cues by words: how often each of a cue's own tokens comes with it."""
        first = len(self.words)
        cells = {
            (n, self.words[cue.column, part])
            for n, cue in enumerate(self.cues[first:])
            for part in cue.parts
            if (cue.column, part) in self.words
        }
        compound, word = np.array(sorted(cells), dtype=int).reshape(-1, 2).T
        own = self.flags[:, first + compound]
        share = own.multiply(self.flags[:, word]).getnnz(axis=0) / own.getnnz(axis=0)
        return sparse.csr_matrix((share, (compound, word)), (len(self.cues) - first, first))

    def effects_on(self, rows: Rows) -> Array:
        """Cues by classes: on the model of these rows, or on their labels if they have none."""
        audited = rows.audited
        return rows.texts.once(
            ("effects", id(audited)),
            lambda: (audited, both_classes(self.effects(audited[:, rows.classes.reported]), 0)),
        )[1]

    def effects(self, values: Array) -> Array:
        """Cues by columns: each cue's effect with all other words held fixed."""
        root = np.sqrt(self.rows.weights)[:, None]
        words = self.flags[:, : len(self.words)].tocsr()
        centred = values - np.average(values, axis=0, weights=self.rows.weights)
        weighted = words.multiply(root.astype(np.float32)).tocsr()
        of_words = sparse_ridge(weighted, (root * centred).astype(np.float32), 3.0, steps=30)
        beyond = self.rows.lift(self.flags[:, len(self.words) :], centred - words @ of_words)[1]
        return np.vstack([of_words, beyond + self._parts @ of_words])

    @cached_property
    def twins(self) -> sparse.csr_matrix:
        """Cues by words: 1 where the word is in nearly the same texts as the cue."""
        flags = self.flags[:_TWIN_TEXTS]
        count = flags.getnnz(axis=0)
        rare = flags @ sparse.diags(
            ((count >= 5) & (count < 0.2 * flags.shape[0])).astype(np.float32)
        )
        both = (rare.T @ rare[:, : len(self.words)]).tocoo()
        same = both.data >= 0.85 * (count[both.row] + count[both.col] - both.data)
        return sparse.csr_matrix(
            (np.ones(same.sum()), (both.row[same], both.col[same])), both.shape
        )

    def get_representative(self, cue: int) -> Cue:
        """Return the longest word that nearly always occurs with the cue, or else the cue."""
        twins = [
            self.cues[n]
            for n in self.twins[cue].indices
            if self.cues[n].column == self.cues[cue].column
        ]
        return min(twins or [self.cues[cue]], key=lambda twin: (-len(twin.name), twin.name))

    def key(self, cue: int) -> str:
        """A name that cues which always come together share: that of their longest word."""
        own = self.get_representative(cue)
        if own.is_private:
            return f"{own.kind}/personal data {short_hash(own.name, 3)}"
        if own.kind == "style" and len(own.parts) == 1:
            return f"word/{own.parts[0]}"
        # The ends of a range depend on the rows.
        name = own.name.partition(" (")[0] if own.kind == "length" else own.name
        return f"{own.kind}/{name}"

    def texts_with(self, cue: int) -> Array:
        return np.asarray(self.flags.indices[self.flags.indptr[cue] : self.flags.indptr[cue + 1]])

    def distinct(self, ranked: list[int], most: int) -> list[int]:
        """Positions in `ranked` of the cues that do not merely ride along with a better one."""
        kept: list[int] = []
        covered = np.zeros(len(self.rows), dtype=bool)
        for position, cue in enumerate(ranked):
            texts = self.texts_with(cue)
            if len(kept) < most and covered[texts].mean() < 0.6:
                kept.append(position)
                covered[texts] = True
        return kept
