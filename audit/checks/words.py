"""Ordinary words. No rule can condemn one, so they are listed for a reader to judge."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from audit.checks.deletion import delete_cues
from audit.checks.protocol import Context
from audit.core.privacy import LINK_OR_HANDLE
from audit.data.classes import Classes
from audit.edits.personal_data import PersonalDataDetector
from audit.effects.comparison import Side
from audit.effects.estimator import Adjustment, EffectMeasure, EffectOptions
from audit.effects.result import Effect
from audit.stats.periods import period_of, period_starts
from audit.text.attributes import Words
from audit.text.cue_table import LEAST_TEXTS, CueTable
from audit.text.rows import Rows
from audit.text.tokens import split

_LISTED, _DELETED_FROM, _MEASURED_ON, _DIMENSIONS = 8, 20, 4000, 20
_PERIODS, _CLEAR, _CONCENTRATED = 5, 3, 0.6


@dataclass(frozen=True)
class WordReliance:
    word: str
    class_name: str
    texts: int
    model_effect: float
    """By deleting the word where `intervened`, and else with the other words held fixed."""
    intervened: bool
    label_effect: Effect | None
    """The word's isolated effect on the labels, with its robustness value."""
    column: str | None = None


def _plain_words(table: CueTable) -> list[int]:
    return [
        n
        for (_, word), n in table.words.items()
        if word[0].isalpha() and not table.cues[n].is_private
    ]


def _drop_link_and_handle_words(cue_indices: list[int], table: CueTable, sample: Rows) -> list[int]:
    """Return `cue_indices` without the words that occur mostly inside links and handles."""
    text_counts = Counter[str]()
    for column_name in sample.texts.columns:
        for text in sample.texts.of_column(column_name).written:
            spans = " ".join(match[0] for match in LINK_OR_HANDLE.finditer(text))
            text_counts.update(set(split(spans)))
    return [
        index
        for index in cue_indices
        if 2 * text_counts[table.cues[index].name] < table.texts[index]
    ]


def leading_words(sample: Rows, context: Context) -> list[WordReliance]:
    """Those that move the model most, by their effect and how common they are."""
    table = CueTable.of(sample)
    effects, words = table.effects_on(sample), _plain_words(table)
    personal_words = PersonalDataDetector.from_sample(sample).words
    words = [index for index in words if table.cues[index].name not in personal_words]
    if not context.options.examples:
        words = _drop_link_and_handle_words(words, table, sample)
    words = sorted(words, key=lambda n: -effects[n].max() * np.sqrt(table.texts[n]))[:_LISTED]
    pairs = [(n, int(effects[n].argmax())) for n in words]
    is_live = context.model and context.model.is_live
    deletions = (
        delete_cues(pairs, _DELETED_FROM, _LISTED * _DELETED_FROM, sample, context)
        if is_live
        else {}
    )
    on_labels = [_on_labels(table.cues[n].name, toward, sample, context) for n, toward in pairs]
    listed = [
        WordReliance(
            word=table.cues[n].name,
            class_name=context.classes.names[toward],
            texts=round(table.texts[n]),
            model_effect=float(
                deletions[n, toward].effects.value[0]
                if (n, toward) in deletions
                else effects[n, toward]
            ),
            intervened=(n, toward) in deletions,
            label_effect=effect,
            column=table.cues[n].column,
        )
        for (n, toward), effect in zip(pairs, on_labels, strict=True)
    ]
    # A word that was found as a shortcut was measured there, on more texts.
    searches = (own.details["search"] for own in context.earlier if "search" in own.details)
    found = {
        (own.cue, own.class_name, own.column): own.model_effect
        for search in searches
        for own in search.shortcuts
    }
    return [
        replace(
            own, model_effect=found.get((own.word, own.class_name, own.column), own.model_effect)
        )
        for own in listed
        if round(own.model_effect, 2) > 0
    ]


def _on_labels(word: str, toward: int, sample: Rows, context: Context) -> Effect | None:
    """No verdict rests on this figure, so a sample and a small representation serve."""

    def fit() -> Effect | None:
        rows = sample.labelled.head(_MEASURED_ON)
        candidate, codes = ("words", _DIMENSIONS), (rows.codes == toward).astype(int)
        adjustment = Adjustment.of(rows.texts, EffectOptions(), candidate, context.options.seed)
        rows = replace(
            rows,
            classes=Classes(("0", "1")),
            codes=codes,
            predictions=(),
            folds=rows.clusters.codes % 2,
        )
        found = EffectMeasure.fit(Words([word]), [adjustment], rows, False, corrects=False)
        return None if isinstance(found, str) else Side.of(found[1]).effects[0]

    return sample.once(("word", word, toward), fit) if context.has_labels else None


def dated_words(sample: Rows) -> list[str]:
    """Words that are clearly tied to a class, and get most of that tie from one period.

    The periods are the anchor of anchor regression: a tie that they move will not last.
    """
    if sample.days is None or sample.codes[0] < 0 or np.isnan(sample.days).all():
        return []
    table, dated = CueTable.of(sample), ~np.isnan(sample.days)
    starts, words = period_starts(sample.days[dated], _PERIODS), _plain_words(table)
    if len(starts) < _PERIODS or not words:
        return []
    flags, period = table.flags[:, words], period_of(sample.days, starts)
    centred = sample.labels - np.average(sample.labels, axis=0, weights=sample.weights)
    ties = np.array(
        [
            flags.T @ ((sample.weights * dated * (period == n))[:, None] * centred)
            for n in range(len(starts))
        ]
    )
    z = ties.sum(axis=0) / np.sqrt(table.texts[words][:, None] * centred.var(axis=0).clip(1e-9))
    is_dated = (z > _CLEAR) & (ties.max(axis=0) > _CONCENTRATED * ties.sum(axis=0))
    is_dated &= flags.T @ sample.labels >= LEAST_TEXTS
    return [table.cues[words[n]].name for n in np.flatnonzero(is_dated.any(axis=1))]
