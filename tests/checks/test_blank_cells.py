"""Audits of several text columns, of which one has blank cells."""

import numpy as np
import pytest

import audit
from tests import tickets

COLUMNS = {"text": ["body", "text"], "label": "label", "topics": 2}


@pytest.fixture(scope="module")
def data():
    data = tickets.make(300, seed=2)
    body = data.text.shift(1, fill_value="").str.replace(" ", " ASAP ", n=1).str.slice(0, 60)
    return data.assign(body=body.mask(data.index % 3 == 0))


@pytest.mark.parametrize("is_all_blank", [False, True])
def test_a_live_model_is_audited(data, sound, is_all_blank):
    data = data.assign(body=np.nan) if is_all_blank else data
    report = audit.audit_model(
        data,
        **COLUMNS,
        model=lambda frame: sound.predict(frame["text"]),
        must_not_matter=[{"trailing space": str.rstrip}],
    )
    assert report.census.rows == len(data)
    assert report.accuracy == pytest.approx(np.mean(sound.predict(data.text) == data.label))
    assert [finding.id for finding in report.findings if finding.check == "reliance"] == []


@pytest.mark.parametrize("is_all_blank", [False, True])
def test_precomputed_predictions_are_audited(data, sound, is_all_blank):
    data = data.assign(body=None) if is_all_blank else data
    predictions = sound.predict(data.text)
    report = audit.audit_model(data, **COLUMNS, predictions=predictions)
    assert report.census.rows == len(data)
    assert report.accuracy == pytest.approx(np.mean(predictions == data.label))
