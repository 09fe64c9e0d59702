"""A table of outputs as a probability for each class, and the class that is served."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from audit.core.arrays import Array
from audit.core.errors import InputError, listing
from audit.data.classes import Classes, blank_like, class_key
from audit.data.columns import to_numbers
from audit.data.label_sets import members
from audit.models.answer_grammar import AnswerGrammar, has_negation
from audit.models.class_names import (
    Unmatched,
    class_named_by,
    is_of_first_class,
    match_columns,
    words_of,
)
from audit.models.outputs import (
    SERVED,
    SIGMOID_PREFIX,
    UNPARSED_OUTPUT,
    is_unnamed,
    own_name,
    scores_in,
    unwrap_single_label,
)
from audit.models.probabilities import (
    SUM_TOLERANCE,
    ScoreConverter,
    check_present,
    has_log_probabilities,
    parse_scores,
)
from audit.text.rows import ABSTAINED, OTHER_CLASS, UNPARSED

UNSEEN = "(another class)"
_CODE = re.compile(r"(?i)(?:(?:label|class)[_ ]?)?(-?\d+)")
_LABEL_SEPARATORS = (",", "|", ";", "\n")
# A column of predictions may name a class that the labels lack. Above this share of its rows, the
# probable cause is a missing `label_map`.
MAX_UNKNOWN_NAME_SHARE = 0.05


@dataclass
class Reader:
    classes: Classes
    label_map: Mapping[Any, Any] = field(default_factory=dict)
    is_live: bool = True
    """A live model's stray answer is an abstention. In a column, it is more likely a mistake."""
    label_separator: str | None = None
    unread: Counter[str] = field(default_factory=Counter)
    """The answers that name no class."""
    _converter: ScoreConverter = field(default_factory=ScoreConverter)
    _lone_score: str | None = None
    _sigmoid_column: str | None = None

    @cached_property
    def mapped(self) -> dict[str, int]:
        """By the model's name, the class's place; -1 if the map says that it is none."""
        places = {}
        for name, meant in self.label_map.items():
            place = -1 if meant in (None, "") else self.classes.find(meant)
            if place is None:
                raise Unmatched(
                    f"label_map gives {meant!r}, which is none of the classes "
                    f"{listing(self.classes.names, 20)}."
                )
            places[class_key(name)] = place
        return places

    def __call__(self, table: pd.DataFrame) -> tuple[Array, Array]:
        """Return the probabilities (rows by classes) and the decisions, as in `Predictions`."""
        return self._read_parsed_rows(table, self._read_classes)

    def count_unparsed_outputs(self) -> Counter[str]:
        """Return the counts in `unread`, without the refusals."""
        counts = self.unread.items()
        return Counter({text: n for text, n in counts if self._get_reason(text) == UNPARSED})

    def _get_reason(self, output: str) -> int:
        """Return `ABSTAINED` or `UNPARSED` for an output that states no class."""
        return ABSTAINED if self._grammar.is_refusal(output) or _is_blank(output) else UNPARSED

    def _read_parsed_rows(
        self, table: pd.DataFrame, read: Callable[[pd.DataFrame], tuple[Array, Array]]
    ) -> tuple[Array, Array]:
        """Apply `read` to the rows for which the user's `output_parser` returned a prediction."""
        if UNPARSED_OUTPUT not in table:
            return read(table)
        is_parsed = table[UNPARSED_OUTPUT].isna().to_numpy()
        unparsed_outputs = table[UNPARSED_OUTPUT][~is_parsed].tolist()
        self.unread.update(unparsed_outputs)
        raw = np.zeros((len(table), len(self.classes)))
        decisions = np.zeros(len(table), dtype=int)
        decisions[~is_parsed] = list(map(self._get_reason, unparsed_outputs))
        if is_parsed.any():
            parsed_rows = table[is_parsed].drop(columns=UNPARSED_OUTPUT)
            raw[is_parsed], decisions[is_parsed] = read(parsed_rows)
        return raw, decisions

    def _read_classes(self, table: pd.DataFrame) -> tuple[Array, Array]:
        scores = scores_in(table)
        if SERVED in table and scores.shape[1] > 1 and not self._names_a_class(scores):
            # Such figures as a latency or a count of tokens.
            table = scores = table[[SERVED]].set_axis(["label"], axis="columns")
        if SERVED not in table:
            if scores.shape[1] > 1 or self._are_scores(scores.iloc[:, 0]):
                return self._read_scores(scores)
            decisions = self._labels(scores.iloc[:, 0])
            return self._certain(decisions), decisions
        if scores.shape[1] == 1 and class_named_by(scores.columns[0], self.classes) < 0:
            return self._read_label_and_score(table[SERVED], scores)
        has_scores = scores.notna().any(axis=1).to_numpy()
        raw = np.zeros((len(table), len(self.classes)))
        if has_scores.any():
            raw[has_scores] = self._read_scores(scores[has_scores])[0]
        other_classes = [name for name in scores if self._class_of(name) is None]
        is_known = ~table[SERVED].astype(str).isin(other_classes).to_numpy()
        decisions = np.full(len(table), OTHER_CLASS)
        decisions[is_known] = self._labels(table[SERVED][is_known])
        check_present(scores, has_scores | (decisions < 0))
        return raw, decisions

    def _names_a_class(self, scores: pd.DataFrame) -> bool:
        """Or looks as if it should: one chance for each class."""
        names = (own_name(name) for name in scores)
        is_named = any(
            class_named_by(name, self.classes) >= 0 or class_key(name) in self.mapped
            for name in names
        )
        return (
            is_named
            or is_unnamed(scores)
            or np.allclose(scores.apply(to_numbers).dropna().sum(axis=1), 1, atol=SUM_TOLERANCE)
        )

    def independent(self, table: pd.DataFrame) -> tuple[Array, Array]:
        """Read a multi-label model's outputs.

        Returns the probabilities (rows by labels), and for each row `ABSTAINED`, `UNPARSED` or 0.
        """
        return self._read_parsed_rows(table, self._read_label_sets)

    def _read_label_sets(self, table: pd.DataFrame) -> tuple[Array, Array]:
        scores = scores_in(table)
        if scores.shape[1] == 1:
            return self._listed(scores.iloc[:, 0])
        probabilities = self._converter.convert(scores, is_exclusive=False)
        spread = self._spread(scores)
        if len(absent := np.flatnonzero(~spread.any(axis=0))):
            names = listing(self.classes.names[place] for place in absent)
            raise Unmatched(f"No prediction column is for the labels {names}.")
        return np.minimum(probabilities @ spread, 1), np.zeros(len(table), dtype=int)

    @cached_property
    def _separator_pattern(self) -> str:
        """Split at `label_separator`, and at the usual separators that no label contains."""
        all_names = "".join(self.classes.names)
        separators = [separator for separator in _LABEL_SEPARATORS if separator not in all_names]
        return "|".join(map(re.escape, filter(None, [self.label_separator, *separators])))

    def _listed(self, cells: pd.Series) -> tuple[Array, Array]:
        cells = cells.reset_index(drop=True)
        named = members(cells.map(self._grammar.select_affirmed_labels), self._separator_pattern)
        named = named[(named.str.lower().str.strip(".") != "none") | ("none" in self._spellings)]
        decisions = self._labels(named)
        is_label = decisions >= 0
        indicators = np.zeros((len(cells), len(self.classes)))
        indicators[named.index[is_label], decisions[is_label]] = 1

        statuses = np.where(cells.isna(), ABSTAINED, 0)
        statuses[named.index[decisions == UNPARSED]] = UNPARSED
        statuses[named.index[decisions == ABSTAINED]] = ABSTAINED
        statuses[indicators.any(axis=1)] = 0
        # An element such as "probably not" may deny the label before it.
        unparsed = named[decisions == UNPARSED]
        statuses[[row for row, element in unparsed.items() if has_negation(element)]] = UNPARSED
        indicators[statuses < 0] = 0
        return indicators, statuses

    def _certain(self, served: Array) -> Array:
        return np.asarray(served[:, None] == np.arange(len(self.classes)), dtype=float)

    def _read_label_and_score(self, labels: pd.Series, scores: pd.DataFrame) -> tuple[Array, Array]:
        is_first_batch = self._lone_score is None and self._sigmoid_column is None
        if is_first_batch and self._is_sigmoid_output(labels, scores):
            self._sigmoid_column = f"{SIGMOID_PREFIX}{labels.iloc[0]}"
        if self._sigmoid_column:
            return self._read_scores(scores.set_axis([self._sigmoid_column], axis="columns"))
        decisions = self._labels(labels)
        is_class = decisions >= 0
        raw = self._certain(decisions)
        if len(self.classes) == 2 and is_class.any():
            values = parse_scores(scores[is_class])[:, 0]
            probabilities = np.exp(values) if has_log_probabilities(scores) else values
            raw[is_class] = self._beside_label(probabilities, decisions[is_class])
        return raw, decisions

    def _is_sigmoid_output(self, labels: pd.Series, scores: pd.DataFrame) -> bool:
        """A pipeline with one output gives every row the same label, even at a score below 0.5."""
        if len(self.classes) != 2 or scores.columns[0] != "score" or labels.isna().any():
            return False
        return labels.nunique() == 1 and bool(parse_scores(scores).min() < 0.5)

    def _beside_label(self, chances: Array, served: Array) -> Array:
        """One score may be the served label's chance, or the second class's, or neither."""
        if self._lone_score is None:
            first, second = chances[served == 0], chances[served == 1]
            rises = len(first) and len(second) and first.max() <= second.min()
            self._lone_score = "own" if chances.min() >= 1 / 2 else "second" if rises else "other"
        if self._lone_score == "other" or chances.min() < 0 or chances.max() > 1:
            return self._certain(served)
        chances = np.where((served == 0) & (self._lone_score == "own"), 1 - chances, chances)
        return np.column_stack([1 - chances, chances])

    def _labels(self, answers: pd.Series) -> Array:
        if answers.dtype == object:
            answers = answers.map(unwrap_single_label)
        codes, distinct = pd.factorize(answers)
        names = [str(answer).strip() for answer in distinct]
        places = [self._class_of(name) for name in names]
        counts = np.bincount(codes[codes >= 0], minlength=len(names)).tolist()
        strays = {name: n for name, n, at in zip(names, counts, places, strict=True) if at is None}
        if not self.is_live:
            blanks = {"", *map(str.strip, blank_like(list(strays)))} & strays.keys()
            check_present(answers, (codes >= 0) & ~np.isin(codes, [*map(names.index, blanks)]))
        self._check_unknown_names(strays, len(answers))
        self.unread.update(strays)
        reasons = {name: self._get_reason(name) for name in strays}
        decisions = [reasons.get(name, place) for name, place in zip(names, places, strict=True)]
        return np.array([*decisions, ABSTAINED])[codes]

    def _check_unknown_names(self, output_counts: Mapping[str, int], row_count: int) -> None:
        """Raise `Unmatched` if outputs that match no class look like the names of classes."""
        unknown_names = [name for name in output_counts if _CODE.fullmatch(name)]
        single_words = [name for name in output_counts if " " not in name]
        single_word_count = sum(output_counts[name] for name in single_words)
        if not self.is_live and single_word_count > MAX_UNKNOWN_NAME_SHARE * row_count:
            unknown_names = single_words
        if unknown_names:
            raise Unmatched(
                f"These predictions match no class: {listing(unknown_names)}. The classes are "
                f"{listing(self.classes.names, 20)}."
            )

    @cached_property
    def _spellings(self) -> dict[str, int]:
        keys = {class_key(name): place for place, name in enumerate(self.classes.names)}
        if keys.keys() == set(map(str, range(len(keys)))):
            keys |= {f"label_{key}": place for key, place in keys.items()}
        return dict.fromkeys(self.classes.missing, ABSTAINED) | keys | self.mapped

    @cached_property
    def _grammar(self) -> AnswerGrammar:
        names = [*self._spellings, *self.classes.names, *self.label_map]
        indices = {words_of(name): self._spellings[class_key(name)] for name in names}
        return AnswerGrammar({words: index for words, index in indices.items() if words.strip()})

    def _class_of(self, answer: str) -> int | None:
        if class_key(answer) in self._spellings:
            return self._spellings[class_key(answer)]
        place = self._grammar.parse(answer)
        return self.classes.find(UNSEEN) if place is None and is_short(answer) else place

    def _are_scores(self, values: pd.Series) -> bool:
        if self._lone_score is None and holds_scores(values, self.classes):
            self._lone_score = "second"
        is_named = self.classes.find(values.name) is not None and to_numbers(values) is not None
        return self._lone_score is not None or is_named

    def _read_scores(self, scores: pd.DataFrame) -> tuple[Array, Array]:
        probabilities = self._converter.convert(scores, is_exclusive=scores.shape[1] > 1)
        if scores.shape[1] == 1:
            class_index = self._find_scored_class(scores)
            probabilities = np.hstack([probabilities, 1 - probabilities])
            spread = np.eye(2)[[class_index, 1 - class_index]]
        else:
            spread = self._spread(scores)
        raw = probabilities @ spread
        # A class that the model knows and the data lacks keeps its probability, and can win.
        other_probability = probabilities[:, ~spread.any(axis=1)].max(axis=1, initial=0)
        return raw, np.where(other_probability > raw.max(axis=1), OTHER_CLASS, raw.argmax(axis=1))

    def _find_scored_class(self, scores: pd.DataFrame) -> int:
        """Return the index of the class whose probability is in the only column of `scores`."""
        if len(self.classes) != 2:
            raise InputError(
                "One column of probabilities needs exactly two classes, and these are "
                f"{listing(self.classes.names, 20)}. List any that mark a missing label in "
                "missing_labels."
            )
        name = scores.columns[0].removeprefix(SIGMOID_PREFIX)
        # Transformers calls a single output LABEL_0, although it scores the positive class.
        is_default_name = scores.columns[0] == f"{SIGMOID_PREFIX}LABEL_0"
        if is_default_name and "label_1" in self.mapped:
            return self.mapped["label_1"]
        key = "1" if is_unnamed(scores) else class_key(name)
        if key in self.mapped:
            return self.mapped[key]
        if key == "1" and "0" in self.mapped:
            return 1 - self.mapped["0"] % 2
        if is_unnamed(scores) or is_default_name:
            return 1
        return int(not is_of_first_class(name, self.classes))

    def _spread(self, scores: pd.DataFrame) -> Array:
        """Columns by classes: by the map, by name, or by position where the columns have none."""
        classes, names = self.classes, [own_name(name) for name in scores.columns]
        given = [self.mapped.get(class_key(name)) for name in names]
        if any(place is not None for place in given):
            places = [
                classes.find(name) if at is None else at
                for name, at in zip(names, given, strict=True)
            ]
            is_matched = None not in places or set(places) >= set(range(len(classes)))
        elif is_unnamed(scores):
            if len(names) != len(classes):
                raise Unmatched(
                    f"There are {len(names)} unnamed probability columns for {len(classes)} classes"
                    f" ({listing(classes.names, 20)}). Return a DataFrame whose columns are the "
                    "classes."
                )
            return np.eye(len(classes))
        else:
            places = [*match_columns(names, classes)]
            known = [place for place in places if place != -1]
            # Numbers left over on both sides mean two numberings, such as 0-2 and 1-3.
            is_numbered = all(name.lstrip("-").isdigit() for name in classes.names)
            least = min(len(classes) if is_numbered else 2, len(names))
            is_matched = len(set(known)) == len(known) >= least
        if not is_matched:
            raise Unmatched(
                f"The prediction columns {listing(names)} do not name the classes "
                f"{listing(classes.names, 20)}."
            )
        return self._certain(np.array(places))


def _is_blank(output: str) -> bool:
    # The test of the length saves building a Series for each sentence.
    return is_short(output) and bool(blank_like([output]))


def is_short(answer: str) -> bool:
    """Enough to be a class's name, and not a sentence."""
    return 0 < len(answer.split()) <= 3


def holds_scores(values: pd.Series, classes: Classes) -> bool:
    numbers = to_numbers(values)
    if numbers is None:
        return bool(values.astype(str).str.fullmatch(r"0[.,]\d+").mean() > 0.5)
    fractions = values[numbers % 1 > 0]
    return len(fractions) > 0 and classes.find(fractions.iloc[0]) is None
