"""One way to ask any classifier, or to read its predictions from columns."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from audit.core.arrays import Array
from audit.core.errors import InputError
from audit.data.classes import Classes
from audit.data.columns import column_name
from audit.data.dataset import Dataset
from audit.data.label_sets import NO_LABEL
from audit.models.consistency import REPEAT_ROW_COUNT, ChangeMonitor, select_monitored_rows
from audit.models.memory import Decoder
from audit.models.reader import Reader
from audit.models.serving import decide
from audit.models.source import Source
from audit.stats.calibration import Calibration, calibrate
from audit.text.rows import OTHER_CLASS, UNPARSED, Predictions, Rows


@dataclass(frozen=True)
class Model:
    source: Source
    reader: Reader
    limits: Array
    """For each class, the probability from which it is served, or NaN."""
    is_multilabel: bool = False
    """If so, it answers with its leading label, or with `NO_LABEL`."""
    label: int | None = None
    """Or, where this is set, with whether a text has this label."""
    inputs: Sequence[str] = ()
    """The columns that it reads besides the texts."""
    is_hard: bool = False
    """Whether it gives only labels."""
    calibration: Calibration | None = None
    fallback: Array | float = 0.0
    """The scores of an abstention: the mean of the others, which says nothing of its text."""
    calls: list[int] = field(default_factory=list)
    """The predictions that it made, besides those of the audited rows."""
    unparsed_rate: float = 0.0
    """The share of the sample's outputs that could not be parsed."""
    monitor: ChangeMonitor | None = None

    @property
    def is_live(self) -> bool:
        """Whether it can be asked about new texts."""
        return self.source.memory is not None

    @property
    def has_threshold(self) -> bool:
        return not np.isnan(self.limits).all()

    @property
    def classes(self) -> Classes:
        names = self.reader.classes.names
        return Classes((*names, NO_LABEL)) if self.is_multilabel else self.reader.classes

    def predict(self, data: Dataset, keep: bool = True) -> Predictions:
        """What is kept is not asked again."""
        frame, positions = data.corpus.frame, data.corpus.positions
        self.source.prepare(frame, positions, self.reader.classes)
        return self._read(self.source.table(frame.set_axis(positions), keep).set_axis(positions))

    def ask(self, rows: Rows, chosen: Array, changes: Mapping[Any, Any]) -> Predictions:
        """For the `chosen` rows, with other values in some columns."""
        frame = rows.texts.frame.iloc[chosen].reset_index(drop=True)
        for name, values in changes.items():
            frame[column_name(frame, name)] = values
        positions = rows.positions[chosen]
        with self._count_calls():
            table = self.source.table(frame.set_axis(positions), monitor=self.monitor)
        return self._read(table.set_axis(positions))

    def find_unstable_rows(self) -> Array:
        """Predict a random sample again, and return a mask of the rows whose class changed.

        If any changed, no output is reused from then on.
        """
        assert self.monitor and self.source.memory
        with self._count_calls():
            is_changed = self.monitor.repeat().served != self.monitor.original.served
        self.source.memory.is_random = bool(is_changed.any())
        return np.asarray(is_changed[:REPEAT_ROW_COUNT])

    def open_cache(self) -> None:
        """Start to read and write `prediction_cache`, now that outputs can be validated."""
        if self.source.memory:
            self.source.memory.open_store(self._create_decoder())

    def add_monitor(self, rows: Rows) -> "Model":
        """Return a copy whose later calls verify that its predictions for `rows` still hold."""
        memory = self.source.memory
        if memory is None:
            return self
        monitored = rows.distinct[select_monitored_rows(rows.served[rows.distinct])]
        frame = rows.texts.frame.iloc[monitored].set_axis(rows.positions[monitored])
        frame = self.source.normalize_texts(frame)
        monitor = ChangeMonitor(
            frame=frame,
            original_outputs=memory.recall(frame).to_numpy(),
            original=rows.predictions[0].take(monitored),
            predict=memory.predict,
            decode=self._create_decoder(),
            clear_cache=memory.clear_store,
            append_spaces=self.source.append_spaces,
        )
        return replace(self, monitor=monitor)

    def _create_decoder(self) -> Decoder:
        """Return a function that reads outputs without counting them in `reader.unread`."""
        model = replace(self, reader=deepcopy(self.reader))
        return lambda outputs: model._read(model.source.parse_outputs(outputs))

    @contextmanager
    def _count_calls(self) -> Iterator[None]:
        memory = self.source.memory
        assert memory
        count_before = memory.asked
        yield
        self.calls.append(memory.asked - count_before)

    def scaled(
        self, answers: Predictions, weights: Array, codes: Array | None
    ) -> tuple["Model", Predictions]:
        """The model as its answers on a sample show it to be, calibrated if `codes` are given."""
        known = answers.decisions >= 0
        unparsed_rate = float(np.average(answers.decisions == UNPARSED, weights=weights))
        if not known.any():
            raise InputError("The model gave no answer that names a class.")
        raw, weights = answers.raw[known], weights[known]
        is_hard, calibration = bool(np.isin(raw, (0, 1)).all()), None
        if codes is not None and not is_hard and (labelled := codes[known] >= 0).any():
            labels = np.eye(raw.shape[1])[codes[known][labelled]]
            calibration = calibrate(raw[labelled], labels, weights[labelled])
        fallback = np.average(calibration(raw) if calibration else raw, 0, weights)
        model = replace(
            self,
            is_hard=is_hard,
            calibration=calibration,
            fallback=fallback,
            unparsed_rate=unparsed_rate,
        )
        return model, model._scored(answers.raw, answers.decisions)

    def on_label(self, answers: Predictions) -> Predictions:
        """Of a multi-label model's answers, those on its `label`."""
        if self.label is None:
            return answers
        chances = answers.raw[:, self.label]
        has_label = chances >= self.limits[self.label]
        decisions = np.where(answers.decisions < 0, answers.decisions, has_label)
        return self._scored(np.column_stack([1 - chances, chances]), decisions)

    def _read(self, table: pd.DataFrame) -> Predictions:
        if self.is_multilabel:
            chances, statuses = self.reader.independent(table)
            no_label = np.where(statuses < 0, 0, 1 - chances.max(axis=1))
            raw = np.column_stack([chances, no_label])
            decisions = np.where(
                statuses < 0, statuses, decide(raw, np.append(self.limits, np.nan))
            )
            return self.on_label(Predictions(raw, raw, decisions))
        raw, decisions = self.reader(table)
        if self.has_threshold:
            reaches_limit = (raw >= self.limits).any(axis=1)
            is_thresholded = (decisions >= 0) | ((decisions == OTHER_CLASS) & reaches_limit)
            decisions = np.where(is_thresholded, decide(raw, self.limits), decisions)
        return self._scored(raw, decisions)

    def _scored(self, raw: Array, decisions: Array) -> Predictions:
        scores = self.calibration(raw) if self.calibration else raw
        return Predictions(raw, np.where(decisions[:, None] < 0, self.fallback, scores), decisions)
