"""What can be asked: functions, estimators and Keras models, each given the input that it takes."""

import sys
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from audit.core.arrays import Array
from audit.core.errors import InputError
from audit.data.columns import column, has_column
from audit.models.outputs import SERVED, answers_in

Form = Callable[[pd.DataFrame], Any]
FIRST_ROWS = 7
"""Forms of input are tried on so many, which are also the first that a model is asked about."""


@dataclass
class FrameModel:
    """A model that takes whole rows as a DataFrame, and not only their texts."""

    predict: Callable[[pd.DataFrame], Any]
    columns: Sequence[str] | None = None
    """Those that it reads. Otherwise experiments find out."""
    identity: str | None = None
    """Changes whenever the model does. `prediction_cache` needs it."""

    def prepare(self, frame: pd.DataFrame, positions: Array, names: Sequence[str]) -> None:
        """Is shown the rows and the classes before it is asked, and may refuse them."""

    def set_params(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """Use the inference parameters that this model accepts, and return those."""
        return {}


class Trying(FrameModel):
    """Finds the form of input that a model takes, on the first rows that it is asked about."""

    def __init__(
        self,
        call: Callable[[Any], Any],
        forms: dict[str, Form],
        texts: Sequence[str],
        problem: str = "The model cannot predict",
    ) -> None:
        super().__init__(self._predict)
        self._call, self._forms, self._texts, self._problem = call, forms, texts, problem
        self.form: Form | None = None

    def _predict(self, frame: pd.DataFrame) -> Any:
        if self.form:
            return self._call(self.form(frame))
        failures, first = [], None
        for name, form in self._forms.items():
            # A bare text pipeline answers once for each column, so the two counts must differ.
            trial = frame.head(FIRST_ROWS)
            if isinstance(inputs := form(trial), pd.DataFrame) and len(trial) == inputs.shape[1]:
                trial = pd.concat([trial, trial.head(1)], ignore_index=True)
            try:
                output = self._call(form(trial))
            except Exception as error:
                first, cause = first or error, f"{type(error).__name__}: {str(error)[:300]}"
                failures.append(f"given {name}, it raised {cause}")
                continue
            if (answers := answers_in(output)) == len(trial):
                self.form = form
                if not _is_whole(inputs, frame):
                    self.columns = _get_input_columns(inputs, frame, self._texts)
                return output if len(trial) == len(frame) else self._predict(frame)
            failures.append(
                f"given {name}, it returned {answers} predictions for {len(trial)} rows"
            )
        raise InputError(f"{self._problem}:\n  " + "\n  ".join(failures)) from first


def _is_whole(inputs: Any, frame: pd.DataFrame) -> bool:
    return isinstance(inputs, pd.DataFrame) and inputs.shape[1] == frame.shape[1]


def _get_input_columns(inputs: Any, frame: pd.DataFrame, texts: Sequence[str]) -> list[str]:
    """Return the columns of `frame` that `inputs` was made from."""
    names = list(inputs) if isinstance(inputs, pd.DataFrame | dict) else []
    columns = [name for name in names if has_column(frame, name)]
    if names and len(columns) == len(names):
        return columns
    return [*columns, *(name for name in texts if not has_column(columns, name))]


def input_forms(texts: Sequence[str], names: Sequence[str], whole: bool = True) -> dict[str, Form]:
    """`names` are the inputs that the model declares. With none, it may get the `whole` frame."""

    def alone(frame: pd.DataFrame) -> pd.DataFrame:
        return pd.concat([column(frame, name) for name in texts], axis="columns")

    def rows(frame: pd.DataFrame) -> pd.DataFrame:
        if not names:
            return frame
        inputs = {name: column(frame, name) for name in names if has_column(frame, name)}
        # Text columns stand in for the declared inputs that the data lacks, in order.
        missing_names = [name for name in names if name not in inputs]
        unused_texts = [name for name in texts if not has_column(inputs, name)]
        if len(missing_names) == len(unused_texts):
            pairs = zip(missing_names, unused_texts, strict=True)
            inputs |= {name: column(frame, text) for name, text in pairs}
        return (
            pd.DataFrame({name: inputs[name] for name in names if name in inputs})
            if inputs
            else frame
        )

    def array(frame: pd.DataFrame) -> Array:
        return np.asarray(alone(frame).to_numpy(dtype=object))

    forms: dict[str, Form] = {"a DataFrame": rows} if whole or len(names) else {}
    if len(texts) == 1:
        forms["a list of texts"] = lambda frame: array(frame)[:, 0].tolist()
    forms["a DataFrame of the texts alone"] = alone
    if len(texts) == 1:
        forms["an array of texts"] = lambda frame: array(frame)[:, 0]
    return forms | {"an array with a column of texts": array}


def is_keras(model: Any) -> bool:
    return "keras" in sys.modules and isinstance(model, sys.modules["keras"].Model)


def keras_predictor(model: Any, texts: Sequence[str]) -> Trying:
    constant = sys.modules["tensorflow"].constant

    def predict(inputs: Any) -> Any:
        output = model.predict(inputs, batch_size=256, verbose=0)
        is_several = isinstance(output, list | tuple)
        return dict(zip(model.output_names, output, strict=True)) if is_several else output

    def tensors(shape: tuple[int, ...]) -> Form:
        def form(frame: pd.DataFrame) -> Any:
            names = [part.name for part in getattr(model, "inputs", None) or ()]
            is_named = len(names) > 1 and all(has_column(frame, name) for name in names)
            parts = {
                name: constant(column(frame, name).tolist(), shape=(len(frame), *shape))
                for name in (names if is_named else texts)
            }
            return parts if len(parts) > 1 else parts[texts[0]]

        return form

    forms = {"a string tensor": tensors(()), "a string tensor with one column": tensors((1,))}
    return Trying(predict, forms, texts)


@dataclass
class Scores:
    """An estimator's probabilities or margins, and its own decisions where those differ.

    A threshold shows first on the closest calls, so `predict` is asked only about those that are
    closer than any before.
    """

    estimator: Any
    _closest: dict[int, float] = field(default_factory=dict)
    _follows_scores: bool = True
    _answer_shape: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        settings: dict[str, Any] = getattr(self.estimator, "get_params", dict)()
        # Margins for each pair of classes become one for each class.
        keys = [key for key in settings if key.endswith("decision_function_shape")]
        if pairwise := {key: "ovr" for key in keys if settings[key] == "ovo"}:
            self.estimator = deepcopy(self.estimator).set_params(**pairwise)

    def __call__(self, inputs: Any) -> Any:
        model = self.estimator
        has_chances = hasattr(model, "predict_proba")
        if not (
            hasattr(model, "classes_") and (has_chances or hasattr(model, "decision_function"))
        ):
            return model.predict(inputs)
        values = model.predict_proba(inputs) if has_chances else model.decision_function(inputs)
        if isinstance(values, list):  # an array for each label
            return np.column_stack([own[:, -1] for own in values])
        if self._is_multilabel(inputs):
            return values
        if not has_chances:
            values = softmax(np.outer(values, [-1, 1]) if values.ndim == 1 else 2 * values, 1)
        classes = np.asarray(model.classes_)
        served = classes[values.argmax(axis=1)]
        if self._follows_scores and (close := self._closer(values)):
            decided = np.ravel(model.predict(_take(inputs, close)))
            self._follows_scores = np.array_equal(served[close], decided)
        served = served if self._follows_scores else np.ravel(model.predict(inputs))
        return pd.DataFrame(values, columns=list(classes)).assign(**{SERVED: served})

    def _is_multilabel(self, inputs: Any) -> bool:
        if self._answer_shape is None:
            self._answer_shape = np.shape(self.estimator.predict(_take(inputs, [0])))
        return self._answer_shape[1:] > (1,)

    def _closer(self, values: Array) -> list[int]:
        top, leads = values.argmax(axis=1), np.diff(np.sort(values)[:, -2:])[:, 0]
        rows = []
        for place, row in pd.Series(leads).groupby(top).idxmin().items():
            if leads[row] < self._closest.get(place, np.inf):
                self._closest[place] = leads[row]
                rows.append(row)
        return rows


def _take(inputs: Any, rows: list[int]) -> Any:
    if isinstance(inputs, list):
        return [inputs[row] for row in rows]
    return getattr(inputs, "iloc", inputs)[rows]
