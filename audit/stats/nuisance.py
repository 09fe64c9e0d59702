"""Cross-fitted propensity and outcome models."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy import sparse
from scipy.special import expit

from audit.core.arrays import Array
from audit.stats.doubly_robust import Nuisance
from audit.stats.interactions import interactions, leading_confounders
from audit.stats.ridge import Start, inverse_of, logistic_ridge, ridge
from audit.stats.second_order import Similarity

_FEWEST_WORDS, _ROWS_A_WORD = 50, 100
_NONE = np.empty(0, dtype=int)
_WORD_Z = 3.7
_INTERACTIONS = 10


@dataclass(frozen=True)
class Controls:
    """The rest of the text, as arrays with a row for each text."""

    fixed: Array
    """A few columns that are always adjusted for in full, such as length."""
    dense: Array
    """Columns that are shrunk together, such as SVD dimensions; their mean square is about 1."""
    words: sparse.csr_matrix | None = None
    """Sparse columns, whose indicators are chosen from inside each training fold."""

    @cached_property
    def similarity(self) -> Similarity:
        return Similarity.of(self.words, self.base)

    @cached_property
    def indicators(self) -> sparse.csr_matrix:
        assert self.words is not None
        words = self.words
        return sparse.csr_matrix(
            (np.ones_like(words.data), words.indices, words.indptr), words.shape
        )

    @cached_property
    def base(self) -> Array:
        constant = np.ones((len(self.fixed), 1))
        return np.hstack([constant, self.fixed, self.dense], dtype=np.float32)

    def of_rows(self, rows: Array) -> "Controls":
        words = None if self.words is None else self.words[rows]
        return Controls(self.fixed[rows], self.dense[rows], words)

    def design(self, words: Array, leading: Array, dtype: type = np.float32) -> tuple[Array, Array]:
        """The columns with the chosen words, and each column's penalty block."""
        parts = {1: self.base}
        if self.words is not None and len(words) + len(leading):
            chosen = self.words[:, np.concatenate([words, leading])].toarray()
            parts |= {2: chosen[:, : len(words)] > 0, 4: interactions(chosen[:, len(words) :])}
        blocks = np.repeat(list(parts), [own.shape[1] for own in parts.values()])
        blocks[: 1 + self.fixed.shape[1]] = 0
        return np.hstack(list(parts.values()), dtype=dtype), blocks


Chance = Callable[[Array], Array]
Arms = Callable[[Array], tuple[Array, Array]]


@dataclass(frozen=True)
class Design:
    """Training rows. The first column is the constant."""

    x: Array
    blocks: Array
    """Each column's penalty block: 0 is fixed, 1 dense, 2 words and 4 their interactions."""
    weights: Array
    """The copies of a text share one row's weight, or a model would learn that text by heart."""
    start: Start = field(default_factory=Start)

    @property
    def root(self) -> Array:
        return np.sqrt(self.weights, dtype=np.float32)[:, None]


class Learner(Protocol):
    def chance(self, design: Design, event: Array) -> Chance:
        """Fit the chance of a 0/1 event."""

    def arms(self, design: Design, treatment: Array, y: Array, lead: int) -> Arms:
        """Fit the outcomes without and with treatment. Only the first `lead` may steer tuning."""


class Linear:
    """Logistic ridge for the propensity, and ridge for the outcomes."""

    def chance(self, design: Design, event: Array) -> Chance:
        coefficients = logistic_ridge(design.x, event, design.weights, design.blocks, design.start)
        return lambda new: np.asarray(expit(new @ coefficients))

    def arms(self, design: Design, treatment: Array, y: Array, lead: int) -> Arms:
        x, blocks, root = design.x * design.root, design.blocks, design.root
        # The effect may vary with the leading columns; the arms share all other slopes.
        varying = min(int(np.sum(blocks == 0)) + _INTERACTIONS, int(np.sum(blocks < 2)))
        treated, mean = x[treatment == 1], np.average(y, axis=0, weights=design.weights)
        centred, shared = (root * (y - mean)).astype(x.dtype), treated.T @ treated[:, :varying]
        gram = np.block([[x.T @ x, shared], [shared.T, shared[:varying]]])
        cross = np.vstack([x.T @ centred, treated[:, :varying].T @ centred[treatment == 1]])
        blocks = np.concatenate([blocks, [0], np.full(varying - 1, 3)])
        total = float(np.sum(centred[:, :lead] ** 2, dtype=float))
        rows = design.weights.sum()
        slopes = ridge(
            gram.astype(float), cross.astype(float), total, rows, blocks, lead, design.start
        )

        low, high = np.array([(outcome.min(), outcome.max()) for outcome in y.T]).T

        def predict(new: Array) -> tuple[Array, Array]:
            untreated = mean + new @ slopes[:-varying]
            effect = new[:, :varying] @ slopes[-varying:]
            # A long text has many of the chosen words, and their sum can leave the outcome's range.
            return untreated.clip(low, high), (untreated + effect).clip(low, high)

        return predict


def select_words(controls: Controls, treatment: Array, outcomes: Array, weights: Array) -> Array:
    """The words that predict what the dense columns leave over, of treatment or of outcomes."""
    if controls.words is None or not controls.words.shape[1]:
        return _NONE
    (x, blocks), words = controls.design(_NONE, _NONE), controls.indicators
    most = max(_FEWEST_WORDS, len(x) // _ROWS_A_WORD)
    y = np.column_stack([treatment, outcomes])
    root = Design(x, blocks, weights).root
    x, y = root * x, (root * (y - np.average(y, axis=0, weights=weights))).astype(np.float32)
    gram = (x.T @ x).astype(float)
    inverse = inverse_of(gram, np.where(blocks == 0, 1e-2, 10.0))
    residual = y - x @ (inverse @ (x.T @ y)).astype(np.float32)
    # Taking the treatment out too makes the choice blind to the size of its effect.
    own = residual[:, :1].copy()
    residual[:, 1:] -= own @ (own.T @ y[:, 1:]) / (own.T @ y[:, :1] + 1e-9)
    terms = np.hstack([root * residual, residual**2, root**2])
    total, squares, count = np.split(words.T @ terms.astype(np.float32), [y.shape[1], -1], axis=1)
    # A skewed target fools either variance estimate alone.
    share = count / (weights.sum() + 1)
    variance = np.maximum(squares, share * np.sum(residual**2, axis=0)) * (1 - share)
    z = np.abs(total) / np.sqrt(variance + 1e-9)
    z = np.column_stack([z[:, 0], z[:, 1:].max(axis=1, initial=0)])
    # The dense columns absorb part of a common word, which hides how much the rest of it matters.
    near = np.flatnonzero(z.max(axis=1) > 1.5)
    near = near[np.argsort(-np.hypot(*z[near].T), kind="stable")[: 3 * most]]
    shared = words[:, near].T @ (root * x)
    absorbed = np.sum(shared * (shared @ inverse), axis=1) / count[near, 0]
    z = z[near] / np.sqrt(((1 - absorbed) / (1 - share[near, 0])).clip(0.05, 1))[:, None]
    # A confounder shows in both, so two moderate signals count as one strong one.
    score = np.maximum(z.max(axis=1), np.hypot(*z.T) - 0.5 * (z.min(axis=1) < 1.5))
    best = np.argsort(-score, kind="stable")[:most]
    return np.sort(near[best[score[best] > _WORD_Z]])


def _thin(rows: Array, treatment: Array) -> tuple[Array, float]:
    """Rows of the commoner arm soon stop adding precision, so they are thinned evenly.

    Returns the rows kept, and the factor that restores the odds of treatment.
    """
    arms = [rows[treatment[rows] == arm] for arm in (0, 1)]
    most = max(2500, 2 * min(map(len, arms)))
    kept = [arm[np.linspace(0, len(arm) - 1, min(most, len(arm))).astype(int)] for arm in arms]
    rates = [(len(some) + 1) / (len(arm) + 1) for some, arm in zip(kept, arms, strict=True)]
    return np.sort(np.concatenate(kept)), rates[0] / rates[1]


@dataclass(frozen=True)
class _Fold:
    words: Array
    leading: Array
    odds_factor: float
    chance: Chance
    arms: Arms | None


@dataclass(frozen=True)
class FoldModels:
    """A model for each fold, trained on the other folds."""

    folds: dict[int, _Fold]
    outcomes: int

    @classmethod
    def fit(
        cls,
        controls: Controls,
        treatment: Array,
        outcomes: Array,
        weights: Array,
        training: dict[int, Array],
        learner: Learner,
        lead: int = 1,
        interacts: bool = False,
    ) -> "FoldModels":
        """Fit on each fold's `training` rows.

        Only the first `lead` outcomes steer word choice and penalties. With the labels first,
        their effects are the same beside any model, and further models cost almost nothing.
        """
        folds, start = {}, Start()
        for number, outside in training.items():
            rows, odds_factor = _thin(outside, treatment)
            own, a, y = controls.of_rows(rows), treatment[rows], outcomes[rows]
            words = select_words(own, a, y[:, :lead], weights[rows])
            leading = _NONE
            if interacts and own.words is not None:
                leading = leading_confounders(own.words, a, y[:, :lead], weights[rows])
            design = Design(*own.design(words, leading), weights[rows], start)
            arms = learner.arms(design, a, y, lead) if y.shape[1] else None
            folds[number] = _Fold(words, leading, odds_factor, learner.chance(design, a), arms)
        return cls(folds, outcomes.shape[1])

    def predict(self, controls: Controls, folds: Array) -> Nuisance:
        propensity = np.empty(len(folds))
        untreated, treated = np.empty((2, len(folds), self.outcomes))
        for number in np.unique(folds):
            # No model has seen a fold that the sample lacked, so any will do for it.
            fold = self.folds.get(number, self.folds[min(self.folds)])
            rows = np.flatnonzero(folds == number)
            # In single precision, a row's prediction would depend on its batch.
            x = controls.of_rows(rows).design(fold.words, fold.leading, np.float64)[0]
            chance = fold.chance(x).clip(0, 1)
            propensity[rows] = fold.odds_factor * chance / (1 + (fold.odds_factor - 1) * chance)
            if fold.arms:
                untreated[rows], treated[rows] = fold.arms(x)
        return Nuisance(propensity, untreated, treated)
