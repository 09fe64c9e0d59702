"""Convert a model's scores to probabilities, whichever scale they are on."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from audit.core.arrays import Array
from audit.core.errors import InputError, listing
from audit.data.columns import to_numbers
from audit.models.class_names import words_of

# How far floating-point error or a rounded export may put a probability outside [0, 1].
RANGE_TOLERANCE = 1e-3
# How far from 1 the sum of a row's rounded probabilities may be.
SUM_TOLERANCE = 0.05
# Scores are logits if more than this share is outside [0, 1]. Fewer are mistakes in the data.
MIN_LOGIT_SHARE = 1 / 3

_LOG_PROBABILITY_NAME = re.compile(r" log ?(p|prob\w*|likelihood) ")
_LOGIT_NAME = re.compile(r" (logits?|log ?odds|margin|decision function) ")


@dataclass
class ScoreConverter:
    """Convert scores to probabilities. A batch that shows logits decides the later batches too."""

    _has_logits: bool = False

    def convert(self, scores: pd.DataFrame, is_exclusive: bool) -> Array:
        """Return probabilities of shape `scores.shape`, or raise `InputError` with row and value.

        Parameters
        ----------
        scores
            Probabilities, logits or log-probabilities, indexed by row number.
        is_exclusive
            Whether the columns are classes that exclude each other. Otherwise each column is
            converted independently.
        """
        if has_log_probabilities(scores):
            values = parse_scores(scores.replace(-np.inf, np.finfo(float).min))
            _check_range(scores, values, values > RANGE_TOLERANCE, "A log-probability is at most 0")
            return softmax(values, axis=1) if is_exclusive else np.exp(values.clip(max=0))
        values = parse_scores(scores)
        self._has_logits |= _has_logits(scores)
        if not self._has_logits and _are_logits(values):
            if not is_exclusive:
                _check_not_log_probabilities(scores, values)
            self._has_logits = True
        if self._has_logits:
            return softmax(values, axis=1) if is_exclusive else expit(values)
        rule = "Probabilities must be from 0 to 1 and sum to 1, unless the scores are logits"
        _check_range(scores, values, _is_out_of_range(values), rule)
        if is_exclusive:
            _check_sums(scores, values)
        return np.asarray(values.clip(0, 1))


def has_log_probabilities(scores: pd.DataFrame) -> bool:
    """Return whether every column's name says that it holds log-probabilities."""
    return all(_LOG_PROBABILITY_NAME.search(words_of(name)) for name in scores)


def _has_logits(scores: pd.DataFrame) -> bool:
    return all(_LOGIT_NAME.search(words_of(name)) for name in scores)


def has_named_scale(scores: pd.DataFrame) -> bool:
    """Return whether the columns' names say that they hold log-probabilities or logits."""
    return has_log_probabilities(scores) or _has_logits(scores)


def parse_scores(scores: pd.DataFrame) -> Array:
    """Return the scores as finite floats, or raise `InputError` with the first invalid row."""
    if not all(dtype.kind in "fiub" for dtype in scores.dtypes):
        columns = {name: _parse_column(cells) for name, cells in scores.items()}
        scores = pd.DataFrame(columns, scores.index)
    values = scores.to_numpy(dtype=float, na_value=np.nan)
    check_present(scores, np.isfinite(values).all(axis=1))
    return values


def check_present(predictions: pd.Series | pd.DataFrame, is_present: Array) -> None:
    """Raise `InputError` unless every row has a prediction."""
    if not is_present.all():
        raise InputError(
            f"{np.sum(~is_present):,} predictions are missing, NaN or infinite. The first is in "
            f"row {predictions.index[~is_present].min()}, counted from 0."
        )


def _parse_column(cells: pd.Series) -> Array:
    numbers = to_numbers(cells)
    if numbers is not None:
        return numbers
    coerced = pd.to_numeric(cells.astype(str).str.replace(",", "."), errors="coerce")
    invalid_cells = cells[~np.isfinite(coerced.to_numpy(dtype=float, na_value=np.nan))].dropna()
    raise InputError(
        f"These probabilities are not numbers: {listing(invalid_cells, 3)}. The first is in row "
        f"{invalid_cells.index.min()}, counted from 0. If the model has several outputs, name the "
        f"one to audit: output={cells.name!r}, or --output."
    )


def _is_out_of_range(values: Array) -> Array:
    return np.asarray((values < -RANGE_TOLERANCE) | (values > 1 + RANGE_TOLERANCE))


def _are_logits(values: Array) -> bool:
    """Percentages are out of range too, but they are never negative."""
    sums_to_one = values.shape[1] > 1 and np.allclose(values.sum(axis=1), 1, atol=SUM_TOLERANCE)
    is_often_outside = _is_out_of_range(values).mean() > MIN_LOGIT_SHARE
    return bool(values.min() < -RANGE_TOLERANCE and is_often_outside and not sums_to_one)


def _check_not_log_probabilities(scores: pd.DataFrame, values: Array) -> None:
    """Refuse scores that would predict differently as logits and as log-probabilities."""
    if values.max() > RANGE_TOLERANCE:
        return
    rule = (
        "No score is positive, so the scores may be log-probabilities or logits. Convert them to "
        "probabilities, or put `logprob` or `logit` in the column's name"
    )
    _check_range(scores, values, values > np.log(0.5), rule)


def _check_range(scores: pd.DataFrame, values: Array, is_invalid: Array, rule: str) -> None:
    if is_invalid.any():
        row, column = min(np.argwhere(is_invalid), key=lambda cell: scores.index[cell[0]])
        raise InputError(
            f"Row {scores.index[row]} (counted from 0) has the score {values[row, column]:g} in "
            f"{scores.columns[column]!r}. {rule}."
        )


def _check_sums(scores: pd.DataFrame, values: Array) -> None:
    totals = values.sum(axis=1)
    # Classes past a pipeline's top_k score 0, so such a row may sum to less than 1.
    is_truncated = (values == 0).any(axis=1) & values.any(axis=1)
    is_invalid = (totals > 1 + SUM_TOLERANCE) | ((totals < 1 - SUM_TOLERANCE) & ~is_truncated)
    if is_invalid.any():
        invalid_totals = pd.Series(totals, scores.index)[is_invalid].sort_index()
        raise InputError(
            f"The scores in row {invalid_totals.index[0]} (counted from 0) sum to "
            f"{invalid_totals.iloc[0]:g}. Each row's probabilities must sum to 1, or else be "
            "logits. For a multi-label model, give the labels as lists or as columns."
        )
