"""What chat servers send, and what they are sent, with the real SDK on loopback."""

import json
import random
from collections import Counter

import numpy as np
import pytest

import audit
from audit.data.classes import Classes
from audit.effects.llm_variables import extract
from audit.models.chat import ChatError, ChatOptions
from audit.synthetic.judges import UNDECIDED, by_llm
from tests.chat_server import chat_server, completion, failure
from tests.synthetic.test_generation import ORIGINAL, echo, generate, written

TEXTS = [f"text number {n}" for n in range(60)]
CLASSES = Classes(("U.K.", "other"))


def options(url, **more):
    return ChatOptions(model="mock", base_url=url, requests_per_minute=1e6, **more)


def choice(**fields):
    return 200, completion("")[1] | {"choices": [fields]}


def parts(text):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "hmm"}]}
    return [thinking, {"type": "text", "text": text[:3]}, {"type": "text", "text": text[3:]}]


RETRIED = ("ok", "second try")
REPLIES = {
    "no message": (choice(finish_reason="content_filter: PROHIBITED_CONTENT"), ("refused", "")),
    "parts": (completion(parts("an answer")), ("ok", "an answer")),
    "think": (completion("<think>a\nplan</think>\n\nan answer"), ("ok", "an answer")),
    "think opened by the prompt": (completion("a plan</think>an answer"), ("ok", "an answer")),
    "think never closed": (completion("<think>a plan"), RETRIED),
    "think, then cut off": (completion("<think>a plan</think>an", "length"), ("cut off", "an")),
    "error with 200": (failure(200, 502), RETRIED),
    "no choices": ((200, {"id": "1", "choices": []}), RETRIED),
    "broken JSON": ((200, b'{"choices": [{"mess'), RETRIED),
    "moderated": (failure(403, 403, metadata={"reasons": ["violence"]}), ("refused", "")),
    "abort": (completion("half an", "abort"), RETRIED),
    "error": (completion("half an", "error"), RETRIED),
    "half an emoji": (completion("so \ud83d sad\0"), ("ok", "so \ufffd sad\ufffd")),
}


@pytest.mark.parametrize("name", REPLIES)
def test_an_odd_reply_ends_as_a_good_row_a_marked_row_or_a_retry(name):
    reply, expected = REPLIES[name]
    with chat_server(lambda _, n: reply if n == 1 else completion("second try")) as (url, _):
        assert generate(url, original=ORIGINAL.head(1)).remaining == 0
    assert tuple(written()[["generation_outcome", "text"]].iloc[0]) == expected


def mutated(rng, answer):
    """A reply in one of the known shapes, with up to two fields removed or of a wrong type."""
    content = rng.choice([answer, parts(answer), f"<think>hmm</think>{answer}"])
    status, body = rng.choice(
        [completion(content)] * 8
        + [completion("hmm", end) for end in ("abort", "error", "tool_calls")]
        + [failure(status, status) for status in (200, 429, 500)]
    )
    is_answer = body == completion(content)[1]
    body = json.loads(json.dumps(body))

    def places(node):
        keys = node if isinstance(node, dict) else range(len(node))
        for key in keys:
            # Nothing in a reply shows that its finish reason or a part of its content went missing.
            if key != "finish_reason" or is_answer:
                yield node, key
            if isinstance(node[key], dict | list) and key != "content":
                yield from places(node[key])

    for _ in range(rng.randrange(3)):
        node, key = rng.choice(list(places(body)) or [({0: 0}, 0)])
        if rng.random() < 0.3:
            del node[key]
        else:
            node[key] = rng.choice([None, True, -1, 1e30, float("nan"), [], {}, [[]], {"a": 1}])
    raw = json.dumps(body).encode()
    return status, raw[: rng.randrange(len(raw))] if rng.random() < 0.05 else raw


def mutating(seed, answer):
    """Each prompt gets two mutated replies, and then sound ones."""
    asked = Counter()

    def reply(prompt, _):
        asked[prompt] += 1
        if asked[prompt] > 2:
            return completion(answer(prompt))
        return mutated(random.Random(f"{seed} {asked[prompt]} {prompt}"), answer(prompt))

    return reply


@pytest.mark.parametrize("seed", range(5))
def test_no_mutated_reply_crashes_a_run_or_passes_for_an_answer(seed):
    def rewrite(prompt):
        return f"new {prompt.splitlines()[-1]}"

    original = audit.simulate(100, seed=seed).data.drop_duplicates("text")
    with chat_server(mutating(seed, rewrite)) as (url, requests):
        done = generate(url, original=original)
    rows = written()
    good = rows[rows.generation_outcome == "ok"]
    assert done.remaining == 0 and len(requests) > len(rows) == len(original) >= len(good) > 70
    assert list(good.text) == list("new " + original.text[good.source_id])

    with chat_server(mutating(seed, lambda _: "U.K.")) as (url, _):
        assert set(by_llm(TEXTS, CLASSES, options(url))) - {UNDECIDED} == {0}
    with chat_server(mutating(seed, lambda _: '{"a": 3}')) as (url, _):
        values = extract(TEXTS, {"a": "How many?"}, options(url))
    assert set(values[~np.isnan(values)]) == {3}


@pytest.mark.parametrize(
    ("answer", "value"),
    [
        ('<think>Maybe {"a": 1}?</think>{"a": 2}', 2),
        ('For {a}: {"a": "yes"}. I hope that helps {smile}', 1),
        ('{"a": 1e300}', np.nan),
        ('{"a": "inf"}', np.nan),
    ],
)
def test_llm_variables_are_the_last_answer_and_finite(answer, value):
    with chat_server(lambda *_: completion(answer)) as (url, _):
        np.testing.assert_equal(extract(["text"], {"a": "How many?"}, options(url)), [[value]])


@pytest.mark.parametrize(
    "ask",
    [
        lambda chat: by_llm(TEXTS, CLASSES, chat),
        lambda chat: extract(TEXTS, {"a": "How many?"}, chat),
    ],
    ids=["judge", "variables"],
)
def test_judges_and_variables_stop_early_when_reasoning_uses_up_the_limit(ask):
    with chat_server(lambda *_: completion("", "length")) as (url, requests):
        with pytest.raises(ChatError, match="limit of 1,000 output tokens"):
            ask(options(url, concurrency=1))
        assert len(requests) == 8


def test_a_judge_pays_for_no_answer_twice():
    def answer(_, number):
        return failure(429, "insufficient_quota") if number == 41 else completion("other")

    with chat_server(answer) as (url, requests):
        with pytest.raises(ChatError, match="quota"):
            by_llm(TEXTS, CLASSES, options(url, concurrency=1))
        assert list(by_llm(TEXTS, CLASSES, options(url))) == [1] * 60
    assert len(requests) == 61


@pytest.fixture
def secrets(monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", f"secret-{name}")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway: secret-1\nauthorization: secret-2")


@pytest.mark.parametrize("has_home", [False, True])
def test_another_server_gets_none_of_the_ambient_credentials(secrets, has_home, monkeypatch):
    with chat_server(echo) as (home, at_home), chat_server(echo) as (url, requests):
        if has_home:
            monkeypatch.setenv("OPENAI_BASE_URL", home)
        generate(url)
    assert len(requests) == 20 and not at_home and "secret" not in json.dumps(requests)


def test_a_key_goes_to_the_server_that_it_is_named_for(secrets, monkeypatch):
    monkeypatch.setenv("OTHER_KEY", "other\n")
    with chat_server(echo) as (url, requests):
        generate(url, "named.csv", api_key_env="OTHER_KEY")
        assert dict(requests[-1]["headers"])["authorization"] == "Bearer other"
        assert "secret" not in json.dumps(requests)
        with pytest.raises(audit.InputError, match="name of an environment variable") as error:
            generate(url, api_key_env="sk-pasted")
        assert "sk-pasted" not in str(error.value)

        monkeypatch.setenv("OPENAI_BASE_URL", url)
        monkeypatch.delenv("OPENAI_CUSTOM_HEADERS")
        generate(url)
    sent = dict(requests[-1]["headers"])
    assert sent["authorization"] == "Bearer secret-API_KEY"
    assert sent["openai-organization"] == "secret-ORG_ID"


def test_a_server_that_wants_a_key_is_explained(secrets):
    with (
        chat_server(lambda *_: failure(401)) as (url, _),
        pytest.raises(ChatError, match=r"No key was sent.*--api-key-env"),
    ):
        generate(url)


def test_personal_data_in_a_servers_message_is_masked():
    with chat_server(lambda *_: failure(400, message="Bad: ana@example.com")) as (url, _):
        reason = generate(url, original=ORIGINAL.head(1)).reason
    assert "Bad: " in reason and "ana@" not in reason
