"""Asking a model in batches, with progress, and reusing its outputs."""

import logging
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from audit.core.arrays import Array
from audit.core.errors import InputError
from audit.data.columns import column
from audit.models.consistency import CACHE_TOLERANCE, REPEAT_ROW_COUNT, ChangeMonitor, ChangeTest
from audit.models.outputs import as_table, to_frame
from audit.models.prediction_cache import PredictionCache
from audit.models.predictors import FIRST_ROWS, FrameModel
from audit.models.tracing import call_without_tracing
from audit.text.rows import Predictions

_BATCH_SECONDS, _LEAST_BATCH, _QUIET_SECONDS = 5, 32, 2
Decoder = Callable[[pd.DataFrame], Predictions]
log = logging.getLogger("audit")


@dataclass
class Memory:
    predictor: FrameModel
    output: str | None = None
    batch_size: int | None = None
    store: PredictionCache | None = None
    keeps_all_outputs: bool = False
    """Whether `output_parser` needs each output whole, and not only its label or its scores."""
    classes: int = 0
    is_random: bool = False
    """If so, an old answer is no stand-in for a new one."""
    asked: int = 0
    """How many predictions the model has made."""
    _tables: list[pd.DataFrame] = field(default_factory=list)
    _places: dict[int, tuple[int, int]] = field(default_factory=dict)
    _size: int = FIRST_ROWS
    _decode: Decoder | None = None
    _stored_outputs: pd.DataFrame = field(default_factory=pd.DataFrame)
    _is_store_verified: bool = False

    def recall(
        self, frame: pd.DataFrame, keep: bool = True, monitor: ChangeMonitor | None = None
    ) -> pd.DataFrame:
        """A row of outputs for each row. What is new stays in memory if it is to be kept.

        With a `monitor`, canaries are mixed into the rows that the model is called on.
        """
        if self.is_random:
            return monitor.predict_with_canaries(frame) if monitor else self.predict(frame)
        if not self.asked and self.predictor.columns is None:
            # The first call may show that the model reads fewer columns, which changes the keys.
            self._learn(frame.head(FIRST_ROWS))
        known = len(self._tables)
        found = self._gather(self._learn(frame, monitor))
        if not keep:
            del self._tables[known:]
            self._places = {key: at for key, at in self._places.items() if at[0] < known}
        return found

    def predict(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Call the model on every row, without reading or writing any cache."""
        return _joined([table for _, table in self._batches(frame)])

    def open_store(self, decode: Decoder) -> None:
        """Start to use `store`. `decode` tells which outputs are valid, and which ones agree."""
        if self.store is None:
            return
        self._decode = decode
        batches = [self._select_valid(table) for table in self.store.read(self.predictor.identity)]
        if batches:
            keys = np.concatenate([table.index for table in batches])
            outputs = _joined(batches).set_axis(keys)
            self._stored_outputs = outputs[~outputs.index.duplicated(keep="last")]
        self._store_remembered()

    def clear_store(self) -> None:
        """Delete this model's outputs from `store`."""
        self._stored_outputs = pd.DataFrame()
        if self.store:
            self.store.clear(self.predictor.identity)

    def _learn(self, frame: pd.DataFrame, monitor: ChangeMonitor | None = None) -> list[int]:
        keys = self._keys(frame)
        if len(self._stored_outputs):
            self._load_stored(frame, keys)
        new = {key: row for row, key in enumerate(keys) if key not in self._places}
        new_rows = frame.iloc[list(new.values())]
        if monitor and new:
            # Nothing is stored until the request's canaries have been checked.
            self._remember_new(new_rows, monitor.predict_with_canaries(new_rows))
        else:
            for batch, table in self._batches(new_rows):
                self._remember_new(batch, table)
        return keys

    def _remember_new(self, batch: pd.DataFrame, table: pd.DataFrame) -> None:
        keys = self._keys(batch)
        self._remember(keys, table)
        self._store(keys, table)

    def _load_stored(self, frame: pd.DataFrame, keys: list[int]) -> None:
        """Take stored outputs into memory, once new predictions for a sample agree with them."""
        is_stored = pd.Index(keys, dtype=np.uint64).isin(self._stored_outputs.index)
        rows = {
            keys[row]: row for row in np.flatnonzero(is_stored) if keys[row] not in self._places
        }
        if rows and not self._is_store_verified:
            sample_size = min(len(rows), REPEAT_ROW_COUNT)
            sample_indices = np.linspace(0, len(rows) - 1, sample_size).round().astype(int)
            if not self._verify_store(frame.iloc[np.array(list(rows.values()))[sample_indices]]):
                return
            self._is_store_verified = sample_size == REPEAT_ROW_COUNT
        if remaining_keys := [key for key in rows if key not in self._places]:
            self._remember(remaining_keys, self._get_stored(remaining_keys))

    def _verify_store(self, sample: pd.DataFrame) -> bool:
        """Predict `sample` again, and clear the store if the predictions contradict it."""
        decode = self._decode
        assert decode

        def predict_rows(rows: Array) -> Predictions:
            return decode(self.predict(sample.iloc[rows]).set_axis(sample.index[rows]))

        keys = self._keys(sample)
        outputs = self.predict(sample)
        self._remember(keys, outputs)
        stored = decode(self._get_stored(keys))
        test = ChangeTest.run(
            stored, decode(outputs.set_axis(sample.index)), predict_rows, CACHE_TOLERANCE
        )
        if test.contradicts_cache:
            log.warning(
                "%d of %d new predictions contradict prediction_cache, so it was cleared.",
                test.persistent_count,
                len(sample),
            )
            self.clear_store()
            self._store_remembered()
        return not test.contradicts_cache

    def _get_stored(self, keys: list[int]) -> pd.DataFrame:
        return self._stored_outputs.loc[np.array(keys, dtype=np.uint64)].reset_index(drop=True)

    def _store_remembered(self) -> None:
        stored_keys = set(self._stored_outputs.index.tolist())
        if keys := [key for key in self._places if key not in stored_keys]:
            self._store(keys, self._gather(keys))

    def _store(self, keys: list[int], table: pd.DataFrame) -> None:
        if self.store and self._decode:
            valid_outputs = self._select_valid(table.set_axis(pd.Index(keys, dtype=np.uint64)))
            if len(valid_outputs):
                self.store.write(self.predictor.identity, valid_outputs)

    def _select_valid(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return the rows that predict a class. Any other output may be a passing failure."""
        assert self._decode
        complete_rows = table if self.keeps_all_outputs else table.dropna()
        try:
            return complete_rows[self._decode(complete_rows).has_class]
        except ValueError:  # The batch is empty, or the audit reports its invalid row.
            return table.iloc[:0]

    def _to_table(self, outputs: Any) -> pd.DataFrame:
        if self.keeps_all_outputs:
            return to_frame(outputs).reset_index(drop=True)
        return as_table(outputs, self.output, self.classes)

    def _keys(self, frame: pd.DataFrame) -> list[int]:
        names = self.predictor.columns
        inputs = frame if names is None else pd.concat([column(frame, n) for n in names], axis=1)
        return pd.util.hash_pandas_object(
            inputs.astype(str), index=False, categorize=False
        ).tolist()

    def _remember(self, keys: list[int], table: pd.DataFrame) -> None:
        self._places |= {key: (len(self._tables), row) for row, key in enumerate(keys)}
        self._tables.append(table)

    def _gather(self, keys: list[int]) -> pd.DataFrame:
        places: Array = np.array([self._places[key] for key in keys])
        parts = [
            self._tables[n].iloc[places[places[:, 0] == n, 1]] for n in np.unique(places[:, 0])
        ]
        return _joined(parts).iloc[np.argsort(np.argsort(places[:, 0], kind="stable"))]

    def _batches(self, frame: pd.DataFrame) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
        """Each takes a few seconds, so that an interruption loses little."""
        shown = {"desc": "Predicting", "unit": " texts", "leave": False, "delay": _QUIET_SECONDS}
        if log.level > logging.INFO:
            shown["disable"] = True
        with tqdm(total=len(frame), miniters=1, **shown) as progress:
            while len(frame):
                size = min(self._size, self.batch_size or self._size)
                batch, frame = frame.iloc[:size].reset_index(drop=True), frame.iloc[size:]
                start = time.perf_counter()
                outputs = call_without_tracing(self.predictor.predict, batch.copy())
                table = self._to_table(outputs)
                self.asked += len(batch)
                if len(table) != len(batch):
                    raise InputError(
                        f"There are {len(table):,} predictions for {len(batch):,} rows. A text "
                        "pipeline that is given a whole DataFrame returns one for each column: "
                        "give it the texts."
                    )
                rate = len(batch) / (time.perf_counter() - start)
                self._size = self.batch_size or max(int(_BATCH_SECONDS * rate), _LEAST_BATCH)
                progress.update(len(batch))
                yield batch, table


def _joined(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """A class that no row of a batch had among its top scores has no column there."""
    if len(tables) == 1:
        return tables[0].reset_index(drop=True)
    answered = [table for table in tables if table.notna().any(axis=None)] or tables
    names = list(dict.fromkeys(name for table in answered for name in table))
    filled = (
        table.reindex(columns=names, fill_value=0 if table.notna().any(axis=None) else np.nan)
        for table in tables
    )
    return pd.concat(filled, ignore_index=True)
