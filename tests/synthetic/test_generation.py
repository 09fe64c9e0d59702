"""Generation with the real SDK, against a mock on loopback."""

import json
import os
import sqlite3
import subprocess
import sys
import threading
import time
from pathlib import Path

import pandas as pd
import pytest

import audit
from audit.models.chat import ChatError
from audit.synthetic.prompts import Prompts, estimate_tokens
from mlflow_plugin.cli import main
from tests.chat_server import chat_server, completion, failure

ORIGINAL = pd.DataFrame(
    {
        "id": range(100, 120),
        "text": [f"source {{label}} number {n}" for n in range(20)],
        "label": ["a", "b"] * 10,
    }
)


def echo(prompt, _=None):
    return completion(f"new {prompt.splitlines()[-1]}")


def generate(url, out="out.csv", original=ORIGINAL, **options):
    defaults = {
        "text": "text",
        "label": "label",
        "model": "mock",
        "base_url": url,
        "requests_per_minute": 1e6,
    }
    return audit.generate_synthetic(original, out, **defaults | options)


def written():
    return audit.read_table("out.csv", "text")


def test_rows_keep_their_source_model_and_prompt_version():
    with chat_server(echo) as (url, requests):
        done = generate(url, per_row=2, classes=["A"])
    rows = written().merge(ORIGINAL, left_on="source_id", right_on="id")
    assert (len(rows), done.remaining, done.input_tokens) == (20, 0, 1000)
    assert (rows.text_x == "new " + rows.text_y).all() and set(rows.label_x) == {"a"}
    assert set(rows.model) == {"mock"} and rows.prompt_version.nunique() == 1
    assert 'class "a"' in requests[0]["prompt"] and "temperature" not in requests[0]


def test_passing_failures_are_retried_and_spoiled_replies_are_marked():
    def answer(prompt, number):
        if number == 3:
            time.sleep(1.5)
        if number <= 3:
            return failure(429 if number == 1 else 500)
        spoiled = {
            " 5": completion(None, refusal="No."),
            " 6": completion("half a", "length"),
            " 7": completion(None, "content_filter"),
        }
        return spoiled.get(prompt[-2:]) or echo(prompt)

    with chat_server(answer) as (url, requests):
        done = generate(url, timeout=0.5)
    assert done.outcomes == {"ok": 17, "refused": 2, "cut off": 1}
    assert 23 <= len(requests) < 30
    assert written().set_index("source_id").generation_outcome[106] == "cut off"


@pytest.mark.parametrize(
    ("reply", "message", "most"),
    [
        (failure(429, "insufficient_quota"), "quota is used up", 6),
        (failure(429, "credit_balance_exhausted", type="insufficient_quota"), "quota is used", 6),
        (failure(429, "project_spend_limit_exceeded"), "quota is used up", 6),
        (failure(200, 402), "quota is used up", 6),
        (failure(401, message="Bad key sk-secret"), r"rejected.*\[key\]", 6),
        ((200, "<html>Sign in</html>"), "not a chat completion", 5 + 8 * 2),
        (failure(503), "8 requests in a row", 5 + 8 * 2),
    ],
)
def test_lasting_failures_stop_at_once_and_resume_later(reply, message, most, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    with (
        chat_server(lambda prompt, n: echo(prompt) if n <= 5 else reply) as (url, requests),
        pytest.raises(ChatError, match=message),
    ):
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        generate(url, concurrency=1, retries=1)
    assert len(requests) == most and len(written()) == 5
    with chat_server(echo) as (url, requests):
        assert generate(url).remaining == 0
    assert len(requests) == 15
    assert not any(b"sk-secret" in each.read_bytes() for each in Path().glob("out*"))


def test_one_rejected_row_does_not_stop_the_rest():
    with chat_server(
        lambda prompt, _: (
            failure(400, message="too long") if prompt.endswith(" 3") else echo(prompt)
        )
    ) as (url, _):
        done = generate(url)
    assert done.remaining == 1 and "too long" in done.reason


def test_a_model_that_refuses_max_tokens_is_asked_the_other_way():
    with chat_server(
        lambda prompt, n: failure(400, param="max_tokens") if n == 1 else echo(prompt)
    ) as (url, requests):
        assert generate(url, concurrency=1).remaining == 0
    assert "max_completion_tokens" in requests[-1] and "max_tokens" not in requests[-1]


def test_a_killed_run_resumes_with_no_row_lost_doubled_or_asked_again():
    audit.write_table(ORIGINAL, "original.csv")
    stalled, release = threading.Barrier(3), threading.Event()

    def answer(prompt, number):
        if number in (9, 10):
            stalled.wait(60)
            release.wait(60)
        return echo(prompt)

    with chat_server(answer) as (url, requests):
        arguments = [
            "synthetic",
            "generate",
            "original.csv",
            "--text",
            "text",
            "--label",
            "label",
            "--out",
            "out.csv",
        ]
        arguments += [
            "--model",
            "mock",
            "--base-url",
            url,
            "--concurrency",
            "2",
            "--requests-per-minute",
            "100000",
        ]
        process = subprocess.Popen([sys.executable, "-m", "mlflow_plugin.cli", *arguments])
        stalled.wait(60)
        assert main(arguments) == 2, "a second run must not share the progress file"
        process.kill()
        process.wait()
        release.set()
        assert main(arguments) == 0
    prompts = [each["prompt"] for each in requests]
    assert len(prompts) == 22 and not set(prompts[:8]) & set(prompts[8:])
    assert sorted(written().source_id) == list(ORIGINAL.id)


def test_the_dry_run_sends_nothing_and_the_cap_holds_across_runs():
    prices = {"input_price": 1000, "output_price": 2000, "max_output_tokens": 50}
    with chat_server(echo) as (url, requests):
        estimate = generate(url, dry_run=True, **prices)
        assert (requests, os.listdir(), estimate.remaining) == ([], [], 20)
        assert 1 < estimate.cost < 3
        costs = [generate(url, max_cost=1.2, **prices).cost for _ in range(12)]
        assert 0.6 < max(costs) <= 1.2 and max(costs) == pytest.approx(0.09 * len(requests))
        with pytest.raises(audit.InputError, match="needs input_price"):
            generate(url, max_cost=1)


def test_the_rate_limit_spaces_concurrent_requests():
    start = time.monotonic()
    with chat_server(echo) as (url, requests):
        generate(url, requests_per_minute=1200, concurrency=8)
    assert all(each["time"] - start >= 0.05 * n for n, each in enumerate(requests))


def test_nothing_is_overwritten_or_lost():
    Path("out.csv").write_text("mine")
    with chat_server(echo) as (url, _):
        with pytest.raises(audit.InputError, match="exists"):
            generate(url)
        Path("out.csv").unlink()
        generate(url, per_row=2)
        with pytest.raises(audit.InputError, match="would lose them"):
            generate(url)
        with sqlite3.connect("out.csv.progress") as store:
            store.execute("PRAGMA user_version=99")
        with pytest.raises(audit.InputError, match="newer release"):
            generate(url, per_row=2)
    assert len(written()) == 40


def test_retrieval_draws_on_every_file_within_the_budget():
    Path("authorities.txt").write_text(
        "\n".join([*(f"Ministry number {n}" for n in range(50)), "The electoral office"])
    )
    Path("markers.txt").write_text("however\ntherefore\nmoreover")
    prompts = Prompts("{context}|{text}", ["authorities.txt", "markers.txt"], 40)
    context = prompts("electoral fraud", "a", [0]).split("|")[0]
    assert "authorities: The electoral office" in context and "markers: " in context
    assert estimate_tokens(context) <= 40
    assert prompts.version != Prompts("{context}|{text}", ["markers.txt"], 40).version
    with pytest.raises(audit.InputError, match="Did you mean 'label'"):
        Prompts("{text} {lable}", [], 1)


@pytest.mark.skipif("LOCAL_LLM_PORT" not in os.environ, reason="opt-in: see docs/synthetic-data.md")
def test_generate_validate_and_check_against_a_real_local_server(capsys):
    data = audit.simulate(40, telling=1, seed=0).data
    audit.write_table(data.assign(label=data.label.map({0: "routine", 1: "urgent"})), "real.csv")
    columns = ["--text", "text", "--label", "label"]
    model = ["--model", os.environ.get("LOCAL_LLM_MODEL", "HuggingFaceTB/SmolLM2-135M-Instruct")]
    model += [
        "--base-url",
        f"http://127.0.0.1:{os.environ['LOCAL_LLM_PORT']}/v1",
        "--concurrency",
        "1",
        "--timeout",
        "300",
    ]
    Path("prompt.txt").write_text(
        "Write one short sentence of complaint ({label}) that uses some of these words: {text}"
    )
    assert (
        main(
            [
                "synthetic",
                "generate",
                "real.csv",
                *columns,
                "--out",
                "made.jsonl",
                *model,
                "--prompt",
                "prompt.txt",
                "--per-row",
                "2",
                "--max-output-tokens",
                "60",
            ]
        )
        == 0
    )
    capsys.readouterr()
    check = [
        "synthetic",
        "check",
        "made.jsonl",
        "--original",
        "real.csv",
        *columns,
        "--date",
        "date",
        "--source",
        "source_id",
    ]
    assert main([*check, "--validate", "--accept", "accepted.csv", "--json"]) in (1, 3)
    assert sum(each["generated"] for each in json.loads(capsys.readouterr().out)["counts"]) == 80
    assert not Path("accepted.csv").exists()
