"""Curating a set, what it gains, and asking for what it lacks."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.dummy import DummyClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline

import audit
from audit.stats.label_noise import fit_noise
from audit.synthetic import curation
from benchmarks.synthetic_gate import FAULTS, spoil
from mlflow_plugin.cli import main
from tests import tickets
from tests.chat_server import chat_server, completion

COLUMNS = {"text": "text", "label": "label"}


@pytest.fixture(scope="module")
def real(train):
    return train[["text", "label"]].head(400)


@pytest.fixture(scope="module")
def made(test_rows):
    return test_rows[["text", "label"]].head(1500)


def with_tic(made, share=0.3):
    has = (made.label == "urgent") & (np.random.default_rng(0).random(len(made)) < share)
    return made.assign(text=made.text.mask(has, "Frankly, " + made.text))


def test_every_dropped_row_has_its_reason_and_the_rest_are_unchanged(real, made):
    extra = [
        real.head(20),
        made.head(30),
        made.tail(1).assign(text=" "),
        made.tail(2).assign(label="spam", text=["win cash now", "free prize"]),
    ]
    extra.append(made.tail(1).assign(text="I'm sorry, but I can't help with that."))
    given = pd.concat([with_tic(made), *extra], ignore_index=True)
    result = audit.curate_synthetic(real, given, **COLUMNS)
    assert (result.before.verdict, result.verdict) == ("misaligned", "aligned")
    pd.testing.assert_frame_equal(result.data, given[result.fates.fate == "kept"])
    assert result.kept + sum(result.reasons.values()) == len(given)
    tics = given.text.str.startswith("Frankly")
    assert set(result.fates.reason[tics]) == {'ties the word "frankly" to `urgent`'}
    assert result.fates.reason.tolist()[-4:] == [
        "blank text",
        *["class that the original lacks"] * 2,
        "refusal",
    ]
    assert result.reasons["copy of an original row"] >= 20 and result.kept > 0.95 * (
        len(made) - tics.sum()
    )
    assert "unchecked: 'spam'" in audit.to_text(result) and audit.to_html(result)
    allowed = audit.curate_synthetic(real, given, **COLUMNS, new_classes=["Spam"])
    assert allowed.kept == result.kept + 2


def test_the_rows_that_choose_do_not_judge(real, made, monkeypatch):
    seen, untie, judged = [], curation.untie, curation.judged
    monkeypatch.setattr(curation, "untie", lambda *own: (seen.append(own[1]), untie(*own)))
    monkeypatch.setattr(
        curation, "judged", lambda *own: (seen.append(own[0].original), judged(*own))[1]
    )
    audit.curate_synthetic(real, with_tic(made), **COLUMNS)
    _, choosing, judging = (set(rows.texts.written) for rows in seen)
    assert not choosing & judging and choosing | judging == set(real.text)


@pytest.mark.parametrize("fault", [FAULTS[0], FAULTS[5]])
def test_wrong_labels_and_copies_are_not_curated_into_a_pass(real, made, fault):
    spoiled = spoil(fault, real, made, np.random.default_rng(0))[0]
    assert audit.curate_synthetic(real, spoiled, **COLUMNS).verdict == "misaligned"


def test_one_real_use_does_not_excuse_a_tic(real, made):
    first = real.index[real.label == "urgent"][0]
    real = real.assign(text=real.text.mask(real.index == first, "Frankly, " + real.text))
    found = audit.audit_synthetic(real, with_tic(made), **COLUMNS).findings
    assert "frankly" in [own.attribute for own in found]


def test_a_set_is_not_shrunk_into_a_pass(real, made):
    result = audit.curate_synthetic(real, pd.concat([made] * 3), **COLUMNS)
    assert result.verdict == "misaligned" and "50% must" in result.report.findings[-1].sentence


@pytest.mark.parametrize("noise", [0, 0.2, 0.5])
def test_random_labels_are_told_from_a_hard_task(noise):
    rng = np.random.default_rng(0)
    scores = 2.5 * rng.normal(size=(20_000, 3))
    chances = (1 - noise) * softmax(scores, axis=1) + noise / 3
    codes = (rng.random((len(scores), 1)) > chances.cumsum(axis=1)).sum(axis=1)
    assert fit_noise(scores, codes, np.ones(len(codes)))[0] == pytest.approx(noise, abs=0.03)


def test_the_gain_is_that_of_the_users_estimator_on_their_test_rows(real, made, train):
    estimator, test = make_pipeline(TfidfVectorizer(), LogisticRegression()), train.tail(800)
    gain = audit.audit_synthetic(real, made, **COLUMNS, estimator=estimator, test=test).gain
    before, after = (
        balanced_accuracy_score(test.label, tickets.fit(rows).predict(test.text))
        for rows in (real, pd.concat([real, made]))
    )
    assert (gain.baseline, gain.synthetic.estimate) == pytest.approx(
        (before, after - before), abs=0.005
    )


@pytest.mark.parametrize("source", ["source", None])
def test_rewrites_of_a_held_out_row_never_train(source):
    rng = np.random.default_rng(0)
    texts = [" ".join(f"w{n}" for n in rng.integers(5000, size=10)) for _ in range(300)]
    real = pd.DataFrame({"text": texts, "label": rng.choice(["a", "b"], 300)})
    made = pd.concat([real.assign(text=real.text.str[12:] + f" new{n} words{n}") for n in range(2)])
    gain = audit.audit_synthetic(
        real, made.reset_index(names="source"), **COLUMNS, source=source
    ).gain
    assert gain.synthetic.ci[0] < 0 < gain.synthetic.ci[1] < 0.15


def test_a_set_that_costs_is_not_accepted(real, made):
    class Spoiled(DummyClassifier):
        def fit(self, texts, labels):
            self.model = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(texts, labels)
            self.is_spoiled = len(texts) > 1000
            return self

        def predict(self, texts):
            return self.model.predict(texts) ^ self.is_spoiled

    report = audit.audit_synthetic(real, made, **COLUMNS, estimator=Spoiled())
    assert report.verdict == "misaligned" and "The set costs accuracy" in report.reason


def test_generate_check_and_generate_again(real, capsys):
    real.to_csv("real.csv", index=False)
    pool = {label: iter(rows.text) for label, rows in tickets.make(4000, seed=9).groupby("label")}

    def answer(prompt, number):
        label = "urgent" if '"urgent"' in prompt else "routine"
        has_tic = 'the word "frankly"' in prompt or (label == "urgent" and number % 3 == 0)
        return completion("Frankly " * has_tic + next(pool[label]))

    columns = ["--text", "text", "--label", "label"]
    check = ["synthetic", "check", "made.jsonl", "--original", "real.csv", *columns, "--json"]
    with chat_server(answer) as (url, requests):
        generate = [
            "synthetic",
            "generate",
            "real.csv",
            *columns,
            "--out",
            "made.jsonl",
            "--per-row",
            "2",
        ]
        generate += ["--model", "mock", "--base-url", url, "--requests-per-minute", "1e6"]
        assert main([*generate, "--concurrency", "1"]) == 0
        capsys.readouterr()
        assert main(check) == 1
        Path("report.json").write_text(capsys.readouterr().out)
        assert main([*check, "--curate", "--accept", "kept.jsonl"]) == 0
        assert (
            json.loads(capsys.readouterr().out)["accepted_rows"]
            == len(audit.read_table("kept.jsonl", "text"))
            < 800
        )
        again = [*generate, "--report", "report.json"]
        assert main([*again, "--max-total-tokens", str(800 * 70 + 3000)]) == 2
        assert 800 < len(requests) < 850
        assert main(again) == 0
    assert all(
        '"routine"' in own["prompt"] and "frankly" in own["prompt"] for own in requests[800:]
    )
    assert main(check) == 0


def test_a_report_of_an_older_release_says_what_it_lacks(real):
    with pytest.raises(audit.InputError, match="does not say what to ask for"):
        audit.generate_synthetic(
            real,
            "new.jsonl",
            **COLUMNS,
            model="m",
            base_url="http://127.0.0.1:9/v1",
            dry_run=True,
            report={"format_version": 1},
        )
