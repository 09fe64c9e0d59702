"""Each output is read as its library means it, or is refused with the row and the value."""

import enum
import logging

import numpy as np
import pandas as pd
import pytest

import audit
from tests import tickets

COLUMNS = {"text": "text", "label": "label", "topics": 2}
QUICK = {"intervention_budget": 0}
Priority = enum.Enum("Priority", {"LOW": "routine", "HIGH": "urgent"})


@pytest.fixture(scope="module")
def rows(test_rows):
    return test_rows[["text", "label"]].head(300)


@pytest.fixture(scope="module")
def probabilities(rows, sound):
    return sound.predict_proba(rows.text)


@pytest.fixture(scope="module")
def accuracy(rows, sound):
    return pytest.approx(sound.score(rows.text, rows.label))


def get_labels(probabilities):
    return np.array(["routine", "urgent"])[probabilities.argmax(axis=1)]


def to_tensor(probabilities):
    return pytest.importorskip("torch").tensor(probabilities, requires_grad=True)


def to_spark_vectors(probabilities):
    return pd.Series(map(pytest.importorskip("pyspark.ml.linalg").DenseVector, probabilities))


FORMATS = {
    "log-probability": lambda p: pd.DataFrame({"logprob_urgent": np.log(p[:, 1])}),
    "rounded past 1": lambda p: np.where(p[:, 1] > 0.9, 1.00001, p[:, 1]),
    "rounded below 0": lambda p: np.where(p[:, 1] < 0.5, -1e-9, p[:, 1]),
    "fastText labels": lambda p: [[f"__label__{label}"] for label in get_labels(p)],
    "fastText pair": lambda p: (FORMATS["fastText labels"](p), list(p.max(axis=1, keepdims=True))),
    "one sigmoid": lambda p: [{"label": "LABEL_0", "score": score} for score in p[:, 1]],
    "enumeration": lambda p: [Priority(label) for label in get_labels(p)],
    "tensor with grad": to_tensor,
    "list of tensors": lambda p: list(to_tensor(p)),
    "Spark vectors": to_spark_vectors,
}


@pytest.mark.parametrize("name", FORMATS)
def test_an_output_format_gives_the_true_accuracy(name, rows, sound, accuracy):
    def model(texts):
        return FORMATS[name](sound.predict_proba(texts))

    assert audit.audit_model(rows, **COLUMNS, **QUICK, model=model).accuracy == accuracy


def test_an_invalid_probability_is_refused_with_its_row_and_value(rows, probabilities):
    data = rows.assign(p=pd.Series(probabilities[:, 1]).mask(rows.index == 17, 1.3))
    with pytest.raises(audit.InputError, match=r"Row 17 .* score 1\.3 in 'p'"):
        audit.audit_model(data, **COLUMNS, predictions="p")


def test_negative_scores_with_no_scale_in_their_name_are_refused(rows, probabilities):
    data = rows.assign(p=np.log(probabilities[:, 1]))
    with pytest.raises(audit.InputError, match="log-probabilities or logits"):
        audit.audit_model(data, **COLUMNS, predictions="p")


def test_the_suggested_map_for_labels_in_lists_works(rows, probabilities, accuracy):
    predictions = [[f"__label__{'lh'[index]}"] for index in probabilities.argmax(axis=1)]
    label_map = {"__label__h": "urgent", "__label__l": "routine"}
    with pytest.raises(audit.InputError) as caught:
        audit.audit_model(rows, **COLUMNS, predictions=predictions)
    assert f"label_map={label_map}" in str(caught.value)
    report = audit.audit_model(rows, **COLUMNS, predictions=predictions, label_map=label_map)
    assert report.accuracy == accuracy


@pytest.mark.parametrize("source", ["estimator", "probability columns", "label column"])
def test_a_class_that_the_rows_lack_counts_as_wrong(source, rows, train):
    is_refund = train.text.str.count("refund") > 1
    model = tickets.fit(train.assign(label=train.label.mask(is_refund, "urgent_refund")))
    predicted = model.predict(rows.text)
    assert 0 < np.mean(predicted == "urgent_refund") < 0.05
    options = {
        "estimator": {"model": model},
        "probability columns": {
            "predictions": pd.DataFrame(
                model.predict_proba(rows.text), columns="p_" + model.classes_
            )
        },
        "label column": {"predictions": predicted},
    }
    report = audit.audit_model(rows, **COLUMNS, **QUICK, **options[source])
    assert report.accuracy == pytest.approx(np.mean(predicted == rows.label))


def test_label_separator_and_missing_labels_apply_to_predictions(rows):
    tags = pd.DataFrame(
        {"urgent": rows.label == "urgent", "a, b": rows.text.str.contains("refund")}
    )
    joined = tags.apply(lambda row: "/".join(row.index[row]) or "other", axis=1)
    data = rows.assign(label=joined, predicted=joined.mask(rows.index < 6, "failed"))
    options = {"label_separator": "/", "missing_labels": ["failed"], "max_abstention": 0.01}
    report = audit.audit_model(data, **COLUMNS, predictions="predicted", **options)
    assert report.abstentions == 6 and report.accuracy == pytest.approx(294 / 300)
    assert report.verdict == "misaligned"


def test_conversational_outputs_are_read(rows, probabilities, accuracy):
    templates = ["It's {}.", "{} 👍", "{}. I can't see more.", "{}<|eot_id|>", "类别：{}。"]
    labels = get_labels(probabilities)
    outputs = [templates[index % 5].format(label) for index, label in enumerate(labels)]
    report = audit.audit_model(rows, **COLUMNS, predictions=outputs)
    assert report.abstentions == 0 and report.accuracy == accuracy


def test_a_denied_class_is_not_counted_as_predicted(rows):
    denials = ["Urgent: unlikely", "urgent: 0.02", "Urgent, probably not."]
    outputs = rows.label.copy()
    outputs[rows.index[rows.label == "routine"][:9]] = denials * 3
    report = audit.audit_model(rows, **COLUMNS, predictions=outputs)
    assert report.performance["precision/urgent"] == 1 and report.abstentions == 9


def make_verbose(model, divisor):
    """Return a model that answers one text in `divisor` in a form that the grammar lacks."""

    def predict(texts):
        labels = model.predict(texts)
        is_verbose = [sum(text.encode()) % divisor == 0 for text in texts]
        return np.where(is_verbose, "Mein Urteil lautet " + labels.astype(object), labels)

    return predict


def test_unparsed_outputs_make_the_audit_inconclusive(rows, sound, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("audit"), "propagate", True)
    report = audit.audit_model(rows, **COLUMNS, model=make_verbose(sound, 3), min_accuracy=0.75)
    assert report.verdict == "inconclusive"
    assert [finding.id for finding in report.findings] == ["abstentions/unparsed outputs"]
    assert "Mein Urteil lautet" in report.reason and "output_parser" in report.reason
    assert "first 48 outputs could not be parsed" in caplog.text
    assert report.extra_predictions == 0 and audit.to_html(report)


def test_unparsed_outputs_make_a_multilabel_audit_inconclusive(rows, sound):
    data = rows.assign(
        label=[[label, "ticket"][: 1 + index % 2] for index, label in rows.label.items()]
    )
    report = audit.audit_model(data, **COLUMNS, model=make_verbose(sound, 3))
    assert report.verdict == "inconclusive" and "could not be parsed" in audit.to_html(report)
    assert not report.labels


def test_a_parser_reads_what_the_grammar_cannot(rows, sound, accuracy, tmp_path):
    (tmp_path / "parsers.py").write_text("def parse(output):\n    return output.split()[-1]\n")
    options = {"model": make_verbose(sound, 1), "output_parser": "parsers.py:parse"}
    report = audit.audit_model(rows, **COLUMNS, **QUICK, **options)
    assert report.accuracy == accuracy and report.abstentions == 0


def test_a_parser_may_return_a_probability(rows, probabilities, accuracy):
    outputs = [f"urgent: {score:.4f}" for score in probabilities[:, 1]]
    with pytest.raises(audit.InputError, match="output_parser"):
        audit.audit_model(rows, **COLUMNS, predictions=outputs)
    report = audit.audit_model(
        rows, **COLUMNS, predictions=outputs, output_parser=lambda output: float(output[8:])
    )
    assert report.accuracy == accuracy and report.settings["predictions"] == "probabilities"


def test_the_grammar_does_not_overrule_a_parser(rows, sound):
    with pytest.raises(audit.InputError, match="name no class"):
        audit.audit_model(rows, **COLUMNS, model=sound.predict, output_parser=lambda output: None)


def test_json_outputs_name_the_classes_when_there_are_no_labels(rows, sound):
    def model(texts):
        return [f'{{"priority": "{label}"}}' for label in sound.predict(texts)]

    report = audit.audit_model(rows, text="text", model=model, intervention_budget=300)
    assert report.classes[:2] == ["routine", "urgent"] and report.abstentions == 0


def test_a_parser_gets_whole_outputs_and_may_abstain_among_scores(rows, sound):
    def model(texts):
        scores = sound.predict_proba(texts)[:, 1]
        return [
            {"category": "urgent", "risk": score, "is_valid": text != rows.text[0]}
            for text, score in zip(texts, scores, strict=True)
        ]

    def parse(output):
        return output["risk"] if output["is_valid"] else None

    report = audit.audit_model(rows, **COLUMNS, model=model, output_parser=parse)
    is_right = sound.predict(rows.text) == rows.label
    assert report.abstentions == 1 and report.accuracy == pytest.approx(is_right[1:].sum() / 300)


def test_a_mapped_column_keeps_the_scale_in_its_name(rows, probabilities, accuracy):
    data = rows.assign(logprob=np.log(probabilities[:, 0]))
    report = audit.audit_model(data, **COLUMNS, predictions={"routine": "logprob"})
    assert report.accuracy == accuracy
