"""A logged model is audited with its own code, inputs and parameters, and leaves no traces."""

import importlib
import os
import subprocess
import sys
from pathlib import Path

import mlflow
import numpy as np
import pytest
from mlflow.models import infer_signature
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import audit
import mlflow_plugin
from mlflow_plugin.cli import main
from tests import tickets
from tests.chat_server import chat_server, completion

OPTIONS = {"text": "text", "label": "label", "topics": 2, "intervention_budget": 0}


@pytest.fixture(scope="module")
def rows(test_rows):
    return test_rows[["text", "label"]].head(200)


def evaluate(model, rows, **config):
    config = {"text_column": "text", "topics": 2, "intervention_budget": 0} | config
    options = {"targets": "label", "model_type": "classifier", "evaluators": "causal_audit"}
    return mlflow.models.evaluate(model, rows, evaluator_config=config, **options).metrics


def log_python_model(model, **options):
    with mlflow.start_run():
        info = mlflow.pyfunc.log_model(name="m", python_model=model, pip_requirements=[], **options)
    return info.model_uri


def write_preprocessing(max_length):
    source = (
        f"def clean(texts):\n    print('cleaning')\n    return [t[:{max_length}] for t in texts]\n"
    )
    Path("preprocessing.py").write_text(source)


def test_versions_that_bundle_a_module_of_one_name_run_their_own(store, sound, rows, monkeypatch):
    write_preprocessing(1000)
    monkeypatch.syspath_prepend(Path.cwd())
    clean = importlib.import_module("preprocessing").clean
    monkeypatch.setitem(sys.modules, "preprocessing", sys.modules.pop("preprocessing"))
    model = make_pipeline(FunctionTransformer(clean), sound)
    options = {"code_paths": ["preprocessing.py"], "serialization_format": "cloudpickle"}
    tickets.log(model, registered_model_name="desk", **options)
    write_preprocessing(12)
    tickets.log(model, registered_model_name="desk", **options)
    store.set_registered_model_alias("desk", "live", "1")
    intact_accuracy = sound.score(rows.text, rows.label)
    broken_accuracy = sound.score(rows.text.str[:12], rows.label)
    assert broken_accuracy < intact_accuracy - 0.1

    processes = []
    start_process = subprocess.Popen

    def record_process(command, **keywords):
        process = start_process(command, **keywords)
        processes.extend([process] if "mlflow_plugin.worker" in command else [])
        return process

    monkeypatch.setattr(subprocess, "Popen", record_process)
    promotion = mlflow_plugin.promote("models:/desk/2", rows, alias="live", **OPTIONS)
    assert promotion.outcome == "blocked"
    assert promotion.report.accuracy == pytest.approx(broken_accuracy)
    assert promotion.report.settings["predictions"] == "probabilities"
    assert promotion.comparison.reports["version 1"].accuracy == pytest.approx(intact_accuracy)
    # MLflow loads this version into a process that has already imported the other module.
    metrics = evaluate("models:/desk/2", rows)
    assert metrics["causal_audit/accuracy"] == pytest.approx(broken_accuracy)
    assert [process.poll() is not None for process in processes] == [True] * 3


def test_versions_of_one_notebook_class_run_their_own_code(store, sound, rows):
    class Notebook(mlflow.pyfunc.PythonModel):
        def predict(self, context, model_input):
            return sound.predict(model_input.text.str[:max_length])

    uris = {}
    for max_length in (1000, 12):
        uris[str(max_length)] = log_python_model(Notebook())
    reports = mlflow_plugin.compare(uris, rows, **OPTIONS).reports
    for name, report in reports.items():
        assert report.accuracy == pytest.approx(sound.score(rows.text.str[: int(name)], rows.label))


def test_versions_that_change_the_environment_do_not_affect_each_other(store, sound, rows):
    class Configured(mlflow.pyfunc.PythonModel):
        def __init__(self, environment):
            self.environment = environment

        def load_context(self, context):
            os.environ.update(self.environment)

        def predict(self, context, model_input):
            return sound.predict(model_input.text.str[: int(os.environ.get("MAX_LENGTH", 1000))])

    uris = {
        "1000": log_python_model(Configured({})),
        "12": log_python_model(Configured({"MAX_LENGTH": "12"})),
    }
    os.environ.pop("MAX_LENGTH", None)
    reports = mlflow_plugin.compare(uris, rows, **OPTIONS).reports
    for name, report in reports.items():
        assert report.accuracy == pytest.approx(sound.score(rows.text.str[: int(name)], rows.label))
    assert "MAX_LENGTH" not in os.environ


def test_a_model_may_load_another_while_tracing_is_off(store, sound, rows):
    uri = tickets.log(sound).model_uri
    mlflow.tracing.disable()
    try:
        report = audit.audit_model(
            rows, **OPTIONS, model=lambda texts: mlflow.pyfunc.load_model(uri).predict(texts)
        )
    finally:
        mlflow.tracing.enable()
    assert report.accuracy == pytest.approx(sound.score(rows.text, rows.label))


def test_an_openai_model_is_sent_the_texts(store, sound, rows, monkeypatch):
    openai = pytest.importorskip("openai")
    data = rows.head(40).assign(id=[f"T-{index}" for index in range(40)])[["id", "text", "label"]]
    with chat_server(lambda prompt, _: completion(sound.predict([prompt])[0])) as (url, requests):
        monkeypatch.setenv("OPENAI_API_KEY", "test")
        monkeypatch.setenv("OPENAI_API_BASE", url)
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        with mlflow.start_run():
            info = mlflow.openai.log_model(
                "mock",
                openai.resources.chat.completions.Completions,
                name="llm",
                messages=[{"role": "user", "content": "{ticket}"}],
                pip_requirements=[],
            )
        mlflow_plugin.log_audit(data, info.model_uri, **OPTIONS)
    assert {request["prompt"] for request in requests} == set(data.text)


class Thresholded(mlflow.pyfunc.PythonModel):
    def __init__(self, model):
        self.model = model

    def predict(self, context, model_input, params=None):
        scores = self.model.predict_proba(model_input.iloc[:, 0])[:, 1]
        return np.where(scores > (params or {}).get("cutoff", 0.5), "urgent", "routine")


def test_a_model_that_reads_its_first_column_gets_the_texts(store, sound, rows):
    data = rows.assign(id=rows.index.astype(str))[["id", "text", "label"]]
    metrics = evaluate(log_python_model(Thresholded(sound)), data)
    assert metrics["causal_audit/accuracy"] == pytest.approx(sound.score(rows.text, rows.label))


def test_params_reach_the_model_and_separate_its_cached_outputs(store, sound, rows):
    signature = infer_signature(rows[["text"]], params={"cutoff": 0.5})
    uri = log_python_model(Thresholded(sound), signature=signature)
    scores = sound.predict_proba(rows.text)[:, 1]
    for cutoff in (0.5, 0.8):
        metrics = evaluate(uri, rows, params={"cutoff": cutoff}, prediction_cache="cache")
        expected = np.mean((scores > cutoff) == (rows.label == "urgent"))
        assert metrics["causal_audit/accuracy"] == pytest.approx(expected)
    rows.to_csv("rows.csv")
    flags = "--data rows.csv --text text --label label --topics 2 --intervention-budget 0"
    main(["evaluate", uri, *flags.split(), "--params", "cutoff=0.8"])
    assert mlflow.last_active_run().data.metrics["causal_audit/accuracy"] == pytest.approx(expected)
    with pytest.raises(audit.InputError, match="No model accepts the params 'cutof'"):
        evaluate(uri, rows, params={"cutof": 0.8})


def test_the_audit_leaves_no_traces_and_tracing_stays_on(store, sound, rows):
    @mlflow.trace
    def predict(texts):
        return sound.predict(texts).tolist()

    def count_traces():
        mlflow.flush_trace_async_logging()
        return len(mlflow.search_traces(return_type="list"))

    evaluate(lambda frame: predict(list(frame.text)), rows, examples=False)
    audit.audit_model(rows, **OPTIONS, model=predict)
    assert count_traces() == 0
    predict(["a text of my own"])
    assert count_traces() == 1


def test_an_audit_does_not_need_mlflows_private_served_class(store, sound, rows, monkeypatch):
    model = mlflow.pyfunc.load_model(tickets.log(sound).model_uri)
    monkeypatch.delattr(mlflow.pyfunc, "_ServedPyFuncModel")
    for name in [name for name in sys.modules if name.startswith("mlflow_plugin.")]:
        if "_ServedPyFuncModel" in Path(sys.modules[name].__file__).read_text():
            importlib.reload(sys.modules[name])
    assert mlflow_plugin.log_audit(rows, model, **OPTIONS).accuracy > 0.7
