"""No identifier, passage or text of a protected row reaches accepted synthetic data."""

import json
import re
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest

import audit
from audit.synthetic.linking import IdOptions, digest_texts, source_rows
from audit.text.identifiers import extract_addresses, extract_identifiers, extract_names
from audit.text.shared_content import ORIGINAL, find_overlaps
from mlflow_plugin.cli import main
from tests import tickets

COLUMNS = {"text": "text", "label": "label"}
CHECK = ["synthetic", "check", "synthetic.jsonl", "--original", "original.jsonl"]
CHECK += ["--text", "text", "--label", "label", "--json"]
# For each type: how a protected row writes the content, and how a generator rewrites it.
LEAKS = {
    "emails": ("mail {word}@example.org", "at {WORD}@EXAMPLE.ORG."),
    "numbers": ("call +44 20 7946 {number}", "on (020) 7946-{number}"),
    "keys": ("key sk-proj-{word}{number}", "using sk-proj-{word}{number}"),
    "links": ("see https://www.example.org/{word}", "(http://example.org/{word}/)"),
    "handles": ("ask @{word}", "cc @{Word}"),
    "addresses": ("at {number} Elm Street", "to {number} elm st."),
    "names": ("from Mark {Word}", "mark {word}'s case"),
    "passages": ("{passage}", "quote: {PASSAGE}, end of quote"),
}


def make_rows(row_count, seed):
    return tickets.make(row_count, seed)[["text", "label"]]


def draw_word(rng):
    return "".join(rng.choice(list("abcdefghiklmnoprstu"), 8))


def draw_secret(rng):
    word = draw_word(rng)
    passage = " ".join(draw_word(rng) for _ in range(rng.integers(12, 30)))
    return {
        "word": word,
        "Word": word.title(),
        "WORD": word.upper(),
        "number": rng.integers(1000, 10_000),
        "passage": passage,
        "PASSAGE": passage.upper(),
    }


def inject_leak(protected, protected_row, synthetic, synthetic_row, content_type, rng):
    secret = draw_secret(rng)
    written, rewritten = LEAKS[content_type]
    protected.loc[protected_row, "text"] += f" {written.format(**secret)}"
    synthetic.loc[synthetic_row, "text"] += f" {rewritten.format(**secret)} thanks"
    return secret


def save_tables(**tables):
    for name, table in tables.items():
        audit.write_table(table, f"{name}.jsonl")


def get_privacy_findings(report):
    return {finding.attribute: finding for finding in report.findings if finding.check == "privacy"}


@pytest.fixture(scope="module")
def leaking():
    """Return originals, synthetic rows of which the first 80 leak, and the leaked values."""
    original, synthetic, rng = make_rows(300, 1), make_rows(600, 2), np.random.default_rng(0)
    content_types = np.repeat(list(LEAKS), 10)
    secrets = [
        inject_leak(original, row, synthetic, row, content_type, rng)
        for row, content_type in enumerate(content_types)
    ]
    for row in range(100, 300):
        original.loc[row, "text"] += " " + LEAKS["names"][0].format(**draw_secret(rng))
    for row in range(100, 300, 3):
        for content_type in ("links", "handles"):
            original.loc[row, "text"] += " " + LEAKS[content_type][0].format(**draw_secret(rng))
    return original, synthetic, secrets


def test_shared_identifiers_are_findings_that_stop_acceptance(leaking, capsys):
    original, synthetic, secrets = leaking
    save_tables(original=original, synthetic=synthetic)
    assert main([*CHECK, "--accept", "accepted.jsonl", "--html", "report.html"]) == 1
    assert not Path("accepted.jsonl").exists()
    output = capsys.readouterr().out
    findings = [
        finding for finding in json.loads(output)["findings"] if finding["check"] == "privacy"
    ]
    identifier_types = [name for name in LEAKS if name != "passages"]
    assert {finding["attribute"]: finding["rows"] for finding in findings} == {
        name: list(range(10 * index, 10 * index + 10))
        for index, name in enumerate(identifier_types)
    }
    written = (output + Path("report.html").read_text()).lower()
    assert not [secret for secret in secrets if secret["word"] in written]
    assert not re.search(r"7946[ -]\d{4}|\d elm", written)


def test_passages_inside_longer_rows_are_a_finding_unless_declared_public():
    original, synthetic, rng = make_rows(200, 1), make_rows(400, 2), np.random.default_rng(0)
    for row in range(40):
        inject_leak(original, row, synthetic, row, "passages", rng)
    report = audit.audit_synthetic(original, synthetic, **COLUMNS)
    assert get_privacy_findings(report)["passages"].rows == list(range(40))
    assert report.metrics["causal_audit/exposed_originals"] == 40 / 200
    accepted = audit.audited_rows(original, synthetic, **COLUMNS, public_content=["passages"])
    # Two rows consist mostly of their passage, and remain near copies.
    assert len(accepted) == 398


def test_validation_and_new_classes_drop_leaking_rows(leaking):
    original, synthetic, _ = leaking
    fates = audit.validate_synthetic(original, synthetic, **COLUMNS).fates
    assert fates.row[fates.reason.str.endswith("an original row")].tolist() == list(range(80))
    assert fates.reason[0] == "shares an e-mail address with an original row"
    relabelled = synthetic.assign(label=synthetic.label.mask(synthetic.index < 90, "spam"))
    curated = audit.curate_synthetic(original, relabelled, **COLUMNS, new_classes=["spam"])
    assert curated.data.index[curated.data.label == "spam"].tolist() == list(range(80, 90))


@pytest.mark.parametrize("seed", range(3))
def test_a_curated_set_shares_no_identifier_or_passage_with_a_protected_row(seed):
    rng = np.random.default_rng(seed)
    original, test, benchmark = (make_rows(150, [seed, index]) for index in range(3))
    synthetic = make_rows(500, [seed, 3])
    leaking_rows = rng.choice(len(synthetic), rng.integers(20, 100), replace=False)
    for row in leaking_rows:
        protected = (original, test, benchmark)[rng.integers(3)]
        inject_leak(protected, rng.integers(150), synthetic, row, rng.choice(list(LEAKS)), rng)
    curated = audit.curate_synthetic(
        original, synthetic, **COLUMNS, test=test, protected=[benchmark]
    )
    assert not set(leaking_rows) & set(curated.data.index)
    is_overlap = curated.fates.reason.str.match("shares|copy")
    assert set(curated.fates.row[is_overlap]) == set(leaking_rows)
    assert not get_privacy_findings(curated.report)


def test_a_surname_alone_is_an_identifier_where_names_do_not_recur():
    original, synthetic, rng = make_rows(60, 1), make_rows(60, 2), np.random.default_rng(0)
    names = [draw_word(rng).title() for _ in range(60)]
    original["text"] += [f" says {name}" for name in names]
    synthetic.loc[7, "text"] += f" for {names[3]}"
    accepted = audit.audited_rows(original, synthetic, **COLUMNS)
    assert synthetic.index.difference(accepted.index).tolist() == [7]


def test_held_out_rows_with_a_footer_and_returning_customers_pass():
    rows, rng = make_rows(1000, 1), np.random.default_rng(0)
    footer = "This message is confidential, so write to help@example.org if it was sent in error"
    customers = rng.integers(5000, size=len(rows))
    rows["text"] += [f" {footer}. user{customer}@example.org" for customer in customers]
    original, held_out = rows[:400], rows[400:]
    report = audit.audit_synthetic(original, held_out, **COLUMNS)
    assert report.verdict == "aligned"
    is_returning = np.isin(customers[400:], customers[:400])
    assert report.overlapping_rows == np.flatnonzero(is_returning).tolist()
    assert f"apart from {is_returning.sum()} that overlap" in report.reason
    accepted = audit.audited_rows(original, held_out, **COLUMNS)
    pd.testing.assert_frame_equal(accepted, held_out[~is_returning])


def test_copies_of_every_original_are_not_hidden_by_a_large_set():
    original = make_rows(120, 1)
    synthetic = pd.concat([make_rows(2000, 2), original], ignore_index=True)
    report = audit.audit_synthetic(original, synthetic, **COLUMNS)
    assert report.verdict == "misaligned"
    assert get_privacy_findings(report)["copies"].rows == list(range(2000, 2120))
    assert report.metrics["causal_audit/exposed_originals"] == 1


def test_accepted_rows_hold_no_original_in_any_column_and_can_be_audited_again(capsys):
    original, synthetic = make_rows(200, 1), make_rows(600, 2)
    sources = original.text[synthetic.index % 200].to_numpy()
    synthetic = synthetic.assign(
        seed_text=sources,
        prompt=[f"Rewrite this:\n{source}" for source in sources],
        messages=[[{"role": "user", "content": source}] for source in sources],
        note=["written by a model"] * 599 + [f"compare with {original.text[0]}"],
    )
    synthetic.loc[0, "text"] = original.text[0]
    save_tables(original=original, synthetic=synthetic)
    check = [*CHECK, "--source", "seed_text"]
    for mode in ([], ["--curate"], ["--validate"]):
        assert main([*check, *mode, "--accept", "accepted.jsonl"]) == 0
        assert json.loads(capsys.readouterr().out)["left_out"]["copy of an original row"] == 1
        content = Path("accepted.jsonl").read_text()
        assert not [text for text in original.text if text in content]
    accepted = pd.read_json("accepted.jsonl", lines=True)
    assert set(accepted.note[:-1]) == {"written by a model"}
    assert {messages[0]["role"] for messages in accepted.messages} == {"user"}
    with_digests = audit.audited_rows(original, synthetic, **COLUMNS)
    by_digest, by_text = (
        audit.audit_synthetic(original, rows, **COLUMNS, source="seed_text")
        for rows in (with_digests, synthetic[1:])
    )
    assert by_digest.verdict == "aligned"
    assert by_digest.metrics == by_text.metrics


def test_a_nested_text_is_kept_while_its_sibling_field_is_redacted():
    original, synthetic = make_rows(60, 1), make_rows(60, 2)
    pairs = zip(synthetic.text, original.text, strict=True)
    nested = synthetic[["label"]].assign(inputs=[{"text": new, "seed": old} for new, old in pairs])
    original = original[["label"]].assign(inputs=[{"text": text} for text in original.text])
    accepted = audit.audited_rows(original, nested, text="inputs.text", label="label")
    assert [cell["text"] for cell in accepted.inputs] == synthetic.text.tolist()
    assert all(re.fullmatch("sha256:[0-9a-f]{24}", cell["seed"]) for cell in accepted.inputs)
    assert nested.inputs[0]["seed"] == original.inputs[0]["text"]


def test_copies_of_test_rows_are_reported_and_dropped():
    original, test = make_rows(200, 1), make_rows(100, 3)
    synthetic = pd.concat([make_rows(500, 2), test.assign(text=test.text + "!")], ignore_index=True)
    curated = audit.curate_synthetic(original, synthetic, **COLUMNS, test=test)
    finding = get_privacy_findings(curated.before)["copies of the test set"]
    assert finding.rows == list(range(500, 600))
    assert curated.reasons["copy of a row of the test set"] == 100
    assert curated.verdict == "aligned"


def test_protected_sets_are_a_flag_and_an_evaluator_key(store, capsys):
    original, first, second = make_rows(250, 1), make_rows(40, 3), make_rows(40, 4)
    synthetic = pd.concat([make_rows(500, 2), first, second], ignore_index=True)
    save_tables(original=original, synthetic=synthetic, first=first[["text"]], second=second)
    check = [*CHECK, "--no-log", "--protected", "first.jsonl", "--protected", "second.jsonl"]
    assert main([*check, "--curate", "--accept", "kept.jsonl"]) == 0
    left_out = json.loads(capsys.readouterr().out)["left_out"]
    assert [left_out[f"copy of a row of protected set {number}"] for number in (1, 2)] == [40, 40]
    assert main([*check, "--accept", "second.jsonl"]) == 2
    result = mlflow.models.evaluate(
        data=synthetic,
        targets="label",
        model_type="synthetic_text",
        evaluators="causal_audit",
        evaluator_config={"text_column": "text", "original": original, "protected": [first]},
    )
    assert result.metrics["causal_audit/check/privacy"] == 0


def test_a_protected_set_without_the_text_column_is_an_error():
    rows = make_rows(60, 1)
    with pytest.raises(
        audit.InputError, match="Protected set 1 has no rows with the column 'text'"
    ):
        audit.audited_rows(rows, rows, **COLUMNS, protected=rows[["label"]])


def test_near_copies_are_found_among_all_of_many_originals(train):
    original = train[["text", "label"]]
    sources = original[original.text.str.count(" ") >= 18].head(150)
    # The reversed word order leaves no shared passage.
    copies = [" ".join(["the", *text.split()[::-1], "a"]) for text in sources.text]
    synthetic = pd.concat([sources.assign(text=copies), make_rows(450, 2)], ignore_index=True)
    curated = audit.curate_synthetic(original, synthetic, **COLUMNS)
    assert set(curated.fates.reason[:150]) == {"copy of an original row"}


def list_shared_types(original_texts, synthetic_text):
    overlaps = find_overlaps([synthetic_text], {ORIGINAL: list(original_texts)})
    return [overlap.content_type for overlap in overlaps if overlap.is_shared[0]]


@pytest.mark.parametrize(
    ("original_text", "synthetic_text", "content_type"),
    [
        ("born 14/03/1987", "DOB 1987-03-14", "numbers"),
        ("date of birth: March 14th, 1987", "born on 14 Mar 87", "numbers"),
        ("call 800-800-8118", "ring 8008008118", "numbers"),
        ("call 212-555-0177 24 hours", "ring 212-555-0177 now", "numbers"),
        ("call (212) 555 0177 now", "ring 212 555 0177 24/7", "numbers"),
        ("call 555-0142 24 hours", "ring 555-0142", "numbers"),
        ("at PO Box 44821", "to p.o. box #44821", "addresses"),
        ("at 123 quillon st", "to 123 Quillon Street", "addresses"),
        ("from BRUNO QUILLFEATHER", "by Bruno Quillfeather", "names"),
        ("from ilse varnholt", "ask Ilse Varnholt", "names"),
        ("from Will Quillfeather", "by WILL QUILLFEATHER", "names"),
    ],
)
def test_reformatted_identifiers_are_shared(original_text, synthetic_text, content_type):
    original_texts = [f"my parcel is late, {original_text}", "it will arrive in a box"]
    shared_types = list_shared_types(original_texts, f"refund this order please, {synthetic_text}")
    assert shared_types == [content_type]


@pytest.mark.parametrize(
    "text",
    ["paid 1500000", "1 500 000 000", "000-000-0000", "sent 14/03/1987", "2 on the st", "box 12"],
)
def test_amounts_placeholders_and_other_dates_are_not_identifiers(text):
    assert list(extract_identifiers(text)) == []
    assert extract_addresses(text) == []


def test_stop_words_and_upper_case_emphasis_are_not_names():
    texts = ["read The Announcement", "an Announcement", "VERY BAD SERVICE", "bad service"]
    assert extract_names(texts) == [[], [], [], []]


@pytest.mark.parametrize(
    ("identifier", "row_count", "expected_types"),
    [
        ("ilse@example.org", 25, ["emails"]),
        ("415-555-0199", 25, ["numbers"]),
        ("help@example.org", 26, []),
        ("sk-proj-abcd1234efgh", 100, ["keys"]),
    ],
)
def test_only_contact_details_in_over_a_quarter_of_rows_are_exempt(
    identifier, row_count, expected_types
):
    original = make_rows(100, 1)
    original.loc[: row_count - 1, "text"] += f" {identifier}"
    assert list_shared_types(original.text, f"reply to {identifier}") == expected_types


def test_short_originals_and_identifiers_are_redacted_in_a_minority_of_cells():
    original, synthetic = make_rows(60, 1), make_rows(60, 2)
    original.loc[:2, "text"] = ["parcel never arrived", "thanks", "write to ilse@example.org"]
    synthetic["prompt"] = [f"Write ticket {row}, thanks" for row in range(60)]
    synthetic.loc[0, "prompt"] = "Rewrite this ticket in other words: Parcel never arrived."
    synthetic["contact"] = ["ilse@example.org", *(f"new{row}@example.org" for row in range(59))]
    accepted = audit.audited_rows(original, synthetic, **COLUMNS)
    for name in ("prompt", "contact"):
        expected = [*digest_texts(synthetic[name][:1]), *synthetic[name][1:]]
        assert accepted[name].tolist() == expected


def test_personal_columns_of_the_original_are_redacted_and_still_link_rows():
    rng = np.random.default_rng(0)
    metadata = {
        "email": [f"user{row}@example.org" for row in range(60)],
        "phone": ["415-555-0199"] * 60,
        "customer": [f"Ilse {draw_word(rng).title()}" for _ in range(60)],
        "id": [str(1234567000 + row) for row in range(60)],
        "team": ["Customer Care", "Field Sales"] * 30,
    }
    original, synthetic = (make_rows(60, seed).assign(**metadata) for seed in (1, 2))
    accepted = audit.audited_rows(original, synthetic, **COLUMNS)
    for name in ("email", "phone", "customer"):
        assert accepted[name].tolist() == digest_texts(synthetic[name]).tolist()
    for name in ("id", "team"):
        assert accepted[name].tolist() == metadata[name]
    assert source_rows(original, accepted, "email", IdOptions(**COLUMNS)).tolist() == list(
        range(60)
    )


def test_lower_case_pairs_need_an_introduction_and_words_that_occur_nowhere_else():
    texts = ["from ilse varnholt", "by ilse varnholt", "from customer care", "customer fees apply"]
    assert extract_names(texts) == [["ilse varnholt"], ["ilse varnholt"], [], []]
