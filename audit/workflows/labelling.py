"""Choosing the rows whose labels would settle a verdict."""

from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field, PositiveInt

from audit.checks.cue_gaps import paired_gaps
from audit.checks.shortcuts import Shortcuts
from audit.core.arrays import Array
from audit.core.errors import InputError
from audit.core.options import takes
from audit.core.threads import one_blas_thread
from audit.data.classes import Classes
from audit.data.columns import column
from audit.data.corpus import MIN_ROWS, build_corpus
from audit.data.files import as_frame
from audit.workflows.forecast import random_labels_needed
from audit.workflows.measured import Measured
from audit.workflows.model import ModelOptions
from audit.workflows.options import ClassifierOptions
from audit.workflows.sheets import text_ids, with_sheets


class ChoosingOptions(ClassifierOptions):
    label: str = Field(description="The column of labels, blank where a row has none.")
    rows: PositiveInt = Field(default=300, description="How many to choose.")


class LabellingOptions(ChoosingOptions, ModelOptions):
    pass


@takes(LabellingOptions)
@one_blas_thread
def rows_to_label(data: Any, options: LabellingOptions) -> pd.DataFrame:
    """Choose the unlabelled rows whose labels would do most to settle an audit.

    They come with their index, in random order. Fill in their labels, mark them in a column, and
    audit all the data with that column as `chosen`.

    Parameters
    ----------
    data
        A pandas DataFrame or a file's path, with labelled and unlabelled rows.

    Examples
    --------
    >>> world = audit.simulate(2000)
    >>> few = world.data.assign(label=world.data.label.where(world.data.index < 400))
    >>> chances = world.probability
    >>> len(audit.rows_to_label(few, text="text", label="label", predictions=chances, rows=100))
    100
    """
    given = as_frame(data, options.text_columns[0], options.encoding)
    frame, options = with_sheets(given, options)
    labels = column(frame, options.label)
    classes = Classes.of(labels, missing=options.missing_labels, is_predicted=lambda name: False)
    codes = classes.encode(labels, "labels")
    if np.sum(codes >= 0) < MIN_ROWS or len(classes) < 2:
        # An audit starts from a random sample, which the order of the hashes gives.
        corpus = build_corpus(frame, options.text, tie_breaks=[-codes])
        first = corpus.positions[~pd.Series(corpus.digests).duplicated()]
        positions = first[codes[first] < 0][: options.rows]
    else:
        # Labels cannot settle an experiment, so none is paid for.
        options = options.model_copy(update={"intervention_budget": 0})
        measured = Measured.of(frame, [(options.model, options.predictions)], options)
        # Large data is audited on a sample, so rows are found again by their texts.
        texts = measured.sample.rows.texts.frame.iloc[_most_telling(measured, options.rows)]
        places = pd.Series(range(len(frame)), text_ids(frame, options)).groupby(level=0).first()
        positions = places[text_ids(texts, options)].to_numpy()
    if not len(positions):
        raise InputError("Every text has a label. Add rows whose label is blank.")
    return given.iloc[positions]


def _most_telling(measured: Measured, wanted: int) -> Array:
    """First those with the cues in doubt, and then a random sample, which the other checks need."""
    task = measured.tasks[""]
    rows, context, totals = task.rows, task.contexts[0], measured.totals[""]
    if rows.marks is not None:
        raise InputError("Choosing rows needs one class for each row.")
    context = replace(context, conviction_alpha=task.plan.error_share(context))
    check = task.plan.fits[Shortcuts.name][0]
    assert isinstance(check, Shortcuts)
    sums = totals[Shortcuts.name][0]
    suspects, flags = check.suspects(
        paired_gaps(check.shortlist, sums, context), sums, rows, context
    )
    best = list(islice(suspects.choose(flags), wanted))
    # Where both kinds are short of labels, the cues get half.
    random = random_labels_needed(measured.report(0).checks, rows)
    chosen = [row for row, _ in best[: max(wanted - random, wanted // 2)]]
    others = np.setdiff1d(np.arange(len(rows.unlabelled)), chosen)[: wanted - len(chosen)]
    return rows.unlabelled[np.union1d(chosen, others).astype(int)]
