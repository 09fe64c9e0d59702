"""From a frame to validated rows, the same way for every batch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field

from audit.core.arrays import Array
from audit.core.errors import InputError, listing
from audit.core.options import Options, as_list
from audit.data.classes import Classes, class_key
from audit.data.columns import column, extract_fields, get_scalar_column
from audit.data.corpus import Corpus, build_corpus, read_texts
from audit.data.dates import DateFormat
from audit.data.label_sets import NO_LABEL, LabelSets
from audit.data.sources import Sample, Totals
from audit.data.stray_labels import check_stray_labels

MISSING_LABEL = "missing label"
TRAINING_DUPLICATE = "duplicate in the training rows"


class TextOptions(Options):
    text: str = Field(description="The column of texts.")
    encoding: str | None = Field(default=None, description="Of a text file, such as cp1251.")

    @property
    def text_columns(self) -> list[str]:
        return as_list(self.text)


class LabelOptions(TextOptions):
    label: str | None = Field(default=None, description="The column of labels.")
    missing_labels: list[Any] | None = Field(
        default=None, description="Values such as NA or -1 that mark a missing label."
    )

    @property
    def label_columns(self) -> list[str]:
        return as_list(self.label)


class RequiredLabel(LabelOptions):
    label: str = Field(description="The column of labels.")


class CorpusOptions(TextOptions):
    group: str | None = Field(
        default=None, description="A column of rows that belong together, such as one author's."
    )
    topics: int = Field(default=5, ge=2, le=50, description="How many, if there is no reference.")
    seed: int = Field(default=0, ge=0, lt=2**32, description="Of the topics and the folds.")


class SchemaOptions(CorpusOptions, LabelOptions):
    date: str | None = Field(default=None, description="The column of dates: the instrument.")
    day_first: bool | None = Field(default=None, description="Whether 01/02/2024 is in February.")


@dataclass(frozen=True)
class Schema:
    """What a sample has settled: the columns, the classes, and how dates are written."""

    options: SchemaOptions
    classes: Classes
    dates: DateFormat | None
    copies: pd.Series | None = None
    sets: LabelSets | None = None
    """Where a row may have several labels."""
    spare: Array | None = None
    """Which rows of the frame are kept although they have no label."""
    input_columns: Sequence[str] = ()
    """The columns that a model is declared to read besides the texts."""
    find_training_duplicates: Callable[[pd.Series], Array] | None = None
    """Returns a mask of the texts that the model was trained on, which are left out."""

    @classmethod
    def of(
        cls,
        sample: Sample,
        options: SchemaOptions,
        known: tuple[str, ...] = (),
        sets: LabelSets | None = None,
        is_predicted: Callable[[str], bool | None] = lambda name: None,
    ) -> "Schema":
        """The classes include the `known` ones."""
        classes, dates = Classes(known), None
        if sets:
            classes = replace(sets.labels, names=(*sets.labels.names, NO_LABEL))
        elif options.label is not None:
            labels = column(sample.frame, options.label_columns[0])
            classes = Classes.of(labels, known, options.missing_labels, is_predicted)
            class_counts = classes.count_rows(labels)
            check_stray_labels(
                class_counts, labels.name, options.missing_labels, known, is_predicted
            )
        if options.date is not None:
            dates = DateFormat.of(get_scalar_column(sample.frame, options.date), options.day_first)
        return cls(options, classes, dates, sample.copies, sets)

    def __call__(self, frame: pd.DataFrame) -> "Dataset":
        options, codes, days, marks = self.options, None, None, None
        named_columns = [*options.text_columns, *options.label_columns, *self.input_columns]
        frame = extract_fields(frame, named_columns)
        if self.sets:
            marks = self.sets(frame)
            hashes = pd.util.hash_pandas_object(pd.DataFrame(marks), index=False).to_numpy()
            # These only order the rows, and show which have no labels.
            codes = np.where(np.isnan(marks).any(axis=1), -1, (hashes >> 1).astype(int))
        elif options.label is not None:
            codes = self.classes.encode(column(frame, options.label_columns[0]), "labels")
        if self.dates is not None:
            days = self.dates(get_scalar_column(frame, options.date))
        unusable = {} if codes is None else {MISSING_LABEL: codes < 0}
        if self.spare is not None:
            unusable[MISSING_LABEL] &= ~self.spare
        if self.find_training_duplicates:
            texts = read_texts(frame, options.text)
            unusable[TRAINING_DUPLICATE] = self.find_training_duplicates(texts)
        corpus = build_corpus(
            frame,
            options.text,
            unusable=unusable,
            group=options.group,
            tie_breaks=[part for part in (codes, days) if part is not None],
            copies=self.copies,
        )
        whole = Dataset(corpus, self.classes, None if self.sets else codes, days, marks)
        return whole.of_rows(corpus, corpus.positions)

    def for_fitting(self, frame: pd.DataFrame) -> "Dataset":
        rows = self(frame)
        rows.corpus.require_enough()
        if rows.codes is not None and len(present := np.unique(rows.codes)) < 2:
            only = listing([self.classes.names[present[0]]])
            raise InputError(f"Every label is {only}; two classes are needed.")
        # A sample holds only a few of a text's copies, and weighs those.
        return replace(rows, corpus=replace(rows.corpus, copies=None))


@dataclass(frozen=True)
class Dataset:
    corpus: Corpus
    classes: Classes
    codes: Array | None
    """Each row's class, if there are labels."""
    days: Array | None
    marks: Array | None = None
    """Rows by labels, in place of `codes` where a row may have several."""

    @classmethod
    def of(cls, frame: pd.DataFrame, options: SchemaOptions) -> "Dataset":
        return Schema.of(Sample(frame), options).for_fitting(frame)

    @classmethod
    def in_classes(cls, frame: pd.DataFrame, options: SchemaOptions, classes: Classes) -> "Dataset":
        """Other data, whose labels must be among the given classes."""
        schema = Schema.of(Sample(frame), options.model_copy(update={"label": None}))
        return replace(schema, options=options, classes=classes)(frame)

    def distinct(self) -> "Dataset":
        return self.of_rows(*self.corpus.distinct())

    def of_rows(self, corpus: Corpus, kept: Array) -> "Dataset":
        parts = (None if own is None else own[kept] for own in (self.codes, self.days, self.marks))
        return Dataset(corpus, self.classes, *parts)

    def unlabelled_tally(self) -> Totals:
        """What to add to the tally of the labelled rows, which left these out."""
        rows = np.flatnonzero(np.asarray(self.codes) < 0)
        tally = replace(self.of_rows(self.corpus.of_rows(rows), rows), codes=None).tally()
        return tally | {"left_out": {MISSING_LABEL: -len(rows)}, "unlabelled": len(rows)}

    def tally(self) -> Totals:
        rows = len(self.corpus.texts)
        codes = np.full(rows, len(self.classes)) if self.codes is None else self.codes
        undated = np.zeros(rows) if self.days is None else np.isnan(self.days)
        keys = np.array([*map(class_key, self.classes.names), ""], dtype=object)
        content = {"text": self.corpus.digests, "label": pd.util.hash_array(keys)[codes]}
        if self.days is not None:
            content["date"] = self.days.round(5)
        by_class = np.bincount(codes, minlength=len(keys))[:-1]
        if self.marks is not None:
            content["label"] = self.marks.astype(np.uint64) @ pd.util.hash_array(keys[:-2])
            by_class = np.append(self.marks.sum(axis=0), np.sum(~self.marks.any(axis=1)))
        hashes = pd.util.hash_pandas_object(pd.DataFrame(content), index=False)
        return {
            "rows": rows,
            "left_out": self.corpus.left_out,
            "by_class": by_class,
            "undated_by_class": np.bincount(codes, undated, minlength=len(keys)),
            "digest": int(hashes.to_numpy().sum()),
        }


@dataclass(frozen=True)
class RowCounts:
    """What the data held, with every row accounted for."""

    rows: int
    left_out: dict[str, int]
    class_rows: dict[str, int]
    undated: int
    """Rows with no date. They count in every check but the IV pattern."""
    undated_by_class: dict[str, int]
    digest: str
    """A hash of every usable row's text, label and date, whatever their order."""
    reading: list[str] = field(default_factory=list)
    """What there is to say about how the file was read."""
    unlabelled: int = 0
    """Of `rows`, those that are audited beside labelled ones, with no label of their own."""

    @classmethod
    def of(cls, tally: Totals, classes: Classes, reading: Sequence[str] = ()) -> "RowCounts":
        def named(counts: Array) -> dict[str, int]:
            return {name: int(n) for name, n in zip(classes.names, counts, strict=False) if n}

        return cls(
            tally["rows"],
            {reason: count for reason, count in tally["left_out"].items() if count},
            named(tally["by_class"]),
            int(tally["undated_by_class"].sum()),
            named(tally["undated_by_class"]),
            f"{tally['digest'] % 2**64:016x}",
            list(reading),
            tally.get("unlabelled", 0),
        )

    @property
    def metrics(self) -> dict[str, float | None]:
        left_out = sum(self.left_out.values())
        return {
            "rows": self.rows,
            "rows_left_out": left_out,
            "rows_undated": self.undated,
            "rows_unlabelled": self.unlabelled or None,
        }

    @property
    def notes(self) -> list[str]:
        notes = [f"{n:,} rows were left out for a {reason}." for reason, n in self.left_out.items()]
        notes += self.reading
        if self.undated:
            note = (
                f"{self.undated:,} rows have no date. They count in every check but the IV pattern."
            )
            undated = self.undated_by_class
            rates = {name: undated.get(name, 0) / n for name, n in self.class_rows.items()}
            least, most = min(rates.values(), default=0), max(rates.values(), default=0)
            if self.undated >= 20 and most > 2 * least + 0.02:
                name = max(rates, key=rates.__getitem__)
                note += (
                    f" Missing dates depend on the class ({rates[name]:.0%} of `{name}` rows), so"
                    " the pattern describes the dated rows only."
                )
            notes.append(note)
        return notes
