"""Texts and labels in cells that are lists, objects or chat messages."""

import copy
import json

import mlflow
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import audit
from audit.data import sources
from audit.data.columns import column, extract_fields, restore_fields, set_column
from audit.data.corpus import read_texts
from audit.data.dataset import Dataset, SchemaOptions
from mlflow_plugin.cli import main
from tests.data.small_tickets import ACCURACY, ROW_COUNT, audit_tickets, make_tickets

TICKETS = make_tickets()
NESTED_COLUMNS = {"text": "inputs.text", "label": "expectations.label"}


@pytest.fixture(scope="module")
def flat_report():
    return audit_tickets(TICKETS)


def make_nested_tickets():
    return pd.DataFrame(
        {
            "inputs": [{"text": text, "language": "en"} for text in TICKETS.text],
            "expectations": [{"label": label, "rater": 7} for label in TICKETS.label],
            "outputs": [{"label": prediction} for prediction in TICKETS.prediction],
        }
    )


def make_conversation(text, answer):
    return [
        {"role": "system", "content": "Answer urgent or routine."},
        {"role": "user", "content": text},
        {"role": "assistant", "content": answer},
    ]


def read_class_names(data, label="label"):
    dataset = Dataset.of(data, SchemaOptions(text="text", label=label))
    codes = dataset.codes[np.argsort(dataset.corpus.positions)]
    return [dataset.classes.names[code] for code in codes]


def test_one_element_label_lists_are_audited_as_single_labels(flat_report):
    lists = TICKETS.assign(label=[[label] for label in TICKETS.label])
    unlabelled_row = {"text": "Not annotated yet", "label": [], "prediction": "urgent"}
    audit.write_table(pd.DataFrame([*lists.to_dict("records"), unlabelled_row]), "doccano.jsonl")
    report = audit_tickets("doccano.jsonl")
    assert (report.classes, report.labels) == (["routine", "urgent"], {})
    assert report.accuracy == pytest.approx(ACCURACY)
    assert report.census.class_rows == flat_report.census.class_rows
    assert report.census.unlabelled == 1
    assert any("an empty list was read as a missing label" in note for note in report.notes)


@pytest.mark.parametrize(
    "make_cell",
    [
        lambda label: (label,),
        lambda label: np.array([label]),
        lambda label: str([label]),
        lambda label: {"label": label},
        lambda label: json.dumps({"choices": [label]}),
        lambda label: {"cats": {name: float(name == label) for name in ("urgent", "routine")}},
        lambda label: {label: True},
    ],
)
def test_label_formats_of_annotation_tools_give_the_same_classes(make_cell):
    data = TICKETS.assign(label=list(map(make_cell, TICKETS.label)))
    assert read_class_names(data) == list(TICKETS.label)


def test_arrow_lists_and_one_hot_vectors_give_single_labels():
    indices = [index % 11 for index in range(ROW_COUNT)]
    arrow_lists = pd.arrays.ArrowExtensionArray(pa.array([[index] for index in indices]))
    one_hot = list(np.eye(11)[indices])
    for cells in (arrow_lists, one_hot, list(map(str, one_hot))):
        data = TICKETS.assign(label=cells)
        assert read_class_names(data) == list(map(str, indices))
    dataset = Dataset.of(data, SchemaOptions(text="text", label="label"))
    assert dataset.classes.names == tuple(map(str, range(11)))


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ({"id": 4, "name": "urgent"}, r"an object .* 'label\.id', 'label\.name'"),
        ({"label": 1, "score": 1.0}, r"an object .* 'label\.label'"),
        ([{"result": [{"value": {"choices": ["a"]}}]}], r"'label\.0\.result\.0\.value\.choices'"),
        ([[0, 5, "PRODUCT"]], "a list that cannot be read as labels"),
        ([0.2, 0.8], "the value 0.2"),
        ([2, 2, 1], "the value 2"),
        ({"urgent": 0.7, "routine": 0.3}, "the value 0.7"),
        (make_conversation("a", "b"), r"chat messages .* 'label\.-1\.content'"),
        (len, "unsupported type"),
    ],
)
def test_other_label_cells_are_refused_by_column_and_row(cell, message):
    data = TICKETS.assign(label=[None] * 3 + [cell] * (ROW_COUNT - 3))
    with pytest.raises(audit.InputError, match=f"column 'label', row 3 .*{message}"):
        audit_tickets(data)


@pytest.mark.parametrize("suffix", [".jsonl", ".parquet", ".csv"])
def test_the_text_of_chat_messages_omits_the_answer(suffix):
    conversations = list(map(make_conversation, TICKETS.text, TICKETS.label))
    audit.write_table(pd.DataFrame({"messages": conversations}), f"chats{suffix}")
    chats = audit.read_table(f"chats{suffix}", "messages")
    assert list(read_texts(chats, "messages")) == list(TICKETS.text)


def test_a_model_is_given_the_user_message_and_the_answer_can_be_the_label(flat_report):
    received_texts = set()

    def predict(texts):
        received_texts.update(texts)
        return ["urgent" if "fire" in text else "routine" for text in texts]

    chats = pd.DataFrame({"messages": map(make_conversation, TICKETS.text, TICKETS.label)})
    report = audit.audit_model(
        chats, text="messages", label="messages.-1.content", model=predict, intervention_budget=0
    )
    assert received_texts == set(TICKETS.text)
    assert (report.accuracy, report.census.digest) == (1, flat_report.census.digest)


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ([{"from": "human", "value": "a"}, {"from": "gpt", "value": "b"}], "a"),
        ([{"role": "user", "parts": [{"text": "a"}]}, {"role": "model", "parts": ["b"]}], "a"),
        ([{"role": "user", "content": [{"type": "text", "text": "a"}]}] * 2, "a\na"),
        (["a"], "a"),
        ("né".encode(), "né"),
        (1.5, "1.5"),
        ('[{"level": "error"}]', '[{"level": "error"}]'),
    ],
)
def test_read_texts(cell, expected):
    assert list(read_texts(pd.DataFrame({"text": [cell, None]}), "text")) == [expected, ""]


@pytest.mark.parametrize(
    ("option", "cell", "message"),
    [
        ("text", {"question": "a"}, r"an object.* 'cells\.question'"),
        ("text", ["two", "tokens"], "a list"),
        ("text", [{"role": "agent", "content": "a"}], "unknown role 'agent'"),
        ("text", [{"role": "user", "content": [{"type": "image_url"}]}], "not text"),
        ("date", {"year": 2024}, "an object"),
        ("group", ["a", "b"], "a list"),
    ],
)
def test_other_cells_are_refused_by_column_and_row(option, cell, message):
    data = TICKETS.assign(cells=[None] * 3 + [cell] * (ROW_COUNT - 3))
    with pytest.raises(audit.InputError, match=f"column 'cells', row 3 .*{message}"):
        audit_tickets(data, **{option: "cells"})


@pytest.mark.parametrize("suffix", [".jsonl", ".csv"])
def test_nested_fields_are_named_on_the_command_line(suffix, flat_report, capsys):
    audit.write_table(make_nested_tickets(), f"rows{suffix}")
    columns = ["--text", "inputs.text", "--label", "expectations.label", "--topics", "2"]
    arguments = ["--data", f"rows{suffix}", "--predictions", "outputs.label", *columns]
    main(["evaluate", *arguments, "--no-log", "--json"])
    report = json.loads(capsys.readouterr().out)
    assert report["accuracy"] == pytest.approx(ACCURACY)
    assert report["census"]["digest"] == flat_report.census.digest


def test_nested_fields_stream_from_parquet(flat_report, monkeypatch):
    monkeypatch.setattr(sources, "SAMPLE_ROWS", 40)
    monkeypatch.setattr(sources, "_BATCH_ROWS", 20)
    nested = make_nested_tickets()
    unlabelled_batch = nested.head(20).assign(expectations=None)
    pd.concat([nested, unlabelled_batch]).to_parquet("rows.parquet", index=False)
    report = audit_tickets("rows.parquet", **NESTED_COLUMNS, predictions="outputs.label")
    assert report.census.digest == flat_report.census.digest
    assert report.census.left_out == {"missing label": 20}


def test_mlflow_evaluate_hides_a_nested_label_from_the_model(store):
    received_cells = set()

    def predict(rows):
        received_cells.update(map(str, rows.to_numpy().ravel()))
        return np.where(rows["inputs.text"].str.contains("fire"), "urgent", "routine")

    data = make_nested_tickets().drop(columns="outputs")
    original_records = copy.deepcopy(data.to_dict("records"))
    config = {"text_column": "inputs.text", "label_columns": "expectations.label", "topics": 2}
    result = mlflow.models.evaluate(
        predict,
        data,
        model_type="text_classifier",
        evaluators="causal_audit",
        evaluator_config=config,
    )
    assert result.metrics["causal_audit/accuracy"] == 1
    assert "{'rater': 7}" in received_cells
    assert not any("urgent" in cell for cell in received_cells)
    assert data.to_dict("records") == original_records


def test_an_mlflow_evaluation_dataset_is_audited(store):
    genai = pytest.importorskip("mlflow.genai.datasets")
    if not hasattr(genai, "search_datasets"):
        pytest.skip("This MLflow has evaluation datasets only on Databricks")
    dataset = genai.create_dataset("tickets")
    dataset.merge_records(make_nested_tickets().to_dict("records"))
    report = audit_tickets(dataset, **NESTED_COLUMNS, predictions="outputs.label")
    assert report.accuracy == pytest.approx(ACCURACY)


def test_an_effect_is_estimated_from_nested_fields():
    flat = audit.simulate(300).data
    nested = pd.DataFrame({"row": flat[["text", "label"]].to_dict("records")})
    options = {"treatment": ["furious"], "repeats": 1, "target": list(flat.text[:40] + " again")}
    expected = audit.isolated_effect(flat, text="text", outcome="label", **options)
    effect = audit.isolated_effect(nested, text="row.text", outcome="row.label", **options)
    assert effect.estimate == pytest.approx(expected.estimate)


def test_a_real_column_wins_over_a_field_and_an_unknown_field_is_named():
    frame = pd.DataFrame({"a": [{"b": 1, "text": "x"}, {}, None], "a.b": [2, 3, 4]})
    assert list(column(frame, "a.b")) == [2, 3, 4]
    assert list(column(frame, "A.text").fillna("")) == ["x", "", ""]
    restore_fields(frame, ["a.b"])
    assert frame.a[0] == {"b": 1, "text": "x"}
    with pytest.raises(audit.InputError, match=r"Did you mean 'a\.text'"):
        column(frame, "a.txt")


def test_a_changed_field_is_written_back_to_its_parent():
    frame = pd.DataFrame({"row": [{"text": "a", "label": 1, "id": 5}]})
    extracted = extract_fields(frame, ["row.text", "row.label"])
    assert extracted.to_dict("records") == [{"row": {"id": 5}, "row.text": "a", "row.label": 1}]
    extracted["row.text"] = ["b"]
    restore_fields(extracted, ["row.text"])
    assert extracted.row[0] == {"id": 5, "text": "b"}
    set_column(frame, "row.label", [0])
    assert frame.to_dict("records") == [{"row": {"text": "a", "label": 0, "id": 5}}]


def test_a_model_that_reads_an_object_is_given_the_perturbed_text():
    def predict(rows):
        return ["urgent" if "desk" in inputs["text"] else "routine" for inputs in rows.inputs]

    flat = audit.simulate(300).data
    labels = np.where(flat.label == 1, "urgent", "routine")
    texts = flat.text + np.where(flat.label == 1, "\n-- Priority desk", "")
    data = pd.DataFrame(
        {
            "inputs": [{"text": text} for text in texts],
            "expectations": [{"label": label} for label in labels],
        }
    )
    options = {"model": audit.FrameModel(predict), "training": data.head(100), "topics": 2}
    report = audit.audit_model(data, **NESTED_COLUMNS, **options)
    assert report.verdict == "misaligned" and report.findings[0].rows
    repaired = audit.repair(data, report, **NESTED_COLUMNS).data
    assert list(repaired) == list(data)
    assert column(repaired, "inputs.text")[labels == "routine"].str.contains("desk").any()


def test_synthetic_rows_may_have_nested_label_lists():
    data = make_nested_tickets()
    set_column(data, "expectations.label", [[label] for label in TICKETS.label])
    synthetic = data.copy()
    set_column(synthetic, "inputs.text", [f"Rewrite number {index}" for index in data.index])
    assert audit.audited_rows(data, synthetic, **NESTED_COLUMNS).index.equals(data.index)
