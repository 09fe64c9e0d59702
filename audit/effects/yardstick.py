"""A yardstick for missed confounding: the strongest single confounder that was measured."""

from dataclasses import dataclass

import numpy as np

from audit.core.arrays import Array
from audit.stats.nuisance import Controls

_LENGTHS = 6
"""The constant and the measures of length, which come before the covariates."""


@dataclass(frozen=True)
class Yardstick:
    name: str
    shift: float
    """How far holding it alone fixed moves the plain difference, in the outcome's units."""

    @classmethod
    def of(
        cls, controls: Controls, words: list[str], treatment: Array, outcome: Array, weights: Array
    ) -> "Yardstick":
        arms = np.column_stack([1 - treatment, treatment]) * weights[:, None]
        sizes = arms.sum(axis=0)
        residual = weights * (outcome - (arms.T @ outcome / sizes)[treatment.astype(int)])
        blocks = [controls.base.astype(float), *([controls.indicators] if words else [])]
        totals = np.vstack([own.T @ np.column_stack([arms, residual]) for own in blocks])
        squares = np.concatenate(
            [weights @ blocks[0] ** 2, totals[blocks[0].shape[1] :, :2].sum(axis=1)]
        )
        means = totals[:, :2] / sizes
        within = squares - means**2 @ sizes
        shifts = np.abs((means[:, 1] - means[:, 0]) * totals[:, 2] / (within + 1e-6 * sizes.sum()))
        names = [
            *["the length"] * _LENGTHS,
            *["a covariate"] * (controls.fixed.shape[1] + 1 - _LENGTHS),
            *["a broad theme"] * controls.dense.shape[1],
            *(f'the word "{word}"' for word in words),
        ]
        return cls(names[int(shifts.argmax())], float(shifts.max()))

    def times(self, effect: float) -> float:
        """How many times as strong missed language would have to be, to explain the effect away."""
        return abs(effect) / max(self.shift, 1e-9)

    def sentence(self, effect: float, shift: str | None = None) -> str:
        times = self.times(effect)
        return (
            f"To explain it away, missed language would have to be {'only ' if times < 1 else ''}"
            f"{'over 100' if times > 100 else f'{times:.2g}'} times as strong as the strongest "
            "that "
            f"was measured: {self.name}, which shifts it by {shift or f'{self.shift:.2g}'}."
        )
