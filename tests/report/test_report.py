import itertools
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from markupsafe import escape

import audit
from audit.report.model import audit_charts
from audit.report.render import outline_of
from tests import tickets
from tests.browser import assert_legible, browsing
from tests.chat_server import chat_server, completion
from tests.tickets import COLUMNS

NASTY = "<script>alert(1)</script> $a_b$ é 地震 😀"
TAIL = " <img src=http://x.invalid/a> [a](http://x.invalid) @team \x1b[31m | `x` iphone"


@pytest.fixture(scope="module")
def report(test_rows, faulty):
    rows = test_rows.assign(
        text=test_rows.text.str.replace(" iphone", TAIL).str.replace("hotel", "гостиница"),
        label=test_rows.label.replace({"urgent": "urgent <b>é"}),
    )
    return audit.audit_model(
        rows,
        **COLUMNS,
        model=lambda texts: faulty.predict_proba(
            [text.replace("гостиница", "hotel") for text in texts]
        ),
        attributes={NASTY: ["furious"]},
    )


def test_users_words_stay_text_in_figures(report):
    page = audit.to_html(report)
    assert page.count("<figure>") == 4 and escape(NASTY) in page and "<script" not in page
    assert all(image.startswith(b"\x89PNG") for image in audit.to_images(report).values())


def test_users_words_stay_text_in_markdown_and_a_terminal(report):
    page = MarkdownIt().enable("table").render(audit.to_markdown(report))
    assert not re.search(r"<(script|img|a|b)\b", page)
    assert "&lt;img src=" in page and "@team" not in page
    assert "\x1b" not in audit.to_text(report, details=True)


def test_json_is_strict_and_versioned(report):
    content = json.loads(audit.to_json(report), parse_constant=pytest.fail)
    assert (content["format_version"], content["kind"], content["verdict"]) == (
        1,
        "model",
        "misaligned",
    )
    assert content["metrics"] == report.metrics


def test_results_display_in_a_notebook_and_a_terminal(report):
    assert (
        report._repr_html_().startswith("<iframe sandbox") and "<script" not in report._repr_html_()
    )
    assert repr(report).startswith("Misaligned. ")


def test_the_page_answers_in_order_and_marks_the_edit(report):
    page = audit.to_html(report)
    order = [
        "Model: ",
        "Do not ship",
        "<mark>",
        "What the model depends on",
        "What to do next",
        "What was not checked",
        "Statistics",
    ]
    places = [page.index(own, page.index("<body>")) for own in order]
    assert places == sorted(places) and re.search(r"\d\d:\d\d UTC", page)


def test_every_format_gives_the_same_figures(report):
    figures = re.findall(r"\d+", report.findings[0].sentence)
    for page in (audit.to_text, audit.to_markdown, audit.to_html):
        assert re.search(r"\D+".join(figures), re.sub(r"&#\d+;", "", page(report)))


def test_a_deletions_figure_is_the_one_that_a_user_would_measure(test_rows, faulty):
    found = audit.audit_model(test_rows, **COLUMNS, model=faulty).search.shortcuts[0]
    texts = test_rows.text[test_rows.text.str.contains("iphone")]
    moved = faulty.predict_proba(texts) - faulty.predict_proba(texts.str.replace(" iphone", ""))
    assert found.model_effect == pytest.approx(moved[:, 1].mean(), abs=0.05)


def test_no_finding_vanishes(test_rows, sound):
    cue = test_rows.index % 28
    words = pd.Series([f" {a}{b}qx" for a in "bcd" for b in "aeio"]).reindex(cue, fill_value="")
    chances = np.where(cue < 12, 0.999, sound.predict_proba(test_rows.text)[:, 1] / 2)
    rows = test_rows.assign(text=test_rows.text + words.to_numpy())
    report = audit.audit_model(
        rows, text="text", label="label", predictions=chances, calibrate=False
    )
    assert report.metrics["causal_audit/shortcuts/count"] >= 12
    assert set(words.str.strip()) - {""} <= set(re.findall(r"\w+", audit.to_html(report)))
    assert f"{len(report.findings) - 8} of them are not shown" in audit.to_text(report)


@pytest.mark.parametrize("seed", range(6))
def test_no_figure_is_impossible_and_a_findings_figure_is_its_tables_and_its_charts(seed):
    rng = np.random.default_rng(seed)
    world = audit.simulate(
        [150, 700, 2500][seed % 3], instrument_strength=2.0 * (seed % 2), seed=seed
    )
    chances = np.where(world.shares[:, seed % 5] > 0.4, rng.choice([0.02, 0.98]), world.probability)
    report = audit.audit_model(world.data, **COLUMNS, predictions=chances, calibrate=False)
    words = re.sub(r"<style>.*?</style>|<[^>]+>", " ", audit.to_html(report), flags=re.DOTALL)
    signed = re.findall(r"(?<![\w-])[-+](\d+(?:\.\d+)?)", words)
    chances = re.findall(r"(\d+(?:\.\d+)?)(?: points|%(?! of the effects))", words)
    assert signed and max(map(float, signed + chances)) <= 100
    assert not re.search(r"-0\.0+\b|\bnan\b|\binf\b|∞", words) and words.count("identif") <= 2

    table = next(own.table for own in outline_of(report).sections if own.figure == "effects")
    chart = audit_charts(report)["effects"]
    found = [own for own in report.findings if own.check == "isolated_effects" and own.interval]
    assert found
    for finding in found:
        cells = next(row for row in table.rows if row[0].startswith(finding.attribute))
        row = next(own for own in chart.rows if own.label.startswith(finding.attribute))
        labels, model = (cell.split()[0] for cell in cells[3:5])
        assert re.search(
            rf"by {re.escape(model)} .* by {re.escape(labels)} .*{re.escape(cells[5])}",
            finding.sentence,
        )
        assert [round(mark[0]) for mark in row.marks] == [int(labels), int(model)]
        assert finding.verdict != "misaligned" or not row.band[0] <= row.marks[1][0] <= row.band[1]


@pytest.fixture(scope="module")
def pages(report, predicted, train, reference, tmp_path_factory):
    few, columns = predicted.head(700), {"text": "text", "label": "label"}
    many = few.assign(label=[f"a_rather_long_name_of_class_{n % 77}" for n in few.index])
    made = tickets.with_shortcut(predicted.head(1500))
    curation = audit.curate_synthetic(train.head(600), made, **columns)
    with chat_server(lambda prompt, _: completion("A new ticket about a late parcel.")) as (url, _):
        out = tmp_path_factory.mktemp("made") / "made.jsonl"
        generation = audit.generate_synthetic(
            few.head(2), out, **columns, model="mock", base_url=url
        )
    results = {
        "model": report,
        "77 classes": audit.audit_model(many, **COLUMNS, predictions="label"),
        "comparison": audit.compare_models(
            few, **columns, predictions={own: own for own in ("sound", "faulty")}
        ),
        "effect": audit.isolated_effect(
            few, text="text", treatment=["now"], outcome="label", dimensions=[5, 9], repeats=1
        ),
        "synthetic": curation.before,
        "curation": curation,
        "validation": audit.validate_synthetic(train.head(300), made.head(300), **columns),
        "generation": generation,
        "reference": reference,
        "repair": audit.repair(tickets.with_shortcut(train.head(500)), report, **columns),
        "published": audit.replicate_published(few, **COLUMNS),
    }
    return {name: audit.to_html(own) for name, own in results.items()}


def test_in_a_browser_each_kind_is_legible_at_any_width_and_requests_nothing(pages, tmp_path):
    assert max(len(own.encode()) for own in pages.values()) < 1_000_000
    with browsing() as page:
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.on("dialog", lambda dialog: requests.append("a script ran"))
        for (name, content), width in itertools.product(pages.items(), (390, 1280)):
            (path := tmp_path / "report.html").write_text(content, encoding="utf-8")
            page.set_viewport_size({"width": width, "height": 800})
            page.goto(path.as_uri())
            assert_legible(page, (name, width))
            assert page.locator(".lead").bounding_box()["y"] < 200
            if name == "model":
                shown = page.locator("body").inner_text()
                assert all(own in shown for own in (NASTY, "гостиница", "urgent <b>é", "<img src="))
    assert set(requests) == {path.as_uri()}


def fields(value, path=""):
    yield path
    if isinstance(value, dict):
        for key, item in value.items():
            yield from fields(item, f"{path}/{key}")
    elif isinstance(value, list):
        for item in value:
            yield from fields(item, path)


def test_a_json_report_keeps_every_field_of_format_1():
    data = audit.simulate(600, seed=1).data
    content = audit.to_dict(audit.audit_model(data, **COLUMNS, predictions=1 - data.label))
    released = (Path(__file__).parents[1] / "formats" / "report-1-fields.txt").read_text().split()
    assert content["format_version"] == 1 and set(released) <= set(fields(content))
