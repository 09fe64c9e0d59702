"""Forms that carry the same information give the same verdict and metrics, by every interface."""

from functools import cache

import mlflow
import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import audit
import mlflow_plugin
from tests import tickets
from tests.models import forms

COLUMNS = {"text": "text", "label": "label"}
QUICK = {"topics": 2, "intervention_budget": 1000}
TABLE = forms.WITH_SCORES | forms.LABELS_ONLY


@pytest.fixture(scope="module")
def rows(test_rows):
    return test_rows[["text", "label"]].head(300)


@pytest.fixture(scope="module", autouse=True)
def registry(empty_store, tmp_path_factory):
    folder = tmp_path_factory.mktemp("forms")
    (folder / "mlflow.db").write_bytes(empty_store.read_bytes())
    with tickets.tracking(f"sqlite:///{folder / 'mlflow.db'}", (folder / "artifacts").as_uri()):
        yield


def log(flavour, model, name, **options):
    keyword = {
        "pyfunc": "python_model",
        "sklearn": "sk_model",
        "transformers": "transformers_model",
    }
    options |= {keyword.get(flavour, "model"): model, "registered_model_name": name}
    with mlflow.start_run():
        info = getattr(mlflow, flavour).log_model(name="model", pip_requirements=[], **options)
    return f"models:/{name}/{info.registered_model_version}"


def logged_reports(uri, rows, **options):
    """The metrics of `mlflow.models.evaluate`, and of a promotion."""
    config = {"text_column": "text", **QUICK, **options}
    evaluated = mlflow.models.evaluate(
        uri,
        rows,
        targets="label",
        model_type="classifier",
        evaluators="causal_audit",
        evaluator_config=config,
    )
    promotion = mlflow_plugin.promote(
        uri, rows, alias="a", dry_run=True, **COLUMNS, **QUICK, **options
    )
    return [evaluated.metrics, promotion.report.metrics]


def assert_alike(expected, *others, tolerance=1e-5):
    # A model that is given whole rows is also asked which columns it reads.
    def comparable(metrics):
        return {name: value for name, value in metrics.items() if "extra_pred" not in name}

    for metrics in others:
        assert comparable(metrics) == pytest.approx(
            comparable(expected), abs=tolerance, rel=tolerance
        )


def run(rows, model, **options):
    return audit.audit_model(rows, **COLUMNS, **QUICK, model=model, **options)


@pytest.fixture(scope="module")
def plain(rows, faulty):
    return cache(lambda hard: run(rows, faulty.predict if hard else faulty).metrics)


class Wrapped(mlflow.pyfunc.PythonModel):
    def __init__(self, model, form):
        self.model, self.form = model, form

    def predict(self, context, model_input):
        return TABLE[self.form][0](self.model.predict_proba(model_input["text"]))


@pytest.mark.parametrize("form", TABLE)
def test_each_form_of_output(form, rows, faulty, plain):
    shape, options = TABLE[form]
    direct = run(rows, lambda texts: shape(faulty.predict_proba(texts)), **options)
    uri = log("pyfunc", Wrapped(faulty, form), "outputs")
    assert_alike(
        plain(form in forms.LABELS_ONLY), direct.metrics, *logged_reports(uri, rows, **options)
    )


@pytest.mark.parametrize("form", [form for form in TABLE if "output" not in form])
def test_each_form_as_static_predictions(form, rows, faulty):
    shape, options = TABLE[form]
    chances = faulty.predict_proba(rows.text)
    report = audit.audit_model(rows, **COLUMNS, **QUICK, predictions=shape(chances), **options)
    assert report.accuracy == pytest.approx(faulty.score(rows.text, rows.label))
    assert (report.settings["predictions"] == "hard labels") == (form in forms.LABELS_ONLY)


@pytest.fixture(scope="module")
def of_transformer(rows):
    torch = pytest.importorskip("torch")
    model, tokenizer = forms.transformer()

    def chances(texts):
        with torch.no_grad():
            return model(**tokenizer(texts, padding=True, return_tensors="pt")).logits.softmax(1)

    return run(rows, lambda texts: chances(texts).numpy()).metrics


@pytest.mark.parametrize("config", [{}, {"top_k": None}], ids=str)
def test_a_pipeline_is_audited_on_probabilities(config, rows, of_transformer):
    options = {"label_map": forms.LABEL_MAP}
    direct = run(rows, forms.pipeline(**config), **options)
    assert direct.settings["predictions"] == "probabilities" and direct.accuracy > 0.75
    uri = log("transformers", forms.pipeline(), "transformer", model_config=config)
    assert_alike(
        of_transformer, direct.metrics, *logged_reports(uri, rows, **options), tolerance=1e-3
    )


def test_a_text_too_long_for_a_pipeline_is_named_with_the_remedy(rows, of_transformer):
    long = rows.assign(text=rows.text.mask(rows.index == 17, "refund " * 200))
    with pytest.raises(audit.InputError, match=r"Row 17 .* 201 tokens.*truncation=True"):
        run(long, forms.pipeline(), label_map=forms.LABEL_MAP)
    assert run(long, forms.pipeline(truncation=True), label_map=forms.LABEL_MAP).census.rows == 300


def test_a_zero_shot_pipeline_is_asked_about_the_classes(rows, of_transformer):
    from transformers import pipeline

    model, tokenizer = forms.transformer()
    asking = pipeline("zero-shot-classification", model=model, tokenizer=tokenizer)
    some = rows.head(60)
    answers = asking(list(some.text), candidate_labels=["routine", "urgent"])
    expected = np.mean([answer["labels"][0] for answer in answers] == some.label)
    uri = log("transformers", asking, "zero-shot")
    assert run(some, asking).accuracy == pytest.approx(expected)
    assert mlflow_plugin.log_audit(some, uri, **COLUMNS).accuracy == pytest.approx(expected)


def test_xgboost_needs_its_classes_named_and_says_how(rows, train):
    xgboost = pytest.importorskip("xgboost")
    model = make_pipeline(TfidfVectorizer(), xgboost.XGBClassifier(n_estimators=20, n_jobs=1))
    model.fit(train.text, train.label == "routine")
    with pytest.raises(audit.InputError, match=r"label_map={'0': 'urgent', '1': 'routine'}"):
        run(rows, model)
    options = {"label_map": {0: "urgent", 1: "routine"}}
    uri = log("sklearn", model, "xgboost", serialization_format="cloudpickle")
    expected = run(rows, lambda texts: model.predict_proba(texts)[:, ::-1]).metrics
    assert_alike(
        expected, run(rows, model, **options).metrics, *logged_reports(uri, rows, **options)
    )


def test_one_against_one_margins(rows, train):
    train, rows = (
        own.assign(label=own.label.mask(own.text.str.contains("refund"), "billing"))
        for own in (train.head(400), rows)
    )
    one, rest = (tickets.fit(train, SVC(decision_function_shape=shape)) for shape in ("ovo", "ovr"))
    uri = log("sklearn", one, "svm", serialization_format="cloudpickle")
    report = run(rows, one)
    assert report.accuracy == pytest.approx(one.score(rows.text, rows.label))
    assert_alike(run(rows, rest).metrics, report.metrics, *logged_reports(uri, rows))


def test_a_threshold_is_the_same_inside_the_model_or_beside_it(rows, train, sound):
    inside = tickets.fit(train, FixedThresholdClassifier(LogisticRegression(), threshold=0.4))
    reports = run(rows, inside), run(rows, sound, threshold=0.4)
    assert reports[0].accuracy == pytest.approx(inside.score(rows.text, rows.label))
    assert reports[0].performance != run(rows, sound).performance
    uri = log("sklearn", sound, "threshold", serialization_format="cloudpickle")
    assert_alike(reports[0].metrics, reports[1].metrics, *logged_reports(uri, rows, threshold=0.4))


def test_keras_logits_among_named_outputs(rows, train):
    tf = pytest.importorskip("tensorflow")
    keras, layers = tf.keras, tf.keras.layers
    counts = layers.TextVectorization(output_mode="count")
    counts.adapt(train.text.tolist())
    text, head = keras.Input((), dtype="string"), layers.Dense(2)
    model = keras.Model(
        text, {"logits": head(counts(text)), "embedding": layers.Dense(8)(counts(text))}
    )
    linear = LogisticRegression().fit(counts(train.text.tolist()).numpy(), train.label)
    head.set_weights([np.outer(linear.coef_[0], [-0.5, 0.5]), linear.intercept_ * [-0.5, 0.5]])
    expected = run(rows, lambda texts: linear.predict_proba(counts(texts).numpy())).metrics
    uri = log("keras", model, "keras")
    assert_alike(expected, run(rows, model).metrics, *logged_reports(uri, rows), tolerance=1e-3)
