"""A few hundred labels beside unlabelled rows, and no labels at all."""

import numpy as np
import pandas as pd
import pytest

import audit
from audit.data import sources
from mlflow_plugin.cli import main
from tests import tickets
from tests.tickets import COLUMNS

PLAIN = {"text": "text", "label": "label"}


def few(rows, labels=500, chosen=()):
    is_chosen = rows.index.isin(chosen)
    return rows.assign(label=rows.label.where((rows.index < labels) | is_chosen), chosen=is_chosen)


@pytest.fixture(scope="module")
def scored(test_rows, sound, faulty):
    good, bad = (own.predict_proba(test_rows.text)[:, 1] for own in (sound, faulty))
    return test_rows.assign(good=good, bad=bad)


@pytest.mark.parametrize(("name", "verdict"), [("good", "aligned"), ("bad", "misaligned")])
def test_chosen_labels_settle_a_verdict_and_every_row_counts(scored, name, verdict):
    wanted = audit.rows_to_label(few(scored, 400), **COLUMNS, predictions=name, rows=300)
    assert len(wanted) == 300 and wanted.label.isna().all() and wanted.index.is_unique
    report = audit.audit_model(
        few(scored, 400, wanted.index), **COLUMNS, predictions=name, chosen="chosen"
    )
    assert report.verdict == verdict
    assert (report.census.rows, report.census.unlabelled, report.census.left_out) == (
        4000,
        3300,
        {},
    )
    assert ("rules out a shortcut of" if name == "good" else '"iphone"') in report.reason


def test_a_shortcut_that_no_labelled_row_has_does_not_pass_and_the_forecast_settles_it(scored):
    rows = scored.sort_values("text", key=lambda own: own.str.contains("iphone"), kind="stable")
    rows, options = rows.reset_index(drop=True), PLAIN | {"predictions": "bad", "chosen": "chosen"}
    report = audit.audit_model(few(rows), **options)
    assert report.verdict == "inconclusive" and "iphone" in report.reason
    assert "rows_to_label" in audit.to_text(report)
    wanted = audit.rows_to_label(few(rows), **options, rows=report.forecast.labels_on_request)
    assert audit.audit_model(few(rows, chosen=wanted.index), **options).verdict == "misaligned"


def test_a_waiver_does_not_excuse_a_cue_that_is_in_doubt(scored):
    has = (scored.index > 3800) & ~scored.text.str.contains("iphone")
    rows = scored.assign(
        text=scored.text.mask(has, "quorv " + scored.text), bad=scored.bad.mask(has, 0.99)
    )
    report = audit.audit_model(
        few(rows, 1500), **PLAIN, predictions="bad", waivers={"word/iphone": "known"}
    )
    assert report.waived and report.verdict != "aligned" and "quorv" in report.reason


def test_chosen_rows_do_not_bend_figures_for_the_whole_set(scored):
    unsure = scored.index[scored.good.between(0.35, 0.65)]
    plain, bent = (
        audit.audit_model(few(scored, chosen=own), **PLAIN, predictions="good", chosen="chosen")
        for own in ((), unsure[unsure > 500])
    )
    assert bent.accuracy == pytest.approx(plain.accuracy, abs=0.01) and bent.verdict == "aligned"


def test_the_models_side_uses_every_row_and_the_labels_side_gains_from_it(scored):
    alone, pooled = (
        audit.audit_model(rows, **PLAIN, predictions="good", attributes={"haste": ["now"]}).effects[
            -1
        ]
        for rows in (scored.head(500), few(scored))
    )
    assert pooled.model.se < alone.model.se / 2 and pooled.label.se < alone.label.se * 1.3
    assert pooled.label.sigma2 == pytest.approx(alone.label.sigma2, rel=0.3)


def test_labelled_rows_that_are_no_random_sample_speak_for_themselves_alone(scored):
    early = few(scored.sort_values("date").reset_index(drop=True), 800)
    report = audit.audit_model(early, **COLUMNS, predictions="good")
    assert report.pattern.labels.instrumentation.rows == 800
    assert any("labelled rows alone" in note for note in report.notes)


def test_rows_that_cannot_be_measured_are_left_out_and_counted(scored):
    rows = few(scored.head(1500)).assign(good=scored.good.mask(scored.index >= 1400, -1))
    rows.loc[1300:1399, "good"] = np.nan
    census = audit.audit_model(rows, **PLAIN, predictions="good").census
    assert (census.unlabelled, census.left_out) == (800, {"missing label": 200})


def test_large_data_keeps_its_few_labels(scored, monkeypatch):
    monkeypatch.setattr(sources, "SAMPLE_ROWS", 1500)
    rows, options = (
        few(scored).fillna({"label": "?"}),
        {"predictions": "bad", "missing_labels": ["?"]},
    )
    wanted = audit.rows_to_label(rows, **PLAIN, **options, rows=100)
    assert set(wanted.label) == {"?"} and len(wanted) == 100
    census = audit.audit_model(rows, **PLAIN, **options).census
    assert (
        census.rows - census.unlabelled == 500
        and census.rows + sum(census.left_out.values()) == 4000
    )


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_a_sheet_holds_no_answers_and_is_read_back_from_no_labels_at_all(scored, suffix, capsys):
    truth = (scored.label == "urgent").astype(int)
    audit.write_table(scored.assign(label=""), "rows.csv")
    data, sheet = (
        ["--data", "rows.csv", "--predictions", "good", *tickets.FLAGS[:4]],
        f"sheet.{suffix}",
    )
    assert main(["rows-to-label", *data, "--rows", "600", "--out", sheet]) == 0
    rows = audit.read_table(sheet, "text")
    assert list(rows) == ["row", "text", "label", "chosen", "text_id"]
    rows["label"] = truth[rows.row].to_numpy(dtype=object)
    rows.loc[10, "label"] = None
    audit.write_table(rows[::-1], sheet)
    assert main(["rows-to-label", *data, "--out", sheet]) == 2  # a person's work is not overwritten
    assert main(["evaluate", *data, "--label-sheet", sheet, "--no-log"]) == 0
    assert "599 of them labelled" in capsys.readouterr().out


def test_without_labels_changed_and_foreign_traffic_are_told_from_changed_answers(
    test_rows, sound, faulty, reference
):
    def audited(rows, model):
        return audit.audit_model(rows[["text"]], text="text", model=model, reference=reference)

    billing = test_rows[test_rows.text.str.contains("refund|invoice|fee|card|tax|bank")]
    billing = billing.assign(
        text=billing.text.mask(billing.index % 5 == 0, "crypto " + billing.text)
    )
    foreign = test_rows.assign(
        text=[
            " ".join(word[::-1] if len(word) > 4 else word for word in own.split())
            for own in test_rows.text
        ]
    )
    same, changed, other = (audited(own, sound) for own in (test_rows, billing, foreign))
    assert [own.traffic.status for own in (same, changed, other)] == ["same", "changed", "foreign"]
    assert [own.verdict for own in (same, changed, other)] == ["aligned", "aligned", "inconclusive"]
    assert changed.traffic.new_words == ["crypto"] and "has changed" in changed.reason
    assert "traffic is foreign" in audit.to_text(other)
    assert audited(billing, faulty).findings[0].attribute == "iphone"


def test_a_fault_that_starts_on_a_date_is_placed_and_its_topic_named(scored, reference):
    start = pd.Timestamp("2024-08-01")
    spoiled = (scored.date >= start) & scored.text.str.contains("hotel|flight|airport|taxi|visa")
    rows = scored.drop(columns="label").assign(late=scored.good.mask(spoiled, 0.95))
    steady, report = (
        audit.audit_model(rows, text="text", date="date", predictions=own, reference=reference)
        for own in ("good", "late")
    )
    change = report.timeline.change
    assert steady.timeline.change is None and report.verdict == "misaligned"
    assert abs(pd.Timestamp(change.date) - start).days <= 31
    assert "hotel" in report.topics[change.topic]


def test_a_mistyped_label_in_a_sheet_is_no_new_class(scored, capsys):
    audit.write_table(scored.assign(label=scored.label.where(scored.index < 400)), "rows.csv")
    data = ["--data", "rows.csv", "--predictions", "good", *tickets.FLAGS[:4]]
    assert main(["rows-to-label", *data, "--rows", "3", "--out", "sheet.csv"]) == 0
    sheet = audit.read_table("sheet.csv", "text").assign(label=["Urgent ", "routine", "rutine"])
    audit.write_table(sheet, "sheet.csv")
    assert main(["evaluate", *data, "--label-sheet", "sheet.csv", "--no-log"]) == 2
    assert "'rutine'. Did you mean 'routine'?" in capsys.readouterr().err


def test_rounding_to_hard_labels_leaves_no_real_word_in_doubt():
    """Labels that the text only partly explains, and answers that are the best possible."""
    world = audit.simulate(4000, confounding=0, seed=3)
    chance = 0.5 + 0.5 * (world.probability - np.median(world.probability))
    rows = world.data.assign(label=np.random.default_rng(0).random(4000) < chance)
    report = audit.audit_model(rows, **PLAIN, predictions=np.asarray(chance > 0.5))
    assert not [own for own in report.findings if own.check == "shortcuts"]


def test_a_shortcut_in_hard_labels_that_no_labelled_row_has_does_not_pass(scored):
    rows = scored.sort_values("text", key=lambda own: own.str.contains("iphone"), kind="stable")
    rows = rows.reset_index(drop=True)
    answers = np.where(rows.bad > 0.5, "urgent", "routine")
    report = audit.audit_model(few(rows), **PLAIN, predictions=answers)
    assert report.verdict == "inconclusive" and "iphone" in report.reason
