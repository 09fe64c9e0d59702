"""The training rows that taught a finding, and what they have in common."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from audit.core.arrays import Array
from audit.core.errors import InputError
from audit.core.memo import Memo
from audit.core.privacy import mask
from audit.core.verdict import Cause, Finding
from audit.data.cells import has_only_scalars
from audit.data.classes import Classes
from audit.data.columns import (
    MAX_CATEGORIES,
    column,
    column_name,
    extract_fields,
    has_column,
    stripped,
)
from audit.data.corpus import read_texts
from audit.data.dates import DateFormat, day_name
from audit.data.files import as_frame
from audit.data.label_sets import LabelSets
from audit.edits.boilerplate import boilerplate_edit
from audit.edits.dealing import Edit, Marked
from audit.edits.kinds import declarations, make_inline_edits, users_kind
from audit.edits.patterns import terms_edit
from audit.edits.span_keys import assign_span_keys, find_leading_key, match_span_keys, select_spans
from audit.stats.periods import period_of, period_starts
from audit.stats.tolerance import enrichment
from audit.text.attributes import Texts
from audit.text.cues import Cue, presence
from audit.text.tokens import tokenise

MAX_ROWS = 500_000
_PERIODS, _CLUSTERED, _BY_CHANCE = 5, 0.5, 0.001


@dataclass(frozen=True)
class Training:
    """Training rows in the user's order, with the options of an audit or a repair."""

    frame: pd.DataFrame
    options: Any
    _once: Memo = field(default_factory=Memo)

    @classmethod
    def read(cls, data: Any, options: Any) -> "Training":
        frame = as_frame(data, options.text_columns[0], options.encoding)
        if not options.label_columns:
            raise InputError("Tracing a finding to the training rows needs their label column.")
        if not 0 < len(frame) <= MAX_ROWS:
            raise InputError(f"The training data must have from 1 to {MAX_ROWS:,} rows.")
        for name in (*options.text_columns, *options.label_columns):
            column_name(frame, name)
        return cls(frame, options)

    def columns(self, finding: Finding) -> list[str]:
        return [finding.column] if finding.column else self.options.text_columns

    def texts(self, name: str) -> list[str]:
        return self._once(("texts", name), lambda: read_texts(self.frame, name).tolist())

    def tokenised(self, name: str) -> Texts:
        texts = self.texts(name)
        return self._once(("tokens", name), lambda: Texts(self.frame, texts, tokenise(texts)))

    @cached_property
    def sets(self) -> LabelSets | None:
        options = self.options
        return LabelSets.of(
            self.frame, options.label_columns, options.label_separator, options.missing_labels
        )

    def classes(self, finding: Finding) -> tuple[Classes, Array]:
        """Those of the finding's task, and each row's, or -1."""
        if self.sets is None:
            labels = column(self.frame, self.options.label_columns[0])
            classes = Classes.of(labels, missing=self.options.missing_labels)
            return classes, classes.encode(labels, "labels")
        marks = np.nan_to_num(self.sets(self.frame), nan=-1).astype(int)
        if finding.label is None or (place := self.sets.labels.find(finding.label)) is None:
            return self.sets.labels, np.where(marks.max(axis=1) > 0, marks.argmax(axis=1), -1)
        return Classes((f"not {finding.label}", finding.label)), marks[:, place]

    def edit(self, cause: Cause, name: str) -> Edit | None:
        """The one that experiments make for this cause, in this column, if it is of spans."""
        if cause.kind != "spans":
            return terms_edit([cause.name]) if cause.kind in ("word", "phrase") else None
        texts = self.texts(name)
        declared = declarations(self.options.must_not_matter)
        if given := declared.get(cause.name):
            return kind if isinstance(kind := users_kind(given, texts[0]), Edit) else None
        if cause.name == "boilerplate":
            return self._once(("boilerplate", name), lambda: boilerplate_edit(texts))
        # A link that stands inside boilerplate teaches a model as much as any other link.
        return self._once(("inline", name), lambda: make_inline_edits(texts)).get(cause.name)

    def marked(self, edit: Edit, name: str) -> list[Marked]:
        return self._once(("marked", edit, name), lambda: list(map(edit.mark, self.texts(name))))

    def having(self, finding: Finding) -> Array:
        """A mask of the rows with its cause."""
        cause, found = finding.cause, np.zeros(len(self.frame), dtype=bool)
        for name in self.columns(finding) if cause else ():
            assert cause
            if cause.kind == "spans" and (edit := self.edit(cause, name)):
                marked = self.marked(edit, name)
                if cause.name == "boilerplate":
                    marked = self._select_boilerplate(marked, finding)
                found |= [bool(text.spans) for text in marked]
            elif cues := _cues(cause, name):
                texts = self.tokenised(name)
                found |= presence(texts, cues).getnnz(axis=1) > 0
            if cause.kind == "value" and not found.any():
                # A table that is read with `preserve_text` has "1.50" where the audit saw 1.5.
                numbers = pd.to_numeric(column(self.frame, name), errors="coerce")
                found |= numbers.astype(float).to_numpy() == pd.to_numeric(cause.name, "coerce")
        return found

    def _select_boilerplate(self, marked: list[Marked], finding: Finding) -> list[Marked]:
        """Keep the span that `finding` names, or else the one most associated with a class."""
        assert finding.cause
        keyed = assign_span_keys(marked)
        span_keys = match_span_keys(keyed, finding.cause)
        return select_spans(keyed, span_keys or {find_leading_key(keyed, self.classes(finding)[1])})

    def taught(self, finding: Finding) -> Array:
        """A mask of those of them in the class that it pulls toward."""
        having, (classes, codes) = self.having(finding), self.classes(finding)
        toward = (
            classes.find(finding.cause.class_name)
            if finding.cause and finding.cause.class_name
            else None
        )
        if toward is None and having.any():
            labels = codes[:, None] == np.arange(len(classes))
            toward = int(np.argmax(labels[having].mean(axis=0) - labels.mean(axis=0)))
        return np.asarray(having & (codes == toward))

    @cached_property
    def _slices(self) -> dict[str, pd.Series]:
        """By column of few values, and for the dates: what to call each row's part."""
        options, slices = self.options, {}
        taken = [*options.text_columns, *options.label_columns]
        if options.date and has_column(self.frame, options.date):
            dates = column(self.frame, options.date)
            days = DateFormat.of(dates, options.day_first)(dates)
            if len(known := days[~np.isnan(days)]):
                starts = period_starts(known, _PERIODS)
                ends = [*starts[1:], known.max()]
                names = np.array(
                    [
                        f"date from {day_name(a)} to {day_name(b)}"
                        for a, b in zip(starts, ends, strict=True)
                    ]
                )
                slices[str(dates.name)] = pd.Series(names[period_of(days, starts)]).mask(
                    np.isnan(days)
                )
            taken.append(options.date)
        frame = extract_fields(self.frame, taken)
        other_columns = frame.drop(columns=[column_name(frame, name) for name in taken])
        for name, values in other_columns.items():
            if not has_only_scalars(values):
                continue
            values = stripped(values.astype(str)).reset_index(drop=True)
            if values.nunique() <= MAX_CATEGORIES or name == options.group:
                slices[name] = f"have {name} = " + values
        return slices

    def origin(self, finding: Finding) -> Finding:
        """The finding, with the rows that taught it and a sentence on them."""
        if finding.cause is None or not (taught := self.taught(finding)).any():
            return finding
        # Against the rest of their class, since a source may well be commoner in one class.
        codes = self.classes(finding)[1]
        peers, count = codes == codes[taught][0], int(taught.sum())
        best, where = (
            _BY_CHANCE,
            "They do not cluster in a period, group or source." if self._slices else "",
        )
        for name, parts in self._slices.items():
            hits, sizes = parts[taught].value_counts(), parts[peers].value_counts()
            if name == finding.column or hits.empty or hits.iloc[0] < _CLUSTERED * count:
                continue
            size = sizes[hits.index[0]]
            chance = (
                enrichment(hits.iloc[0], size, count, peers.sum()) * len(sizes) * len(self._slices)
            )
            if chance < best:
                best, where = (
                    chance,
                    f"{hits.iloc[0] / count:.0%} of them {mask(hits.index[0])}, against "
                    f"{size / peers.sum():.0%} of their class.",
                )
        return replace(
            finding,
            rows=np.flatnonzero(taught).tolist(),
            origin=f"{count:,} training rows taught it. {where}".strip(),
        )


def _cues(cause: Cause, name: str) -> list[Cue]:
    if cause.kind == "subject":
        return [Cue("word", word) for word in cause.words]
    if cause.kind in ("spans", "column", "length"):
        return []
    return [Cue(cause.kind, cause.name, column=name if cause.kind == "value" else None)]
