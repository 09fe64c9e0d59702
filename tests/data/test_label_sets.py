"""Rows with several labels: vectors, objects, and values that mark a missing label."""

import numpy as np
import pandas as pd
import pytest

import audit
from audit.data import sources
from tests.data.small_tickets import ROW_COUNT, make_tickets

NAMES = ["fire", "lamp"]
TEXTS = pd.concat(
    [make_tickets().text + suffix for suffix in ("", " today", " again")], ignore_index=True
)
INDICATORS = pd.DataFrame(
    {"fire": TEXTS.str.contains("fire"), "lamp": TEXTS.str.contains("lamp|sofa|tent")}
).astype(int)
JOINED = INDICATORS.dot(INDICATORS.columns + "|").str.rstrip("|").replace("", "[]")
OPTIONS = {"text": "text", "predictions": 0.1 + 0.8 * INDICATORS.to_numpy(), "topics": 2}
UNKNOWN_COUNT = 4


def mark_unknown(cells, marker):
    return [marker] * UNKNOWN_COUNT + list(cells)[UNKNOWN_COUNT:]


@pytest.mark.parametrize(
    ("label_columns", "options"),
    [
        ({"fire": mark_unknown(INDICATORS.fire, -1), "lamp": INDICATORS.lamp}, {}),
        ({"label": mark_unknown(INDICATORS.to_numpy(), [-1, -1])}, {}),
        ({"label": mark_unknown(INDICATORS.to_dict("records"), {"fire": -1, "lamp": 0})}, {}),
        ({"label": mark_unknown(JOINED, "-1")}, {"label_separator": "|"}),
    ],
    ids=["columns", "vectors", "objects", "joined"],
)
def test_missing_labels_applies_to_every_multilabel_format(label_columns, options):
    data = pd.DataFrame({"text": TEXTS, **label_columns})
    report = audit.audit_model(
        data, label=list(label_columns), missing_labels=[-1], **OPTIONS, **options
    )
    assert report.accuracy == 1
    assert report.census.left_out == {"missing label": UNKNOWN_COUNT}
    label_counts = [report.census.class_rows[name] for name in report.classes]
    assert label_counts == list(INDICATORS[UNKNOWN_COUNT:].sum())


def test_label_lists_stream_and_their_elements_are_split(monkeypatch):
    monkeypatch.setattr(sources, "SAMPLE_ROWS", 2 * ROW_COUNT)
    lists = [np.array([] if cell == "[]" else [cell]) for cell in JOINED]
    data = pd.DataFrame({"text": TEXTS, "label": lists})
    report = audit.audit_model(data, label="label", label_separator="|", **OPTIONS)
    assert (report.classes, report.accuracy) == (NAMES, 1)
