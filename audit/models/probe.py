"""What a model's first answers show, before the rest are paid for."""

import logging
from math import perm
from typing import Any

import numpy as np
import pandas as pd

from audit.core.arrays import Array
from audit.core.errors import InputError, listing
from audit.data.cells import parse_serialized
from audit.data.classes import Classes, class_key
from audit.data.columns import to_numbers
from audit.data.label_sets import NO_LABEL
from audit.models.class_names import Unmatched, class_named_by, likeliest_map, map_line, words_of
from audit.models.outputs import SERVED, is_unnamed, own_name, scores_in, unwrap_single_label
from audit.models.reader import UNSEEN, Reader, holds_scores, is_short
from audit.models.reasoning import strip_reasoning
from audit.text.rows import ABSTAINED, OTHER_CLASS

PROBE_ROWS = 48
_BY_CHANCE = 0.001
PARSER_ADVICE = (
    "Make the model answer with a class's name, map its own names in label_map, or pass "
    "output_parser, a function from one output to its class (--output-parser FILE.py:FUNCTION)."
)
log = logging.getLogger("audit")


def probe_rows(codes: Array | None, rows: int, most: int) -> Array:
    """As many of each class as there is room for."""
    if codes is None:
        return np.arange(min(rows, most))
    turns = pd.Series(codes).groupby(codes).cumcount().to_numpy()
    order = np.argsort(turns, kind="stable")
    return order[codes[order] >= 0][:most]


def read_classes(reader: Reader, table: pd.DataFrame, codes: Array | None) -> Array:
    """The probabilities; or else an error, with the line that would mend it."""
    try:
        raw, served = reader(table)
        _require_answers(reader, (served < 0) & (served != OTHER_CLASS))
        if reader.label_map and codes is not None:
            _confirm_map(reader, table, served.clip(ABSTAINED), codes)
    except Unmatched as error:
        raise InputError(f"{error} {_remedy(reader, table, codes)}") from None
    return raw


def read_labels(reader: Reader, table: pd.DataFrame) -> Array:
    """The same for a model that may give a text several labels."""
    try:
        chances, statuses = reader.independent(table)
        _require_answers(reader, statuses < 0)
    except Unmatched as error:
        raise InputError(f"{error} Say what each name means: label_map={{NAME: LABEL}}.") from None
    return chances


def warn_of_unparsed_outputs(reader: Reader, row_count: int) -> None:
    """Tell the user after the first batch, so that a paid audit can be stopped early."""
    unparsed_count = reader.count_unparsed_outputs().total()
    if reader.is_live and unparsed_count:
        log.warning(
            "%d of the model's first %d outputs could not be parsed. %s",
            unparsed_count,
            row_count,
            PARSER_ADVICE,
        )


def _require_answers(reader: Reader, abstained: Array) -> None:
    if abstained.mean() > 1 / 2:
        raise Unmatched(
            f"Most of the model's first {len(abstained)} answers name no class, such as "
            f"{listing(list(reader.unread) or [''], 3)}. The classes are "
            f"{listing(reader.classes.names, 20)}."
        )


def _by_own_name(table: pd.DataFrame) -> pd.DataFrame:
    """1 in the column of each row's answer, under the model's own names."""
    scores = scores_in(table)
    if scores.shape[1] == 1:
        labels = table.get(SERVED, scores.iloc[:, 0]).map(unwrap_single_label).dropna()
        return pd.get_dummies(labels.astype(str)).reindex(table.index, fill_value=False)
    top = scores.apply(to_numbers).to_numpy().argmax(axis=1)
    return pd.DataFrame(np.eye(scores.shape[1])[top], columns=list(map(own_name, scores.columns)))


def _remedy(reader: Reader, table: pd.DataFrame, codes: Array | None) -> str:
    answers, names = _by_own_name(table), reader.classes.names
    are_names = all(map(is_short, answers.columns)) or scores_in(table).shape[1] > 1
    if not (are_names and 0 < answers.shape[1] <= len(names) + len(table) / 4):
        return PARSER_ADVICE
    if codes is None:
        return f"Say what each means: {map_line(dict.fromkeys(answers.columns, 'CLASS'))}."
    line = map_line(likeliest_map(answers, codes, names))
    return f"Going by {len(table):,} rows' labels, this may be what you mean: {line}."


def _confirm_map(reader: Reader, table: pd.DataFrame, served: Array, codes: Array) -> None:
    """A sign test of the given map against the best one, for all that might have been chosen."""
    answers, names = _by_own_name(table), reader.classes.names
    if not any(class_key(name) in reader.mapped for name in answers):
        return
    indicators = pd.get_dummies(served[served != ABSTAINED])
    best = likeliest_map(indicators, codes[served != ABSTAINED], names)
    moved = sum(names[int(place)] != name for place, name in best.items())
    right = np.array(
        [best.get(place) == names[code] for place, code in zip(served, codes, strict=True)]
    )
    won, lost = np.sum(right & (served != codes)), np.sum(~right & (served == codes))
    # Hoeffding's bound on so large a lead among the rows where the two maps differ.
    chance = np.exp(-((won - lost) ** 2) / (2 * max(won + lost, 1)))
    if chance * perm(len(names), moved) < _BY_CHANCE:
        raise Unmatched(
            f"With this label_map the model is right about {np.sum(served == codes)} of "
            f"{len(codes)} rows, and with another about {right.sum()}."
        )


def classes_in(table: pd.DataFrame, label_map: dict[str, str]) -> Classes:
    """With no labels and no reference, the first answers say what the classes are."""
    scores, meant = scores_in(table), {class_key(name): own for name, own in label_map.items()}
    if scores.shape[1] > 1:
        mapped = (meant.get(class_key(name), name) for name in map(own_name, scores.columns))
        classes = [*dict.fromkeys(str(name) for name in mapped if name not in (None, ""))]
        values = scores.apply(to_numbers).to_numpy()
        are_independent = 0 <= values.min() <= values.max() <= 1 and values.sum(axis=1).max() > 1.1
        return Classes((*classes, NO_LABEL) if are_independent else tuple(classes))
    answers = table.get(SERVED, scores.iloc[:, 0]).map(unwrap_single_label).dropna()
    if SERVED not in table and holds_scores(answers, Classes(())):
        return Classes(("0", "1"))
    # "Spam." and "spam" are one class, under the commoner spelling.
    spellings = {}
    for answer in answers.map(_get_answer_name).value_counts().index[::-1]:
        if is_short(answer) and not meant:
            spellings[words_of(answer.strip("*`\"' .!"))] = answer
    names = [*spellings.values(), *(name for name in meant.values() if name not in (None, ""))]
    # An edited text may get an answer that none of the first ones had.
    return Classes((*Classes.of(pd.Series(names, dtype=object), missing=()).names, UNSEEN))


def _get_answer_name(output: Any) -> str:
    """Return the output without its reasoning, or the first value of a JSON object or list."""
    answer = parse_serialized(strip_reasoning(str(output)))
    while isinstance(answer, dict | list):
        answer = next(iter(answer.values() if isinstance(answer, dict) else answer), "")
    return str(answer)


def has_class(table: pd.DataFrame, name: str, classes: int) -> bool | None:
    """Whether a model has this class, among so many in all; None if these answers cannot tell."""
    scores, sought = scores_in(table), Classes((name,))
    if not is_unnamed(scores) and any(class_named_by(own, sought) == 0 for own in scores):
        return True
    if scores.shape[1] == 1:
        answers = table.get(SERVED, scores.iloc[:, 0]).dropna()
        if class_key(name) in map(class_key, answers.unique()):
            return True
        if not holds_scores(answers, sought):
            return None
    is_named = scores.shape[1] > 1 and not is_unnamed(scores)
    return not is_named and max(scores.shape[1], 2) == classes
