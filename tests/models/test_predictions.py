"""Outputs find their class, or the message says what is ambiguous."""

import numpy as np
import pandas as pd
import pytest

import audit
from tests import tickets


@pytest.fixture(scope="module")
def rows(test_rows, sound):
    rows = test_rows.head(300)
    return rows.assign(chance=sound.predict_proba(rows.text)[:, 1], guess=sound.predict(rows.text))


def renamed(rows, *names):
    spelt = dict(zip(("routine", "urgent"), names, strict=True))
    return rows.assign(**{key: rows[key].map(spelt) for key in ("label", "guess") if key in rows})


def run(rows, **options):
    return audit.audit_model(rows, text="text", label="label", **options)


@pytest.mark.parametrize("name", ["neg_prob", "P(neg)", "probNeg", "p_neg", "Neg score"])
def test_a_column_named_for_the_first_class(rows, name):
    data = renamed(rows, "neg", "pos").assign(**{name: 1 - rows.chance})
    assert run(data, predictions=name).accuracy == (rows.guess == rows.label).mean()


@pytest.mark.parametrize(
    ("classes", "name"),
    [
        (("negative", "positive"), "neg_prob"),
        ((0, 1), "P(neg)"),
        ((0, 1), "prob_0"),
        (("ham", "spam"), "p_not_spam"),
        (("billing", "other"), "p_bill"),
    ],
)
def test_a_name_that_may_mean_either_class_is_asked_about(rows, classes, name):
    data = renamed(rows, *classes).assign(**{name: 1 - rows.chance})
    with pytest.raises(audit.InputError, match="either class"):
        run(data, predictions=name)
    assert run(data, predictions={classes[0]: name}).accuracy == (rows.guess == rows.label).mean()


def test_a_number_that_counts_models_names_no_class(rows):
    data = renamed(rows, 0, 1).assign(model_0=rows.chance)
    assert run(data, predictions="model_0").accuracy == (rows.guess == rows.label).mean()


def test_labels_and_classes_numbered_differently_are_refused(rows):
    codes = np.where(rows.text.str.contains("refund"), 2, rows.label == "urgent")
    model = tickets.fit(rows.assign(label=codes))
    with pytest.raises(audit.InputError, match="do not name the classes"):
        run(rows.assign(label=codes + 1), model=model)


def test_minus_one_that_the_model_lacks_is_asked_about(rows):
    data = renamed(rows, 0, 1)
    model, holed = tickets.fit(data), data.assign(label=data.label.mask(data.index % 10 == 0, -1))
    for given in ({"model": model}, {"predictions": "guess"}):
        with pytest.raises(audit.InputError, match=r"missing_labels=\['-1'\]"):
            run(holed, **given)
    report, known = run(holed, model=model, missing_labels=[-1]), holed[holed.label >= 0]
    assert report.census.unlabelled == 30
    assert report.accuracy == pytest.approx(model.score(known.text, known.label))
    assert run(holed, model=tickets.fit(holed)).classes == ["-1", "0", "1"]


def test_na_is_a_class_where_the_model_or_the_reference_has_it(rows):
    data = renamed(rows, "EU", "NA")
    model = tickets.fit(data)
    reference = audit.fit_reference(data, text="text", label="label", missing_labels=[])
    for given in (
        {"model": model},
        {"model": model.predict_proba},
        {"predictions": "guess"},
        {"predictions": "chance"},
        {"predictions": np.full(300, "EU"), "reference": reference},
    ):
        report = run(data, **given)
        assert (report.classes, report.census.left_out) == (["EU", "NA"], {})


def test_na_is_missing_where_the_model_lacks_it_and_else_asked_about(rows, sound):
    holed = rows.assign(label=rows.label.mask(rows.index < 20, "NA"))
    for given in (
        {"model": sound},
        {"predictions": "chance"},
        {"predictions": "guess", "missing_labels": ["NA"]},
    ):
        assert run(holed, **given).census.unlabelled == 20
    with pytest.raises(audit.InputError, match="'NA' may be a class"):
        run(holed, predictions="guess")
    with pytest.raises(audit.InputError, match="'NA' may be a class"):
        audit.fit_reference(holed, text="text", label="label")


def test_sections_that_differ_by_a_zero_stay_apart(rows):
    data = renamed(rows, "1.1", "1.10")
    report = run(data, predictions=pd.Series(data.guess))
    assert report.classes == ["1.1", "1.10"]
    assert report.accuracy == (rows.guess == rows.label).mean()
