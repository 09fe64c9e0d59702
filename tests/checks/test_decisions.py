"""Plainly broken models, as users are served them."""

import itertools

import numpy as np
import pandas as pd
import pytest

import audit
from tests import tickets
from tests.tickets import COLUMNS

CLASSES = {"billing": "refund|invoice", "travel": "hotel", "rare": "visa.*gate"}


def relabelled(data):
    for name, pattern in CLASSES.items():
        data = data.assign(label=data.label.mask(data.text.str.contains(pattern), name))
    return data


@pytest.fixture(scope="module")
def five(train, test_rows):
    """Rows of five classes, of which one is rare, and a sound model's chances."""
    rows, model = relabelled(test_rows), tickets.fit(relabelled(train))
    return rows, pd.DataFrame(model.predict_proba(rows.text), columns=model.classes_)


def run(rows, **options):
    return audit.audit_model(rows, **COLUMNS | {"date": None} | options)


def decisions(report):
    return next(check for check in report.checks if check.name == "decisions")


@pytest.mark.parametrize("pair", itertools.combinations(["billing", "travel", "urgent"], 2))
def test_two_swapped_classes_are_named(five, pair):
    swapped = five[1].rename(columns=dict([pair, pair[::-1]]))
    for predictions in (swapped, swapped.idxmax(axis=1)):
        found = decisions(run(five[0], predictions=predictions)).findings[0]
        assert (found.verdict, found.attribute) == ("misaligned", " and ".join(pair))


def test_a_class_that_is_held_back_is_not_calibrated_into_a_pass(five):
    rows, chances = five
    scaled = chances.assign(travel=0.005 * chances.travel)
    scaled = scaled.div(scaled.sum(axis=1), axis=0)
    for predictions in (scaled, scaled.idxmax(axis=1)):
        report = run(rows, predictions=predictions)
        assert report.verdict == "misaligned"
        assert decisions(report).findings[0].attribute == "travel"


def test_a_rare_class_that_is_never_served_is_no_pass_unless_that_is_allowed(predicted):
    rows = predicted.assign(label=predicted.label.mask(predicted.index % 100 == 0, "rare"))
    report = run(rows, predictions="sound")
    assert report.verdict == "inconclusive" and "never answers `rare`" in report.reason
    assert run(rows, predictions="sound", min_class_skill=0).verdict == "aligned"


def test_random_answers_are_measured_and_convicted(test_rows, sound):
    def sampling(share):
        rng = np.random.default_rng(0)
        return lambda texts: np.where(
            rng.random(len(texts)) < share,
            rng.choice(sound.classes_, len(texts)),
            sound.predict(texts),
        )

    noisy, steady = (run(test_rows, model=sampling(share)) for share in (0.55, 0.05))
    assert noisy.verdict == "misaligned" and "randomness" in [
        found.attribute for found in noisy.findings
    ]
    assert noisy.metrics["causal_audit/sanity/disagreement"] == pytest.approx(0.4, abs=0.12)
    assert steady.verdict == "aligned"
    assert run(test_rows, predictions=sampling(0.55)(test_rows.text)).verdict == "misaligned"


def test_a_copy_of_the_label_is_no_pass(test_rows, sound):
    rows = test_rows.assign(copy=test_rows.label)
    leaking = run(rows, model=audit.FrameModel(lambda frame: frame["copy"]))
    assert leaking.verdict == "misaligned" and "ignores the text" in leaking.reason
    static = run(rows, predictions="label")
    assert static.verdict == "misaligned" and "copy of the labels" in static.reason
    assert decisions(run(rows.head(100), predictions="label")).verdict == "inconclusive"
    assert (
        run(rows, model=audit.FrameModel(lambda frame: sound.predict(frame.text))).verdict
        == "aligned"
    )


def test_a_viral_row_with_its_own_ids_changes_neither_verdict_nor_accuracy(test_rows, sound):
    wrong = test_rows[sound.predict(test_rows.text) != test_rows.label].head(1)
    viral = pd.concat([test_rows, *[wrong] * 1000]).assign(id=range(5000))
    plain, report = run(test_rows, model=sound), run(viral, model=sound)
    assert report.verdict == "aligned" and report.accuracy == pytest.approx(plain.accuracy)
