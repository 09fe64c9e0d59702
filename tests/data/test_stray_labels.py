"""Typing errors and placeholders among the labels of data and of label sheets."""

from pathlib import Path

import pandas as pd
import pytest

import audit
from audit.data.dataset import Dataset, SchemaOptions
from audit.workflows.options import ClassifierOptions
from audit.workflows.sheets import labelling_sheet, text_ids
from tests.data.small_tickets import ACCURACY, audit_tickets, make_tickets

TICKETS = make_tickets()
FEW_LABELS = TICKETS.assign(label=TICKETS.label.where(TICKETS.index < 40))
OLD_SHEET = Path(__file__).parents[1] / "formats" / "label-sheet-1.csv"


def relabel_first_row(label):
    return TICKETS.assign(label=TICKETS.label.mask(TICKETS.index == 0, label))


def write_sheet(path, labels_by_row):
    rows = TICKETS.loc[list(labels_by_row)]
    sheet = labelling_sheet(rows, ClassifierOptions(text="text", label="label"))
    audit.write_table(sheet.assign(label=list(labels_by_row.values())), path, formulas="keep")
    return path


@pytest.mark.parametrize(
    "label",
    [
        "urgent.",
        '"urgent"',
        "Urgent！",
        "ｕｒｇｅｎｔ",
        "urg",
        "urgnet",
        "rutine",
        "?",
        "-",
        "not sure",
    ],
)
def test_a_stray_label_is_refused_in_data_and_in_a_sheet(label):
    with pytest.raises(audit.InputError, match=r"Column 'label' .* not classes: .*\(1 row\)"):
        audit_tickets(relabel_first_row(label))
    sheet = write_sheet("sheet.csv", {40: "urgent", 41: label})
    with pytest.raises(audit.InputError, match=r"row 41 of 'sheet\.csv'"):
        audit_tickets(FEW_LABELS, label_sheets=[sheet])


def test_missing_labels_applies_to_data_and_sheets():
    data = FEW_LABELS.assign(label=FEW_LABELS.label.mask(TICKETS.index == 0, "?"))
    sheet = write_sheet("sheet.csv", {2: "?", 40: "urgent", 41: "unsure"})
    report = audit_tickets(data, label_sheets=[sheet], missing_labels=["?", "unsure"])
    assert report.census.class_rows == {"routine": 20, "urgent": 20}


def test_another_rare_label_is_a_class_and_is_counted_in_a_note():
    report = audit_tickets(relabel_first_row("legal"))
    assert report.census.class_rows["legal"] == 1
    assert any("'legal' (1 row)" in note for note in report.notes)
    sheet = write_sheet("sheet.csv", dict.fromkeys(range(40, 60), "legal"))
    report = audit_tickets(FEW_LABELS, label_sheets=[sheet])
    assert "The label sheets add classes that the data lacks: 'legal' (20 rows)." in report.notes


def test_a_rare_label_that_the_model_predicts_is_a_class_without_a_note():
    data = relabel_first_row("unsure")
    report = audit_tickets(data.assign(prediction=data.label))
    assert (report.accuracy, report.census.class_rows["unsure"]) == (1, 1)
    assert not any("unsure" in note for note in report.notes)


@pytest.mark.parametrize(
    ("common_class", "rare_class"),
    [
        ("tier 1", "tier 2"),
        ("A", "A+"),
        ("A", "A-"),
        ("C", "C++"),
        ("C++", "C#"),
        ("1", "-1"),
        ("time", "timer"),
        ("timezone", "time"),
        ("JavaScript", "Java"),
        ("gas_type", "gas"),
        ("calendar", "calendar_update"),
        ("card_arrival", "reverted_card_payment?"),
        ("top_up_failed", "top_up_limits"),
        ("typical", "atypical"),
        ("type I", "type II"),
        ("joy", "😂"),
    ],
)
def test_similar_real_classes_are_accepted(common_class, rare_class):
    labels = [rare_class] + [common_class] * 39 + ["other"] * 20
    dataset = Dataset.of(TICKETS.assign(label=labels), SchemaOptions(text="text", label="label"))
    assert set(dataset.classes.names) == {common_class, rare_class, "other"}


def test_empty_missing_labels_states_that_every_label_is_a_class():
    options = SchemaOptions(text="text", label="label", missing_labels=[])
    assert Dataset.of(relabel_first_row("?"), options).classes.names == ("?", "routine", "urgent")


def test_sheets_that_disagree_are_refused_by_row():
    first = write_sheet("first.csv", {40: "urgent", 41: "routine"})
    second = write_sheet("second.csv", {40: "Urgent", 41: "urgent"})
    message = r"on 1 of .* 'routine' in row 41 of 'first\.csv' and 'urgent' in row 41 of 'second"
    with pytest.raises(audit.InputError, match=message):
        audit_tickets(FEW_LABELS, label_sheets=[first, second])


def test_a_sheet_from_version_0_3_0_labels_every_row_in_it():
    sheet = pd.read_csv(OLD_SHEET)
    options = ClassifierOptions(text="text", label="label")
    assert text_ids(TICKETS.loc[sheet.row], options) == list(sheet.text_id)
    label_lists = [[label] if isinstance(label, str) else [] for label in FEW_LABELS.label]
    for data in (FEW_LABELS, FEW_LABELS.assign(label=label_lists)):
        report = audit_tickets(data, label_sheets=[OLD_SHEET])
        assert report.census.class_rows == {"routine": 30, "urgent": 30}
        assert report.accuracy == pytest.approx(ACCURACY)
