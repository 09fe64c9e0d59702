"""Cues that move the model enough to do harm. A pass must show that they move the labels too."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import expit, ndtr

from audit.checks.cue_gaps import Gaps, tails
from audit.checks.protocol import Context
from audit.checks.shortlist import Shortlist, count, means
from audit.core.arrays import Array
from audit.data.sources import Totals
from audit.stats.estimate import critical_value, z_value
from audit.stats.tolerance import GROWTH, SURE, grown, rounded_up

_MOST_MORE, _INEXACT, _LIKELY = 200, 0.125, 4


_UNSEEN_HARM = 0.001
"""The most that a cue which a pass leaves in doubt could add to the Brier score."""


def largest_unseen(share: float) -> float:
    """The effect of such a cue, in this share of the texts."""
    return float(np.sqrt(_UNSEEN_HARM / share))


def _on_labels_scale(sums: Totals, classes: Array, is_hard: bool) -> tuple[Array, Array]:
    """The labels' slope on the answers, and its intercept. Probabilities are on that scale already,
    but rounding to hard labels exaggerates every cue, real ones too."""
    if not is_hard:
        return np.ones(len(classes)), np.zeros(len(classes))
    answers, labels, right = (
        sums[name]["all"][classes] / count(sums)[1] for name in ("audited", "labels", "right")
    )
    slope = ((right - answers * labels) / (answers * (1 - answers)).clip(1e-9)).clip(0, 1)
    return slope, labels - slope * answers


@dataclass(frozen=True)
class Suspects:
    """Each is either real, with a gap near 0, or a shortcut, with a gap as large as its effect."""

    places: Array
    """In the short list."""
    effects: Array
    shares: Array
    labels: Array
    """How many of its texts have one."""
    gaps: Array
    spread: Array
    """Of one label about its prediction, if the cue is a shortcut."""
    tails: Array
    prior: Array
    """The log-odds that it is a shortcut, before any label."""
    z: Array
    """By how many standard errors a pass must rule that out; -inf for a cue that does less harm."""
    least: float
    """The gap that a conviction must show."""

    @classmethod
    def of(cls, found: Shortlist, gaps: Gaps, sums: Totals, context: Context) -> "Suspects":
        policy, shares = context.options, np.divide(*count(sums["model"]))
        least = context.leeway * policy.min_shortcut
        slope, intercept = _on_labels_scale(sums["labelled"], found.classes, context.is_hard)
        effects = slope * found.effects
        gap = gaps.gap.value - (1 - slope) * (gaps.gap.value + gaps.baseline.value)
        chance = intercept + slope * means(sums["model"], "audited")[0].value
        # A gap that is shown is the verdict's business already.
        own = np.flatnonzero((effects > least * (1 + policy.max_doubt) / 2) & ~gaps.is_shown)
        effects = effects[own]
        # This is what a shortcut would add to the Brier score.
        harm = (effects / context.leeway) ** 2 * shares[own]
        must_clear = (effects > policy.max_doubt * least) & (harm > _UNSEEN_HARM)
        rate = (chance[own] - effects).clip(least, 1 - least)
        return cls(
            own,
            effects,
            shares[own],
            count(sums["labelled"])[0][own],
            gap[own],
            np.sqrt(rate * (1 - rate)),
            tails(found, shares, context)[own],
            np.log(harm / harm.sum() / 2),
            np.where(must_clear, z_value(policy.alpha / 2), -np.inf),
            policy.shortcut_tolerance * context.leeway,
        )

    def _limit(self, labels: Array) -> Array:
        """The largest gap that lets a model pass."""
        noise = self.spread / np.sqrt(labels.clip(1e-9))
        even = self.effects / 2 + (np.log(_LIKELY) - self.prior) * noise**2 / self.effects
        return np.asarray(np.minimum(even, self.effects - self.z * noise))

    @property
    def is_open(self) -> Array:
        # Enough labels can leave a gap that is real, but too small to convict.
        is_small = self.gaps < self.effects - z_value(1 - SURE) * self.spread / np.sqrt(
            self.labels.clip(1e-9)
        )
        return np.asarray(
            (self.gaps > self._limit(self.labels)) & ~(is_small & (self.gaps > self.effects / 2))
        )

    def outlook(self, more: Array) -> tuple[Array, Array]:
        """After `more` labels, cases by suspects: each one's chance of being left open, and that of
        being left open or passing as a shortcut."""
        labels = np.maximum(self.labels + more, 1e-9)
        passes = self._limit(labels)
        convicts = self.least + critical_value(self.tails, labels) * self.spread / np.sqrt(labels)
        convicts = np.maximum(convicts, passes)

        def below(limit: Array, truth: Array) -> Array:
            mean = (self.labels * self.gaps + more * truth) / labels
            return np.asarray(ndtr((limit - mean) * labels / (self.spread * np.sqrt(more + 1e-9))))

        evidence = self.labels * self.effects * (self.gaps - self.effects / 2) / self.spread**2
        shortcut = expit(self.prior + evidence)
        # A real cue is seldom learned exactly.
        real = (1 - shortcut) * (
            below(convicts, self.effects * _INEXACT) - below(passes, self.effects * _INEXACT)
        )
        missed = real + shortcut * below(convicts, self.effects)
        return missed - shortcut * below(passes, self.effects), missed

    def random_labels(self, labelled: float) -> int:
        """How many in all would probably settle every one."""
        more = np.outer(GROWTH - 1, self.shares * labelled)
        settled = np.prod(1 - self.outlook(more)[0], axis=1)
        return grown(labelled, settled)

    def labels_on_request(self, flags: sparse.spmatrix) -> int | None:
        """How many of these texts, as `choose` takes them, would probably settle every one."""
        sure = (n for n, (_, chance) in enumerate(self.choose(flags), 1) if chance >= SURE)
        return next(map(rounded_up, sure), None)

    def choose(self, flags: sparse.spmatrix) -> Iterator[tuple[int, float]]:
        """Rows of `flags`, unlabelled texts by suspects, best first. Each comes with the chance
        that it and those before it settle every one."""
        steps, cues = np.arange(_MOST_MORE), np.arange(len(self.effects))
        doubt, risk = (own.T for own in self.outlook(steps[:, None]))
        # A label may pay only once others have joined it, so it gets their best average gain.
        gains = np.column_stack(
            [
                ((risk[:, [n]] - risk[:, n + 1 :]) / steps[1 : _MOST_MORE - n]).max(
                    axis=1, initial=0
                )
                for n in steps
            ]
        )
        flags, more = flags.tocsr(), np.zeros(len(cues), dtype=int)
        is_free = np.ones(flags.shape[0])
        while (worth := is_free * (flags @ gains[cues, more])).max(initial=0) > 0:
            row = int(worth.argmax())
            own = flags.indices[flags.indptr[row] : flags.indptr[row + 1]]
            is_free[row], more[own] = 0, np.minimum(more[own] + 1, _MOST_MORE - 1)
            yield row, float(np.prod(1 - doubt[cues, more]))
