"""Randomised experiments on a model, with the user's own texts.

Dealing a kind's spans at random makes them independent of the class, and leaves them as common as
before. What the model then loses is measured against its own first answers, so no label is needed.
Each draw is paired with a control, which deals within the text's class. That edits as much, and
breaks as much grammar, but keeps what the spans say about the class, so a sensitive or random model
loses nothing beyond it.
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from audit.checks.population import POPULATION
from audit.checks.protocol import Context
from audit.core.arrays import Array
from audit.edits.dealers import Dealer, RewriteDealer
from audit.stats.tolerance import Bounded, padded_reach
from audit.text.cue_table import LEAST_TEXTS
from audit.text.rows import Rows

_DRAWS_A_CALL = 4


class Draw(NamedTuple):
    """One perturbed input."""

    text_index: int
    value: Any
    uniform_draws: Sequence[float]


class Flip(NamedTuple):
    """A draw that changed the predicted class."""

    draw: Draw
    new_class: int
    probability: float
    """The probability of the original class after the perturbation."""


class Experiment:
    def __init__(
        self, dealer: Dealer, column: str, rows: Array, sample: Rows, context: Context
    ) -> None:
        self.dealer, self.column, self.rows = dealer, column, rows
        self.served, self.draws = sample.served[rows], 0
        self.flips: list[Flip] = []
        self.controls: list[Draw] = []
        """Those that the model has not yet been asked about."""
        self._losses = np.empty(0, dtype=int)
        self._sample, self._model = sample, context.live_model
        self._rng = np.random.default_rng(context.options.seed)
        # A rewrite has no control of its own size, so it is judged by labels where there are any.
        self._is_rewrite = isinstance(dealer, RewriteDealer)
        by_labels = self._is_rewrite and sample.codes[rows].min() >= 0
        self._target = sample.codes[rows] if by_labels else self.served
        classes, place, counts = np.unique(self._target, return_inverse=True, return_counts=True)
        self._chance = 1 / np.maximum(counts, LEAST_TEXTS)[place]
        self._chance /= self._chance.sum()
        usual = np.mean(self.served == classes[:, None], axis=1)[place]
        self._skill = float(self._chance @ ((self.served == self._target) - usual))

    def _draws(self) -> Iterator[tuple[int, list[float]]]:
        while True:
            numbers = self._rng.choice(len(self.rows), POPULATION, p=self._chance)
            yield from zip(
                numbers.tolist(), self._rng.random((POPULATION, 2)).tolist(), strict=True
            )

    def extend(self, calls: int) -> None:
        """Draw until about this many more differ from their controls, and ask about those."""
        dealt = []
        most = max(_DRAWS_A_CALL * calls, 2 * POPULATION * self._is_rewrite) if calls > 0 else 0
        for number, luck in islice(self._draws(), most):
            if (value := self.dealer.draw(number, None, luck)) is None:
                continue
            self.draws += 1
            control = self.dealer.draw(number, self.served[number], luck)
            if str(value) != str(control):
                dealt.append(Draw(number, value, luck))
                self.controls.append(Draw(number, control, luck))
            if len(dealt) == calls:
                break
        if dealt:
            self._losses = np.append(self._losses, self._lost(dealt, self.flips))

    def control(self) -> None:
        if self.controls:
            self._losses[-len(self.controls) :] -= self._lost(self.controls, [])
            self.controls = []

    def _lost(self, edits: list[Draw], flips: list[Flip]) -> Array:
        numbers = [draw.text_index for draw in edits]
        values = [draw.value for draw in edits]
        after = self._model.ask(self._sample, self.rows[numbers], {self.column: values})
        before, target = self.served[numbers], self._target[numbers]
        for n in np.flatnonzero(after.served != before):
            flips.append(Flip(edits[n], after.served[n], after.raw[n, before[n]]))
        return np.asarray((before == target).astype(int) - (after.served == target))

    def at_stake(self, tolerance: float, tail: float, alpha: float) -> Bounded:
        """The share of the skill that is lost; at most that, until the controls have run."""
        mean, squares = (np.sum(self._losses**power) / max(self.draws, 1) for power in (1, 2))
        down, up = (padded_reach(squares - mean**2, self.draws, own) for own in (tail, alpha))
        value, low, high = np.array([mean, mean - down, mean + up]) / self._skill
        return Bounded(value, 0.0 if self.controls else low, high, tolerance)
