"""The sheet in which a person labels chosen rows, and reading it back."""

from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from audit.core.errors import InputError, listing
from audit.data.classes import class_key, get_single_labels, unlabelled
from audit.data.columns import column, column_name, extract_fields, has_column, stripped
from audit.data.corpus import read_texts, text_digests
from audit.data.files import add_reading_note, as_frame, read_table
from audit.data.stray_labels import (
    find_misspelled_class,
    find_punctuation_variant,
    format_class_counts,
    is_placeholder_sign,
    is_placeholder_word,
)
from audit.text.attributes import Column
from audit.workflows.options import ClassifierOptions

O = TypeVar("O", bound=ClassifierOptions)  # noqa: E741
CHOSEN, TEXT_ID = "chosen", "text_id"
_MARK = "causal_audit chosen"
# The number of rows that one error message lists.
_MAX_EXAMPLES = 5


def text_ids(frame: pd.DataFrame, options: ClassifierOptions) -> list[str]:
    """The letter keeps a spreadsheet from reading one as a number."""
    return [f"t{own:016x}" for own in text_digests(read_texts(frame, options.text))[0].tolist()]


def labelling_sheet(rows: pd.DataFrame, options: ClassifierOptions) -> pd.DataFrame:
    """It has no other column of the data, since one may hold the model's answers."""
    texts = {name: read_texts(rows, name) for name in options.text_columns}
    own = {options.label_columns[0]: "", CHOSEN: True, TEXT_ID: text_ids(rows, options)}
    return pd.DataFrame({"row": rows.index, **texts, **own}, index=rows.index)


def with_sheets(data: Any, options: O) -> tuple[Any, O]:
    """The data with the sheets' labels in it, and the options with those rows as `chosen`."""
    if not options.label_sheets:
        return data, options
    if len(options.label_columns) != 1 or options.label_separator:
        raise InputError("label_sheets needs one label column, with one class for each row.")
    frame = as_frame(data, options.text_columns[0], options.encoding)
    frame = extract_fields(frame, [*options.text_columns, *options.label_columns]).copy()
    name, ids = column_name(frame, options.label_columns[0]), text_ids(frame, options)
    missing = options.missing_labels or ()
    old = get_single_labels(frame[name], missing).astype(object).reset_index(drop=True)
    is_blank = unlabelled(old, missing)
    # In the data's own spelling and type, on which the order of the classes depends.
    spelt = {class_key(own): own for own in old[~is_blank].unique()}
    sheets = [_read_sheet(path, str(name), ids) for path in options.label_sheets]
    answers = pd.concat(sheets, ignore_index=True)
    answers = answers[~unlabelled(answers["label"], missing)]
    _check_sheets_agree(answers)
    new_labels = answers[~answers["label"].map(class_key).isin(spelt)]
    if options.missing_labels != []:
        _check_new_labels(new_labels, answers["label"], list(map(str, spelt.values())))
    if spelt and len(new_labels):
        label_counts = format_class_counts(new_labels["label"].value_counts().to_dict())
        add_reading_note(
            frame, f"The label sheets add classes that the data lacks: {label_counts}."
        )
    new = pd.Series(ids).map(answers.groupby(TEXT_ID)["label"].first()).astype(object)
    is_answered = new.notna().to_numpy()
    as_given = (
        str if all(isinstance(own, str) for own in spelt.values()) and spelt else lambda own: own
    )
    new[is_answered] = [spelt.get(class_key(own), as_given(own)) for own in new[is_answered]]
    if (differ := ~is_blank & is_answered & (old.map(class_key) != new.map(class_key))).any():
        raise InputError(
            f"Rows {listing(frame.index[differ.to_numpy()], 5)} have one label in the data and "
            "another in a sheet."
        )
    frame[name] = old.mask(is_blank & is_answered, new).to_numpy()
    before = Column(options.chosen).values(frame) == 1 if options.chosen else False
    # Once every row has a label, it no longer matters in which order they got them.
    frame[_MARK] = np.asarray(is_answered | before) & (is_blank & ~is_answered).any()
    return frame, options.model_copy(update={"chosen": _MARK, "label_sheets": []})


def _check_sheets_agree(answers: pd.DataFrame) -> None:
    """Raise `InputError` if one text has different labels, within a sheet or across sheets."""
    label_counts = answers["label"].map(class_key).groupby(answers[TEXT_ID]).nunique()
    conflicting_ids = label_counts.index[label_counts > 1]
    if len(conflicting_ids):
        conflicts = answers[answers[TEXT_ID].isin(conflicting_ids)].groupby(TEXT_ID, sort=False)
        examples = [
            " and ".join(f"{listing([row.label])} in {row.location}" for row in rows.itertuples())
            for _, rows in islice(conflicts, _MAX_EXAMPLES)
        ]
        raise InputError(
            f"The label sheets disagree on {len(conflicting_ids):,} of their texts: "
            f"{'; '.join(examples)}. Give each text one label."
        )


def _check_new_labels(
    new_labels: pd.DataFrame, sheet_labels: pd.Series, class_names: list[str]
) -> None:
    """Raise `InputError` for the labels that the data lacks and that are probably not classes."""
    all_names = {*class_names, *map(str, sheet_labels.unique())}
    problems = []
    for row in new_labels.drop_duplicates("label").itertuples():
        label = str(row.label).strip()
        intended_class = find_punctuation_variant(label, class_names)
        intended_class = intended_class or find_misspelled_class(label, class_names)
        if intended_class:
            problems.append(
                f"In {row.location}, the label is {label!r}. Did you mean {intended_class!r}?"
            )
        elif class_names and (is_placeholder_word(label) or is_placeholder_sign(label, all_names)):
            problems.append(f"In {row.location}, the label {label!r} is a placeholder.")
    if problems:
        raise InputError(
            f"{' '.join(problems[:_MAX_EXAMPLES])} Correct or clear such labels, or list them in "
            "missing_labels (--missing-labels). If one is a class, give it to a row in the data."
        )


def _read_sheet(path: str | Path, label: str, ids: list[str]) -> pd.DataFrame:
    """Return the `text_id`, `label` and `location` of each row that has been filled in.

    A sheet may have been sorted, cut down or only partly filled in.
    """
    sheet = read_table(path, TEXT_ID)
    sheet_ids = stripped(column(sheet, TEXT_ID)).str.lower()
    row_names = column(sheet, "row") if has_column(sheet, "row") else sheet_ids
    answers = pd.DataFrame(
        {
            TEXT_ID: sheet_ids,
            "label": get_single_labels(column(sheet, label)).astype(object),
            "location": [f"row {row_name} of {str(path)!r}" for row_name in row_names],
        }
    )
    answers = answers[~unlabelled(answers["label"], ())]
    if answers.empty:
        raise InputError(f"No label is filled in in {str(path)!r}.")
    if len(unknown_ids := answers[TEXT_ID][~answers[TEXT_ID].isin(ids)]):
        raise InputError(
            f"In {str(path)!r}, the {TEXT_ID} {listing(unknown_ids, 3)} matches no text. Give the "
            "data that the rows were chosen from."
        )
    return answers
