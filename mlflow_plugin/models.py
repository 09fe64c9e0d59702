"""Logged models as people log them, adapted to one way of asking for predictions."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import mlflow
import pandas as pd
from mlflow.exceptions import MlflowException

from audit.core.arrays import Array
from audit.core.options import as_list
from audit.data.columns import column_name
from audit.models.predictors import FrameModel
from mlflow_plugin.bundled_code import (
    IsolatedModel,
    isolate_if_shadowed,
    load_unless_conflicting,
)
from mlflow_plugin.connection import bounded_waits
from mlflow_plugin.flavors import PyfuncPredictor
from mlflow_plugin.isolation import WorkerPredictor
from mlflow_plugin.permissions import name_missing_permission
from mlflow_plugin.pyfuncs import is_remote

Names = str | list[str]


def load(model: Any) -> Any:
    """Load a model URI. A model that bundles code is left for a worker process to load."""
    if not isinstance(model, str):
        return model
    with (
        bounded_waits(downloading=True),
        name_missing_permission("READ", f"the experiment of {_describe_uri(model)}", "download it"),
    ):
        directory = Path(mlflow.artifacts.download_artifacts(model))
    metadata = mlflow.models.Model.load(directory)
    return load_unless_conflicting(directory, metadata) or IsolatedModel(directory, model, metadata)


def _describe_uri(uri: str) -> str:
    """Return a registry or run URI, or else its last part, since an address can hold a password."""
    return uri if uri.startswith(("models:/", "runs:/")) else Path(urlsplit(uri).path).name


def title_of(model: Any, given: Any = None) -> str | None:
    """Its registered name and version, or else what it was `given` as."""
    uri = _describe_uri(given) if isinstance(given, str) else None
    with suppress(MlflowException):
        if model_id := model_id_of(model):
            logged = mlflow.get_logged_model(model_id)
            versions = json.loads(logged.tags.get("mlflow.modelVersions", "[]"))
            if len(versions) == 1:
                return "{name} version {version}".format(**versions[0])
            return uri or f"{logged.name} ({model_id})"
    return uri


def model_id_of(model: Any) -> str | None:
    return getattr(getattr(model, "metadata", None), "model_id", None)


class Logged(FrameModel):
    """A pyfunc, which never sees the `hidden` columns. `rename` is applied to what it returns.

    Where the audit calls the model inside the pyfunc, `confirm_serving` makes the first calls raise
    unless the pyfunc gives the same answers.
    """

    def __init__(
        self,
        model: Any,
        texts: Sequence[str],
        hidden: Sequence[str] = (),
        *,
        confirm_serving: bool = False,
        rename: Callable[[Any], Any] = lambda output: output,
    ) -> None:
        if getattr(model, "metadata", None) and not (
            isinstance(model, IsolatedModel) or is_remote(model)
        ):
            model = isolate_if_shadowed(model)
        predictor_class = WorkerPredictor if isinstance(model, IsolatedModel) else PyfuncPredictor
        self._predictor = predictor_class(model, texts, confirm_serving)
        self._hidden = hidden
        self._rename = rename
        super().__init__(self._predict)
        self._copy_attributes()

    def prepare(self, frame: pd.DataFrame, positions: Array, names: Sequence[str]) -> None:
        self._predictor.prepare(self._drop_hidden(frame), positions, names)
        self._copy_attributes()

    def set_params(self, params: Mapping[str, Any]) -> dict[str, Any]:
        accepted_params = self._predictor.set_params(params)
        self._copy_attributes()
        return accepted_params

    def _predict(self, frame: pd.DataFrame) -> Any:
        output = self._predictor.predict(self._drop_hidden(frame))
        self._copy_attributes()
        return self._rename(output)

    def _drop_hidden(self, frame: pd.DataFrame) -> pd.DataFrame:
        return frame.drop(columns=[column_name(frame, name) for name in self._hidden])

    def _copy_attributes(self) -> None:
        self.columns = self._predictor.columns
        self.identity = self._predictor.identity


def adapted(model: Any, text: Names, label: Names | None, confirm_serving: bool = False) -> Any:
    """A pyfunc as the audit takes it. It takes functions and estimators as they are."""
    if not hasattr(model, "metadata"):
        return model
    return Logged(model, as_list(text), as_list(label), confirm_serving=confirm_serving)
