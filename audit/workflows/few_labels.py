"""Data in which only some rows have labels, and some of those got theirs on request."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from audit.core.arrays import Array
from audit.core.errors import InputError
from audit.data.classes import MAX_CLASSES, Classes, class_key
from audit.data.columns import column, has_column, stripped
from audit.data.corpus import MIN_ROWS, read_texts, text_digests
from audit.data.dataset import Dataset, Schema
from audit.models.source import Source
from audit.stats.completion import chance_of_random
from audit.text.attributes import Column
from audit.text.rows import Rows
from audit.text.tfidf import Projection, Tfidf
from audit.workflows.options import ClassifierOptions

_BY_CHANCE, _DIRECTIONS, _NEARLY_ALL = 0.001, 6, 0.8


def with_unlabelled(
    labelled: Dataset,
    frame: pd.DataFrame,
    schema: Schema,
    sources: Sequence[Source],
    options: ClassifierOptions,
) -> Dataset:
    """With the rows that lack a label, unless they repeat a labelled text or cannot be measured."""
    digests = text_digests(read_texts(frame, options.text))[0]
    spare = ~np.isin(digests, labelled.corpus.digests)
    specs = (
        own.get("column") if isinstance(own, Mapping) else own
        for own in options.attributes.values()
    )
    needed = [own for own in specs if isinstance(own, str) and has_column(frame, own)]
    for name in [*needed, *(name for own in sources for name in own.columns.values())]:
        spare &= _like(column(frame, name), column(labelled.corpus.frame, name), labelled.classes)
    return replace(schema, spare=spare, copies=None)(frame)


def _like(values: pd.Series, usable: pd.Series, classes: Classes) -> Array:
    """Which cells hold what the labelled rows' cells do, and no blank or placeholder."""
    cells, known = stripped(values.astype(str)), {*map(class_key, usable.astype(str).unique())}
    if usable.dtype.kind == "f" and (usable % 1).any():
        return np.asarray((values >= 0) | (values.notna() & (usable.min() < 0)))
    if len(known) > MAX_CLASSES:
        return np.asarray(cells.notna())
    known |= {*map(class_key, classes.names)}
    return np.asarray(values.astype(str).map(class_key).isin(known) & values.notna())


def chosen_rows(data: Dataset, name: str | None) -> Array:
    """A mask of the rows whose labels are no random sample."""
    if name is None:
        return np.zeros(len(data.corpus.texts), dtype=bool)
    if data.codes is None:
        raise InputError("chosen needs labels, with one class for each row.")
    chosen = Column(name).values(data.corpus.frame) == 1
    # Rows stand in the order of their hashes. Whoever labelled nearly all the first ones took a
    # random sample, which is how `rows_to_label` asks for one.
    if (data.codes < 0).any():
        chosen[: np.argmax(np.append(0, np.cumsum((data.codes >= 0) - _NEARLY_ALL)))] = False
    if (random := np.sum(~chosen & (data.codes >= 0))) < MIN_ROWS:
        raise InputError(
            f"Only {random} labelled rows were not chosen, and {MIN_ROWS} are needed. Keep the "
            "unlabelled rows in the data, or label some at random."
        )
    return np.asarray(chosen)


def can_complete(rows: Rows) -> bool:
    """Whether the labelled rows are like the others, so that they can stand for them."""

    def is_random_sample() -> bool:
        if rows.codes.min() >= 0:
            return False
        tokens = rows.texts.tokens
        words = Tfidf.fit(tokens, topical=True)(tokens)
        features = [Projection.fit(words, _DIRECTIONS)(words), np.log1p(tokens.lengths)]
        features.append(rows.predictions[0].raw[:, 1:])
        if rows.days is not None:
            rank = pd.Series(rows.days).rank(pct=True).fillna(0)
            features += [rank, rank**2]
        distinct = rows.distinct
        chance = chance_of_random(rows.at_random[distinct], np.column_stack(features)[distinct])
        return chance > _BY_CHANCE

    return bool(rows.at_random.all()) or rows.once("can complete", is_random_sample)


def labels_note(rows: Rows) -> list[str]:
    if rows.codes.min() >= 0 or can_complete(rows):
        return []
    return [
        "The labelled rows differ from the others in subject, length, date or prediction, so "
        "comparisons with the labels describe the labelled rows alone."
    ]
