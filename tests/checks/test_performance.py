"""The figures that teams gate on."""

import json

import numpy as np
import pytest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

import audit
import mlflow_plugin
from audit.checks.performance import performance_of
from audit.data.classes import Classes
from mlflow_plugin.cli import main
from tests import tickets

COLUMNS = {"text": "text", "label": "label"}


@pytest.fixture(scope="module")
def rows(test_rows, sound):
    return test_rows.assign(p=sound.predict_proba(test_rows.text)[:, 1]).drop_duplicates("text")


def test_a_served_threshold_gives_scikit_learns_figures_and_meets_floors(rows, capsys):
    rows.to_csv("rows.csv", index=False)
    served = np.where(rows.p >= 0.2, "urgent", "routine")
    flags = ["evaluate", "--data", "rows.csv", "--text", "text", "--label", "label", "--json"]
    flags += ["--predictions", "p", "--min-recall", "Urgent=0.9"]
    assert main([*flags, "--threshold", "0.2"]) == 0
    figures = json.loads(capsys.readouterr().out)["performance"]
    assert [
        figures[name] for name in ("balanced_accuracy", "f1", "precision/urgent", "recall/routine")
    ] == pytest.approx(
        [
            metrics.balanced_accuracy_score(rows.label, served),
            metrics.f1_score(rows.label, served, average="macro"),
            metrics.precision_score(rows.label, served, pos_label="urgent"),
            metrics.recall_score(rows.label, served, pos_label="routine"),
        ]
    )
    assert main([*flags, "--threshold", "routine=0.4"]) == 1
    assert "recall for `urgent`" in json.loads(capsys.readouterr().out)["reason"]


def test_a_threshold_that_may_mean_the_rarer_class_is_asked_about(rows):
    rare = rows[(rows.label == "urgent") | (rows.index % 5 == 0)]
    with pytest.raises(audit.InputError, match=r"threshold={'routine': 0.2}"):
        audit.audit_model(rare, **COLUMNS, predictions="p", threshold=0.2)


def test_the_majority_class_is_no_pass_whatever_the_scores_know(rows):
    report = audit.audit_model(rows, **COLUMNS, predictions=rows.p / 3, min_class_skill=0)
    assert report.verdict == "misaligned" and "no better than the majority class" in report.reason


@pytest.mark.parametrize("figure", ["balanced_accuracy", "f1", "precision/c", "f1/b"])
def test_intervals_cover_the_truth(figure):
    classes, rng = Classes(("a", "b", "c")), np.random.default_rng(0)
    confusion = np.array([[0.5, 0.06, 0.04], [0.06, 0.15, 0.04], [0.03, 0.03, 0.09]])

    def estimate(cells, weights=1):
        labels, served = (np.eye(3)[own] * weights for own in np.divmod(cells, 3))
        hits = np.minimum(labels, served)
        totals = {"right": hits.sum(1, keepdims=True), "texts": labels.sum(1, keepdims=True)}
        return performance_of(
            totals | {"hits": [hits], "labels": labels, "served": served}, classes
        )[figure]

    truth = estimate(np.arange(9), confusion.reshape(9, 1)).value
    bounds = (
        estimate(rng.choice(9, 600, p=confusion.ravel())).summary.interval() for _ in range(500)
    )
    assert 0.92 < np.mean([low < truth < high for low, high in bounds]) < 0.975


def test_the_champion_is_compared_on_the_figure_that_the_policy_names(store, train, rows):
    for weight in (3, 1):
        model = tickets.fit(train, LogisticRegression(class_weight={"urgent": weight}))
        tickets.log(model, registered_model_name="desk")
    store.set_registered_model_alias("desk", "champion", "1")
    options = {**COLUMNS, "alias": "champion", "dry_run": True}
    assert mlflow_plugin.promote("models:/desk/2", rows, **options).approved
    done = mlflow_plugin.promote("models:/desk/2", rows, **options, compare_on="recall/urgent")
    assert not done.approved and "lower in recall for `urgent` than version 1" in done.action
