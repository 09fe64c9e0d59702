"""Which findings of a report are repaired."""

from pathlib import Path

import pytest

import audit
from audit.core.verdict import Cause, Verdict
from tests import tickets
from tests.fixing.footers import (
    BULK_FOOTER,
    DESK_FOOTER,
    add_footer,
    make_evaluation_data,
    make_footer_model,
)
from tests.fixing.reports import make_report

COLUMNS = {"text": "text", "label": "label"}
STORED_REPORT = Path(__file__).parents[1] / "formats" / "report-0.3.0-footer.json"


@pytest.fixture(scope="module")
def data():
    return add_footer(tickets.with_shortcut(tickets.make(800, seed=1)), DESK_FOOTER, "urgent")


def test_an_inconclusive_finding_is_repaired_only_if_it_is_named(data):
    data = add_footer(data, " #fixit", "urgent", remainder=1)
    cause = Cause("spans", "hashtags", "reliance/hashtags")
    report = make_report(cause, verdict=Verdict.INCONCLUSIVE)
    by_default = audit.repair(data, report, **COLUMNS)
    assert by_default.data.equals(data)
    assert "--only reliance/hashtags" in audit.to_text(by_default)
    named = audit.repair(data, report, **COLUMNS, only=["reliance/hashtags"]).data
    rates = named.text.str.contains("#fixit").groupby(named.label).mean()
    assert rates["urgent"] == pytest.approx(rates["routine"], abs=0.03)


def test_a_waived_footer_is_not_repaired_with_another(data, sound):
    data = add_footer(data, BULK_FOOTER, "routine")
    footers = {DESK_FOOTER: "urgent", BULK_FOOTER: "routine"}
    options = {"text": "text", "model": make_footer_model(sound, footers)}
    first = audit.audit_model(make_evaluation_data(DESK_FOOTER), **options)
    waivers = {first.findings[0].id: "Accepted"}
    report = audit.audit_model(make_evaluation_data(*footers), **options, waivers=waivers)
    repaired = audit.repair(data, report, **COLUMNS).data
    assert repaired.text.str.contains("Zenlo").equals(data.text.str.contains("Zenlo"))
    assert set(repaired.label[repaired.text.str.contains("bulk")]) == {"urgent", "routine"}


def test_a_report_of_version_0_3_0_is_repaired_from(data):
    repaired = audit.repair(data, STORED_REPORT, **COLUMNS, only=["word/priority", "word/iphone"])
    assert [step.id for step in repaired.steps] == ["word/priority", "word/iphone"]
    assert repaired.steps[0].rows == data.index[data.text.str.contains("Zenlo")].tolist()
    assert "phrase/zenlo priority was not repaired" in repaired.notes[0]
    for word in ("Zenlo", "iphone"):
        rates = repaired.data.text.str.contains(word).groupby(data.label).mean()
        assert rates["urgent"] == pytest.approx(rates["routine"], abs=0.03)
