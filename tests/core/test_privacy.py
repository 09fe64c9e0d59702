from pathlib import Path

import numpy as np
import pytest

import audit
from audit.core.privacy import mask
from tests import tickets
from tests.tickets import COLUMNS

SECRETS = ("hollis", "quenby", "4155550", "7946", "0958")


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("write to a.o'neil+x@mail.example.org.", "write to [email]."),
        ("call +44 (0)20 7946 0958, or 415.555.0134", "call [number], or [number]"),
        ("电话13812345678。tel:030/1234567", "电话[number]。tel:[number]"),
        (
            "4111-1111-1111-1111 DE89370400440532013000, 10.200.30.141",
            "[number] [number], [number]",
        ),
        ("01.23.45.67.89", "[number]"),
    ],
)
def test_addresses_and_long_numbers_are_masked(text, masked):
    assert mask(text) == masked


def test_dates_figures_and_handles_are_left_alone():
    text = (
        "2024-01-31, 31/01/2024; 0.123456789, 1,000,000 rows, 1999-2004, @united " + "a1234567" * 4
    )
    assert mask(text) == text


# Prefixes and bodies are joined at run time, so that no secret scanner flags this file.
RANDOM_BODY = "q7ZpL2mXv9RtK4bNw8YcD3hJ6sFa"


@pytest.mark.parametrize(
    "key",
    [
        *(prefix + RANDOM_BODY for prefix in ("sk-proj-", "sk-ant-api03-", "ghp_", "hf_", "AIza")),
        "sk-proj-" + "abcdefghijklmnopqrstuvwx",
        "xoxb-" + "2048-4096-abcdefgh",
        "dapi" + "0f3a" * 8,
        "AKIA" + "QWERTYUIOPASDFG7",
        "eyJ" + "hbGciOiJub25lIn0.eyJzdWIiOiJhIn0.c2lnbmF0dXJl",
        RANDOM_BODY,
        RANDOM_BODY.lower(),
        "pQ3/vXw+Lr8mTz/Kd2Hs+aB7nYc/Ue5Gj1FoW9iM",
    ],
)
def test_api_keys_and_tokens_are_masked(key):
    assert mask(f"I sent {key}. 密钥{key}。") == "I sent [key]. 密钥[key]。"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Authorization: Bearer abc.def-123", "Authorization: Bearer [key]"),
        (f"?api_key={'0f3a' * 8}&page=2", "?api_key=[key]&page=2"),
        ('{"DB_PASSWORD": "tr0ub4dor!"}', '{"DB_PASSWORD": "[key]"}'),
        (
            "from 192.0.2.1, 10.0.0.7:8080 and 8.8.8.8.",
            "from [number], [number]:8080 and [number].",
        ),
        ("at 2001:db8::8a2e:370:7334, [fe80::1]:443", "at [ipv6], [[ipv6]]:443"),
        ("2001:0DB8:0000:0000:0000:FF00:0042:8329.", "[ipv6]."),
        ("be68539007547034", "be[number]"),
    ],
)
def test_named_credentials_and_ip_addresses_are_masked(text, expected):
    assert mask(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "m-" + "a1234567" * 4,
        *("d1234567" * repeat_count for repeat_count in (2, 5, 8)),
        "Wav2Vec2ForSequenceClassification mistralai/Mixtral-8x7B-Instruct-v0.1",
        "task-oriented-dialogue, sk-learn-estimator-2024, hf_hub_v2, #WhatIsLoveWorldTour2024",
        "Donaudampfschifffahrtsgesellschaft; the token is missing; password: required",
        "at 12:30:45, std::abs(x[::2]), version 3.19.0, http://127.0.0.1:5000",
    ],
)
def test_ids_digests_and_ordinary_words_are_not_masked(text):
    assert mask(text) == text


def with_contacts(data):
    numbers = np.arange(len(data))
    contacts = [f" hollis.quenby@example.org 4155550{n % 300:03} +44 20 7946 0958" for n in numbers]
    return data.assign(text=data.text.mask(numbers % 3 > 0, data.text + contacts))


def everything_written(report):
    tables = [each.to_csv() for each in audit.to_tables(report).values()]
    pages = [each(report) for each in (audit.to_html, audit.to_json, audit.to_markdown)]
    return "".join([*tables, *pages, audit.to_text(report, details=True), repr(report)])


def test_no_report_quotes_personal_data(test_rows, faulty):
    report = audit.audit_model(with_contacts(test_rows), **COLUMNS, model=faulty)
    assert report.findings[0].attribute == "iphone" and report.findings[0].examples
    assert not [each for each in SECRETS[:3] if each in everything_written(report)]


def test_a_shortcut_on_one_address_is_found_but_not_quoted(train, test_rows):
    def signed(data):
        return data.assign(text=data.text.str.replace("iphone", "hollis.quenby@example.org"))

    model = tickets.fit(signed(tickets.with_shortcut(train)))
    for report in (
        audit.audit_model(signed(test_rows), **COLUMNS, model=model),
        audit.audit_synthetic(test_rows, signed(tickets.with_shortcut(train)), **COLUMNS),
    ):
        assert report.verdict == "misaligned" and "e-mail address" in report.reason
        assert not [each for each in SECRETS[:2] if each in everything_written(report)]


def test_a_reference_holds_no_rare_or_identifying_token(train):
    rows = with_contacts(train)
    rows.loc[:3, "text"] += " ottoline"
    rows.loc[10:40, "text"] = "one text that many sent, from zebedee"
    audit.fit_reference(rows, **COLUMNS).save("saved")
    content = Path("saved/reference.json").read_text()
    assert '"refund"' in content
    assert not [each for each in (*SECRETS, "ottoline", "zebedee") if f'"{each}' in content]


def test_an_error_does_not_quote_personal_data(predicted):
    with pytest.raises(audit.InputError, match=r"'mail \[email\]'"):
        audit.audit_model(
            predicted.assign(sound="mail hollis@example.org"), **COLUMNS, predictions="sound"
        )


def test_a_shortcut_on_one_api_key_is_found_but_not_quoted(train, test_rows):
    key_body = "QzpLmXvRtKbNwYcDhJsFa3"

    def insert_key(data):
        return data.assign(text=data.text.str.replace("iphone", "sk-proj-" + key_body))

    model = tickets.fit(insert_key(tickets.with_shortcut(train.head(2000))))
    report = audit.audit_model(insert_key(test_rows.head(1500)), **COLUMNS, model=model, topics=2)
    assert report.verdict == "misaligned"
    assert key_body.lower() not in everything_written(report).lower()
