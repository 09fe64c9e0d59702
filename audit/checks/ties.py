"""Ties between a cue or a topic and a class, in synthetic rows beside real ones."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from audit.checks.protocol import RealRows
from audit.core.arrays import Array
from audit.stats.estimate import effective_clusters, stabilised
from audit.text.cue_table import LEAST_TEXTS, CueTable
from audit.text.cues import presence
from audit.text.rows import Rows
from audit.text.similarity import witnesses

LEAST_GAP = 0.25
"""A generator's own sources differ from other real rows by nearly this much."""
TIC_SHARE = 0.1
"""A word in this share of a class's texts, and in no real one, is the generator's own."""
OVERUSE = 3.0
"""Rewording alone can make a word twice as common."""


@dataclass(frozen=True)
class Ties:
    """Arrays are slices of the rows by classes. The made rows are at the real class shares."""

    made: Array
    """The chance of the class in the slice's synthetic texts."""
    witnesses: Array
    """How many unrelated texts those amount to."""
    within: Array
    """The share of the class's synthetic texts that are in the slice."""
    real: Array
    """How many real texts of the class are in it."""
    classes: Array
    """How many real texts each class has."""

    @classmethod
    def of(
        cls, flags: sparse.spmatrix, real_flags: sparse.spmatrix, sample: Rows, real: RealRows
    ) -> "Ties":
        weighted, theirs = (own.labels * own.weights[:, None] for own in (sample, real.rows))
        inside, present = flags.T @ weighted, flags.multiply(sample.weights[:, None] > 0).tocsc()
        present.eliminate_zeros()
        by_cluster = effective_clusters((sample.clusters.members @ flags).toarray())
        unrelated = np.minimum(by_cluster, witnesses(present, real.vectors(sample)[1]))
        return cls(
            inside / inside.sum(axis=1, keepdims=True).clip(1e-12),
            unrelated.clip(1)[:, None],
            inside / weighted.sum(axis=0).clip(1e-12),
            real_flags.T @ theirs,
            theirs.sum(axis=0),
        )

    @classmethod
    def of_cues(cls, sample: Rows, real: RealRows) -> "Ties":
        table = CueTable.of(sample)
        return cls.of(table.flags, real_presence(sample, real.rows), sample, real)

    @property
    def prior(self) -> Array:
        return np.asarray(self.classes / self.classes.sum())

    @property
    def real_texts(self) -> Array:
        return np.asarray(self.real.sum(axis=1, keepdims=True))

    @property
    def warranted(self) -> Array:
        """The chance of the class in the slice's real texts, or in all if it has none.

        A stray real use does not vouch for many times as many, so there the prior has a say.
        """
        doubt = np.where(self.within * self.classes > OVERUSE**2 * self.real.clip(1), 3, 1e-9)
        return np.asarray((self.real + doubt * self.prior) / (self.real_texts + doubt))

    @property
    def is_reversed(self) -> Array:
        """Far from the real chance, and on the other side of the prior, or all but."""
        gap, lift = self.made - self.warranted, self.made - self.prior
        return np.asarray((np.abs(gap) > LEAST_GAP) & (gap * lift > 3 / 4 * lift**2))

    @property
    def gap_z(self) -> Array:
        """Of the synthetic chance over the real one."""
        texts = self.real_texts.clip(1e-9)
        gap = stabilised(self.made, self.witnesses) - stabilised(self.real / texts, texts)
        return np.asarray(gap / np.sqrt(1 / self.witnesses + 1 / texts))

    def shortcuts(self, z: float, tie_z: float, is_unseen: Array, margin: float = 1) -> Array:
        """Where the real rows contradict a tie, or are too rare in the slice to be its source.

        `z` is for the evidence of the real rows, and `tie_z` for the tie among the synthetic ones.
        A `margin` under 1 also takes in the cues that come near the other limits.
        """
        lift, gap = self.made - self.prior, self.made - self.warranted
        ties = (
            stabilised(self.made, self.witnesses) - stabilised(self.prior, self.witnesses)
        ) * np.sqrt(self.witnesses)
        # Past half of the lift, ignoring the cue would be nearer the truth than heeding it.
        is_unwarranted = (ties > tie_z) & (gap > np.maximum(lift / 2, margin * LEAST_GAP))
        expected = self.within * self.classes
        rarity = 2 * (np.sqrt(expected + 3 / 8) - np.sqrt(self.real + 3 / 8))
        rarity /= np.sqrt(1 + expected / self.witnesses)
        is_overused = (expected > OVERUSE * self.real) & (rarity > z)
        # For a verdict, a cue that only the other real rows have is not new.
        is_overused &= is_unseen[:, None] | (self.real_texts > 0) | (margin < 1)
        is_tic = (
            is_unseen[:, None]
            & (self.within > margin * TIC_SHARE)
            & (self.witnesses >= margin * LEAST_TEXTS)
        )
        return np.asarray(is_unwarranted & ((self.gap_z > z) | is_overused | is_tic))


def real_presence(sample: Rows, real: Rows) -> sparse.csc_matrix:
    """Real texts by the sample's cues."""
    cues = CueTable.of(sample).cues
    return sample.texts.once(("presence", id(real.texts)), lambda: presence(real.texts, cues))
