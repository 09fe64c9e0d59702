import shutil
import subprocess
import sys
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
from mlflow.models import infer_signature
from mlflow.models.evaluation import EvaluationResult
from mlflow.models.evaluation.validation import ModelValidationFailedException
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import audit
import mlflow_plugin
from tests import tickets
from tests.plugin.server import served
from tests.tickets import CONFIG

PASSED = "causal_audit/passed"
FAILED = {PASSED: 0, "causal_audit/0_passed": 0}


def evaluate(model, data, config=CONFIG, **options):
    defaults = {"targets": "label", "model_type": "classifier", "evaluators": "causal_audit"}
    return mlflow.models.evaluate(model, data, evaluator_config=config, **defaults | options)


def test_a_logged_pipeline_is_audited_and_linked_once(store, sound, test_rows):
    logged = tickets.log(sound, registered_model_name="tickets")
    store.set_registered_model_alias("tickets", "challenger", "1")
    for uri in (logged.model_uri, "models:/tickets@challenger"):
        result = evaluate(uri, test_rows, CONFIG | {"attributes": {"¿enojo? (50%)": ["furious"]}})
        run = store.get_run(result.run_id)
        assert result.metrics[PASSED] == 1
        assert run.data.metrics == result.metrics
        assert run.data.tags["causal_audit.verdict"] == "aligned"
        assert len(store.get_metric_history(result.run_id, PASSED)) == 1
        linked = [
            each
            for each in store.get_logged_model(logged.model_id).metrics
            if (each.key, each.run_id) == (PASSED, result.run_id)
        ]
        assert [each.dataset_digest for each in linked] == [
            run.inputs.dataset_inputs[0].dataset.digest
        ]
    assert sum("enojo" in name and "robustness_value" in name for name in result.metrics) == 2
    assert len(result.tables["causal_audit_effects"]) == 6
    assert (
        result.artifacts["causal_audit_report"].content["settings"]["predictions"]
        == "probabilities"
    )
    result.save("saved")
    assert "Aligned" in EvaluationResult.load("saved").artifacts["causal_audit_report_html"].content


def test_the_pass_never_lands_on_another_active_model(store, sound, test_rows):
    tickets.log(sound, registered_model_name="tickets")
    other = mlflow.set_active_model(model_id=tickets.log(sound).model_id)
    try:
        assert evaluate("models:/tickets/1", test_rows).metrics[PASSED] == 1
    except audit.InputError as error:
        assert "clear_active_model" in str(error) and mlflow.__version__.startswith("3.1.")
    assert not store.get_logged_model(other.model_id).metrics


class OnFrames(mlflow.pyfunc.PythonModel):
    def __init__(self, model):
        self.model = model

    def predict(self, context, model_input, params=None):
        assert "label" not in model_input
        return pd.DataFrame({"answer": self.model.predict(model_input["text"]), "version": "1"})


@pytest.mark.parametrize(
    "way", ["signature", "columns", "probabilities", "python model", "pyfunc", "function"]
)
def test_models_as_people_log_them(store, way, train, test_rows, faulty):
    options, skewed = {}, tickets.with_shortcut(train)
    if way == "signature":
        model = tickets.log(
            faulty, signature=infer_signature(train[["text"]], train.label)
        ).model_uri
    elif way == "columns":
        columns = make_column_transformer((TfidfVectorizer(), "text"), ("passthrough", ["flag"]))
        pipeline = make_pipeline(columns, LogisticRegression()).fit(
            skewed[["text"]].assign(flag=1), skewed.label
        )
        model = tickets.log(pipeline, serialization_format="cloudpickle").model_uri
    elif way == "probabilities":
        model = tickets.log(faulty, pyfunc_predict_fn="predict_proba").model_uri
    elif way == "python model":
        model = mlflow.pyfunc.log_model(
            name="model", python_model=OnFrames(faulty), pip_requirements=[]
        ).model_uri
        options = {"predictions": "answer"}
        mlflow.end_run()
    elif way == "pyfunc":
        model = mlflow.pyfunc.load_model(tickets.log(faulty).model_uri)
    else:
        model = lambda frame: faulty.predict(frame["text"])  # noqa: E731
    result = evaluate(model, test_rows.assign(flag=1), **options)
    found = result.artifacts["causal_audit_report"].content["search"]["shortcuts"][0]
    assert (result.metrics[PASSED], found["cue"], found["intervened"]) == (0, "iphone", True)


@pytest.mark.in_full
def test_static_predictions_beside_mlflows_evaluator_and_its_thresholds(
    store, predicted, reference
):
    with mlflow.start_run() as run:
        reference.save(uri := f"runs:/{run.info.run_id}/reference")
        config = {"causal_audit": CONFIG | {"reference": uri}, "default": {"pos_label": "urgent"}}
        good, bad = (
            evaluate(
                None, predicted, config, predictions=name, evaluators=["default", "causal_audit"]
            )
            for name in ("sound", "faulty")
        )
    assert good.metrics["accuracy_score"] == pytest.approx(good.metrics["causal_audit/accuracy"])
    files = {each.path for each in store.list_artifacts(run.info.run_id)}
    assert {
        "causal_audit_report.html",
        "causal_audit_2_report.html",
        "causal_audit_effects.json",
    } <= files
    logged = store.get_run(run.info.run_id).data
    assert (logged.metrics[PASSED], logged.tags["causal_audit.verdict"]) == (0, "misaligned")
    assert [logged.tags[f"causal_audit_{n}.model"] for n in (1, 2)] == [
        "predictions in `sound`",
        "predictions in `faulty`",
    ]
    assert logged.tags["causal_audit_1.verdict"] == "aligned"
    assert logged.tags["mlflow.runName"].startswith("misaligned: ")
    assert logged.tags["mlflow.note.content"].count("Open the report") == 2
    ours = sorted(name for name in logged.metrics if name.startswith("causal_audit/"))
    assert ours[:2] == ["causal_audit/0_passed", "causal_audit/1_findings"]
    assert logged.params["causal_audit.alpha"] == "0.05"
    history = store.get_metric_history(run.info.run_id, "causal_audit/by_period/alarm")
    assert sorted(own.step for own in history) == list(range(24))
    table = "causal_audit_2_findings.json"
    assert "iphone" in mlflow.load_table(table, [run.info.run_id]).attribute.tolist()
    mlflow.validate_evaluation_results(mlflow_plugin.thresholds(min_accuracy=0.7), good)
    for result, floors in (
        (bad, {}),
        (good, {"min_accuracy": 0.99}),
        (good, {"min_robustness_value": {"absent": 0}}),
    ):
        with pytest.raises(ModelValidationFailedException):
            mlflow.validate_evaluation_results(mlflow_plugin.thresholds(**floors), result)


def test_unlabelled_predictions_and_synthetic_sets_have_their_own_model_types(
    store, predicted, train, reference
):
    rows = predicted.drop(columns="label")
    config = {"causal_audit": CONFIG | {"reference": reference}}
    assert (
        evaluate(
            None, rows, config, predictions="sound", targets=None, model_type="predicted_text"
        ).metrics[PASSED]
        == 1
    )
    result = evaluate(None, predicted, CONFIG | {"original": train}, model_type="synthetic_text")
    assert result.metrics[PASSED] == 1
    tags = store.get_run(result.run_id).data.tags
    assert (
        tags["causal_audit.original_digest"]
        == reference.census.digest
        != tags["causal_audit.data_digest"]
    )


def test_effect_options_reach_the_estimator(store, predicted):
    config = CONFIG | {
        "attributes": {"anger": {"regex": "furious"}},
        "representation": ["none", "svd"],
        "target": "iate",
    }
    ours = audit.audit_model(
        predicted,
        predictions="sound",
        **tickets.COLUMNS,
        **{k: v for k, v in config.items() if k not in CONFIG},
    )
    assert evaluate(None, predicted, config, predictions="sound").metrics == ours.metrics
    assert ours.effects[-1].label.nu2 > 4


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (CONFIG | {"atributes": {}}, "Did you mean 'attributes'"),
        ({"text_colum": "text"}, "Did you mean 'text_column'"),
        ({"text_column": "texts"}, "Did you mean 'text'"),
        ({"date_column": "date"}, "needs 'text_column'"),
    ],
)
def test_a_bad_config_fails_closed(store, predicted, config, message):
    with mlflow.start_run() as run, pytest.raises(audit.InputError, match=message):
        evaluate(None, predicted, config, predictions="sound")
    assert store.get_run(run.info.run_id).data.metrics == FAILED


def test_one_setting_keeps_texts_out_of_every_artifact(store, faulty, test_rows):
    def quoted(**config):
        result = evaluate(lambda frame: faulty.predict(frame.text), test_rows, CONFIG | config)
        folder = Path(mlflow.artifacts.download_artifacts(run_id=result.run_id))
        everything = (
            b"".join(each.read_bytes() for each in folder.rglob("*.*"))
            + str(store.get_run(result.run_id).data).encode()
        )
        return sum(text.encode() in everything for text in test_rows.text)

    assert 0 < quoted() <= 10
    assert quoted(examples=False) == 0


def test_autologging_records_nothing_of_ours(store, predicted):
    mlflow.sklearn.autolog()
    try:
        mlflow_plugin.log_audit(predicted, predictions="sound", **tickets.COLUMNS)
    finally:
        mlflow.sklearn.autolog(disable=True)
    run = mlflow.last_active_run()
    assert run.data.metrics[PASSED] == 1
    assert all(name.startswith("causal_audit.") for name in run.data.params)


def test_people_who_merely_have_it_installed_notice_nothing(store):
    script = f"""
import sys, mlflow, pandas as pd
mlflow.set_tracking_uri({mlflow.get_tracking_uri()!r})
data = pd.DataFrame({{"x": [1, 2, 3, 4], "y": [0, 1, 0, 1], "p": [0, 1, 1, 1]}})
result = mlflow.models.evaluate(data=data, targets="y", predictions="p", model_type="classifier")
print("mlflow_plugin.evaluator" in sys.modules, "audit" in sys.modules)
print(any("causal" in name for name in result.metrics))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.split() == ["True", "False", "False"], done.stderr


@pytest.mark.parametrize("way", ["log_audit", "log_result", "function", "static", "failure"])
def test_no_metric_reaches_an_active_model_that_was_not_audited(
    store, sound, faulty, predicted, way
):
    rows, options = predicted.head(300), {"predictions": "sound", **tickets.COLUMNS}
    active = mlflow.set_active_model(model_id=tickets.log(faulty).model_id).model_id
    try:
        if way == "log_audit":
            mlflow_plugin.log_audit(rows, **options)
        elif way == "log_result":
            mlflow_plugin.log_result(audit.audit_model(rows, **options))
        elif way == "function":
            evaluate(lambda frame: sound.predict(frame.text), rows)
        elif way == "static":
            evaluate(None, rows, predictions="sound")
        else:
            with pytest.raises(audit.InputError):
                mlflow_plugin.log_audit(rows, **options | {"text": "absent"})
    except audit.InputError as error:
        assert "clear_active_model" in str(error) and mlflow.__version__.startswith("3.1.")
    assert PASSED in mlflow.last_active_run().data.metrics
    assert not store.get_logged_model(active).metrics
    assert mlflow.get_active_model_id() == active


def test_predictions_reach_the_model_that_is_named_for_them(store, sound, predicted):
    named = tickets.log(sound).model_id
    evaluate(None, predicted.head(300), predictions="sound", model_id=named)
    assert PASSED in {each.key for each in store.get_logged_model(named).metrics}


def test_a_model_folder_from_another_store_is_audited(store, empty_store, sound, test_rows):
    folder = mlflow.artifacts.download_artifacts(tickets.log(sound).model_uri, dst_path="model")
    other = Path(shutil.copy(empty_store, "other.db")).resolve()
    with tickets.tracking(f"sqlite:///{other}") as client:
        result = evaluate(folder, test_rows.head(300))
        assert client.get_run(result.run_id).data.metrics == result.metrics


def test_a_failure_is_logged_with_its_message_but_no_personal_data(store, test_rows):
    def model(texts):
        raise RuntimeError("cannot read 'write to ana@example.com'")

    reasons = []
    for examples in (True, False):
        with pytest.raises(RuntimeError):
            mlflow_plugin.log_audit(test_rows, model, **tickets.COLUMNS, examples=examples)
        reasons.append(mlflow.last_active_run().data.tags["causal_audit.reason"])
    assert "cannot read" in reasons[0] and "ana@" not in reasons[0]
    assert reasons[1] == "RuntimeError"


def test_a_missing_reference_is_named(store):
    with mlflow.start_run() as run, pytest.raises(audit.InputError, match=run.info.run_id):
        audit.Reference.load(f"runs:/{run.info.run_id}/reference")


@pytest.mark.parametrize("way", ["pos_label", "label_list", "static", "column name", "labels"])
def test_pos_label_and_label_list_name_unnamed_probabilities(store, sound, test_rows, way):
    rows, config = test_rows.head(300), CONFIG | {"pos_label": "routine"}
    chances = sound.predict_proba(rows.text)[:, 0]
    if way == "pos_label":
        result = evaluate(lambda frame: sound.predict_proba(frame.text)[:, 0], rows, config)
    elif way == "label_list":
        config = CONFIG | {"label_list": ["urgent", "routine"]}
        result = evaluate(lambda frame: sound.predict_proba(frame.text)[:, ::-1], rows, config)
    elif way == "static":
        result = evaluate(None, rows.assign(p=chances), config, predictions="p")
    elif way == "column name":
        result = evaluate(None, rows.assign(p_routine=chances), predictions="p_routine")
    else:
        config["label_list"] = ["urgent", "routine"]
        result = evaluate(lambda frame: sound.predict(frame.text), rows, config)
    expected = sound.score(rows.text, rows.label)
    assert result.metrics["causal_audit/accuracy"] == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(
    ("column", "config"),
    [
        ("p", {"pos_label": "spam"}),
        ("p_urgent", {"pos_label": "routine"}),
        ("p", {"label_list": ["urgent", "routine"]}),
    ],
)
def test_names_that_cannot_be_honoured_are_refused(store, sound, test_rows, column, config):
    rows = test_rows.head(300)
    rows = rows.assign(**{column: sound.predict_proba(rows.text)[:, 1]})
    with pytest.raises(audit.InputError, match=next(iter(config))):
        evaluate(None, rows, CONFIG | config, predictions=column)
    assert mlflow.last_active_run().data.metrics == FAILED


def test_extra_metrics_are_refused_unless_another_evaluator_computes_them(store, predicted):
    def count(predictions, targets):
        return len(targets)

    options = {
        "predictions": "sound",
        "extra_metrics": [mlflow.models.make_metric(eval_fn=count, greater_is_better=True)],
    }
    with pytest.raises(audit.InputError, match="extra_metrics"):
        evaluate(None, predicted.head(300), **options)
    shared = CONFIG | {"pos_label": "urgent"}
    result = evaluate(None, predicted.head(300), shared, evaluators=None, **options)
    assert result.metrics["count"] == 300 and PASSED in result.metrics


def test_a_served_model_gives_the_result_that_it_gives_in_process(store, sound, test_rows):
    uri = tickets.log(sound, pyfunc_predict_fn="predict_proba").model_uri
    rows = test_rows.head(500)
    with served(uri) as model:
        remote = evaluate(model, rows)
    assert remote.metrics == pytest.approx(evaluate(uri, rows).metrics, abs=1e-6)


def test_a_spark_frame_that_cannot_be_counted_is_not_cut_down(store, predicted, monkeypatch):
    pyspark = pytest.importorskip("pyspark")
    if not shutil.which("java"):
        pytest.skip("Spark needs Java")
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    pd.concat([predicted[["text", "label", "sound"]]] * 3).to_parquet("rows.parquet", index=False)
    builder = pyspark.sql.SparkSession.builder.master("local[1]")
    with builder.config("spark.ui.enabled", "false").getOrCreate() as spark:
        frame = spark.read.parquet(str(Path("rows.parquet").resolve()))
        # As under Spark Connect, whose frames have no RDD.
        monkeypatch.setattr(type(frame), "rdd", None)
        with pytest.raises(audit.InputError, match="cut this Spark DataFrame"):
            evaluate(None, frame, {"text_column": "text"}, predictions="sound")
    assert mlflow.last_active_run().inputs.dataset_inputs[0].dataset.profile == "null"


def test_a_model_that_cannot_predict_says_what_was_tried(store, test_rows):
    with pytest.raises(audit.InputError, match="returned 2 predictions for 7 rows"):
        evaluate(lambda frame: np.zeros(2), test_rows)
