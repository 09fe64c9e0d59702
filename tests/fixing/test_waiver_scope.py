"""A waiver covers one span and one class."""

import re
import tomllib
from pathlib import Path

import pytest

import audit
from audit.edits.dealing import Marked, Span
from audit.edits.span_keys import assign_span_keys
from tests.fixing.footers import BULK_FOOTER, DESK_FOOTER, make_evaluation_data, make_footer_model

COLUMNS = {"text": "text", "label": "label", "topics": 2}
FORMATS = Path(__file__).parents[1] / "formats"
OTHER_RELIANCES = {
    "other footer": {BULK_FOOTER: "urgent"},
    "other class": {DESK_FOOTER: "routine"},
    "second footer": {DESK_FOOTER: "urgent", BULK_FOOTER: "urgent"},
}


def audit_footer_model(model, class_by_footer, row_count=400, **options):
    data = make_evaluation_data(*class_by_footer, row_count=row_count)
    footer_model = make_footer_model(model, class_by_footer)
    return audit.audit_model(data, text="text", model=footer_model, **options)


@pytest.fixture(scope="module")
def desk_report(sound):
    return audit_footer_model(sound, {DESK_FOOTER: "urgent"})


@pytest.fixture(scope="module", params=["pasted", "keyword"])
def waivers(request, desk_report):
    if request.param == "keyword":
        return {desk_report.findings[0].id: "Accepted"}
    line = re.search(r'waivers\.".*', audit.to_text(desk_report))[0]
    return tomllib.loads(line.replace('""', '"Accepted"'))["waivers"]


def test_a_waiver_covers_its_footer_in_another_model_and_sample(faulty, waivers):
    report = audit_footer_model(faulty, {DESK_FOOTER: "urgent"}, 500, waivers=waivers, seed=1)
    assert report.verdict == "aligned"
    assert [waived.finding.id for waived in report.waived] == list(waivers)


@pytest.mark.parametrize("case", ["other footer", "other class"])
def test_a_waiver_covers_no_other_reliance(sound, waivers, case):
    report = audit_footer_model(sound, OTHER_RELIANCES[case], waivers=waivers)
    assert report.verdict == "misaligned"


def test_the_footer_of_a_champion_covers_no_other_reliance(sound):
    data = make_evaluation_data(DESK_FOOTER, BULK_FOOTER)
    reliances = {"champion": {DESK_FOOTER: "urgent"}, "same": {DESK_FOOTER: "urgent"}}
    reliances |= OTHER_RELIANCES
    models = {name: make_footer_model(sound, footers) for name, footers in reliances.items()}
    comparison = audit.compare_models(
        data, **COLUMNS, models=models, champion="champion", block_on="new"
    )
    failed_models = {
        name
        for name, report in comparison.reports.items()
        for finding in report.findings
        if (finding.check, finding.verdict) == ("reliance", "misaligned")
    }
    assert failed_models == {"champion", *OTHER_RELIANCES}


def test_both_footers_of_a_champion_are_known(sound):
    footers = OTHER_RELIANCES["second footer"]
    models = {name: make_footer_model(sound, footers) for name in ("champion", "same")}
    comparison = audit.compare_models(
        make_evaluation_data(*footers),
        **COLUMNS,
        models=models,
        champion="champion",
        block_on="new",
    )
    waived = [waived.finding for waived in comparison.reports["same"].waived]
    assert [finding.check for finding in waived].count("reliance") == 2
    assert {change.status for change in comparison.changes} == {"known"}


def test_the_waivers_of_version_0_3_0_cover_their_findings(faulty):
    policy = tomllib.loads((FORMATS / "policy-0.3.0-footer.toml").read_text())
    report = audit_footer_model(
        faulty, {DESK_FOOTER: "urgent"}, 2500, label="label", topics=2, policy=policy
    )
    assert [finding.id for finding in report.findings if finding.cause] == []
    # Both checks identify the footer by one id.
    assert {waived.finding.short_id: waived.finding.id for waived in report.waived} == {
        "phrase/zenlo priority": "word/priority/span:d96b1e/toward:urgent",
        "word/priority": "word/priority/span:d96b1e/toward:urgent",
        "word/iphone": "word/iphone/toward:urgent",
    }
    assert "Replace it by word/iphone/toward:urgent." in report.notes[-1]


def test_a_short_id_that_matches_two_footers_covers_neither(sound):
    waivers = {"word/priority": "Accepted"}
    report = audit_footer_model(sound, OTHER_RELIANCES["second footer"], waivers=waivers)
    assert (report.verdict, report.waived) == ("misaligned", [])
    assert "matches 2 findings" in report.reason


@pytest.mark.parametrize(("names", "key_count"), [("Ann Bo Cy", 1), ("Ann Bo", 2)])
def test_footers_with_many_signers_share_a_key(names, key_count):
    labels = [f"{name} at the priority desk" for name in names.split()]
    keyed = assign_span_keys(
        [Marked(label, [Span(0, len(label), label=label)]) for label in labels]
    )
    assert len({text.spans[0].key for text in keyed}) == key_count
