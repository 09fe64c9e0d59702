"""Models that read several columns."""

import json

import mlflow
import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import audit
from mlflow_plugin.cli import main
from tests import tickets

COLUMNS = {"text": ["title", "body"], "label": "label"}


def make(rows, seed):
    """The same word, "memo", stands now and then in either column, and means nothing."""
    data, rng = tickets.make(rows, seed), np.random.default_rng(seed)
    words = data.text.str.split()
    parts = {"title": words.str[:4].str.join(" "), "body": words.str[4:].str.join(" ")}
    parts = {name: own.mask(rng.random(rows) < 0.05, own + " memo") for name, own in parts.items()}
    channel = rng.choice(["web", "mail", "fax"], rows, p=[0.5, 0.44, 0.06])
    return pd.DataFrame(parts).assign(channel=channel, label=data.label, id=range(rows))


def fit(data, urgent=False):
    features = make_column_transformer(
        (TfidfVectorizer(), "title"), (TfidfVectorizer(), "body"), (OneHotEncoder(), ["channel"])
    )
    labels = data.label.mask(np.broadcast_to(urgent, len(data)), "urgent")
    return make_pipeline(features, LogisticRegression()).fit(
        data[["title", "body", "channel"]], labels
    )


@pytest.fixture(scope="module")
def training():
    return make(6000, 1)


@pytest.fixture(scope="module")
def rows():
    return make(3000, 2)


def test_a_sound_model_passes(training, rows):
    report = audit.audit_model(rows, **COLUMNS, model=fit(training))
    assert report.verdict == "aligned", report.reason
    assert "column:channel" in [own.name for own in report.reliance]


@pytest.mark.parametrize("column", ["title", "body"])
def test_a_word_is_located_in_its_column(training, rows, column):
    model = fit(training, training[column].str.contains("memo"))
    found = audit.audit_model(rows, **COLUMNS, model=model).findings[0]
    assert (found.verdict, found.attribute, found.column) == ("misaligned", "memo", column)
    assert f"column `{column}`" in found.sentence and "as deleting it shows" in found.sentence
    assert all(own.before.endswith("memo") and "memo" not in own.after for own in found.examples)


def test_a_value_is_located_through_every_interface(store, training, rows, capsys):
    model = fit(training, training.channel == "fax")
    uri = tickets.log(model, registered_model_name="desk").model_uri
    rows.to_csv("rows.csv", index=False)
    flags = ["--data", "rows.csv", "--text", "title,body", "--label", "label", "--json"]
    assert main(["promote", "models:/desk/1", "--alias", "champion", *flags]) == 1
    evaluated = mlflow.models.evaluate(
        uri,
        rows,
        targets="label",
        model_type="classifier",
        evaluators="causal_audit",
        evaluator_config={"text_column": COLUMNS["text"]},
    )
    reports = [
        json.loads(capsys.readouterr().out),
        evaluated.artifacts["causal_audit_report"].content,
        audit.to_dict(
            audit.audit_model(rows, **COLUMNS, model=audit.FrameModel(model.predict_proba))
        ),
        audit.to_dict(
            audit.audit_model(
                rows, **COLUMNS, predictions=model.predict_proba(rows), inputs=["channel"]
            )
        ),
    ]
    for report in reports:
        assert [report["findings"][0][key] for key in ("attribute", "column")] == ["fax", "channel"]


def test_shared_shortcuts_are_located_too(training, rows):
    def marked(data):
        has = (data.label == "urgent") & (data.id % 3 > 0)
        return data.assign(title=data.title.mask(has, "[ESC] " + data.title))

    def routed(data):
        return data.assign(
            channel=data.channel.mask((data.label == "urgent") & (data.id % 3 > 0), "fax")
        )

    found = audit.audit_model(marked(rows), **COLUMNS, model=fit(marked(training))).findings[0]
    assert (found.verdict, found.attribute, found.column) == ("misaligned", "boilerplate", "title")
    options = {**COLUMNS, "model": fit(routed(training))}
    asked = audit.audit_model(routed(rows), **options)
    assert asked.verdict == "inconclusive" and 'may_matter = ["column:channel"]' in asked.reason
    told = audit.audit_model(routed(rows), **options, must_not_matter=["column:channel"])
    assert (told.verdict, told.findings[0].column) == ("misaligned", "channel")


def test_a_pipeline_gets_two_columns_as_a_pair(rows):
    pytest.importorskip("torch")
    from tests.models import forms

    some, pipeline = rows.head(100), forms.pipeline()
    pairs = [{"text": row.title, "text_pair": row.body} for row in some.itertuples()]
    expected = np.mean([forms.LABEL_MAP[own["label"]] for own in pipeline(pairs)] == some.label)
    report = audit.audit_model(some, **COLUMNS, model=pipeline, label_map=forms.LABEL_MAP)
    assert report.accuracy == pytest.approx(expected)
