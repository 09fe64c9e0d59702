"""Training data without the shortcuts that a report found."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field

from audit.core.about import About
from audit.core.errors import InputError
from audit.core.options import Names, OneOrMore, takes
from audit.core.section import Displayable
from audit.core.verdict import Cause, Finding
from audit.data.cells import (
    CellShape,
    check_cell_shapes,
    describe_cell,
    get_cell_shape,
    make_cell_error,
    parse_serialized,
)
from audit.data.classes import Classes
from audit.data.columns import column, set_column
from audit.data.corpus import read_texts
from audit.data.dataset import LabelOptions
from audit.data.files import name_of, reading_notes
from audit.data.reports import read_report
from audit.edits.personal_data import PersonalDataDetector
from audit.fixing.selection import select_findings
from audit.fixing.spreading import spread
from audit.fixing.suspects import suspect_labels
from audit.synthetic import judges
from audit.workflows.options import ClassifierOptions
from audit.workflows.origins import Training

_FIELDS = ClassifierOptions.model_fields
# The causes whose rows can have corrupted labels.
_LABEL_REVIEW_KINDS = ("word", "phrase", "value", "subject")


class RepairOptions(LabelOptions):
    text: OneOrMore = Field(description=_FIELDS["text"].description)  # type: ignore[assignment]
    label: OneOrMore = Field(description=_FIELDS["label"].description)  # type: ignore[assignment]
    label_separator: str | None = Field(
        default=None, description=_FIELDS["label_separator"].description
    )
    date: str | None = Field(default=None, description="To say when a finding was taught.")
    day_first: bool | None = Field(default=None, description=_FIELDS["day_first"].description)
    group: str | None = Field(default=None, description=_FIELDS["group"].description)
    only: Names = Field(
        default=[], description="The ids of the findings to repair. By default the failed ones."
    )
    must_not_matter: list[Any] = Field(
        default=[], description="Your functions, which a report cannot hold, by their names in it."
    )
    reviewed: str | Path | None = Field(default=None, description="A filled-in review sheet.")
    seed: int = Field(default=0, ge=0, description="Of the dealing.")


@dataclass(frozen=True)
class Step:
    """What was done about one finding."""

    id: str
    action: str
    changed: int
    origin: str
    rows: list[int]
    """The positions, from 0, of the training rows that taught it."""


@dataclass(frozen=True)
class Repair(Displayable):
    steps: list[Step]
    notes: list[str]
    data: pd.DataFrame = field(repr=False)
    """The training rows, with their index and in their order."""
    changes: pd.DataFrame = field(repr=False)
    """Each change: `row` (from 0), `column`, `finding`, `before` and `after`."""
    review_sheet: pd.DataFrame = field(repr=False)
    """Rows whose labels look corrupted, for a person to fill in."""
    about: About = field(compare=False)

    @property
    def reason(self) -> str:
        if not self.steps and self.changes.empty:
            return "No row was changed, because no finding failed and `only` names none."
        done = sum(step.changed > 0 for step in self.steps)
        reason = (
            f"{self.changes.row.nunique():,} rows were changed, for {done} of {len(self.steps)} "
            "findings."
        )
        if len(self.review_sheet):
            reason += f" {len(self.review_sheet):,} labels look corrupted, and are left for review."
        return f"{reason} Retrain, and audit the new model."


@takes(RepairOptions)
def repair(train: Any, report: Any, options: RepairOptions) -> Repair:
    """Spread each failed shortcut in a report evenly over the classes of the training data.

    Only text that is common to many rows is copied between rows. Rarer spans and personal
    data are deleted. A word that has an effect on the held-out labels keeps that effect. No label
    is changed but by a `reviewed` sheet, and `train` is left as it is.

    Parameters
    ----------
    train
        The rows that the model was trained on: a DataFrame, or a file's path.
    report
        Of the model's audit: the result, its JSON file, or its run as runs:/RUN_ID.

    Returns
    -------
    Repair
        The repaired rows, every change, a step for each finding, and a note on each that was left.

    Examples
    --------
    >>> rows = audit.simulate(2000, confounding=0).data
    >>> rows.loc[(rows.label == 1) & (rows.index % 2 == 0), "text"] += "\\n-- Priority desk"
    >>> reader = lambda texts: ["--" in own for own in texts]
    >>> report = audit.audit_model(rows, text="text", model=reader)
    >>> audit.repair(rows, report, text="text", label="label").steps[0].id
    'word/priority/span:52d011/toward:True'
    """
    content = read_report(report)
    selection = select_findings(content, options.only)
    settings = _with_declared(options, content)
    original, rng = Training.read(train, settings), np.random.default_rng(options.seed)
    given, data = original.frame, original.frame.copy()
    # Fitted before any edit, because deleting a house number would hide its address.
    detector = PersonalDataDetector.from_texts(read_texts(given, options.text_columns))
    steps, changes, suggested = [], [], pd.Series("", range(len(given)), dtype=object)
    repaired_keys: set[Hashable] = set()
    for finding_id, finding in selection.selected:
        # All boilerplate is resampled at once, whichever span was named.
        cause_key = finding.cause and (finding.cause.kind, finding.cause.name, finding.column)
        is_repaired = cause_key in repaired_keys or finding_id in repaired_keys
        finding_changes = []
        if finding.cause and not is_repaired:
            current = Training(data.copy(), settings)
            for name in current.columns(finding):
                values = spread(finding, name, current, selection.excluded_causes, detector, rng)
                if values is not None:
                    finding_changes += _assign_values(data, name, values, finding.cause, finding_id)
            repaired_keys.add(cause_key)
        if finding_changes:
            repaired_keys.add(finding_id)
        if finding.cause and finding.cause.kind in _LABEL_REVIEW_KINDS and original.sets is None:
            guesses = suspect_labels(finding, original)
            class_names = np.array(original.classes(finding)[0].names)
            suggested[guesses >= 0] = class_names[guesses[guesses >= 0]]
        changed_count = len({change[0] for change in finding_changes})
        action = _action(finding, changed_count, is_repaired)
        traced = original.origin(finding)
        steps.append(Step(finding_id, action, changed_count, traced.origin, traced.rows))
        changes += finding_changes
    sheet = _review_sheet(given, suggested, options)
    if options.reviewed:
        data, reviewed = _reviewed(data, original, options)
        changes, sheet = changes + reviewed, sheet.head(0)
    table = pd.DataFrame(changes, columns=["row", "column", "finding", "before", "after"])
    notes = [*selection.notes, *reading_notes(given)]
    return Repair(steps, notes, data, table, sheet, About(data=name_of(given)))


def _with_declared(options: RepairOptions, content: Mapping[str, Any]) -> RepairOptions:
    """With the audit's lists of terms. It holds only the names of functions."""
    entries = content["settings"]["policy"].get("must_not_matter", ())
    lists = [
        {name: terms}
        for own in entries
        if isinstance(own, Mapping)
        for name, terms in own.items()
        if isinstance(terms, list)
    ]
    return options.model_copy(update={"must_not_matter": [*lists, *options.must_not_matter]})


def _assign_values(
    data: pd.DataFrame, name: str, values: Sequence[Any], cause: Cause, finding_id: str
) -> list[tuple[Any, ...]]:
    """Write the `values` that differ to the column `name` of `data`, and return the changes."""
    cells = column(data, name)
    is_text = cause.kind not in ("column", "value")
    old_values = (read_texts(data, name) if is_text else cells).tolist()
    rows = [row for row, value in enumerate(values) if str(value) != str(old_values[row])]
    if is_text:
        _check_plain_texts(cells, rows)
    _set_cells(data, name, {row: values[row] for row in rows})
    return [(row, cells.name, finding_id, old_values[row], values[row]) for row in rows]


def _check_plain_texts(cells: pd.Series, rows: Sequence[int]) -> None:
    """Raise `InputError` if a text would replace a list or chat messages in one of `rows`."""
    for row in rows:
        cell = cells.iloc[row]
        is_chat = get_cell_shape(parse_serialized(cell)) is CellShape.MESSAGES
        if is_chat or get_cell_shape(cell) is CellShape.LIST:
            example = f"{cells.name}.0.content" if is_chat else f"{cells.name}.0"
            raise make_cell_error(
                cells.name,
                row,
                f"holds {describe_cell(parse_serialized(cell))}, and repair writes one string. "
                f"Set `text` to the field that holds the text, such as {example!r}.",
            )


def _set_cells(data: pd.DataFrame, name: Hashable, values_by_row: Mapping[int, Any]) -> None:
    """Set some cells of the column or nested field `name`, and leave the others as they are."""
    if not values_by_row:
        return
    cells = column(data, name)
    new_cells = cells.to_numpy(dtype=object, copy=True)
    for row, value in values_by_row.items():
        new_cells[row] = value
    # A column of categories or numbers cannot hold a new string.
    has_new_strings = any(isinstance(value, str) for value in values_by_row.values())
    keeps_dtype = isinstance(cells.dtype, pd.StringDtype | pd.ArrowDtype) or not has_new_strings
    if isinstance(cells.dtype, pd.CategoricalDtype):
        keeps_dtype = set(values_by_row.values()) <= set(cells.cat.categories)
    dtype = cells.dtype if keeps_dtype else object
    set_column(data, name, pd.Series(new_cells, data.index, dtype))


def _action(finding: Finding, changed: int, is_done: bool) -> str:
    cause = finding.cause
    if is_done:
        return "Repaired with an earlier finding."
    if cause is None or not changed:
        return "Not repaired: no edit of these rows takes it out."
    how = "Taken out" if cause.kind == "style" else "Resampled across the rows"
    kept = (
        f", keeping its effect of {100 * cause.label_effect:+.0f} points"
        if cause.label_effect
        else ""
    )
    return f"{how}{kept}, which changed {changed:,} rows."


def _review_sheet(
    given: pd.DataFrame, suggested: pd.Series, options: RepairOptions
) -> pd.DataFrame:
    fates = {
        "row": suggested.index,
        "label": column(given, options.label_columns[0]).to_numpy(),
        "new_label": suggested,
        "fate": "kept",
    }
    return judges.review_sheet(pd.DataFrame(fates), read_texts(given, options.text).tolist())[
        suggested != ""
    ]


def _reviewed(
    data: pd.DataFrame, original: Training, options: RepairOptions
) -> tuple[pd.DataFrame, list[tuple[Any, ...]]]:
    """With a person's decisions: a class, or `drop`."""
    if original.sets:
        raise InputError("A review sheet needs one class for each row.")
    assert options.reviewed
    labels = column(data, options.label_columns[0])
    # An object could hold fields that belong to its row, such as the annotator.
    check_cell_shapes(labels, [CellShape.SCALAR, CellShape.LIST])
    classes = Classes.of(labels, missing=options.missing_labels)
    codes, texts = (
        classes.encode(labels, "labels"),
        read_texts(original.frame, options.text).tolist(),
    )
    decisions = judges.by_review(texts, np.arange(len(data)), classes, options.reviewed)
    cell_by_class = dict(zip(codes[::-1].tolist(), labels.tolist()[::-1], strict=True))
    new_labels = {}
    changes = []
    for row in np.flatnonzero((decisions != judges.UNDECIDED) & (decisions != codes)).tolist():
        if decisions[row] != judges.DROP:
            new_labels[row] = cell_by_class[decisions[row]]
        changes.append(
            (row, labels.name, "review", labels.iloc[row], new_labels.get(row, "(dropped)"))
        )
    _set_cells(data, labels.name, new_labels)
    return data[decisions != judges.DROP], changes
