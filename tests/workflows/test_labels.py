"""Models that may give a text several labels."""

import json

import mlflow
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import make_pipeline

import audit
import mlflow_plugin
from audit.data import sources
from tests import tickets

NAMES = ["billing", "travel", "urgent"]
COLUMNS = {"text": "text", "label": NAMES, "topics": 2}


def make(rows, seed):
    data, rng = tickets.make(rows, seed), np.random.default_rng([seed, 3])
    marks = {
        name: data.text.str.contains(words) ^ (rng.random(rows) < 0.05)
        for name, words in (("billing", "refund|invoice"), ("travel", "hotel"))
    }
    return data[["text"]].join(pd.DataFrame(marks | {"urgent": data.label == "urgent"}).astype(int))


def fit(data, wrapper=OneVsRestClassifier):
    model = make_pipeline(TfidfVectorizer(), wrapper(LogisticRegression(C=3)))
    return model.fit(data.text, data[NAMES])


def as_lists(marks):
    return [
        [name for name, has in zip(NAMES, row, strict=True) if has] for row in np.asarray(marks)
    ]


@pytest.fixture(scope="module")
def training():
    return make(6000, 1)


@pytest.fixture(scope="module")
def rows():
    return make(3000, 2)


@pytest.fixture(scope="module")
def model(training):
    return fit(training)


@pytest.fixture(scope="module")
def spoiled(training):
    return fit(
        training.assign(travel=training.travel.mask(training.text.str.contains("iphone"), 1))
    )


def test_a_sound_model_passes_with_scikit_learns_figures(rows, model):
    report = audit.audit_model(rows, **COLUMNS, model=model, threshold={"urgent": 0.3})
    assert [own.verdict for own in (report, *report.labels.values())] == ["aligned"] * 4, (
        report.reason
    )
    served = model.predict_proba(rows.text) >= [0.5, 0.5, 0.3]
    assert report.performance["f1"] == pytest.approx(
        metrics.f1_score(rows[NAMES], served, average="macro")
    )
    assert report.accuracy == pytest.approx(1 - metrics.hamming_loss(rows[NAMES], served))
    assert report.census.class_rows["travel"] == rows.travel.sum()
    assert "Labels" in audit.to_text(report) and audit.to_html(report) and audit.to_json(report)


def test_a_shortcut_is_located_in_its_label(rows, spoiled):
    report = audit.audit_model(rows, **COLUMNS, model=spoiled)
    assert (report.findings[0].label, report.findings[0].attribute) == ("travel", "iphone")
    assert [own.verdict for own in report.labels.values()] == ["aligned", "misaligned", "aligned"]
    assert report.metrics["causal_audit/label/travel/passed"] == 0


def test_a_footer_that_one_label_shares_is_convicted(training, rows):
    def marked(data):
        has = (data.urgent == 1) & (data.index % 3 > 0)
        return data.assign(text=data.text.mask(has, data.text + "\n-- Zenlo priority desk"))

    report = audit.audit_model(marked(rows), **COLUMNS, model=fit(marked(training)))
    assert ("urgent", "boilerplate") in [(own.label, own.attribute) for own in report.findings]
    assert report.verdict == "misaligned" and report.extra_predictions <= 5000


def test_every_spelling_of_the_labels_and_the_model_is_the_same(training, rows, model):
    rows = rows.head(400)
    lists = pd.DataFrame({"text": rows.text, "tags": as_lists(rows[NAMES])})
    lists.to_csv("lists.csv", index=False)
    lists.to_parquet("lists.parquet")
    joined = lists.assign(tags=lists.tags.str.join("|").replace("", "[]"))
    options = {**COLUMNS, "label": "tags", "intervention_budget": 0}

    def run(data, **more):
        return audit.audit_model(data, **options | {"model": model} | more).metrics

    expected = run(rows, label=NAMES)
    for found in (
        *map(run, (lists, "lists.csv", "lists.parquet")),
        run(joined, label_separator="|"),
        run(lists, model=fit(training, MultiOutputClassifier)),
        run(lists, model=model.decision_function),
        run(lists, model=None, predictions=model.predict_proba(rows.text)),
    ):
        assert found == pytest.approx(expected, abs=1e-3)
    spoken = run(
        lists,
        model=lambda texts: [
            ", ".join(own).title() or "None." for own in as_lists(model.predict(texts))
        ],
    )
    assert (
        spoken
        == run(lists, model=model.predict)
        == run(lists, model=lambda texts: as_lists(model.predict(texts)))
    )


def test_a_yes_or_no_for_each_label_is_read_and_no_answer_abstains(rows, model):
    def spoken(texts):
        answers = (dict(zip(NAMES, map(bool, own), strict=True)) for own in model.predict(texts))
        return [
            None if "iphone" in text else json.dumps(own)
            for text, own in zip(texts, answers, strict=True)
        ]

    rows = rows.head(400)
    report, is_answered = (
        audit.audit_model(rows, **COLUMNS, model=spoken),
        ~rows.text.str.contains("iphone"),
    )
    assert report.abstentions == np.sum(~is_answered)
    assert report.accuracy == pytest.approx(
        np.mean((model.predict(rows.text) == rows[NAMES]).mean(axis=1) * is_answered)
    )


def test_rows_without_labels_are_counted_and_rare_labels_named(rows, model):
    rows = rows.head(400).assign(
        billing=rows.billing.mask(rows.index < 7), travel=rows.travel * (rows.index < 30)
    )
    report = audit.audit_model(rows, **COLUMNS, model=model)
    assert report.census.left_out == {"missing label": 7}
    assert list(report.labels) == ["billing", "urgent"] and "'travel'" in report.notes[-1]


def test_large_data_streams(rows, spoiled, monkeypatch):
    monkeypatch.setattr(sources, "SAMPLE_ROWS", 1500)
    monkeypatch.setattr(sources, "_BATCH_ROWS", 1000)
    report = audit.audit_model(rows, **COLUMNS, model=spoiled)
    assert report.accuracy == pytest.approx(np.mean(spoiled.predict(rows.text) == rows[NAMES]))
    assert report.findings[0].label == "travel"


def test_through_mlflow(store, rows, model, spoiled):
    uri, _ = (tickets.log(own, registered_model_name="tags").model_uri for own in (model, spoiled))
    lists = pd.DataFrame({"text": rows.text, "tags": as_lists(rows[NAMES])})
    config = {"text_column": "text", "topics": 2}
    for data, more in (
        (lists, {"targets": "tags", "model_type": "classifier"}),
        (rows, {"model_type": "multilabel"}),
    ):
        own = config if "targets" in more else config | {"label_columns": NAMES}
        result = mlflow.models.evaluate(
            uri, data, evaluators="causal_audit", evaluator_config=own, **more
        )
        assert result.metrics["causal_audit/label/urgent/passed"] == 1
    options = {**COLUMNS, "alias": "champion", "compare_on": "f1", "min_recall": {"travel": 0.5}}
    outcomes = [mlflow_plugin.promote(f"models:/tags/{n}", rows, **options).outcome for n in (1, 2)]
    assert outcomes == ["promoted", "blocked"]
