"""What the synthetic commands write as training data."""

import json

import mlflow
import pandas as pd
import pytest

import audit
from mlflow_plugin.cli import main
from tests import tickets
from tests.chat_server import chat_server, completion
from tests.synthetic.test_generation import generate

CHECK = ["synthetic", "check", "made.jsonl", "--original", "real.jsonl"]
CHECK += ["--text", "text", "--label", "label"]
AWKWARD = ["@ana", "=1+1", "- so", "+x", "'@quoted", 'a "b"\tc', "two\nlines", "地震", "\\n"]
READERS = {
    "csv": pd.read_csv,
    "tsv": lambda path: pd.read_csv(path, sep="\t"),
    "xlsx": pd.read_excel,
    "parquet": pd.read_parquet,
    "jsonl": lambda path: pd.read_json(path, lines=True),
}


def save(real, made):
    audit.write_table(real, "real.jsonl")
    audit.write_table(made, "made.jsonl")


def awkward(rows):
    rows = rows.copy()
    rows.loc[: len(AWKWARD) - 1, "text"] = AWKWARD + (" " + rows.text[: len(AWKWARD)])
    return rows


@pytest.fixture
def spoiled(test_rows):
    made = test_rows.assign(generation_outcome="ok")
    made.loc[0:9, "label"] = None
    made.loc[10:29, "text"] = " "
    made.loc[30:59, "generation_outcome"] = "cut off"
    made.loc[60:64, "generation_outcome"] = "refused"
    made.loc[65:66, "text"] = "<think>Let me see.</think> " + made.text
    return made


def test_only_audited_whole_rows_are_accepted_and_the_rest_are_counted(train, spoiled, capsys):
    save(train, spoiled)
    assert main([*CHECK, "--accept", "accepted.jsonl", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    accepted = pd.read_json("accepted.jsonl", lines=True)
    assert list(accepted.text) == list(spoiled.text[67:])
    assert result["accepted_rows"] == result["census"]["rows"] == len(accepted)
    assert result["left_out"] == {
        "missing label": 10,
        "blank text": 20,
        "cut-off reply": 30,
        "refusal": 5,
        "reply with reasoning in it": 2,
    }
    again = audit.audit_synthetic(train, accepted, text="text", label="label")
    assert again.census.digest == result["census"]["digest"]

    assert main([*CHECK, "--accept", "validated.jsonl", "--validate"]) == 0
    assert set(pd.read_json("validated.jsonl", lines=True).text) <= set(accepted.text)
    assert "missing label (10)" in capsys.readouterr().out.split("Accepted:")[1]


def test_mlflow_judges_the_same_rows(store, train, spoiled):
    result = mlflow.models.evaluate(
        data=spoiled[30:],
        targets="label",
        model_type="synthetic_text",
        evaluators="causal_audit",
        evaluator_config={"text_column": "text", "original": train},
    )
    assert result.metrics["causal_audit/rows_left_out"] == 37


def test_findings_number_rows_as_the_file_does(train, spoiled):
    tic = (spoiled.index % 3 == 0) & (spoiled.label == "urgent")
    made = spoiled.assign(text=spoiled.text.mask(tic, spoiled.text + " fundamental"))[30:]
    finding = audit.audit_synthetic(train, made, text="text", label="label").findings[0]
    assert list(made.index[finding.rows]) == list(spoiled.index[tic & (spoiled.index >= 67)])


@pytest.mark.parametrize("kind", READERS)
def test_pandas_reads_the_texts_that_were_generated(kind):
    texts = [*AWKWARD, *(f"text {n}" for n in range(20 - len(AWKWARD)))]
    with chat_server(lambda _, number: completion(texts[number - 1])) as (url, _):
        generate(url, f"out.{kind}", formulas="keep")
    assert sorted(READERS[kind](f"out.{kind}").text) == sorted(texts)


@pytest.mark.parametrize("kind", READERS)
def test_pandas_reads_the_texts_that_were_accepted(kind, train, test_rows):
    made = awkward(test_rows.head(800))
    save(train.head(500), made)
    keep = ["--formulas", "keep"] if kind in ("csv", "tsv") else []
    assert main([*CHECK, "--accept", f"accepted.{kind}", *keep]) == 0
    assert list(READERS[kind](f"accepted.{kind}").text) == list(made.text)


def test_csv_is_refused_before_the_audit_and_the_judge(train, capsys):
    save(train, awkward(tickets.make(100, seed=5)))
    with chat_server(lambda *_: completion("urgent")) as (url, requests):
        judge = ["--judge", "llm", "--model", "mock", "--base-url", url]
        assert main([*CHECK, *judge, "--accept", "accepted.csv"]) == 2
    said = capsys.readouterr().err
    assert ".jsonl" in said and "Comparing" not in said and not requests


def test_a_review_sheet_is_guarded_and_reads_back():
    signs = {"urgent": "+ve", "routine": "-ve"}
    real, made = (tickets.make(300, seed=seed).replace({"label": signs}) for seed in (1, 2))
    save(real, awkward(made))
    main([*CHECK, "--review-sheet", "review.csv"])
    sheet = pd.read_csv("review.csv")
    assert sheet.text[0].startswith("'@ana") and set(sheet.label) == {"'+ve", "'-ve"}
    sheet.assign(decision=sheet.label.where(sheet.row > 0, "drop")).to_csv("review.csv")
    main([*CHECK, "--reviewed", "review.csv", "--fates", "fates.csv"])
    assert pd.read_csv("fates.csv").reason[0] == "dropped by the review sheet"


def test_the_originals_encoding_does_not_garble_the_generated_rows():
    real = tickets.make(60, seed=1)
    real.assign(text=real.text + " да").to_csv("real.csv", encoding="koi8-r", index=False)
    flags = [*CHECK[-4:], "--encoding", "koi8-r"]
    texts = tickets.make(60, seed=2).text + " да"
    with chat_server(lambda _, number: completion(texts[number - 1])) as (url, _):
        model = ["--model", "mock", "--base-url", url, "--requests-per-minute", "1e6"]
        assert main(["synthetic", "generate", "real.csv", *flags, "--out", "a.jsonl", *model]) == 0
    main([*CHECK[:2], "a.jsonl", "--original", "real.csv", *flags, "--review-sheet", "review.csv"])
    assert pd.read_csv("review.csv").text.str.endswith(" да").all()


def test_a_class_called_na_is_generated_reviewed_and_accepted_when_declared():
    names = {"urgent": "NA", "routine": "EU"}
    real, made = (tickets.make(300, seed=seed).replace({"label": names}) for seed in (1, 2))
    assert (
        generate("http://127.0.0.1/v1", original=real, missing_labels=[], dry_run=True).wanted
        == 300
    )
    save(real, made)
    check = [*CHECK, "--missing-labels=", "--accept", "accepted.jsonl"]
    assert main([*check, "--review-sheet", "review.csv"]) != 2
    sheet = audit.read_table("review.csv", "text")
    sheet.assign(decision=sheet.label.mask(sheet.index < 20, "NA")).to_csv("review.csv")
    main([*check, "--reviewed", "review.csv", "--fates", "fates.csv"])
    assert (pd.read_csv("fates.csv").fate == "relocated").sum() == (sheet.label[:20] == "EU").sum()
