"""What the evaluator does once MLflow has chosen it."""

import inspect
from collections.abc import Mapping
from typing import Any

import mlflow
import pandas as pd
from mlflow.models.evaluation import EvaluationResult, base

import audit
from audit.core.errors import InputError, require_known
from audit.core.options import as_list
from audit.data.columns import column
from audit.data.files import name_of
from audit.synthetic.alignment import SyntheticOptions
from audit.workflows.options import ClassifierOptions
from mlflow_plugin import NAME
from mlflow_plugin.isolation import stop_workers_on_exit
from mlflow_plugin.models import Logged, model_id_of, title_of
from mlflow_plugin.output_names import OutputNames
from mlflow_plugin.pyfuncs import is_sklearn
from mlflow_plugin.tracking import recording

_COLUMNS = {"text_column": "text", "date_column": "date", "group_column": "group"}
SYNTHETIC = "synthetic_text"
_LABEL, _PREDICTIONS = "causal_audit label", "causal_audit predictions"
# Early 3.x releases log every evaluator's metrics after merging them, which we cannot prevent.
_LOGS_MERGED_METRICS = not hasattr(base, "Metric")


class _AlreadyLogged(dict[str, float]):
    """Metrics that MLflow merges into its result, but finds nothing to log in.

    MLflow logs what `items()` gives under the active model's id. That would repeat our metrics,
    and after `set_active_model` it would record a pass on a model that was never audited.
    """

    def items(self) -> Any:
        return {}.items()


@stop_workers_on_exit()
def evaluate(
    *,
    model_type: str | None,
    dataset: Any,
    run_id: str,
    evaluator_config: Mapping[str, Any],
    model: Any = None,
    model_id: str | None = None,
    predictions: str | None = None,
    extra_metrics: Any = None,
    custom_artifacts: Any = None,
    **_: Any,
) -> EvaluationResult:
    # `model_id` may be that of the active model, which nobody asked to audit.
    audited = model_id_of(model) or _callers_value("specified_model_id")
    mlflow_will_log = _LOGS_MERGED_METRICS and model_id is not None
    # With a single evaluator name, MLflow passes a nested config on as it is.
    own = evaluator_config.get(NAME, evaluator_config)
    examples = own.get("examples") if isinstance(own, Mapping) else None
    with recording(run_id=run_id, dataset=dataset, examples=examples) as log:
        log.link(audited)
        _refuse_unused(extra_metrics=extra_metrics, custom_artifacts=custom_artifacts)
        if mlflow_will_log and model_id != audited:
            raise InputError(
                "This MLflow would record the verdict on the active model, which is not the one "
                "audited. Call mlflow.clear_active_model() first."
            )
        frame = _whole_frame(dataset, run_id)
        if label := _label(dataset):
            frame[label] = (
                list(dataset.labels_data) if dataset.labels_data.ndim > 1 else dataset.labels_data
            )
        if model_type == "regressor":
            raise InputError(f'{NAME} audits classifiers: set model_type="classifier".')
        report: Any
        if model_type == SYNTHETIC:
            report = _audit_synthetic(frame, label, own)
        else:
            report = _audit_classifier(frame, own, dataset, model, predictions)
        artifacts = log.result(report, with_metrics=not mlflow_will_log)
    return EvaluationResult(_AlreadyLogged(report.metrics), artifacts)


def _callers_value(name: str) -> Any:
    """A variable of `mlflow.models.evaluate` that MLflow does not hand to evaluators, or None."""
    frame = inspect.currentframe()
    while frame and not (frame.f_globals is vars(base) and name in frame.f_locals):
        frame = frame.f_back
    return frame.f_locals[name] if frame else None


def _refuse_unused(**arguments: Any) -> None:
    given = [name for name, value in arguments.items() if value]
    if given and set(_callers_value("evaluator_name_list") or ()) <= {NAME}:
        raise InputError(
            f"{NAME} does not compute {' or '.join(given)}. Run MLflow's evaluator beside it: "
            f'evaluators=["classifier", "{NAME}"].'
        )


# With evaluators=None, a flat config is shared with MLflow's own evaluators.
_BUILT_IN_KEYS = {
    "average",
    "col_mapping",
    "explainability_algorithm",
    "explainability_kernel_link",
    "explainability_nsamples",
    "label_list",
    "log_explainer",
    "log_metrics_with_dataset_info",
    "log_model_explainability",
    "max_classes_for_multiclass_roc_pr",
    "metric_prefix",
    "pos_label",
}


def _options(config: Mapping[str, Any], known: set[str], **renamed: str) -> dict[str, Any]:
    config = {key: value for key, value in config.items() if key not in _BUILT_IN_KEYS}
    columns = _COLUMNS | renamed
    keys = {*columns, *(known - {*columns.values(), "label"})}
    require_known("evaluator_config key", config, keys)
    if "text_column" not in config:
        raise InputError("evaluator_config needs 'text_column'.")
    return {columns.get(key, key): value for key, value in config.items()}


def _label(dataset: Any) -> str | None:
    return (dataset.targets_name or _LABEL) if dataset.has_targets else None


def _whole_frame(dataset: Any, run_id: str) -> pd.DataFrame:
    features = dataset.features_data
    if len(features) == dataset.SPARK_DATAFRAME_LIMIT:
        logged = (entry.dataset for entry in mlflow.get_run(run_id).inputs.dataset_inputs)
        profiles = [data.profile or "null" for data in logged if data.digest == dataset.digest]
        # Spark Connect cannot count rows as MLflow asks it to, and leaves no profile.
        if any(profile == "null" or "approx_count" in profile for profile in profiles):
            raise InputError(
                f"MLflow cut this Spark DataFrame to {len(features):,} rows. To audit all of it, "
                "call mlflow_plugin.log_audit()."
            )
    if isinstance(features, pd.DataFrame):
        return features.copy()
    return pd.DataFrame(features, columns=dataset.feature_names)


def _audit_classifier(
    frame: pd.DataFrame, config: Mapping[str, Any], dataset: Any, model: Any, output: str | None
) -> audit.ModelReport:
    known = set(ClassifierOptions.model_fields)
    options = _options(config, known, probability_columns="predictions", label_columns="label")
    names = OutputNames(config.get("pos_label"), config.get("label_list"), is_sklearn(model))
    label = options.setdefault("label", _label(dataset))
    options.setdefault("model_name", title_of(model))
    options.setdefault("data_name", name_of(frame) or dataset.name)
    hidden = list(dict.fromkeys([*as_list(label), *as_list(_label(dataset))]))
    if isinstance(options.get("threshold"), float) and config.get("pos_label") is not None:
        options["threshold"] = {config["pos_label"]: options["threshold"]}
    if model is not None:
        texts = as_list(options["text"])
        options["model"] = Logged(
            model, texts, hidden, rename=lambda own: names.apply(_picked(own, output))
        )
    elif "predictions" not in options:
        if not dataset.has_predictions:
            raise InputError("Give mlflow.models.evaluate a model, or a predictions column.")
        options["predictions"] = dataset.predictions_name or _PREDICTIONS
        frame[options["predictions"]] = list(dataset.predictions_data)
    if model is None and isinstance(options["predictions"], str):
        values = column(frame, options["predictions"])
        if (named := names.apply(values)) is not values:
            options["predictions"] = named.set_axis(frame.index)
    report = audit.audit_model(frame, **options)
    names.confirm(report.classes)
    return report


def _picked(outputs: Any, name: str | None) -> Any:
    """MLflow's `predictions` names one of a model's outputs, where it has one of that name."""
    is_named = isinstance(outputs, pd.DataFrame | Mapping) and name in outputs
    return pd.DataFrame({name: list(outputs[name])}) if is_named else outputs


def _audit_synthetic(
    frame: pd.DataFrame, label: str | None, config: Mapping[str, Any]
) -> audit.SyntheticReport:
    options = _options(config, {*SyntheticOptions.model_fields, "original"}, source_column="source")
    original = options.pop("original", None)
    if original is None or label is None:
        raise InputError(
            "A synthetic set needs targets, and the original data under the key 'original'."
        )
    return audit.audit_synthetic(original, frame, label=label, **options)
