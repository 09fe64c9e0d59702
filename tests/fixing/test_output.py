"""The files that the repair command writes."""

import csv
import json
import os
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import audit
from audit.core.verdict import Cause
from mlflow_plugin.cli import main
from tests import tickets
from tests.fixing.footers import DESK_FOOTER, add_footer
from tests.fixing.reports import make_report

CELLS = {
    "price": ["1.50", "2.25"],
    "code": ["007", "12"],
    "region": ["NA", "null"],
    "day": ["03/04/2024", "2024-01-02T10:00:00Z"],
    "count": ["3", ""],
    "score": ["0.5", "0.25"],
}


@pytest.fixture
def data():
    report = make_report(Cause("spans", "boilerplate", "word/priority"))
    report["findings"] = [
        {**vars(finding), "cause": vars(finding.cause)} for finding in report["findings"]
    ]
    Path("report.json").write_text(json.dumps(report))
    return add_footer(tickets.make(120, seed=1), DESK_FOOTER, "urgent")[["text", "label"]]


def run_repair(input_name, output_name, text="text"):
    flags = ["--text", text, "--label", "label", "--report", "report.json", "--out", output_name]
    return main(["repair", input_name, *flags])


def write_csv(data):
    table = data.assign(**{name: cells * (len(data) // 2) for name, cells in CELLS.items()})
    table.to_csv("train.csv", index=False)
    return table


def test_csv_cells_keep_their_spelling(data):
    table = write_csv(data)
    assert run_repair("train.csv", "out.csv") == 0
    with open("out.csv", encoding="utf-8-sig", newline="") as file:
        written = pd.DataFrame(csv.DictReader(file))
    assert written.drop(columns="text").to_dict() == table.drop(columns="text").to_dict()
    assert written.text.tolist() != table.text.tolist()


def test_csv_numbers_become_json_numbers_only_without_loss(data):
    write_csv(data)
    assert run_repair("train.csv", "out.jsonl") == 0
    first, second = Path("out.jsonl").read_text().splitlines()[:2]
    assert first.endswith(
        '"price": "1.50", "code": "007", "region": "NA", "day": "03/04/2024", '
        '"count": 3, "score": 0.5}'
    )
    assert json.loads(second)["count"] is None


def test_json_records_keep_their_values_and_nested_text(data):
    suffixes = ['"n": 3, "p": 1.50, "meta": {"tags": ["a"], "w": 2.50}}', '"n": null, "zip": "10"}']

    def format_record(row, text):
        inputs = json.dumps({"text": text, "id": row})
        return f'{{"inputs": {inputs}, "label": "{data.label[row]}", {suffixes[row % 2]}'

    Path("train.jsonl").write_text("\n".join(map(format_record, data.index, data.text)))
    assert run_repair("train.jsonl", "out.jsonl", "inputs.text") == 0
    lines = Path("out.jsonl").read_text().splitlines()
    texts = [json.loads(line)["inputs"]["text"] for line in lines]
    assert texts != data.text.tolist()
    assert lines == list(map(format_record, data.index, texts))


def test_parquet_integers_beside_nulls_stay_integers(data):
    ids = pa.array([2**60 + 1, None] * (len(data) // 2))
    pq.write_table(pa.table(data.to_dict("list")).append_column("id", ids), "train.parquet")
    assert run_repair("train.parquet", "out.parquet") == 0
    assert pq.read_table("out.parquet")["id"].to_pylist() == ids.to_pylist()


def test_chat_messages_are_refused_by_column_and_repaired_by_field(data):
    chats = data.assign(text=[[{"role": "user", "content": text}] for text in data.text])
    with pytest.raises(audit.InputError, match=r"column 'text'.*'text\.0\.content'"):
        audit.repair(chats, "report.json", text="text", label="label")
    repaired = audit.repair(chats, "report.json", text="text.0.content", label="label").data
    texts = audit.repair(data, "report.json", text="text", label="label").data.text
    assert repaired.text.tolist() == [[{"role": "user", "content": text}] for text in texts]
    assert [chat[0]["content"] for chat in chats.text] == data.text.tolist()


@pytest.mark.parametrize("has_old_files", [False, True])
@pytest.mark.parametrize("failing_name", ["out.csv", "out.csv.changes.jsonl"])
def test_a_failed_write_changes_no_file(data, monkeypatch, failing_name, has_old_files):
    write_csv(data)
    for name in ("out.csv", "out.csv.changes.jsonl") if has_old_files else ():
        Path(name).write_text("old")
    expected = {path: path.read_bytes() for path in Path().iterdir()}
    replace_file = os.replace

    def fail_once(source, target):
        if Path(target).name == failing_name:
            monkeypatch.setattr(os, "replace", replace_file)
            raise OSError("No space left on device")
        replace_file(source, target)

    monkeypatch.setattr(os, "replace", fail_once)
    assert run_repair("train.csv", "out.csv") != 0
    assert {path: path.read_bytes() for path in Path().iterdir()} == expected
