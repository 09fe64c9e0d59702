"""Verify that a pyfunc serves the predictions of the raw model that the audit calls.

Calling the raw model skips the signature and the flavor's wrapper, so it proves nothing about what
is served. A flavor whose raw model is not called needs no check, since the audit calls its pyfunc.
"""

import json
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from audit.core.arrays import Array
from audit.core.errors import InputError
from audit.models.outputs import SERVED, SIGMOID_PREFIX, as_table
from audit.models.pipelines import Pipeline, TextPipeline, ZeroShotPipeline
from audit.models.predictors import FrameModel, Trying, input_forms, is_keras
from mlflow_plugin.pyfuncs import get_input_names, get_raw_model, is_sklearn

# How many of the first rows are checked. A pipeline's pyfunc predicts one row at a time.
ESTIMATOR_ROW_COUNT = 200
PIPELINE_ROW_COUNT = 16
# The absolute difference that is allowed in a score. Padding moves a transformer's scores slightly.
ESTIMATOR_TOLERANCE = 1e-4
PIPELINE_TOLERANCE = 1e-2
# What transformers uses when no hypothesis_template is given. MLflow's signature requires one.
_DEFAULT_HYPOTHESIS_TEMPLATE = "This example is {}."
_PROBLEM = (
    "The logged model would not serve what is audited. Log it again with a signature that fits "
    "it; a bare scikit-learn text pipeline takes none. Through its pyfunc"
)


class ServingCheck:
    """Compare `adapter`, which the audit calls, with `call_pyfunc`, which a server calls."""

    def __init__(
        self,
        model: Any,
        adapter: FrameModel,
        texts: Sequence[str],
        call_pyfunc: Callable[[Any], Any],
    ) -> None:
        self._model = model
        self._adapter = adapter
        self._texts = texts
        self._call_pyfunc = call_pyfunc
        is_pipeline = isinstance(adapter, Pipeline)
        self._remaining_row_count = PIPELINE_ROW_COUNT if is_pipeline else ESTIMATOR_ROW_COUNT

    def run(self, frame: pd.DataFrame) -> None:
        """Raise `InputError` if the pyfunc fails or disagrees on the rows that are still due."""
        frame = frame.head(self._remaining_row_count)
        self._remaining_row_count -= len(frame)
        if len(frame) and not self._agrees(frame):
            raise InputError(f"{_PROBLEM}, it gives other answers.")

    def _agrees(self, frame: pd.DataFrame) -> bool:
        adapter = self._adapter
        if isinstance(adapter, ZeroShotPipeline):
            return self._agrees_with_zero_shot_pipeline(adapter, frame)
        if isinstance(adapter, TextPipeline):
            return self._agrees_with_text_pipeline(adapter, frame)
        assert isinstance(adapter, Trying) and adapter.form
        raw_model = get_raw_model(self._model)
        if is_keras(raw_model):
            expected = raw_model.predict(adapter.form(frame), verbose=0)
        elif raw_model is not None and is_sklearn(self._model):
            method = self._model.metadata.flavors["python_function"].get("predict_fn", "predict")
            expected = getattr(raw_model, method)(adapter.form(frame))
        else:
            return True
        input_names = get_input_names(self._model) or getattr(raw_model, "feature_names_in_", [])
        served = self._serve(frame, input_forms(self._texts, list(input_names)))
        return _are_equal(_to_array(expected), _to_array(served))

    def _agrees_with_text_pipeline(self, adapter: TextPipeline, frame: pd.DataFrame) -> bool:
        input_names = get_input_names(self._model)
        forms = input_forms(self._texts, input_names, whole=False)
        if len(self._texts) == 2 and not input_names:
            # MLflow's default signature has one string, and would drop a second column.
            forms = {
                "pairs as JSON": lambda rows: [*map(_to_json, adapter.get_inputs(rows))],
                "pairs": adapter.get_inputs,
            }
        served = as_table(self._serve(frame, forms))
        expected = as_table(adapter.predict(frame))
        expected = expected.rename(columns=lambda name: name.removeprefix(SIGMOID_PREFIX))
        if SERVED not in served:
            return _have_same_scores(expected, served)
        top_scores = served.pivot(columns=SERVED, values="score")
        return _have_same_scores(expected, top_scores)

    def _agrees_with_zero_shot_pipeline(
        self, adapter: ZeroShotPipeline, frame: pd.DataFrame
    ) -> bool:
        input_names = get_input_names(self._model)
        served_rows = []
        for inputs in adapter.get_inputs(frame):
            request: Any = inputs["sequences"]
            if input_names or "candidate_labels" not in (self._model.model_config or {}):
                request = _build_zero_shot_request(inputs, input_names, self._model)
            try:
                response = self._call_pyfunc(request)
            except Exception as error:
                cause = f"{type(error).__name__}: {str(error)[:300]}"
                raise InputError(f"{_PROBLEM}, it raised {cause}") from error
            served_rows.append(dict(zip(response["labels"], response["scores"], strict=True)))
        return _have_same_scores(as_table(adapter.predict(frame)), pd.DataFrame(served_rows))

    def _serve(self, frame: pd.DataFrame, forms: dict[str, Any]) -> Any:
        def call(inputs: Any) -> Any:
            output = self._call_pyfunc(inputs)
            # The Keras flavor wraps named outputs in an array of no dimensions.
            return output.item() if isinstance(output, np.ndarray) and not output.ndim else output

        return Trying(call, forms, self._texts, _PROBLEM).predict(frame)


def _to_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _build_zero_shot_request(inputs: dict[str, Any], input_names: list[str], model: Any) -> Any:
    """Return one row in the format of the model's signature."""
    request = {"hypothesis_template": _DEFAULT_HYPOTHESIS_TEMPLATE, **inputs}
    if not input_names:
        return request
    schema = model.metadata.get_input_schema().input_dict()
    labels_spec = schema.get("candidate_labels")
    takes_string = labels_spec is not None and str(labels_spec.type) == "DataType.string"
    if takes_string and not isinstance(request["candidate_labels"], str):
        request["candidate_labels"] = _to_json(request["candidate_labels"])
    return pd.DataFrame([{name: request[name] for name in input_names if name in request}])


def _have_same_scores(expected: pd.DataFrame, served: pd.DataFrame) -> bool:
    """Compare the scores that were served, which must include each row's highest."""
    if not set(served.columns) <= set(expected.columns):
        return False
    differences = (expected - served.where(served != 0)).abs()
    top_differences = (expected.max(axis=1) - served.max(axis=1)).abs()
    return bool(max(differences.max(axis=None), top_differences.max()) <= PIPELINE_TOLERANCE)


def _to_array(output: Any) -> Array:
    parts = [output[name] for name in sorted(output)] if isinstance(output, dict) else [output]
    return np.hstack([as_table(part).to_numpy() for part in parts])


def _are_equal(expected: Array, served: Array) -> bool:
    if expected.shape != served.shape:
        return False
    if expected.dtype.kind == "f":
        return np.allclose(expected, served, atol=ESTIMATOR_TOLERANCE)
    return np.array_equal(expected, served)
