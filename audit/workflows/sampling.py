"""The rows that checks are fitted on, each model's answers on them, and the way to all others."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from audit.checks.population import POPULATION
from audit.core.errors import InputError
from audit.data import sources
from audit.data.classes import get_single_labels
from audit.data.columns import column, extract_fields, set_column
from audit.data.corpus import read_texts
from audit.data.dataset import MISSING_LABEL, Dataset, RowCounts, Schema, SchemaOptions
from audit.data.label_cells import has_empty_lists
from audit.data.label_sets import LabelSets
from audit.data.sources import Totals
from audit.data.spark import Distributed
from audit.data.stray_labels import describe_doubtful_classes
from audit.effects.reference import Reference
from audit.models import fitting
from audit.models.model import Model
from audit.models.source import Source
from audit.text.rows import Rows
from audit.workflows import few_labels
from audit.workflows.options import ClassifierOptions
from audit.workflows.training_overlap import TrainingOverlap

log = logging.getLogger("audit")


@dataclass(frozen=True)
class Sampled:
    data: Dataset
    rows: Rows
    models: list[Model]
    schema: Schema
    rest: sources.Source | None
    """None if the sample is all there is."""
    notes: list[str]
    pool: Dataset | None = None
    """The same with the unlabelled rows, where those are audited too."""

    @classmethod
    def draw(
        cls,
        data: Any,
        options: SchemaOptions,
        candidates: Sequence[Source] = (),
        reference: Reference | None = None,
        training: pd.DataFrame | None = None,
    ) -> "Sampled":
        """With `candidates`, the options are those of an audit of classifiers."""
        asking = options if isinstance(options, ClassifierOptions) else None
        texts, labels = options.text_columns, options.label_columns
        source = _source(data, options, candidates)
        label = sources.Label(labels[0], options.missing_labels or ()) if len(labels) == 1 else None
        drawn = source.sample(options.text, label)
        separator = asking.label_separator if asking else None
        sets = LabelSets.of(drawn.frame, labels, separator, options.missing_labels)
        if sets and (reference or not candidates):
            raise InputError(
                "A reference needs one class for each row. Audit a multi-label model against its "
                "labels, without one."
            )
        known = tuple(reference.classes if reference else ())
        has_class = [
            partial(_has_class, candidate, drawn.frame, options) for candidate in candidates
        ]
        schema = Schema.of(drawn, options, known, sets, *has_class[:1])
        schema = replace(schema, input_columns=asking.inputs if asking else ())
        if training is not None:
            overlap = TrainingOverlap(read_texts(training, options.text).tolist())
            schema = replace(schema, find_training_duplicates=overlap.find_rows)
        whole = sample = schema.for_fitting(drawn.frame)
        pool, lacks_labels = None, MISSING_LABEL in whole.corpus.left_out
        if asking and label and not sets and lacks_labels and drawn.has_every_label(label):
            pool = sample = few_labels.with_unlabelled(
                whole, drawn.frame, schema, candidates, asking
            )
        if not schema.classes:
            # With no baseline, only the rows that experiments draw on are predicted.
            first = slice(2 * POPULATION)
            sample = replace(schema, copies=None)(whole.corpus.frame[first])
            positions = whole.corpus.positions[first][sample.corpus.positions]
            sample = replace(sample, corpus=replace(sample.corpus, positions=positions))
        sample = sample.distinct()
        log.info("Reading %s rows", f"{len(sample.corpus.texts):,}")
        if asking:
            rows, models = _predicted(sample, candidates, asking)
        else:
            rows, models = Rows.of(sample, options.seed, (), texts), []
        rest = None if drawn.copies is None else source
        if rest and not pool and np.any(rows.is_chosen):
            raise InputError(f"chosen is for up to {sources.SAMPLE_ROWS:,} labelled rows.")
        notes = drawn.notes
        if label and not sets:
            notes = notes + _describe_labels(column(drawn.frame, label.name), rows, schema, known)
        return cls(whole, rows, models, schema, rest, notes, pool)

    def total(self, measure: Callable[[Rows], Totals]) -> tuple[Totals, RowCounts]:
        if self.rest:
            # A pool holds every label, so the other rows are only counted.
            on_rows = None if self.pool else measure
            on_batch = partial(_measure_batch, self.schema, self.models, on_rows)
            totals = self.rest.total(on_batch, self.schema.options.text)
        else:
            totals = {"tally": self.data.tally()}
        tally = sources.merge(totals["tally"], self.pool.unlabelled_tally() if self.pool else {})
        counts = RowCounts.of(tally, self.data.classes, self.notes)
        return totals.get("sums") or measure(self.rows), counts


def _has_class(
    candidate: Source, frame: pd.DataFrame, options: SchemaOptions, name: str
) -> bool | None:
    """Return whether the model has the class `name`, or None if its predictions cannot tell."""
    label = options.label_columns[0]
    frame = extract_fields(frame, [*options.text_columns, label, *candidate.options.inputs]).copy()
    set_column(frame, label, get_single_labels(column(frame, label), options.missing_labels))
    return fitting.has_class(candidate, frame, label, name)


def _describe_labels(
    labels: pd.Series, rows: Rows, schema: Schema, known: Sequence[str]
) -> list[str]:
    """Return notes on labels whose meaning the data does not establish."""
    names = schema.classes.names
    confirmed_names = set(known)
    for predictions in rows.predictions:
        served = np.unique(predictions.served)
        confirmed_names.update(names[index] for index in served[served >= 0])
    notes = describe_doubtful_classes(schema.classes.count_rows(labels), confirmed_names)
    if has_empty_lists(labels):
        notes.append(
            f"No row of `{labels.name}` has more than one label, so an empty list was read as a "
            "missing label. For a multi-label model, set label_separator (--label-separator)."
        )
    return notes


def _predicted(
    sample: Dataset, candidates: Sequence[Source], options: ClassifierOptions
) -> tuple[Rows, list[Model]]:
    is_chosen = few_labels.chosen_rows(sample, options.chosen)
    models = [fitting.probed(own, sample) for own in candidates]
    sample = replace(sample, classes=sample.classes or models[0].classes)
    options.confirm(sample.classes.names)
    answers = [model.predict(sample) for model in models]
    if options.missing_labels is None:
        fitting.refuse_placeholder_class(sample.classes, answers)
    codes = None
    if options.calibrate and sample.codes is not None:
        codes = np.where(is_chosen, -1, sample.codes)
    scaled = [
        model.scaled(own, sample.corpus.weights, codes)
        for model, own in zip(models, answers, strict=True)
    ]
    rows = Rows.of(sample, options.seed, [own for _, own in scaled], options.text_columns)
    taken = [*options.label_columns, *filter(None, [options.chosen])]
    models = [
        fitting.with_inputs(own, rows.of_model(n), taken) for n, (own, _) in enumerate(scaled)
    ]
    inputs = list(dict.fromkeys(name for model in models for name in model.inputs))
    return replace(rows, texts=replace(rows.texts, inputs=inputs), is_chosen=is_chosen), models


def _measure_batch(
    schema: Schema,
    models: list[Model],
    measure: Callable[[Rows], Totals] | None,
    frame: pd.DataFrame,
) -> Totals:
    batch = schema(frame)
    if not batch.corpus.texts or not schema.classes or measure is None:
        return {"tally": batch.tally()}
    log.info("Measuring %s rows", f"{len(frame):,}")
    distinct = batch.distinct()
    rows = Rows.of(
        distinct,
        schema.options.seed,
        [model.predict(distinct, keep=False) for model in models],
        schema.options.text_columns,
    )
    return {"tally": batch.tally(), "sums": measure(rows)}


def _source(data: Any, options: SchemaOptions, candidates: Sequence[Source]) -> sources.Source:
    if not type(data).__module__.startswith("pyspark.sql"):
        return sources.as_source(data, options.text_columns[0], options.encoding)
    if any(own.memory and own.memory.store for own in candidates):
        raise InputError(
            "prediction_cache is a local folder, which Spark's executors cannot share."
        )
    return Distributed(data)
