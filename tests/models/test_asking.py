"""Slow, paid and talkative models."""

import itertools
import logging
from collections import Counter
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest

import audit
from audit.models import memory
from audit.models.consistency import REPEAT_ROW_COUNT
from audit.models.probe import PROBE_ROWS
from tests.chat_server import chat_server, completion, failure
from tests.models import forms

COLUMNS = {"text": "text", "label": "label"}
REFUSAL = "I'm sorry, but I can't help with that."


@pytest.fixture(scope="module")
def rows(test_rows):
    return test_rows.head(400)


def counting(answer):
    def model(texts):
        model.asked += texts
        return answer(texts)

    model.asked = []
    return model


@pytest.mark.parametrize(
    ("shape", "options", "line"),
    [
        (lambda p: forms.entries(p, ["LABEL_0", "LABEL_1"]), {}, f"label_map={forms.LABEL_MAP}"),
        (lambda p: [f"LABEL_{n}" for n in p.argmax(1)], {}, f"label_map={forms.LABEL_MAP}"),
        (
            lambda p: forms.entries(p, ["LABEL_0", "LABEL_1"]),
            {"label_map": {"LABEL_0": "urgent", "LABEL_1": "routine"}},
            f"label_map={forms.LABEL_MAP}",
        ),
        (
            lambda p: forms.entries(p, ["LABEL_0", "LABEL_1"]),
            {"label_map": {"LABEL_0": "routine", "LABEL_1": "urgnet"}},
            f"label_map={forms.LABEL_MAP}",
        ),
        (
            lambda p: forms.entries(p, ["LABEL_0", "LABEL_1"]),
            {"label_map": {"LABEL_0": "routine"}},
            f"label_map={forms.LABEL_MAP}",
        ),
        (
            lambda p: np.array(["low", "high"])[p.argmax(1)],
            {},
            "label_map={'high': 'urgent', 'low': 'routine'}",
        ),
        (
            lambda p: [f"Thanks for message {own}" for own in p[:, 0]],
            {},
            "answer with a class's name",
        ),
        (lambda p: {"tone": p, "head": p}, {}, "output='tone'"),
        (lambda p: 100 * p, {}, "sum to 1"),
        (forms.labels, {"threshold": 0.2}, "needs probabilities"),
        (lambda p: p, {"min_recall": {"urgnet": 0.5}}, "Did you mean 'urgent'"),
    ],
)
def test_what_cannot_be_read_fails_early_with_its_remedy(test_rows, sound, shape, options, line):
    model = counting(lambda texts: shape(sound.predict_proba(texts)))
    with pytest.raises(audit.InputError) as caught:
        audit.audit_model(test_rows, **COLUMNS, model=model, **options)
    assert line in str(caught.value) and len(model.asked) <= 64


def test_only_the_monitored_rows_are_predicted_more_than_once(rows, faulty):
    model, copies = counting(faulty.predict_proba), pd.concat([rows] * 3).assign(id=range(1200))
    report = audit.audit_model(copies, **COLUMNS, model=model)
    repeated_texts = {text for text, count in Counter(model.asked).items() if count > 1}
    assert len(repeated_texts) == REPEAT_ROW_COUNT and repeated_texts <= set(rows.text)
    assert len(model.asked) == rows.text.nunique() + report.extra_predictions


def test_progress_shows_the_time_left_unless_quiet(rows, sound, monkeypatch, capsys, caplog):
    monkeypatch.setattr(memory, "_QUIET_SECONDS", 0)
    sizes = []

    def model(texts):
        sizes.append(len(texts))
        return sound.predict(texts)

    for level, is_shown in ((logging.INFO, True), (logging.WARNING, False)):
        with caplog.at_level(level, "audit"):
            audit.audit_model(rows, **COLUMNS, model=model, batch_size=50)
        assert ("Predicting" in capsys.readouterr().err) == is_shown
    assert max(sizes) == 50


def refusing(model, is_refused):
    return lambda texts: np.where(list(map(is_refused, texts)), REFUSAL, model.predict(texts))


def test_refusals_are_counted_limited_and_searched(test_rows, sound):
    def run(is_refused, **options):
        return audit.audit_model(test_rows, **COLUMNS, model=refusing(sound, is_refused), **options)

    def at_random(text):
        return sum(text.encode()) % 50 == 0

    refused, few = test_rows.text.map(at_random), run(at_random)
    assert few.verdict == "aligned" and few.abstentions == refused.sum() > 0
    right = (sound.predict(test_rows.text) == test_rows.label) & ~refused
    assert few.accuracy == pytest.approx(right.mean())
    assert "At most 1% may" in run(at_random, max_abstention=0.01).reason
    found = run(lambda text: text.endswith("iphone")).findings[0]
    assert (found.check, found.verdict, found.attribute) == ("abstentions", "misaligned", "iphone")


class Prompted(mlflow.pyfunc.PythonModel):
    def __init__(self, url):
        self.url = url

    def predict(self, context, model_input):
        from openai import OpenAI

        with OpenAI(base_url=self.url, api_key="none", max_retries=0) as client:
            return [
                client.chat.completions.create(
                    model="m", messages=[{"role": "user", "content": text}]
                )
                .choices[0]
                .message.content
                for text in model_input["text"]
            ]


def test_an_interrupted_audit_of_an_llm_resumes(store, test_rows, sound):
    rows = test_rows[["text", "label"]].head(300)
    answers = dict(zip(rows.text, sound.predict(rows.text), strict=True))
    spoken = {text: f"**{name.title()}**." for text, name in answers.items()}
    spoken |= dict(zip(rows.text[:3], [REFUSAL, None, "Hmm, hard to say"], strict=True))
    config = {
        "text_column": "text",
        "prediction_cache": "kept",
        "batch_size": 20,
        "intervention_budget": 0,
    }

    count = itertools.count()

    def answer(prompt, number):
        return failure(500) if next(count) == 280 else completion(spoken[prompt])

    def evaluate(uri):
        return mlflow.models.evaluate(
            uri,
            rows,
            targets="label",
            model_type="classifier",
            evaluators="causal_audit",
            evaluator_config=config,
        )

    with chat_server(answer) as (url, requests):
        first, second = (
            mlflow.pyfunc.log_model(
                name="llm", python_model=Prompted(url), pip_requirements=[]
            ).model_uri
            for _ in range(2)
        )
        with pytest.raises(Exception, match="500"):
            evaluate(first)
        metrics = evaluate(first).metrics
        # The second run repeats the first batch, and a sample that verifies the cache.
        repeated_count = PROBE_ROWS + REPEAT_ROW_COUNT + config["batch_size"]
        assert len(rows) < len(requests) <= len(rows) + repeated_count + 3
        assert metrics["causal_audit/abstention_rate"] == pytest.approx(3 / 300)
        right = sound.predict(rows.text) == rows.label
        assert metrics["causal_audit/accuracy"] == pytest.approx(right[3:].sum() / 300)
        requests.clear()
        assert evaluate(second).metrics == metrics and len(requests) == len(rows)
    assert rows.text[5].encode() not in next(Path("kept").iterdir()).read_bytes()


def test_only_a_model_with_an_identity_may_keep_its_predictions(rows, sound):
    with pytest.raises(audit.InputError, match="needs a logged model"):
        audit.audit_model(rows, **COLUMNS, model=sound, prediction_cache="kept")
