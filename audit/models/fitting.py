"""Getting to know a model: its classes, whether its answers can be read, and what it reads."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from audit.core.arrays import Array
from audit.core.errors import InputError
from audit.data.classes import Classes, ambiguous_label, class_key
from audit.data.columns import column, column_name, stripped
from audit.data.dataset import Dataset
from audit.data.label_sets import NO_LABEL
from audit.models import probe
from audit.models.model import Model
from audit.models.outputs import scores_in
from audit.models.reader import Reader
from audit.models.serving import cutoffs, label_cutoffs
from audit.models.source import Source
from audit.text.rows import Predictions, Rows

_ROUNDING = 1e-4


def probed(source: Source, data: Dataset) -> Model:
    """The model, once a few answers have shown that it can be read. Columns show all of theirs."""
    frame, positions, options = data.corpus.frame, data.corpus.positions, source.options
    source.prepare(frame, positions, data.classes)
    codes = data.codes
    rows = probe.probe_rows(codes, len(frame), probe.PROBE_ROWS if source.memory else len(frame))
    table = source.table(frame.iloc[rows]).set_axis(positions[rows])
    classes = data.classes or probe.classes_in(table, options.label_map)
    model = _create_model(source, classes, codes)
    if not data.classes and scores_in(table).shape[1] == 1:
        # A few labels would not show every class.
        model.open_cache()
        classes = probe.classes_in(source.table(frame.set_axis(positions)), options.label_map)
        model = _create_model(source, classes, codes)
    if model.is_multilabel:
        raw = probe.read_labels(model.reader, table)
    else:
        raw = probe.read_classes(model.reader, table, None if codes is None else codes[rows])
    if options.threshold is not None and scores_in(table).shape[1] == 1 and not np.sum(raw % 1):
        raise InputError("A threshold needs probabilities, and the model gives only labels.")
    probe.warn_of_unparsed_outputs(model.reader, len(table))
    model.reader.unread.clear()
    model.open_cache()
    return model


def _create_model(source: Source, classes: Classes, codes: Array | None) -> Model:
    options = source.options
    is_multilabel = NO_LABEL in classes.names
    if is_multilabel:
        classes = replace(classes, names=classes.names[:-1])
        limits = label_cutoffs(options.threshold, classes)
    else:
        limits = cutoffs(options.threshold, classes, None if codes is None else codes[codes >= 0])
    reader = Reader(classes, options.label_map, source.memory is not None, options.label_separator)
    return Model(source, reader, limits, is_multilabel)


def with_inputs(model: Model, rows: Rows, labels: Sequence[str]) -> Model:
    """With the columns that it reads besides the texts. Shuffling a column shows that."""
    frame, source = rows.texts.frame, model.source
    declared = source.memory.predictor.columns if source.memory else ()
    taken = {column_name(frame, name) for name in (*source.texts, *labels)}
    names = [*(frame if declared is None else declared), *source.options.inputs]
    names = [own for own in dict.fromkeys(column_name(frame, n) for n in names) if own not in taken]
    chosen = rows.distinct[: probe.PROBE_ROWS]
    donors = rows.distinct[-len(chosen) :]

    def matter(shuffled: Sequence[str]) -> bool:
        changes = {name: column(frame, name).iloc[donors].array for name in shuffled}
        after = model.ask(rows, chosen, changes).raw
        return not np.allclose(after, rows.predictions[0].raw[chosen], atol=_ROUNDING)

    if declared is None and names:
        # Most models read none, which one shuffle of them all shows.
        names = [name for name in names if matter([name])] if matter(names) else []
        given = (column_name(frame, name) for name in source.options.inputs)
        names = list(dict.fromkeys([*names, *given]))
    return replace(model, inputs=names).add_monitor(rows)


def has_class(source: Source, frame: pd.DataFrame, label: str, name: str) -> bool | None:
    """Whether the model has this class; None if its answers on the class's rows cannot tell."""
    if class_key(name) in map(class_key, source.options.label_map.values()):
        return True
    labels = column(frame, label).astype(str).str.strip()
    rows = frame[(labels == name).to_numpy()].head(probe.PROBE_ROWS) if source.memory else frame
    others = set(map(class_key, stripped(labels).dropna().unique()))
    return probe.has_class(source.table(rows), name, len(others) + 1)


def refuse_placeholder_class(classes: Classes, predictions: Sequence[Predictions]) -> None:
    """Data sets mark unlabelled rows with -1 or -100, which would count as the model's errors."""
    for place, name in enumerate(classes.names):
        is_placeholder = re.fullmatch(r"-\d+", name) and classes.find(0) is not None
        if is_placeholder and not any(own.raw[:, place].any() for own in predictions):
            raise ambiguous_label(name, "the model never gives it")
