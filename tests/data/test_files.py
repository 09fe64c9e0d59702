import gzip
import json
import tracemalloc
import zipfile
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import audit
from audit.data import files
from audit.data.columns import column, to_numbers
from audit.data.sources import as_source

CLEAN = pd.DataFrame(
    {
        "text": ["NA", 'señor, "qué"; tal', "two\nlines", "null", "007"],
        "label": list("ababa"),
        "p": [0.5, 0.25, 1, 0, 0.125],
    }
)


def csv(**options):
    return CLEAN.to_csv(index=False, **options)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", csv().encode("utf-8-sig")),
        ("a.CSV", csv(sep=";", decimal=",", lineterminator="\r\n").encode()),
        ("a.txt", csv(sep="\t").encode()),
        ("a.csv", csv(lineterminator="\r", quoting=1).encode()),
        (
            "a.csv",
            ("Export, 2024\n\n" + csv().replace("text,label", " TEXT , Label") + ",,\n\n").encode(),
        ),
        ("a.csv", ("sep=;\n" + csv(sep=";")).encode()),
        ("a.csv", f"```csv\n{csv()}```\n".encode()),
        ("a.csv.gz", gzip.compress(csv().encode())),
        ("a.json", CLEAN.to_json(orient="records").encode()),
        (
            "a.jsonl",
            CLEAN.to_json(orient="records", lines=True, force_ascii=False)
            .replace("\n", "\r\n\r\n")
            .encode("utf-8-sig"),
        ),
        ("a.parquet", CLEAN.to_parquet()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_as_people_save_them(name, content, tmp_path):
    (tmp_path / name).write_bytes(content)
    assert_clean(audit.read_table(name, "text"))


def assert_clean(frame):
    assert list(column(frame, "text")) == list(CLEAN.text)
    assert list(column(frame, "label")) == list(CLEAN.label)
    assert list(to_numbers(column(frame, "p"))) == list(CLEAN.p)


def test_utf8_is_never_taken_for_another_encoding(tmp_path):
    (tmp_path / "a.csv").write_text("text\n\x1b[31mseñor\x1b[0m\n", encoding="utf-8")
    assert "señor" in audit.read_table("a.csv", "text").text[0]


def test_zip_and_workbook_with_a_title_and_another_sheet():
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr("a.csv", csv())
    assert_clean(audit.read_table("a.zip", "text"))
    with pd.ExcelWriter("a.xlsx") as book:
        pd.DataFrame({"About": ["notes"]}).to_excel(book, sheet_name="Read me")
        CLEAN.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
    assert_clean(audit.read_table("a.xlsx", "text"))


def test_an_unquoted_carriage_return_stays_in_its_text(tmp_path):
    (tmp_path / "a.csv").write_bytes(b"text,label\none\rtwo,a\n")
    assert audit.read_table("a.csv", "text").to_numpy().tolist() == [["one\rtwo", "a"]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"text,label\na,b\nc,d,e\n", "line 3"),
        (b"txt,label\na,b\n", "Did you mean 'txt'"),
        (b'text,label\n"a,b\n', "Cannot read"),
    ],
)
def test_broken_files_name_the_cause(content, message, tmp_path):
    (tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(audit.InputError, match=message):
        audit.read_table("a.csv", "text")


def test_a_file_that_unpacks_past_the_limit_is_refused(monkeypatch, tmp_path):
    monkeypatch.setattr("audit.data.decoding.MAX_FILE_BYTES", 5000)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"text\n" + b"a\n" * 5000))
    with pytest.raises(audit.InputError, match="over the limit"):
        audit.read_table("a.csv.gz", "text")


@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
def test_ids_and_small_numbers_survive_reading_and_writing(suffix, tmp_path):
    (tmp_path / "a.csv").write_text(
        "text,id,zip,p\na,1234567890123456789,00123,1e-12\nb,,1e5,0.5\n"
    )
    audit.write_table(audit.read_table("a.csv", "text"), f"b{suffix}")
    first = audit.read_table(f"b{suffix}", "text").iloc[0]
    assert list(first) == ["a", "1234567890123456789", "00123", 1e-12]


def read(content, name="a.csv", **options):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return audit.read_table(name, "text", **options)


def unquoted(texts, separator="\t", end="\n"):
    rows = [("text", "label"), *((text, str(at % 2)) for at, text in enumerate(texts))]
    return "".join(separator.join(row) + end for row in rows)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("separator", ["\t", ",", "|"])
@pytest.mark.parametrize(
    "texts",
    [
        ['"Never again', "fine", 'a 27" screen', "fine too"],
        ['"Great" is not the word', "fine"],
        ["fine", '"never closed', "fine too"],
        ['"Sublime"', 'the so-called "plot"'],
    ],
    ids=str,
)
def test_quotation_marks_in_an_unquoted_file_are_text(texts, separator, end):
    assert list(read(unquoted(texts, separator, end)).text) == texts


def test_a_quoted_tsv_is_unquoted():
    texts = ['"Sublime"', "a\ttab", "two\r\nlines", 'a 27" screen']
    written = pd.DataFrame({"text": texts, "label": 1}).to_csv(sep="\t", index=False)
    assert list(read(written, "a.tsv").text) == texts


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (unquoted(["fine", '"Never again', "fine", 'it is 27"']), "line 3 may open a text"),
        ('text,label\n"a, b",1\n"open,0\nc,1\n"d, e",0\n', "line 3 opens a cell"),
        ('text\tlabel\n"open\t0\nshort\nit is 27"\t1\na 5" nail\t0\n', "line 2 opens a cell"),
    ],
)
def test_quotes_that_could_swallow_rows_are_refused(content, message):
    with pytest.raises(audit.InputError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("encoding", "sentence"),
    [
        ("cp1251", "посылка пришла вовремя и всё работает"),
        ("gbk", "这个产品的质量非常好，我很满意"),
        ("shift_jis", "この商品はとても使いやすいです"),
        ("euc_kr", "이 제품은 정말 마음에 들어요"),
        ("cp1256", "وصل الطلب في الوقت المحدد"),
        ("utf-16", "señor"),
        ("cp1252", "la batería duró sólo un año y está dañada"),
    ],
)
def test_another_encoding_is_read_only_when_it_is_named(encoding, sentence):
    texts = ["ascii"] * 2 + [f"{sentence} {number}" for number in range(40)]
    content = unquoted(texts, ",").encode(encoding)
    line_number = 1 if encoding == "utf-16" else 4
    with pytest.raises(audit.InputError, match=f"line {line_number} .* UTF-8.*--encoding"):
        read(content)
    assert list(read(content, encoding=encoding).text) == texts


def test_a_decoding_error_counts_lines_in_the_named_encoding():
    content = "text\n\u0a0a\n".encode("utf-16") + b"\x00\xd8a\x00"
    with pytest.raises(audit.InputError, match="line 3 "):
        read(content, encoding="utf-16")
    with pytest.raises(audit.InputError, match=r"line 1 has null bytes.*--encoding"):
        read("text\na text that is long enough\n".encode("utf-16-le"))


@pytest.mark.parametrize("clean_rows", [40, 40_000])
def test_a_stray_byte_is_refused_by_its_line(clean_rows):
    clean = unquoted(["it’s the best thing that I have bought this year"] * clean_rows, ",")
    with pytest.raises(audit.InputError, match=f"line {clean_rows + 2:,} .* 0xa0.*--encoding"):
        read(clean.encode() + b"so\xa0good,1\n")


def test_a_stated_encoding_is_used_and_checked():
    content = unquoted(["good day"] * 50 + ["São João"], ",").encode("cp1252")
    assert read(content, encoding="cp1252").text[50] == "São João"
    for encoding, message in (("utf-8", "line 52"), ("klingon", "unknown encoding")):
        with pytest.raises(audit.InputError, match=message):
            read(content, encoding=encoding)


def test_names_that_look_like_numbers_or_blanks_stay_as_written():
    frame = read("text,region,section,price\na,NA,2.1,1.50\nb,EU,2.10,2.25\n")
    assert list(frame.region) == ["NA", "EU"]
    assert list(frame.section) == ["2.1", "2.10"]
    assert list(frame.price) == [1.5, 2.25]


def test_a_file_without_a_header_says_so():
    with pytest.raises(audit.InputError, match="has no header"):
        read("1\tgood\n0\tslow, rude, and dear\n", "a.tsv")


def test_a_folder_for_each_class_says_what_is_needed():
    for label in ("pos", "neg"):
        Path("reviews", label).mkdir(parents=True)
        Path("reviews", label, "1.txt").write_text("a review")
    for opener in (audit.read_table, as_source):
        with pytest.raises(audit.InputError, match="a folder for each class"):
            opener("reviews", "text")


def test_other_libraries_tables_are_converted_or_named():
    assert_clean(as_source(pa.table(CLEAN), "text").sample("text", "label").frame)
    with pytest.raises(audit.InputError, match=r"not pyarrow\.Schema"):
        as_source(pa.table(CLEAN).schema, "text")


def test_rows_whose_cells_spill_are_left_out_and_counted():
    frame = read("label,text,,\n1,fine,,\n0,late, torn, and wet\n0,late, torn,\n1,good,,\n")
    assert frame.to_dict("list") == {"label": [1, 1], "text": ["fine", "good"]}
    assert "2 of 4, first row 2" in files.reading_notes(frame)[0]
    assert len(read("label,text,\n1,fine,x\n0,late,y\n")) == 2


def test_full_rows_above_the_header_are_counted():
    assert "titles: 2" in files.reading_notes(read("a,1\nb,0\ntext,1\nc,0\n"))[0]


@pytest.mark.parametrize("log", ["_delta_log/00000000000000000001.json", ".hoodie/1.commit"])
@pytest.mark.parametrize("folder", ["lake", "lake/table", "lake/table/year=2024"])
def test_a_table_whose_log_deletes_rows_is_refused(log, folder):
    for file in (log, "year=2024/old.parquet"):
        Path("lake/table", file).parent.mkdir(parents=True)
    for name in ("old", "new"):
        CLEAN.to_parquet(f"lake/table/year=2024/{name}.parquet")
    Path("lake/table", log).write_text(json.dumps({"remove": {"path": "year=2024/old.parquet"}}))
    for opener in (audit.read_table, as_source):
        with pytest.raises(audit.InputError, match="deleted rows"):
            opener(folder, "text")


def test_a_partitioned_parquet_folder_is_read():
    CLEAN.to_parquet("parts", partition_cols=["label"])
    Path("parts/_SUCCESS").touch()
    for frame in (
        audit.read_table("parts", "text"),
        as_source("parts", "text").sample("text", None).frame,
    ):
        assert set(zip(frame.text, frame.label, strict=True)) == set(
            zip(CLEAN.text, CLEAN.label, strict=True)
        )


@pytest.mark.parametrize("rows", [1, 100_000])
def test_memory_is_in_proportion_to_the_file(rows):
    Path("a.csv").write_text(unquoted(["🙂" + " so late" * 40] * rows, ","), encoding="utf-8")
    tracemalloc.start()
    try:
        assert len(audit.read_table("a.csv", "text")) == rows
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    # Before pandas 3, the frame itself takes four bytes for each character beside an emoji.
    assert peak < 6 * Path("a.csv").stat().st_size + 20e6


def test_preserve_text_keeps_cells_as_the_file_has_them():
    delimited = read("text,price,code,count\na,1.50,007,3\nb,2.25,12,\n", preserve_text=True)
    assert delimited.to_numpy().tolist() == [["a", "1.50", "007", "3"], ["b", "2.25", "12", ""]]
    lines = '{"text": "a", "price": 1.50, "code": "12", "count": 3}\n{"text": "b", "count": null}\n'
    records = read(lines, "a.jsonl", preserve_text=True)
    assert list(map(repr, records.iloc[0])) == ["'a'", "1.50", "'12'", "3"]
    assert records["count"][1] is None
    table = pa.table({"text": ["a", "b"], "count": [2**60 + 1, None]})
    pq.write_table(table, "a.parquet")
    counts = audit.read_table("a.parquet", "text", preserve_text=True)["count"]
    assert list(counts) == [2**60 + 1, None]


@pytest.mark.parametrize("member_name", ["rows.csv", "export/rows.jsonl", "rows.xlsx"])
def test_a_macos_zip_is_read_in_the_format_of_its_file(member_name):
    file_name = Path(member_name).name
    audit.write_table(CLEAN, file_name)
    with zipfile.ZipFile("Archive.zip", "w") as archive:
        archive.mkdir("export")
        archive.writestr("export/.DS_Store", b"\0\0\0\1Bud1")
        archive.write(file_name, member_name)
        archive.writestr(f"__MACOSX/._{file_name}", b"\0\5\26\7")
    assert_clean(audit.read_table("Archive.zip", "text"))
    with zipfile.ZipFile("Archive.zip", "a") as archive:
        archive.writestr("other.csv", csv())
    with pytest.raises(audit.InputError, match=rf"holds 2: '{member_name}', 'other\.csv'"):
        audit.read_table("Archive.zip", "text")


def test_parquet_files_contribute_all_of_their_columns():
    Path("parts").mkdir()
    first = {"text": pa.array(["a"]).dictionary_encode(), "note": [None], "meta": [{"id": 1}]}
    second = {"text": ["b"], "note": ["late"], "meta": [{"id": 2}], "label": ["x"]}
    pq.write_table(pa.table(first), "parts/0.parquet")
    pq.write_table(pa.table(second), "parts/1.parquet")
    streamed = as_source("parts", "text").sample("text", None).frame
    for frame in (audit.read_table("parts", "text"), streamed):
        assert frame.fillna("").to_dict("list") == {
            "text": ["a", "b"],
            "note": ["", "late"],
            "meta": [{"id": 1}, {"id": 2}],
            "label": ["", "x"],
        }
    pq.write_table(pa.table({"text": ["c"], "label": [1]}), "parts/2.parquet")
    with pytest.raises(audit.InputError, match=r"'2\.parquet' conflict .* label"):
        as_source("parts", "text")


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("is_json_lines", [True, False])
def test_json_in_an_llm_reply_is_read_or_the_line_is_named(is_json_lines, newline):
    body = CLEAN.to_json(orient="records", lines=is_json_lines).strip()
    reply = f"```json\n{body}\n```\n".replace("\n", newline)
    assert_clean(read(reply, "reply.jsonl"))
    with pytest.raises(audit.InputError, match=r"line 1 is not JSON .* 'Here are the rows:'"):
        read(f"Here are the rows:{newline}{reply}", "reply.jsonl")
    line_number = reply.count("\n") + 1
    with pytest.raises(audit.InputError, match=f"line {line_number} is not JSON .* 'Enjoy!'"):
        read(f"{reply}Enjoy!", "reply.jsonl")
