"""Evaluation rows that the model was trained on are counted and left out."""

import numpy as np
import pandas as pd
import pytest

import audit
from audit.data import sources

OPTIONS = {"text": "text", "label": "label", "topics": 2, "intervention_budget": 0}
REASON = "duplicate in the training rows"


def make_lookup_table(training):
    labels = dict(zip(training.text.str.lower(), training.label, strict=True))
    return lambda texts: [
        labels.get(text.lower().removesuffix(" ref77"), "routine") for text in texts
    ]


@pytest.mark.parametrize("is_streamed", [False, True])
def test_memorised_rows_do_not_count_toward_accuracy(train, test_rows, is_streamed, monkeypatch):
    training = train.head(400)
    held_out = test_rows.head(200)
    near_copies = training.tail(100).assign(text=training.text.tail(100).str.upper())
    near_copies.iloc[0, near_copies.columns.get_loc("text")] += " ref77"
    rows = pd.concat([training.head(100), near_copies, held_out], ignore_index=True)
    if is_streamed:
        monkeypatch.setattr(sources, "SAMPLE_ROWS", 250)
        monkeypatch.setattr(sources, "_BATCH_ROWS", 150)
    model = make_lookup_table(training)
    report = audit.audit_model(rows, **OPTIONS, model=model, training=training)
    assert report.census.left_out == {REASON: 200}
    assert report.accuracy == pytest.approx(np.mean(held_out.label == "routine"))
    assert f"200 rows were left out for a {REASON}." in report.notes


def test_an_audit_on_the_training_rows_alone_cannot_run(train):
    training = train.head(100)
    with pytest.raises(audit.InputError, match=f"100 have a {REASON}"):
        audit.audit_model(training, **OPTIONS, model=make_lookup_table(training), training=training)
