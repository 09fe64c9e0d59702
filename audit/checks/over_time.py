"""Over time: from when did the model answer some kind of text otherwise than before?

The yardstick is what the reference's labels would be on these very texts, so a change of subject
alone moves nothing. A period's mean gap from it is that period's term in the IV pattern, and the
gap in one topic's texts is what moves that topic's effect.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from audit.checks.protocol import UNPAIRED_LEEWAY, Check, Context
from audit.checks.wording import points
from audit.core.arrays import Array
from audit.core.metric_names import slug
from audit.core.section import Section
from audit.core.verdict import CheckResult, Verdict
from audit.data.dates import day_name
from audit.data.sources import Totals
from audit.stats.change_point import Split, first_change
from audit.stats.periods import period_of, period_starts
from audit.stats.tolerance import bounded_slope
from audit.text.cue_table import CueTable
from audit.text.label_model import LabelModel
from audit.text.rows import Rows

_PERIOD_ROWS, _MOST_PERIODS, _FEWEST_PERIODS, _FEWEST_DAYS = 150, 24, 4, 14
_MOST_WORDS = 300
ALL_TEXTS, BY_PERIOD = "all texts", "by_period/"


@dataclass(frozen=True)
class Change:
    period: int
    date: str
    """The first of that period."""
    subject: str
    """All texts, a topic, or a word."""
    topic: str | None
    """The one that changed most, or that has most of the word's texts."""
    sentence: str


@dataclass(frozen=True)
class Timeline:
    dates: list[str]
    """The first of each period. Periods hold about equal numbers of rows."""
    gaps: dict[str, Array]
    """For all texts and for each topic, by period: the model's gap from the yardstick, in the class
    where that changes most. NaN where there is no such text."""
    change: Change | None

    @property
    def steps(self) -> dict[str, Array]:
        """As metrics, with a value for each period."""
        first = self.change.period if self.change else len(self.dates)
        series = self.gaps | {"alarm": np.arange(len(self.dates)) >= first}
        return {f"{BY_PERIOD}{slug(name)}": own for name, own in series.items()}


class OverTime(Check):
    name = "over_time"
    needs = ("dates", "baseline")
    sees = "all"

    def judge(self, sums: Totals, sample: Rows, context: Context) -> CheckResult:
        days = np.empty(0) if sample.days is None else sample.days[~np.isnan(sample.days)]
        periods = min(len(days) // _PERIOD_ROWS, _MOST_PERIODS)
        starts = (
            period_starts(days, periods) if periods and np.ptp(days) >= _FEWEST_DAYS else days[:0]
        )
        if len(starts) < _FEWEST_PERIODS:
            reason = f"It needs {_FEWEST_PERIODS * _PERIOD_ROWS} dated rows that span two weeks."
            return CheckResult(self.name, Verdict.NOT_APPLICABLE, reason)
        timeline, findings = _timeline(sample, starts, context), []
        change = timeline.change
        summary = change.sentence if change else f"No change is shown in {len(starts)} periods."
        # Where there are labels, they say whether the model is right at every date.
        if change and not context.has_labels:
            advice = "Look at what was deployed, or what changed upstream, at that date."
            findings.append(self.finding(Verdict.MISALIGNED, change.subject, summary, advice))
        about = (
            "How far the model's chance of a class lies from what the labels' words suggest, in "
            "each period. A change of subject alone leaves these lines level."
        )
        return self.result(
            findings,
            summary,
            metrics={
                name: own[np.isfinite(own)][-1]
                for name, own in timeline.steps.items()
                if np.isfinite(own).any()
            },
            sections=[Section("Over time", [about, summary], is_detail=True, figure="over_time")],
            notes=[summary] if change and not findings else [],
            details={"timeline": timeline},
        )


def _timeline(sample: Rows, starts: Array, context: Context) -> Timeline:
    assert sample.days is not None
    policy, table, width = context.options, CueTable.of(sample), context.width
    weights, period = sample.weights * ~np.isnan(sample.days), period_of(sample.days, starts)
    expected, gaps = _gaps(sample, weights, context)
    words = [n for n in table.words.values() if not table.cues[n].is_private][:_MOST_WORDS]
    broad = np.column_stack([np.ones(len(sample)), sample.texts.about(context.codebook)])
    flags = sparse.hstack([broad, table.flags[:, words]]).multiply(weights[:, None]).tocsr()
    names = [ALL_TEXTS, *context.codebook.names, *(table.cues[n].label for n in words)]

    # A series for each slice and class, and then one for how far the gap undoes the yardstick.
    slope = np.column_stack([np.sum(gaps * expected, axis=1), np.sum(expected**2, axis=1)])
    parts = [period == n for n in range(len(starts))]
    totals = np.array([flags[rows].T @ gaps[rows] for rows in parts])
    texts = np.array([np.ravel(flags[rows].sum(axis=0)) for rows in parts])
    slopes = np.array([weights[rows] @ slope[rows] for rows in parts])
    count = texts.sum(axis=0).clip(1e-9)[:, None]
    noise = flags.T @ gaps**2 / count - (totals.sum(axis=0) / count) ** 2
    noise = np.maximum(noise, np.average(gaps**2, 0, weights))
    is_word = np.arange(len(names)) >= broad.shape[1]
    tolerance = np.where(is_word, policy.min_shortcut, UNPAIRED_LEEWAY * policy.pattern_tolerance)
    split = first_change(
        np.column_stack([totals.reshape(len(starts), -1), slopes[:, 0]]),
        np.column_stack([texts.repeat(width, axis=1), slopes[:, 1]]),
        np.append(noise, weights @ slope[:, 0] ** 2 / max(slopes[:, 1].sum(), 1e-9)),
        context.leeway * np.append(tolerance.repeat(width), 1 - policy.min_evenness),
        policy.alpha,
    )

    with np.errstate(invalid="ignore"):
        means = totals[:, ~is_word] / texts[:, ~is_word, None]
    toward = np.nansum(totals[:, ~is_word] * means, axis=0).argmax(axis=1)
    lines = {names[n]: means[:, n, own] for n, own in enumerate(toward)}
    dates = list(map(day_name, starts))
    if split is None:
        return Timeline(dates, lines, None)
    # The topic whose texts moved most, each word's change counting for the topics that have it.
    shares = (flags.T @ broad[:, 1:]) / count - np.average(broad[:, 1:], 0, weights)
    by_slice = split.evidence[:-1].reshape(-1, width).max(axis=1)
    topic = names[1 + int(np.argmax(by_slice @ shares))] if by_slice[1:].any() else None
    return Timeline(dates, lines, _change(split, dates[split.period], names, topic, context))


def _gaps(sample: Rows, weights: Array, context: Context) -> tuple[Array, Array]:
    """The yardstick, and the model less that, once both are centred and on one scale."""
    policy, reference = context.options, context.reference
    is_usable = reference and reference.classes == [*context.classes.names]
    yardstick = reference.label_model if reference and is_usable else LabelModel.of(sample)
    pair = yardstick.score(sample), sample.scores[:, context.classes.reported]
    expected, scores = (own - np.average(own, 0, weights) for own in pair)
    scale = bounded_slope(expected.ravel(), scores.ravel(), policy.shrinkage, policy.exaggeration)
    return expected, scores / scale - expected


def _change(
    split: Split, date: str, names: list[str], topic: str | None, context: Context
) -> Change:
    series = int(split.evidence.argmax())
    place, toward = divmod(series, context.width)
    if place == len(names):
        kept = (1 + split.after[series]) / max(1 + split.before[series], 1 / 100)
        sentence = f"From {date}, the answers follow the words {kept:z.0%} as closely as before."
        return Change(split.period, date, ALL_TEXTS, topic, sentence)
    subject, moved = names[place], split.after[series] - split.before[series]
    where = (
        f"texts about {subject}" if subject in context.codebook.names else f'texts with "{subject}"'
    )
    sentence = (
        f"From {date}, the model's chance of `{context.classes.reported_names[toward]}` in "
        f"{where if place else ALL_TEXTS} is {points(min(abs(moved), 1))} points "
        f"{'higher' if moved > 0 else 'lower'} than the same kind of text got before."
    )
    if topic and topic != subject:
        sentence += f" The change is mostly in {topic}."
    return Change(split.period, date, subject, topic, sentence)
