"""Running a generation again loses no paid row and no edit, and keeps to its cap."""

import inspect
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

import audit
from audit.models.chat import ChatError
from audit.synthetic.generation import GenerationOptions
from audit.synthetic.prompts import Prompts
from tests.chat_server import chat_server, completion, failure
from tests.synthetic.test_generation import ORIGINAL, echo, generate, written

FORMATS = Path(__file__).parents[1] / "formats"


@pytest.mark.parametrize(
    "change", [{"model": "other"}, {"prompt": "Reword {text}"}, {"temperature": 1.2}]
)
def test_old_rows_do_not_pass_for_those_of_new_settings(change):
    with chat_server(echo) as (url, requests):
        generate(url)
        with pytest.raises(audit.InputError, match=f"20 rows .* another {next(iter(change))}"):
            generate(url, **change)
        assert generate(url).remaining == 0 and len(requests) == 20


@pytest.mark.parametrize("out", ["out.csv", "out.xlsx", "out.jsonl", "out.parquet"])
def test_edits_to_the_output_are_kept(out):
    with chat_server(echo) as (url, requests):
        generate(url, out)
        audit.write_table(audit.read_table(out, "text").iloc[:-1], out)
        edited = Path(out).read_bytes()
        with pytest.raises(audit.InputError, match="was changed"):
            generate(url, out, per_row=2)
        assert Path(out).read_bytes() == edited
        Path(out).rename("mine")
        generate(url, out)
    assert len(requests) == len(audit.read_table(out, "text")) == 20


def test_an_edit_during_a_run_is_kept_and_so_are_its_replies():
    def answer(prompt, number):
        if number == 25:
            Path("out.csv").write_text("mine")
        return echo(prompt)

    with chat_server(answer) as (url, requests):
        generate(url)
        with pytest.raises(audit.InputError, match="was changed"):
            generate(url, per_row=2)
        assert Path("out.csv").rename("mine").read_text() == "mine"
        generate(url, per_row=2)
    assert len(requests) == len(written()) == 40


def test_reasoning_that_uses_up_the_limit_stops_the_run_until_it_is_raised():
    with chat_server(lambda *_: completion("", "length")) as (url, requests):
        with pytest.raises(ChatError, match=r"limit of 1,000 output tokens.*max_output_tokens"):
            generate(url, concurrency=1)
        assert len(requests) == 8
    with chat_server(echo) as (url, requests):
        done = generate(url, max_output_tokens=4000)
    assert (done.outcomes, len(requests), done.output_tokens) == ({"ok": 20}, 20, 28 * 20)


def test_rows_that_were_cut_off_are_asked_again_only_at_a_higher_limit():
    cut = {" 3": completion("", "length"), " 4": completion("half a", "length")}
    with chat_server(lambda prompt, _: cut.get(prompt[-2:]) or echo(prompt)) as (url, requests):
        for _ in range(2):
            done = generate(url, max_output_tokens=50)
            assert (done.outcomes, done.remaining) == ({"ok": 18, "cut off": 1}, 1)
            assert "limit of 50 output tokens" in done.reason and len(requests) == 20
        cut.clear()
        assert generate(url).outcomes == {"ok": 20} and len(requests) == 22


def test_rows_that_always_fail_do_not_block_the_others():
    def answer(prompt, number):
        if number <= 8:
            rejected.add(prompt)
        return failure(400) if prompt in rejected else echo(prompt)

    rejected = set()
    with chat_server(answer) as (url, _):
        for _ in range(2):
            with pytest.raises(ChatError, match="8 requests in a row"):
                generate(url, concurrency=1)
    assert len(written()) == 12


@pytest.mark.parametrize(
    ("reply", "billed"),
    [
        (completion("fine", total_tokens=950), 950),
        (completion("fine", total_tokens=2550), 2550),
        (completion("half", "abort", completion_tokens=900, total_tokens=950), 950),
        ((200, completion("fine")[1] | {"usage": None}), 950),
    ],
    ids=["reasoning in the total", "reasoning past the limit", "billed retries", "no usage"],
)
def test_the_cap_holds_whatever_is_billed(reply, billed):
    with chat_server(lambda *_: reply) as (url, requests):
        for _ in range(3):
            done = generate(url, max_total_tokens=6000)
    assert 3000 < billed * len(requests) <= done.input_tokens + done.output_tokens <= 6000
    assert "spending cap" in done.reason


def restore_format_1():
    with closing(sqlite3.connect("out.csv.progress")) as store:
        store.executescript((FORMATS / "progress-1.sql").read_text(encoding="utf-8"))
        stored = sorted(text for (text,) in store.execute("SELECT text FROM replies"))
    shutil.copy(FORMATS / "progress-1.csv", "out.csv")
    return stored


def test_progress_in_format_1_opens_whole_and_resumes_without_paying_again():
    """Version 0.2.0 stored 12 rows: one refused, one cut off, one empty and one like a formula."""
    stored = restore_format_1()
    with chat_server(echo) as (url, requests):
        done = generate(url, formulas="keep")
        assert (len(requests), done.input_tokens, done.output_tokens) == (8, 20 * 50, 20 * 20)
        assert (done.outcomes, done.remaining) == ({"ok": 17, "refused": 1, "cut off": 1}, 1)
        assert set(filter(None, stored)) < set(pd.read_csv("out.csv").text)
        done = generate(url, formulas="keep", max_output_tokens=2000)
    assert (done.outcomes, len(requests)) == ({"ok": 19, "refused": 1}, 10)


def test_progress_in_format_2_opens_whole_and_resumes_without_paying_again():
    """Version 0.3.0 stored 12 rows, as above, before a rejected key stopped the run."""
    with closing(sqlite3.connect("out.csv.progress")) as store:
        store.executescript((FORMATS / "progress-2.sql").read_text(encoding="utf-8"))
    shutil.copy(FORMATS / "progress-2.csv", "out.csv")
    stored_rows = pd.read_csv("out.csv")
    with chat_server(echo) as (url, requests):
        done = generate(url, formulas="keep")
        assert (len(requests), done.input_tokens, done.output_tokens) == (8, 20 * 50, 20 * 20)
        assert (done.outcomes, done.remaining) == ({"ok": 17, "refused": 1, "cut off": 1}, 1)
        assert len(stored_rows.merge(pd.read_csv("out.csv"))) == len(stored_rows) == 11
        done = generate(url, formulas="keep", max_output_tokens=2000)
    assert (done.outcomes, len(requests)) == ({"ok": 19, "refused": 1}, 10)


@pytest.mark.parametrize(("old", "new"), [("new source", "my source"), ('"a"', '"b"')])
def test_edits_to_an_output_of_format_1_are_kept(old, new):
    restore_format_1()
    edited = Path("out.csv").read_bytes().replace(old.encode(), new.encode(), 1)
    Path("out.csv").write_bytes(edited)
    with chat_server(echo) as (url, _), pytest.raises(audit.InputError, match="was changed"):
        generate(url, formulas="keep")
    assert Path("out.csv").read_bytes() == edited


def test_csv_is_refused_before_any_request_if_the_sources_look_like_formulas():
    with chat_server(echo) as (url, requests), pytest.raises(audit.InputError, match=r"\.jsonl"):
        generate(url, original=ORIGINAL.assign(text="@ana " + ORIGINAL.text))
    assert not requests and not list(Path().iterdir())


def test_paid_rows_that_csv_cannot_hold_go_to_another_format():
    with chat_server(lambda *_: completion("@ana thanks")) as (url, requests):
        for per_row in (1, 2):
            with pytest.raises(audit.InputError, match="20 rows so far are safe"):
                generate(url, per_row=per_row)
        Path("out.csv.progress").rename("out.jsonl.progress")
        generate(url, "out.jsonl")
    assert list(pd.read_json("out.jsonl", lines=True).text) == ["@ana thanks"] * len(requests)


def test_each_prompt_is_built_once(monkeypatch):
    built, build = [], Prompts.__call__
    monkeypatch.setattr(Prompts, "__call__", lambda *given: built.append(1) or build(*given))
    with chat_server(lambda prompt, n: failure(500) if n == 1 else echo(prompt)) as (url, _):
        generate(url)
    assert len(built) == 20


def test_the_keywords_are_the_options_with_their_defaults():
    keywords = inspect.signature(audit.generate_synthetic).parameters
    for name, field in GenerationOptions.model_fields.items():
        default = keywords[name].default
        assert field.is_required() or field.default == ([] if default == () else default)
        assert name in audit.generate_synthetic.__doc__
