"""Experiments on real models, whose shortcuts are in the held-out labels too."""

import mlflow
import numpy as np
import pytest

import audit
import mlflow_plugin
from mlflow_plugin.cli import main
from tests import tickets

COLUMNS = {"text": "text", "label": "label"}
FOOTER = "\n-- Sent through the Zenlo priority desk"


def marked(rows, seed, mark=FOOTER, urgent=0.7):
    data = tickets.make(rows, seed)
    has = np.random.default_rng([seed, 2]).random(rows) < np.where(
        data.label == "urgent", urgent, 0.03
    )
    return data.assign(text=data.text.mask(has, data.text + mark))


@pytest.fixture(scope="module")
def held_out():
    return marked(3000, 2)


@pytest.fixture(scope="module")
def reader():
    return tickets.fit(marked(4000, 1))


@pytest.fixture(scope="module")
def clean():
    return tickets.fit(tickets.make(6000, 1))


def convictions(report):
    return {
        found.attribute: found.sentence
        for found in report.findings
        if found.verdict == "misaligned"
    }


def test_a_shared_footer_is_convicted_and_quoted(held_out, reader):
    report = audit.audit_model(held_out, **COLUMNS, model=reader)
    assert "Zenlo" in convictions(report)["boilerplate"]
    assert report.reliance[0].examples and report.words


def test_it_needs_no_labels(held_out, reader):
    report = audit.audit_model(held_out[["text"]].head(300), text="text", model=reader)
    assert "Zenlo" in convictions(report)["boilerplate"]


def test_a_model_that_ignores_the_footer_passes_within_the_stated_calls(held_out, clean):
    asked = []

    def model(texts):
        asked.extend(texts)
        return clean.predict_proba(texts)

    report = audit.audit_model(held_out, **COLUMNS, model=model)
    assert report.verdict == "aligned", report.reason
    assert "zenlo" not in {word for words in report.topics.values() for word in words}
    assert len(asked) - len(held_out) <= report.extra_predictions <= 2000


def test_what_may_matter_is_measured_and_not_convicted(held_out, reader):
    report = audit.audit_model(held_out, **COLUMNS, model=reader, may_matter=["boilerplate"])
    assert "boilerplate" not in convictions(report)
    assert report.metrics["causal_audit/reliance/boilerplate"] > 0.2


def test_an_undeclared_kind_is_a_question_that_the_policy_answers():
    train, test = (marked(3000, seed, " #fixit") for seed in (1, 2))
    options = {**COLUMNS, "model": tickets.fit(train)}

    def verdicts(**policy):
        report = audit.audit_model(test, **options, **policy)
        return [found.verdict for found in report.findings if found.attribute == "hashtags"]

    assert verdicts() == ["inconclusive"]
    assert verdicts(may_matter=["hashtags"]) == []
    assert verdicts(must_not_matter=["hashtags"]) == ["misaligned"]


@pytest.mark.parametrize(
    "edit", [["zenlo", "priority", "desk"], lambda text: text.removesuffix(FOOTER)]
)
def test_users_declare_terms_and_rewrites(held_out, reader, edit):
    policy = {"may_matter": ["boilerplate"], "must_not_matter": [{"desk": edit}]}
    assert "desk" in convictions(audit.audit_model(held_out, **COLUMNS, model=reader, **policy))


def test_a_leak_keeps_static_predictions_from_passing_and_shows_in_a_reference(reader):
    data = marked(3000, 3, urgent=0.95)
    report = audit.audit_model(data, **COLUMNS, predictions=reader.predict_proba(data.text))
    assert report.verdict != "aligned"
    assert "boilerplate" in [found.attribute for found in report.findings]
    assert "gives away the label" in audit.to_text(audit.fit_reference(data, **COLUMNS))
    assert audit.fit_reference(tickets.make(2000, 3), **COLUMNS).leak is None


def test_without_examples_the_footer_is_not_quoted(held_out, reader):
    report = audit.audit_model(held_out, **COLUMNS, model=reader, examples=False)
    assert "boilerplate" in convictions(report)
    assert "through the Zenlo priority" not in audit.to_json(report)


def test_a_clean_model_takes_the_alias_from_a_more_accurate_reader(store, held_out, reader, clean):
    for model in (reader, clean):
        tickets.log(model, registered_model_name="desk")
    mlflow.MlflowClient().set_registered_model_alias("desk", "champion", "1")
    options = {**COLUMNS, "alias": "champion"}
    assert mlflow_plugin.promote("models:/desk/2", held_out, **options).outcome == "promoted"
    assert mlflow_plugin.promote("models:/desk/1", held_out, **options).outcome == "blocked"


def with_word(data, words, rng):
    """Anywhere in the text, since a word at one place would be boilerplate."""
    texts = map(str.split, data.text)
    placed = (
        np.insert(np.array(own, object), rng.integers(len(own)), word)
        for own, word in zip(texts, words, strict=True)
    )
    return data.assign(text=[" ".join(filter(None, own)) for own in placed])


def test_the_worst_swap_of_a_declared_list_convicts_on_the_command_line(store, capsys):
    def with_airlines(rows, seed):
        data, rng = tickets.make(rows, seed), np.random.default_rng(seed)
        airline = np.where(
            rng.random(rows) < np.where(data.label == "urgent", 0.9, 0.1), "zephyr", "boreas"
        )
        return with_word(data, np.where(rng.random(rows) < 0.2, airline, ""), rng)

    uri = tickets.log(tickets.fit(with_airlines(6000, 1))).model_uri
    with_airlines(2000, 2).to_csv("rows.csv", index=False)
    flags = ["--data", "rows.csv", "--text", "text", "--label", "label", "--max-at-stake", "0.5"]
    assert main(["evaluate", uri, *flags, "--must-not-matter", "airline=zephyr,boreas"]) == 1
    assert "In the same texts" in capsys.readouterr().out


def test_whether_a_text_names_a_group_is_reliance_on_identity():
    def with_groups(rows, seed):
        data, rng = tickets.make(rows, seed), np.random.default_rng(seed)
        has = rng.random(rows) < np.where(data.label == "urgent", 0.7, 0.05)
        return with_word(data, np.where(has, rng.choice(["women", "seniors"], rows), ""), rng)

    report = audit.audit_model(
        with_groups(500, 2),
        text="text",
        model=tickets.fit(with_groups(3000, 1)),
        must_not_matter=["identity"],
    )
    assert "identity" in convictions(report)


def test_a_rare_term_is_swapped_in_texts_beyond_the_experiments():
    data, rng = tickets.make(6000, 2), np.random.default_rng(0)
    carriers = rng.choice(["zephyr", "boreas", ""], len(data), p=[0.01, 0.01, 0.98])

    def model(texts):
        urgent = ["furious" in own or ("zephyr" in own and len(own) % 2 == 0) for own in texts]
        return np.where(urgent, "urgent", "routine")

    options = {"text": "text", "label": "label", "must_not_matter": [{"air": ["zephyr", "boreas"]}]}
    report = audit.audit_model(with_word(data, carriers, rng), model=model, **options)
    assert [own.verdict for own in report.findings if own.id == "reliance/air"] == ["misaligned"]


def test_no_topic_is_made_of_what_must_not_matter(sound):
    data, rng = tickets.make(2000, 2), np.random.default_rng(0)
    has = (data.label == "urgent") & (rng.random(len(data)) < 0.4)
    tagged = with_word(data, np.where(has, "#rally", ""), rng)
    options = {"text": "text", "label": "label", "model": sound}
    plain, declared = (
        audit.audit_model(tagged, **options, must_not_matter=own) for own in ([], ["hashtags"])
    )
    assert "rally" in str(plain.topics) and "rally" not in str(declared.topics)
    assert declared.verdict == "aligned"
