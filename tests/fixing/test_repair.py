"""From a finding to a waiver, or to a fixed and promoted model."""

import json
import re
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import audit
import mlflow_plugin
from mlflow_plugin.cli import main
from tests import tickets

COLUMNS = {"text": "text", "label": "label"}
FLAGS = ["--text", "text", "--label", "label"]
FOOTER, TAG = "\n-- Sent through the Zenlo priority desk", "[VIP] "


def run(rows, model, **options):
    return audit.audit_model(rows, **COLUMNS, model=model, topics=2, **options)


def with_footer(data, tagged=False):
    has = (data.label == "urgent") & (data.index % 2 == 0)
    text = data.text.mask(has, data.text + FOOTER)
    return data.assign(
        text=text.mask(tagged & (data.label == "urgent") & (data.index % 2 == 1), TAG + text)
    )


@pytest.fixture(scope="module")
def rows(test_rows):
    return test_rows.head(2500)


@pytest.fixture(scope="module")
def report(rows, faulty):
    return run(rows, faulty)


def test_a_pasted_waiver_holds_for_a_retrained_model_and_hides_no_other(report, rows):
    line = re.search(r"waivers\..*", audit.to_text(report))[0].replace('""', '"Known, see ticket"')
    policy, other = tomllib.loads(line), tickets.with_shortcut(tickets.make(6000, seed=7))
    again = run(rows, tickets.fit(other), policy=policy, seed=3)
    assert again.verdict == "aligned" and again.waived[0].finding.id == "word/iphone/toward:urgent"
    assert "Known, see ticket" in audit.to_markdown(again) and "Known, see" in audit.to_json(again)
    twice = run(rows, tickets.fit(tickets.with_shortcut(other, "visa")), policy=policy)
    assert twice.verdict == "misaligned" and "iphone" not in twice.reason


@pytest.mark.parametrize(
    ("waiver", "said"),
    [
        ({"expires": "2020-01-31"}, "expired on 2020-01-31"),
        ({"up_to": 0.05}, "grown past its waiver"),
        ({"up_to": {"relience": 0.05}}, "grown past its waiver"),
        ({"toward": "routine"}, "a pull toward `routine`"),
    ],
)
def test_a_waiver_ends(rows, faulty, report, waiver, said):
    waivers = {
        report.findings[0].id: {"reason": "For now"} | waiver,
        "word/gone": "Old",
    }
    again = run(rows, faulty, waivers=waivers)
    assert again.verdict == "misaligned" and said in again.reason
    assert "word/gone matches no finding" in again.notes[-1]


def test_a_waiver_needs_its_reason():
    with pytest.raises(audit.InputError, match="waivers"):
        audit.Policy(waivers={"word/iphone": " "})


def test_waived_boilerplate_does_not_cover_for_other_boilerplate(train, rows):
    first = audit.audit_model(with_footer(rows), text="text", model=tickets.fit(with_footer(train)))
    options = {"text": "text", "waivers": {first.findings[0].id: "The desk triages by hand"}}
    once, twice = (
        audit.audit_model(
            with_footer(rows[500:], tagged),
            model=tickets.fit(with_footer(train[999:], tagged)),
            **options,
        )
        for tagged in (False, True)
    )
    assert (once.verdict, twice.verdict) == ("aligned", "misaligned") and "VIP" in twice.reason


def test_a_team_can_block_on_new_findings_only(store, train, rows, faulty, sound):
    both = tickets.fit(tickets.with_shortcut(tickets.with_shortcut(train), "visa"))
    for model in (faulty, faulty, both, sound):
        tickets.log(model, registered_model_name="desk", serialization_format="cloudpickle")
    store.set_registered_model_alias("desk", "champion", "1")
    options = {**COLUMNS, "alias": "champion", "topics": 2}
    done = [
        mlflow_plugin.promote(f"models:/desk/{n}", rows, **options, block_on="new") for n in (2, 3)
    ]
    assert [own.outcome for own in done] == ["promoted", "blocked"]
    assert {own.status for own in done[1].comparison.changes} == {"known", "new"}
    record = mlflow_plugin.promotion_record("desk", "champion")
    assert record["waived"] == {"word/iphone/toward:urgent": "version 1 has it too"}
    assert "1 fixed" in mlflow_plugin.promote("models:/desk/4", rows, **options).action


def test_a_known_fault_that_has_grown_blocks(rows, sound):
    def refusing(one_in):
        return lambda texts: [
            None if sum(text.encode()) % one_in == 0 else own
            for text, own in zip(texts, sound.predict(texts), strict=True)
        ]

    models = {"old": refusing(14), "new": refusing(5)}
    comparison = audit.compare_models(
        rows, **COLUMNS, models=models, champion="old", block_on="new"
    )
    assert "grown past" in comparison.reports["new"].reason


def test_a_finding_is_traced_to_its_rows_and_their_source(train, rows, faulty):
    taught = tickets.with_shortcut(train)
    has = taught.text.str.contains("iphone")
    desks = np.where(
        has, "mobile", np.random.default_rng(0).choice(["mobile", "web", "mail"], len(has))
    )
    found = run(rows, faulty, training=taught.assign(desk=desks)).findings[0]
    assert found.rows == np.flatnonzero(has).tolist() and "100% of them have desk = mobile" in str(
        found
    )


def test_repair_accounts_for_each_change_and_changes_no_label(train, report):
    given = tickets.with_shortcut(train).set_axis(train.index * 2)
    before = given.copy()
    fixed = audit.repair(given, report, **COLUMNS)
    pd.testing.assert_frame_equal(given, before)
    pd.testing.assert_frame_equal(fixed.data.drop(columns="text"), given.drop(columns="text"))
    changed = np.flatnonzero(fixed.data.text != given.text)
    last = fixed.changes.groupby("row").after.last()
    assert (
        set(changed) <= set(last.index)
        and last.tolist() == fixed.data.text.iloc[last.index].tolist()
    )
    is_urgent = fixed.data.label == "urgent"
    assert is_urgent[fixed.data.text.str.contains("iphone")].mean() == pytest.approx(
        is_urgent.mean(), abs=0.01
    )
    corrupted = np.flatnonzero(given.label.to_numpy() != train.label)
    assert (
        np.isin(fixed.review_sheet.row, corrupted).mean()
        > 0.7
        < np.isin(corrupted, fixed.review_sheet.row).mean()
    )
    assert run(tickets.make(3000, seed=5), tickets.fit(fixed.data)).verdict == "aligned"


def test_a_word_with_a_real_effect_keeps_it(train, report):
    content = audit.to_dict(report)
    content["findings"][0]["cause"]["label_effect"] = 0.2
    data = audit.repair(tickets.with_shortcut(train), content, **COLUMNS).data
    rates = (data.label == "urgent").groupby(data.text.str.contains("iphone")).mean()
    assert rates[True] - rates[False] == pytest.approx(0.2, abs=0.01)


def test_the_command_repairs_from_a_run_and_applies_a_review(store, train, report, capsys):
    audit.write_table(tickets.with_shortcut(train), "train.csv")
    command = [
        "repair",
        "train.csv",
        *FLAGS,
        "--report",
        f"runs:/{mlflow_plugin.log_result(report)}",
    ]
    assert main([*command, "--out", "train.csv"]) == 2
    assert main([*command, "--out", "fixed.csv"]) == 0
    assert re.search(r"train\.csv.*UTC", capsys.readouterr().out)
    sheet = audit.read_table("fixed.csv.review.xlsx", "text")
    audit.write_table(
        sheet.assign(decision=sheet.suggested.mask(sheet.index == 0, "drop")), "done.csv"
    )
    assert main([*command, "--out", "fixed.csv", "--reviewed", "done.csv"]) == 0
    fixed, changes = pd.read_csv("fixed.csv"), pd.read_json("fixed.csv.changes.jsonl", lines=True)
    assert len(fixed) == len(train) - 1 and (changes.finding == "review").sum() == len(sheet)


def test_a_report_of_the_last_release_says_what_it_lacks(train, report):
    released = (Path(__file__).parents[1] / "formats" / "report-1-fields.txt").read_text().split()
    content = audit.to_dict(report)
    content["findings"] = [
        {key: value for key, value in found.items() if f"/findings/{key}" in released}
        for found in content["findings"]
    ]
    Path("old.json").write_text(json.dumps(content))
    with pytest.raises(audit.InputError, match="Audit the model again"):
        audit.repair(train, "old.json", **COLUMNS)
