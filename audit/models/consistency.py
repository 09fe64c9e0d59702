"""Detect that a model's predictions changed, as when the service behind it fails or is replaced.

A canary is an unperturbed row that is mixed into a later batch. A model that samples its outputs
gives different predictions too, so each test allows for the noise that repeated calls show.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import cycle, islice
from typing import NoReturn

import numpy as np
import pandas as pd
from scipy.special import bdtrc, betaincinv

from audit.core.arrays import Array
from audit.core.errors import InputError
from audit.text.rows import Predictions

# Rows that are predicted twice: enough to tell a rate of 10% from one of 30%.
REPEAT_ROW_COUNT = 100
# The repeat covers at least this many rows inside the commonest predicted class, and outside it.
# A service that falls back on the commonest class changes only the latter.
MIN_STRATUM_ROW_COUNT = 25
# Canaries in each request, and in the follow-up to a request whose canaries were suspicious.
CANARY_COUNT = 8
FOLLOW_UP_CANARY_COUNT = 32
# A probability that moves by more than this contradicts a cache. Half precision moves it less.
CACHE_TOLERANCE = 0.01
# Only a larger move, or another class, can stop an audit. A service's replicas may differ slightly.
STOP_TOLERANCE = 0.1
# A request may be answered by a fallback if it has this many rows, and this share has one output.
MIN_CONSTANT_ROW_COUNT = 10
MIN_CONSTANT_SHARE = 0.9
# One-sided significance levels. Stopping an audit needs stronger evidence than clearing a cache.
STOP_ALPHA = 0.001
CACHE_ALPHA = 0.05
# The confidence of the upper bound on a model's noise, and the quantile that sets its tolerance.
NOISE_CONFIDENCE = 0.95
NOISE_QUANTILE = 0.9


def compute_distances(first: Predictions, second: Predictions) -> Array:
    """Return for each row 1 if the served class differs, or else the largest probability change."""
    probability_changes = np.abs(first.raw - second.raw).max(axis=1)
    return np.where(first.served == second.served, probability_changes, 1.0)


@dataclass(frozen=True)
class ChangeTest:
    """A sign test on the rows whose second prediction differs from the first.

    A third prediction of an unchanged model is as likely to be nearer to the first as to the
    second. That of a changed model is nearer to the second.
    """

    persistent_count: int
    reverted_count: int

    @classmethod
    def run(
        cls,
        first: Predictions,
        second: Predictions,
        predict_rows: Callable[[Array], Predictions],
        tolerance: float,
    ) -> "ChangeTest":
        """Run the test. `predict_rows` gives new predictions for the rows at the given indices."""
        rows = np.flatnonzero(compute_distances(first, second) > tolerance)
        if not len(rows):
            return cls(0, 0)
        third = predict_rows(rows)
        to_first = compute_distances(third, first.take(rows))
        to_second = compute_distances(third, second.take(rows))
        return cls(int(np.sum(to_second < to_first)), int(np.sum(to_first < to_second)))

    @property
    def p_value(self) -> float:
        trial_count = self.persistent_count + self.reverted_count
        return _compute_tail_probability(self.persistent_count, trial_count, 0.5)

    @property
    def contradicts_cache(self) -> bool:
        """Whether there is a difference that the model's noise does not explain."""
        is_noiseless = self.reverted_count == 0
        return self.persistent_count > 0 and (is_noiseless or self.p_value < CACHE_ALPHA)


def _compute_tail_probability(event_count: int, trial_count: int, rate: float) -> float:
    """Return the binomial probability of `event_count` or more events."""
    return float(bdtrc(event_count - 1, trial_count, rate))


def select_monitored_rows(served: Array) -> Array:
    """Return the indices of evenly spaced rows, followed by those that fill up each stratum."""
    spaced_rows = np.linspace(0, len(served) - 1, min(len(served), REPEAT_ROW_COUNT)).astype(int)
    candidates = pd.unique(np.append(spaced_rows, np.arange(len(served))))
    is_commonest = _is_commonest(served)[candidates]
    strata = [candidates[mask][:MIN_STRATUM_ROW_COUNT] for mask in (is_commonest, ~is_commonest)]
    return np.asarray(pd.unique(np.concatenate([spaced_rows, *strata])))


def _is_commonest(served: Array) -> Array:
    return np.asarray(served == pd.Series(served).mode().iloc[0])


@dataclass
class ChangeMonitor:
    """Compare new predictions for some audited rows with those that the audit started from.

    Attributes
    ----------
    frame, original, original_outputs
        The rows that `select_monitored_rows` selected, their first predictions, and the values of
        the table from which those were decoded.
    predict
        Calls the model, bypassing every cache, and returns its table of outputs.
    decode
        Converts a table of outputs to predictions.
    clear_cache
        Deletes the model's stored outputs.
    append_spaces
        Appends a given number of spaces to each text, which makes it new to a response cache.
    """

    frame: pd.DataFrame
    original: Predictions
    original_outputs: Array
    predict: Callable[[pd.DataFrame], pd.DataFrame]
    decode: Callable[[pd.DataFrame], Predictions]
    clear_cache: Callable[[], None]
    append_spaces: Callable[[pd.DataFrame, int], pd.DataFrame]
    _repeated: Predictions | None = field(default=None, init=False)
    _sent_canary_count: int = field(default=0, init=False)
    _space_count: int = field(default=0, init=False)

    def repeat(self) -> Predictions:
        """Return a second prediction for each row, or raise `InputError` if the model changed."""
        if self._repeated is None:
            repeated = self._predict_rows(np.arange(len(self.frame)))
            test = ChangeTest.run(self.original, repeated, self._predict_rows, STOP_TOLERANCE)
            if test.p_value < STOP_ALPHA:
                self._stop(test.persistent_count, len(self.frame))
            self._repeated = repeated
        return self._repeated

    def predict_with_canaries(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the outputs for `frame`, or raise `InputError` if the canaries in it changed."""
        canary_rows = self._select_canaries(CANARY_COUNT)
        # The canaries are spread evenly, and the last one ends the request.
        canary_positions = np.linspace(0, len(frame), CANARY_COUNT + 1)[1:]
        order = np.argsort(np.append(np.arange(len(frame)), canary_positions), kind="stable")
        request = pd.concat([frame, self.frame.iloc[canary_rows]], ignore_index=True)
        outputs = self.predict(request.iloc[order]).iloc[np.argsort(order)]
        self._check_canaries(canary_rows, outputs.iloc[len(frame) :])
        outputs = outputs.iloc[: len(frame)]
        self._check_constant_output(self.decode(outputs.set_axis(frame.index)))
        return outputs.reset_index(drop=True)

    def _predict_rows(self, rows: Array) -> Predictions:
        frame = self.frame.iloc[rows]
        return self.decode(self.predict(frame).set_axis(frame.index))

    def _get_strata(self) -> list[Array]:
        is_commonest = _is_commonest(self.original.served)
        return [np.flatnonzero(mask) for mask in (is_commonest, ~is_commonest) if mask.any()]

    def _select_canaries(self, count: int) -> Array:
        """Return the next `count` rows, from the strata in turn."""
        rounds = zip(*map(cycle, self._get_strata()), strict=False)
        rows = (row for round_rows in rounds for row in round_rows)
        start = self._sent_canary_count
        self._sent_canary_count += count
        return np.fromiter(islice(rows, start, start + count), dtype=int)

    def _check_canaries(self, rows: Array, outputs: pd.DataFrame) -> None:
        # Most models repeat their outputs exactly, which saves decoding them.
        if np.array_equal(outputs.to_numpy(), self.original_outputs[rows]):
            return
        canaries = self.decode(outputs.set_axis(self.frame.index[rows]))
        distances = pd.Series(compute_distances(self.original.take(rows), canaries), rows)
        if distances.max() <= STOP_TOLERANCE:
            return
        tolerance, noise_rate = self._estimate_noise()

        def stop_if_significant(distances: pd.Series) -> None:
            # A small stratum sends the same row several times, and that row counts once.
            is_changed = distances[~distances.index.duplicated()] > tolerance
            if (
                _compute_tail_probability(is_changed.sum(), len(is_changed), noise_rate)
                < STOP_ALPHA
            ):
                self._stop(is_changed.sum(), len(is_changed))

        stop_if_significant(distances)
        if np.mean(distances > tolerance) > noise_rate:
            rows = self._select_canaries(FOLLOW_UP_CANARY_COUNT)
            follow_up = compute_distances(self.original.take(rows), self._predict_rows(rows))
            stop_if_significant(pd.concat([distances, pd.Series(follow_up, rows)]))

    def _check_constant_output(self, predictions: Predictions) -> None:
        """Stop if new texts get a constant, as they do from a caching gateway with no backend.

        Such a gateway still answers the canaries, so rows that differ only in spaces are sent.
        """
        values = np.column_stack([predictions.raw, predictions.served])
        _, first_rows, counts = np.unique(values, axis=0, return_index=True, return_counts=True)
        if counts.max() < max(MIN_CONSTANT_ROW_COUNT, MIN_CONSTANT_SHARE * len(values)):
            return
        constant = predictions.take(first_rows[[counts.argmax()]])
        rows = np.flatnonzero(compute_distances(self.original, constant) > STOP_TOLERANCE)
        if len(rows) < CANARY_COUNT:
            return
        self._space_count += 1
        frame = self.append_spaces(self.frame.iloc[rows[:CANARY_COUNT]], self._space_count)
        padded = self.decode(self.predict(frame).set_axis(frame.index))
        if compute_distances(padded, constant).max() == 0:
            self._stop(CANARY_COUNT, CANARY_COUNT)

    def _estimate_noise(self) -> tuple[float, float]:
        """Return the distance that counts as a change, and a bound on its rate under noise."""
        distances = compute_distances(self.original, self.repeat())
        # The cap keeps a change of class, whose distance is 1, above the tolerance.
        tolerance = np.clip(np.quantile(distances, NOISE_QUANTILE), STOP_TOLERANCE, 0.5)
        upper_bounds = []
        for rows in self._get_strata():
            changed_count = np.sum(distances[rows] > tolerance)
            unchanged_count = len(rows) - changed_count
            # The Clopper-Pearson upper bound, which is 1 if every row changed.
            bound = betaincinv(changed_count + 1, unchanged_count, NOISE_CONFIDENCE)
            upper_bounds.append(bound if unchanged_count else 1.0)
        return float(tolerance), float(np.mean(upper_bounds))

    def _stop(self, changed_count: int, row_count: int) -> NoReturn:
        self.clear_cache()
        raise InputError(
            f"The model changed during the audit: {changed_count} of {row_count} unperturbed rows "
            "got a different prediction than at the start. The service behind it may have been "
            "replaced, or may be returning a fallback value. Any of its outputs in "
            "prediction_cache were deleted. Run the audit again when the service is stable."
        )
