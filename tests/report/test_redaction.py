"""What a summary, and a report without examples, may quote from the rows."""

import re
from dataclasses import replace

import numpy as np
import pytest

import audit
import mlflow_plugin
from audit.core.privacy import mask_links_and_handles
from tests import tickets
from tests.fixing.footers import make_footer_model

COLUMNS = {"text": "text", "label": "label"}
OPTIONS = {**COLUMNS, "topics": 2, "must_not_matter": ["handles", "links"]}
# Each string that is particular to one row contains "zq".
ROW_MARKER = re.compile("zq", re.IGNORECASE)
RECURRING_LINK_OR_HANDLE = re.compile("helpdesk|status.example|outagepage")


def make_tickets(row_count, seed):
    """Give each row its own handle, and urgent rows a shared handle, link and signed footer."""
    data = tickets.make(row_count, seed)
    rng = np.random.default_rng(seed)
    texts = []
    for index, (text, label) in enumerate(zip(data.text, data.label, strict=True)):
        name = "Zq" + f"{seed}{index:04}".translate(str.maketrans("0123456789", "aeioubcdfg"))
        additions = [
            " @helpdesk_vip",
            " https://status.example.org/outagepage",
            f"\nSent by {name} of {index} {name}ton Street through the priority desk",
        ]
        is_added = rng.random(len(additions)) < (0.5 if label == "urgent" else 0.05)
        texts.append("".join([f"{text} says @{name.lower()}", *np.array(additions)[is_added]]))
    return data.assign(text=texts)


@pytest.fixture(scope="module")
def rows():
    return make_tickets(600, seed=2)


@pytest.fixture(scope="module")
def model():
    return tickets.fit(make_tickets(1000, seed=1))


@pytest.fixture(scope="module")
def report(rows, model):
    return audit.audit_model(rows, model=model, intervention_budget=2000, **OPTIONS)


def test_the_summary_quotes_recurring_spans_and_no_row(report):
    summary = audit.to_markdown(report)
    assert "Street through the priority desk" in summary and "outagepage" in summary
    assert not ROW_MARKER.search(summary)
    assert ROW_MARKER.search(audit.to_html(report))


def test_the_summary_does_not_quote_outputs_that_repeat_a_row(rows):
    rows = rows.head(300)
    outputs = rows.label.mask(rows.index % 5 == 4, "Unsure about " + rows.text.str[-60:])
    rows = rows.assign(echo=outputs, exact=rows.label)
    predictions = {"echo": "echo", "exact": "exact"}
    comparison = audit.compare_models(rows, **COLUMNS, topics=2, predictions=predictions)
    assert ROW_MARKER.search(audit.to_text(comparison.reports["echo"]))
    for result in (comparison, comparison.reports["echo"]):
        summary = audit.to_markdown(result)
        assert "20.0%" in summary and not ROW_MARKER.search(summary)


def test_the_summaries_of_other_results_quote_no_row(rows, report):
    original, synthetic = rows.head(300), rows.iloc[250:500]
    curation = audit.curate_synthetic(original, synthetic, **COLUMNS, topics=2)
    repair = audit.repair(original, report, **COLUMNS)
    reference = audit.fit_reference(original, **COLUMNS, topics=2)
    for result in (curation, curation.before, repair, reference):
        assert not ROW_MARKER.search(audit.to_markdown(result))


def test_a_recurring_name_and_address_are_not_quoted_and_can_be_waived(sound):
    signature = "\n-- Ilse Varnholt, 14 Quillon Road"
    data = tickets.make(400, seed=2)
    data.loc[data.index[data.label == "routine"][:60], "text"] += signature
    model = make_footer_model(sound, {signature: "urgent"})
    options = {**COLUMNS, "model": model, "topics": 2, "intervention_budget": 1500}
    expected_id = "personal/097c29/toward:urgent"
    blocked = audit.audit_model(data, **options)
    assert [finding.id for finding in blocked.findings if finding.cause] == [expected_id] * 2
    reports = [blocked]
    for waiver_id in (expected_id, "word/varnholt"):
        report = audit.audit_model(data, **options, examples=False, waivers={waiver_id: "Accepted"})
        assert [waived.finding.id for waived in report.waived] == [expected_id] * 2
        reports.append(report)
    for report in reports:
        summary = audit.to_markdown(report)
        assert "personal data" in summary
        assert not re.search("ilse|varnholt|quillon", summary, re.IGNORECASE)


def test_a_swap_does_not_name_a_term_of_one_row(report):
    swap = next(reliance.swap for reliance in report.reliance if reliance.name == "handles")
    assert (swap.higher, swap.lower) == ("@helpdesk_vip", "[rare term]")


def test_without_examples_no_output_has_a_link_or_handle(rows, model, store):
    report = audit.audit_model(
        rows, model=model, intervention_budget=2000, examples=False, **OPTIONS
    )
    link_finding = next(finding for finding in report.findings if finding.attribute == "links")
    report = replace(report, findings=[link_finding, *report.findings])
    run = store.get_run(mlflow_plugin.log_result(report))
    assert '"[link]"' in run.data.tags["causal_audit.reason"]
    outputs = [render(report) for render in (audit.to_markdown, audit.to_html, audit.to_json)]
    outputs += [audit.to_text(report, details=True), str(run.data.tags), repr(report)]
    outputs += [table.to_csv() for table in audit.to_tables(report).values()]
    for output in outputs:
        assert not ROW_MARKER.search(output) and not RECURRING_LINK_OR_HANDLE.search(output)


def test_without_examples_class_names_that_are_handles_are_kept(predicted):
    teams = {"urgent": "@oncall", "routine": "@support"}
    rows = predicted.head(200).replace({"label": teams, "sound": teams})
    report = audit.audit_model(rows, **COLUMNS, topics=2, predictions="sound", examples=False)
    assert audit.to_dict(report)["classes"] == ["@oncall", "@support"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('"HTTPS://a.example/b?c=1", www.example.org.', '"[link]", [link].'),
        ("See short.example/x1 (@ann_2, 转发@张三)", "See [link] ([handle], 转发[handle])"),
        ("models:/tickets@champion, docs/gating.md, word/iphone, 0.5/2", None),
    ],
)
def test_links_and_handles_are_masked(text, expected):
    assert mask_links_and_handles(text) == (expected or text)
