"""Repair copies nothing that is particular to one row, or to one customer's rows."""

import string
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import audit
from audit.core.verdict import Cause
from audit.text.tokens import split
from tests import tickets
from tests.fixing.reports import make_report

COLUMNS = {"text": "text", "label": "label"}
SPAN_TYPES = "boilerplate handles links hashtags numbers names identity typography capitals".split()


def make_word(rng):
    return "".join(rng.choice(list(string.ascii_lowercase), 8))


def make_signature(rng):
    name = f"{make_word(rng).title()} {make_word(rng).title()}"
    street = f"{rng.integers(100, 9999)} {make_word(rng).title()} Road"
    return f"\nCustomer contact: {name}, {street}, tel 555-{rng.integers(10**6, 10**7)}"


def add_signatures(data, seed, rows_per_customer=1):
    rng = np.random.default_rng(seed)
    has_signature = rng.random(len(data)) < np.where(data.label == "urgent", 0.7, 0.03)
    signatures = np.repeat([make_signature(rng) for _ in data.index], rows_per_customer)
    signatures = pd.Series(signatures[: has_signature.sum()], data.index[has_signature])
    return data.assign(text=data.text + signatures.reindex(data.index, fill_value=""))


def get_copied_tokens(before, after, max_row_count):
    """Return the tokens that a row gained, and that at most `max_row_count` rows had."""
    old_tokens = [set(split(text)) for text in before]
    row_counts = Counter(token for tokens in old_tokens for token in tokens)
    gained = set().union(
        *(set(split(text)) - old for text, old in zip(after, old_tokens, strict=True))
    )
    return {token for token in gained if 0 < row_counts[token] <= max_row_count}


@pytest.mark.parametrize("seed", range(2))
def test_no_row_gains_a_token_that_only_one_other_row_has(seed):
    rng = np.random.default_rng(seed)
    templates = [
        *("@{word}", "#{word}", "http://{word}.org/{number}", "{word}@example.org", "{number}"),
        *("ask {name} now", "[{name} desk]", "ref-{word}", "{upper}", "#sale", "for women"),
        *("for seniors", "it's", "it’s"),
    ]

    def make_text(text):
        words = text.split()
        for template in rng.choice(templates, 4):
            word = make_word(rng)
            fields = {"name": word.title(), "upper": word.upper(), "number": rng.integers(10**6)}
            words.insert(rng.integers(len(words)), template.format(word=word, **fields))
        return " ".join(words)

    data = tickets.make(120, seed)
    data = add_signatures(data.assign(text=data.text.map(make_text)), seed)
    data.loc[0, "text"] += " from sikhs, it´s said"
    causes = [Cause("spans", name, f"reliance/{name}") for name in [*SPAN_TYPES, "references"]]
    causes.append(Cause("word", "sikhs", "word/sikhs", "urgent"))
    declared = [{"references": ["ref-*"]}]
    for cause in causes:
        repaired = audit.repair(data, make_report(cause), **COLUMNS, must_not_matter=declared)
        assert get_copied_tokens(data.text, repaired.data.text, 1) == set(), cause.name
        assert repaired.steps[0].changed > 0, cause.name


def test_signatures_stay_private_and_the_retrained_model_passes():
    rows_per_customer = 12
    train = add_signatures(tickets.make(1000, seed=1), 1, rows_per_customer)
    held_out = add_signatures(tickets.make(400, seed=2), 2)
    report = audit.audit_model(held_out, text="text", model=tickets.fit(train))
    repaired = audit.repair(train, report, **COLUMNS).data
    new_report = audit.audit_model(held_out, text="text", model=tickets.fit(repaired))
    assert (report.verdict, new_report.verdict) == ("misaligned", "aligned")
    assert get_copied_tokens(train.text, repaired.text, rows_per_customer) == set()


def test_links_inside_boilerplate_are_repaired_with_the_others():
    data = tickets.make(300, seed=1)
    prefixes = np.where(data.index % 2, "\nTrack your ticket at", "")
    links = prefixes + (" https://example.org/" + data.index.astype(str))
    data["text"] = data.text.mask(data.label == "urgent", data.text + links)
    report = make_report(Cause("spans", "links", "reliance/links"))
    assert not audit.repair(data, report, **COLUMNS).data.text.str.contains("https").any()


@pytest.mark.parametrize(("contact", "group"), [(", tel 555-0100199", None), ("", "customer")])
def test_the_signature_of_a_frequent_customer_is_not_copied(contact, group):
    data = tickets.make(300, seed=1)
    is_customer = data.index < 60
    signature = f"\n-- Ilse Varnholt, Quillon Road{contact}"
    data = data.assign(
        text=data.text.mask(is_customer, data.text + signature),
        customer=np.where(is_customer, -1, data.index),
    )
    report = make_report(Cause("spans", "boilerplate", "word/varnholt"))
    repaired = audit.repair(data, report, **COLUMNS, group=group).data
    assert not repaired.text.str.contains("Varnholt").any()


@pytest.mark.parametrize("cause", [Cause("column", "c", "c"), Cause("value", "vip", "v", "urgent")])
@pytest.mark.parametrize("rare_share", [0.2, 1])
def test_rare_values_of_a_column_are_not_copied(cause, rare_share):
    data = tickets.make(600, seed=1)
    rng = np.random.default_rng(0)
    is_urgent = data.label == "urgent"
    accounts = np.where(rng.random(len(data)) < rare_share, "id" + data.index.astype(str), "web")
    data["account"] = np.where(is_urgent & (data.index % 3 == 0), "vip", accounts)
    repaired = audit.repair(data, make_report(cause, column="account"), **COLUMNS).data
    new_values = set(repaired.account[repaired.account != data.account])
    assert new_values <= {"vip", "web", ""}
    for value in new_values:
        rates = (repaired.account == value).groupby(is_urgent).mean()
        assert rates[True] == pytest.approx(rates[False], abs=0.1)


@pytest.mark.parametrize(
    ("cause", "expected_count"),
    [
        (Cause("spans", "boilerplate", "word/varnholt"), 0),
        (Cause("word", "varnholt", "word/varnholt", "urgent"), 0),
        (Cause("spans", "numbers", "reliance/numbers"), 40),
    ],
)
def test_a_name_and_street_address_are_not_copied(cause, expected_count):
    data = tickets.make(200, seed=2)
    signed_rows = data.index[data.label == "urgent"][:40]
    data.loc[signed_rows, "text"] += "\n-- Ilse Varnholt, 1473 Quillon Road"
    repaired = audit.repair(data, make_report(cause), **COLUMNS).data
    assert not repaired.text.drop(signed_rows).str.contains("Ilse|Varnholt|1473|Quillon").any()
    assert repaired.text.str.contains("Varnholt").sum() == expected_count
