import random
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

import audit

FORMULAS = ["=1+1", "+ one", "-ish", "@user hi", "\tx"]
PIECES = [
    *FORMULAS,
    *[
        '"',
        '""',
        "'",
        "'=",
        "\t",
        "\n",
        "\r\n",
        "\r",
        ",",
        ";",
        "|",
        "\\",
        " ",
        "#",
        "&amp;",
        "<b>",
    ],
    *["{=SUM(A1)}", "NA", "null", "nan", "None", "007", "1.10", "-2", "TRUE", "2024-01-02", "text"],
    *[
        "señor",
        "привет",
        "你好",
        "مرحبا",
        "नमस्ते",
        "🙂",
        "\u2028",
        "\x85",
        "\xa0",
        "\ufeff",
        "_x000D_",
    ],
]
# Without keep_default_na=False, pandas takes the text NA for a blank however it is written.
PANDAS = {
    ".csv": lambda path: pd.read_csv(path, keep_default_na=False),
    ".tsv": lambda path: pd.read_csv(path, sep="\t", keep_default_na=False),
    ".xlsx": lambda path: pd.read_excel(path, keep_default_na=False),
    ".jsonl": lambda path: pd.read_json(path, lines=True),
    ".parquet": pd.read_parquet,
}


def awkward_table(seed):
    draw = random.Random(seed)
    texts = [
        "".join(draw.choices(PIECES, k=draw.randint(1, 5))) for _ in range(draw.choice([8, 200]))
    ]
    columns = [
        ("text", texts),
        ("label", [draw.randint(-1, 1) for _ in texts]),
        ("p", [draw.randint(-999, 999) / 1000 for _ in texts]),
    ]
    draw.shuffle(columns)
    return pd.DataFrame(dict(columns))


@pytest.mark.parametrize("suffix", PANDAS)
def test_awkward_texts_read_back_the_same_here_and_in_pandas(suffix):
    for seed in range(12):
        table = awkward_table(seed)
        audit.write_table(table, f"a{suffix}", formulas="keep")
        assert audit.read_table(f"a{suffix}", "text").to_dict("list") == table.to_dict("list")
        assert list(PANDAS[suffix](f"a{suffix}").text) == list(table.text)


@pytest.mark.parametrize("separator", ",;\t|")
def test_awkward_texts_that_pandas_wrote_are_read(separator):
    for seed in range(12):
        table = awkward_table(seed)
        table.to_csv("a.csv", sep=separator, index=False, lineterminator="\r\n")
        assert audit.read_table("a.csv", "text").to_dict("list") == table.to_dict("list")


@pytest.mark.parametrize("text", FORMULAS)
@pytest.mark.parametrize("name", ["a.csv", "a.tsv"])
def test_csv_refuses_a_text_that_a_spreadsheet_would_run(name, text):
    with pytest.raises(audit.InputError, match=r"\.jsonl, \.parquet or \.xlsx.*--formulas"):
        audit.write_table(pd.DataFrame({"text": ["fine", text]}), name)
    assert not Path(name).exists()


def test_numbers_are_no_formulas():
    texts = ["-2", "-0.5", "+1", "-1e-05", "-", "fine"]
    audit.write_table(pd.DataFrame({"text": texts, "n": -1}), "a.csv")
    assert list(pd.read_csv("a.csv").text) == texts


def test_guarding_adds_an_apostrophe_and_reading_leaves_it():
    audit.write_table(pd.DataFrame({"text": FORMULAS, "=name": -1}), "a.csv", formulas="guard")
    assert audit.read_table("a.csv", "text").to_dict("list") == {
        "text": [f"'{text}" for text in FORMULAS],
        "'=name": [-1] * len(FORMULAS),
    }


def test_reading_keeps_a_leading_apostrophe():
    Path("a.csv").write_text("text\n'@ana' she said\n")
    assert list(audit.read_table("a.csv", "text").text) == ["'@ana' she said"]


def test_a_workbook_holds_no_formula_and_keeps_long_ids():
    audit.write_table(pd.DataFrame({"text": [*FORMULAS, "{=A1}"], "id": 2**60 + 1}), "a.xlsx")
    assert {cell.data_type for cell in openpyxl.load_workbook("a.xlsx").active["A"]} == {"s"}
    assert set(audit.read_table("a.xlsx", "text").id) == {str(2**60 + 1)}


@pytest.mark.parametrize(
    ("text", "name"),
    [("a\0b", "a.csv"), ("a\x1bb", "a.xlsx"), ("a" * 40_000, "a.xlsx"), ("a\ud83d", "a.parquet")],
    ids=["null", "escape", "long", "half an emoji"],
)
def test_a_text_that_a_format_cannot_hold_is_refused_for_one_that_can(text, name):
    table = pd.DataFrame({"text": [text, "fine"]}, dtype=object)
    with pytest.raises(audit.InputError, match=r"Write \.jsonl"):
        audit.write_table(table, name)
    audit.write_table(table, "a.jsonl")
    assert list(audit.read_table("a.jsonl", "text").text) == [text, "fine"]


def test_a_bare_number_among_texts_reaches_parquet():
    audit.write_table(pd.DataFrame({"text": ["fine", 42]}), "a.parquet")
    assert list(pd.read_parquet("a.parquet").text) == ["fine", "42"]


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_nested_cells_are_written_as_json(suffix):
    table = pd.DataFrame({"text": ["fine"], "meta": [{"tags": ["a"], "seen": True, "by": None}]})
    audit.write_table(table, f"a{suffix}")
    assert PANDAS[suffix](f"a{suffix}").meta[0] == '{"tags": ["a"], "seen": true, "by": null}'
