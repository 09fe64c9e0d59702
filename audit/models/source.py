"""Where outputs come from: a model that is asked, or columns that hold its predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from audit.core.arrays import Array
from audit.core.errors import InputError
from audit.data.classes import Classes
from audit.data.columns import column, column_name, restore_fields
from audit.data.corpus import read_texts
from audit.models.consistency import ChangeMonitor
from audit.models.memory import Memory
from audit.models.options import AskingOptions
from audit.models.output_parser import apply_output_parser
from audit.models.outputs import as_table
from audit.models.pipelines import adapt_pipeline, is_pipeline
from audit.models.prediction_cache import PredictionCache
from audit.models.predictors import (
    FrameModel,
    Scores,
    Trying,
    input_forms,
    is_keras,
    keras_predictor,
)
from audit.models.probabilities import ScoreConverter, has_named_scale

Columns = str | Sequence[str] | Mapping[Any, str]


def predictor_of(model: Any, texts: Sequence[str]) -> FrameModel:
    if isinstance(model, FrameModel):
        return model
    if is_pipeline(model):
        return adapt_pipeline(model, texts)
    if is_keras(model):
        return keras_predictor(model, texts)
    if hasattr(model, "predict"):
        forms = input_forms(texts, list(getattr(model, "feature_names_in_", ())), whole=False)
        return Trying(Scores(model), forms, texts)
    if not callable(model):
        raise InputError("model must be a function of a list of texts, or have predict().")
    form = next(iter(input_forms(texts, (), whole=False).values()))
    return FrameModel(lambda frame: model(form(frame)), texts)


@dataclass(frozen=True)
class Source:
    texts: Sequence[str]
    """The columns of text."""
    options: AskingOptions
    memory: Memory | None = None
    columns: Mapping[Any, str] = field(default_factory=dict)
    accepted_params: Mapping[str, Any] = field(default_factory=dict)
    """The entries of `options.params` that this model accepts."""

    @classmethod
    def of_model(cls, model: Any, texts: Sequence[str], options: AskingOptions) -> "Source":
        predictor, store = predictor_of(model, texts), None
        params = predictor.set_params(options.params)
        if options.prediction_cache is not None:
            if predictor.identity is None:
                raise InputError(
                    "prediction_cache needs a logged model, or a FrameModel with an identity: "
                    "otherwise a retrained model would get the old one's answers."
                )
            settings = repr([*texts, options.output, *sorted(params.items())])
            settings += " unparsed" if options.output_parser else ""
            store = PredictionCache(Path(options.prediction_cache), settings)
        keeps_all_outputs = options.output_parser is not None and options.output is None
        memory = Memory(predictor, options.output, options.batch_size, store, keeps_all_outputs)
        return cls(texts, options, memory, accepted_params=params)

    @classmethod
    def of_columns(cls, columns: Columns, texts: Sequence[str], options: AskingOptions) -> "Source":
        if not isinstance(columns, Mapping):
            columns = {name: name for name in ([columns] if isinstance(columns, str) else columns)}
        return cls(texts, options, columns=columns)

    def prepare(self, frame: pd.DataFrame, positions: Array, classes: Classes) -> None:
        if self.memory:
            names = list(map(str, self.options.label_map or classes.names))
            self.memory.predictor.prepare(self.normalize_texts(frame), positions, names)
            self.memory.classes = len(classes)

    def table(
        self, frame: pd.DataFrame, keep: bool = True, monitor: ChangeMonitor | None = None
    ) -> pd.DataFrame:
        if self.memory:
            outputs = self.memory.recall(self.normalize_texts(frame), keep, monitor)
        else:
            outputs = as_table(self._read_columns(frame), self.options.output)
        return self.parse_outputs(outputs)

    def _read_columns(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the prediction columns, named by the keys of `columns`."""
        cells = pd.concat([column(frame, name) for name in self.columns.values()], axis="columns")
        keys = pd.Index(list(self.columns))
        # A key replaces the name that tells the scale, so such scores are converted first.
        if has_named_scale(cells) and not keys.equals(cells.columns):
            return pd.DataFrame(ScoreConverter().convert(cells, len(keys) > 1), columns=keys)
        return cells.set_axis(keys, axis="columns")

    def parse_outputs(self, outputs: pd.DataFrame) -> pd.DataFrame:
        """Apply the user's `output_parser`, if there is one."""
        parser = self.options.output_parser
        return apply_output_parser(parser, outputs) if parser else outputs

    def append_spaces(self, frame: pd.DataFrame, count: int) -> pd.DataFrame:
        """Return a copy of `frame` in which each text has `count` trailing spaces."""
        texts = {
            str(column_name(frame, name)): column(frame, name) + " " * count for name in self.texts
        }
        return self.normalize_texts(frame.assign(**texts))

    def normalize_texts(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return a copy of `frame` whose text columns hold plain strings."""
        frame = frame.copy(deep=False)
        for name in self.texts:
            frame[column_name(frame, name)] = read_texts(frame, name).tolist()
        restore_fields(frame, [*self.texts, *self.options.inputs])
        return frame
