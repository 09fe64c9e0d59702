"""Predict with a pyfunc that is loaded in this process, in the way that its flavor allows."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from audit.core.arrays import Array
from audit.data.columns import column_name
from audit.models.pipelines import (
    ZERO_SHOT_INPUTS,
    Pipeline,
    ZeroShotPipeline,
    adapt_pipeline,
    is_classifier,
    is_pipeline,
)
from audit.models.predictors import (
    Form,
    FrameModel,
    Scores,
    Trying,
    input_forms,
    is_keras,
    keras_predictor,
)
from mlflow_plugin.pyfuncs import (
    get_input_names,
    get_input_schema,
    get_param_defaults,
    get_raw_model,
    has_flavor,
    is_remote,
    is_sklearn,
)
from mlflow_plugin.serving_check import ServingCheck


class PyfuncPredictor(FrameModel):
    """Call a pyfunc, or the model inside it where that also gives probabilities.

    With `verify_serving`, the first calls raise `InputError` unless the pyfunc serves the same
    predictions as the model inside it.
    """

    def __init__(self, model: Any, texts: Sequence[str], verify_serving: bool) -> None:
        self._model = model
        self._params: dict[str, Any] = {}
        self._adapter = self._create_adapter(texts)
        metadata = getattr(model, "metadata", None)
        if model_uuid := getattr(metadata, "model_uuid", None):
            self._adapter.identity = model_uuid + repr(getattr(model, "model_config", None))
        self._serving_check = None
        if verify_serving:
            self._serving_check = ServingCheck(model, self._adapter, texts, self._call_pyfunc)
        super().__init__(self._predict, self._adapter.columns, self._adapter.identity)

    def prepare(self, frame: pd.DataFrame, positions: Array, names: Sequence[str]) -> None:
        self._adapter.prepare(frame, positions, names)
        self.columns = self._adapter.columns
        self.identity = self._adapter.identity

    def set_params(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """Accept the parameters that the signature declares. A server would ignore any other."""
        declared_names = get_param_defaults(self._model)
        self._params = {name: params[name] for name in params if name in declared_names}
        if isinstance(self._adapter, ZeroShotPipeline):
            inputs = {name: params[name] for name in ZERO_SHOT_INPUTS if name in params}
            return self._adapter.set_params(self._params | inputs)
        if isinstance(self._adapter, Pipeline):
            return self._adapter.set_params(self._params)
        calls_raw_model = is_sklearn(self._model) or is_keras(get_raw_model(self._model))
        return {} if calls_raw_model and not is_remote(self._model) else self._params

    def _predict(self, frame: pd.DataFrame) -> Any:
        output = self._adapter.predict(frame)
        self.columns = self._adapter.columns
        if self._serving_check:
            self._serving_check.run(frame)
        return output

    def _call_pyfunc(self, inputs: Any) -> Any:
        keywords = {"params": self._params} if self._params else {}
        if is_remote(self._model):
            # The pyfunc's own predict keeps only the first column of the server's response.
            return self._model._model_impl.invoke(inputs, **keywords).get_predictions()
        return self._model.predict(inputs, **keywords)

    def _create_adapter(self, texts: Sequence[str]) -> FrameModel:
        model = self._model
        raw_model = get_raw_model(model)
        if is_keras(raw_model):
            return keras_predictor(raw_model, texts)
        if is_pipeline(raw_model) and is_classifier(raw_model):
            adapter = adapt_pipeline(raw_model, texts, is_logged=True)
            adapter.config |= _get_example_inputs(model)
            adapter.config |= {**(model.model_config or {}), **get_param_defaults(model)}
            return adapter
        if raw_model is not None and is_sklearn(model):
            input_names = list(getattr(raw_model, "feature_names_in_", get_input_names(model)))
            return Trying(Scores(raw_model), input_forms(texts, input_names), texts)
        return Trying(self._call_pyfunc, _get_pyfunc_forms(model, texts), texts)


def _get_example_inputs(model: Any) -> dict[str, Any]:
    """Return the zero-shot inputs that the model's input example holds."""
    example = model.input_example
    if isinstance(example, pd.DataFrame):
        example = example.to_dict("records")
    if isinstance(example, list) and example:
        example = example[0]
    if not isinstance(example, Mapping):
        return {}
    return {name: example[name] for name in ZERO_SHOT_INPUTS if name in example}


def _get_pyfunc_forms(model: Any, texts: Sequence[str]) -> dict[str, Form]:
    """Return the input formats to try. Many models read their first string column."""
    input_names = get_input_names(model)
    forms = input_forms(texts, input_names)
    schema = get_input_schema(model)
    if input_names or (schema and len(schema.inputs) > len(texts)):
        return forms

    def put_texts_first(frame: pd.DataFrame) -> pd.DataFrame:
        text_columns = [column_name(frame, name) for name in texts]
        return frame[[*text_columns, *frame.columns.drop(text_columns)]]

    takes_only_texts = schema or has_flavor(model, "openai")
    texts_alone = forms["a DataFrame of the texts alone"]
    return forms | {"a DataFrame": texts_alone if takes_only_texts else put_texts_first}
