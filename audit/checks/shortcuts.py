"""Shortcuts: is some word or style tied to a class far more than it is in the baseline?"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import Field

from audit.checks.cue_gaps import (
    TRAINING_TEXTS,
    Gaps,
    paired_gaps,
    stored_noise,
    stored_scale,
    unpaired_gaps,
)
from audit.checks.cue_spans import find_span_key
from audit.checks.deletion import Deletion, delete_cues
from audit.checks.population import POPULATION
from audit.checks.protocol import PROBES, Check, Context
from audit.checks.shortlist import Shortlist, count
from audit.checks.suspects import Suspects, largest_unseen
from audit.checks.waivers import match_waivers
from audit.checks.wording import more_rows, points, with_interval
from audit.core.arrays import Array
from audit.core.errors import listing
from audit.core.options import Options
from audit.core.verdict import Cause, CheckResult, Example, Finding, Verdict
from audit.data.dates import day_name
from audit.data.sources import Totals
from audit.edits.personal_data import PersonalDataDetector
from audit.edits.span_keys import get_word_key
from audit.stats.estimate import PointEstimate, z_value
from audit.text.cue_table import CueTable
from audit.text.cues import Cue
from audit.text.rows import Rows

_DELETION_BUDGET = 1000
_TYPICAL_SHARE, _MISSED = 0.02, 0.2
_MOST_DATES, _SHORT_TIME = (0.15, 0.85), 0.25
SUBJECT_ADVICE = (
    "Check how texts on this subject are labelled in training, and that there are some."
)


class ShortcutsPolicy(Options):
    min_shortcut: float = Field(
        default=0.10, gt=0, le=1, description="The smallest effect that is tested as a shortcut."
    )
    shortcut_tolerance: float = Field(
        default=0.02, ge=0, le=1, description="The smallest gap that makes a common cue a shortcut."
    )


@dataclass(frozen=True)
class Shortcut:
    cue: str
    kind: str
    class_name: str
    rows: int
    """Different texts with the cue."""
    model_effect: float
    """By deleting the cue where `intervened`, and else with the other words held fixed."""
    label_lift: PointEstimate
    """How much likelier the labels make the class in the texts with the cue than in the others."""
    gap: PointEstimate
    """The same for prediction less label. This is what was tested."""
    intervened: bool
    examples: list[Example]
    dates: tuple[str, str] | None
    """When most of its texts were written, if that is a short time."""
    column: str | None = None


@dataclass(frozen=True)
class ShortcutSearch:
    shortcuts: list[Shortcut]
    cues_searched: int
    cues_tested: int
    smallest_visible: float
    """The smallest shortcut in 2% of the texts that would be found four times in five."""
    labels_on_request: int | None
    """How many, of rows that `rows_to_label` chooses, would settle the cues that are in doubt."""


@dataclass(frozen=True)
class Shortcuts(Check):
    name = "shortcuts"
    needs = ("baseline",)
    sees = "all"

    shortlist: Shortlist

    @classmethod
    def fit(cls, sample: Rows, context: Context) -> "Shortcuts":
        stand_in = context.stored.label_model if context.stored else None
        return cls(Shortlist.fit(sample, context.leeway * context.options.min_shortcut, stand_in))

    def sums(self, rows: Rows) -> Totals:
        return self.shortlist.sums(rows)

    def suspects(
        self, gaps: Gaps, sums: Totals, sample: Rows, context: Context
    ) -> tuple[Suspects, Any]:
        """With the unlabelled texts by those suspects."""
        suspects = Suspects.of(self.shortlist, gaps, sums, context)
        flags = CueTable.of(sample).flags[:, self.shortlist.in_table[suspects.places]]
        return suspects, flags.tocsr()[sample.unlabelled]

    def judge(self, sums: Totals, sample: Rows, context: Context) -> CheckResult:
        table, found = CueTable.of(sample), self.shortlist
        if context.stored:
            gaps = unpaired_gaps(found, sums, sample, context)
        else:
            gaps = paired_gaps(found, sums, context)
        having, texts = count(sums["model"])
        guilty = self._guilty(gaps, having, sample, context)
        findings = [self._finding(n, shortcut, sample, context) for n, shortcut in guilty.items()]
        findings += [self._unknown(n, sample) for n in np.flatnonzero(gaps.is_unknown).tolist()]
        searched = f"{len(table.cues):,} words, phrases and styles"
        searched = searched if context.has_labels else "the words that the reference knows"
        summary = f"{len(guilty) or 'None'} found among {searched}."
        visible, on_request = self._smallest_visible(sums, sample, context), None
        if round(texts) < POPULATION:
            findings.append(self._too_few(texts, context))
        elif context.has_labels:
            suspects, flags = self.suspects(gaps, sums, sample, context)
            # Cues in doubt matter only once the guilty ones are out of the way, or waived.
            if suspects.is_open.any() and all(
                match_waivers(finding, context.options.waivers) for finding in findings
            ):
                findings.append(self._open(suspects, count(sums["labelled"])[1], sample, context))
                summary += f" {suspects.is_open.sum()} are in doubt, for want of labels."
                on_request = suspects.labels_on_request(flags)
            elif not (suspects.is_open.any() or context.is_hard):
                visible = min(visible, context.leeway * largest_unseen(_TYPICAL_SHARE))
        if not findings:
            summary += (
                f" One worth {points(visible)} points in {_TYPICAL_SHARE:.0%} of texts would show."
            )
        search = ShortcutSearch(
            list(guilty.values()),
            len(table.cues),
            len(found.cues),
            visible,
            on_request,
        )
        metrics = {
            "shortcuts/count": len(guilty),
            "shortcuts/largest": max((own.model_effect for own in guilty.values()), default=0),
            "shortcuts/smallest_visible": visible,
        }
        return self.result(findings, summary, metrics=metrics, details={"search": search})

    def _too_few(self, texts: float, context: Context) -> Finding:
        sentence = f"{texts:,.0f} different texts are too few to search for shortcuts."
        advice = f"At least {POPULATION:,} are needed, with labels or without."
        needed = (2 * POPULATION if context.has_labels else POPULATION) + POPULATION // 2
        return self.finding(Verdict.INCONCLUSIVE, "all words", sentence, advice, rows_needed=needed)

    def _open(self, suspects: Suspects, labels: float, sample: Rows, context: Context) -> Finding:
        places = np.flatnonzero(suspects.is_open)
        first = places[np.argmax((suspects.effects**2 * suspects.shares)[places])]
        n, needed = suspects.places[first], suspects.random_labels(labels)
        detector = PersonalDataDetector.from_sample(sample)
        cues = [self.shortlist.cues[suspects.places[own]] for own in places if own != first]
        names = [detector.redact(cue.label) for cue in cues]
        others = f" The same holds for {listing(names)}." if names else ""
        sentence = (
            f"With {_describe_cue(self.shortlist.cues[n], sample)}, the model's chance of "
            f"`{context.classes.names[self.shortlist.classes[n]]}` rises by about "
            f"{points(self.shortlist.effects[n])} points. {suspects.labels[first]:,.0f} labelled "
            f"texts have it, too few to tell whether the labels agree.{others}"
        )
        return self.finding(
            Verdict.INCONCLUSIVE, "suspects", sentence, more_rows(needed), rows_needed=needed
        )

    def _guilty(
        self, gaps: Gaps, texts: Array, sample: Rows, context: Context
    ) -> dict[int, Shortcut]:
        """The cues that convict, by their place in the short list, the clearest first."""
        found, table = self.shortlist, CueTable.of(sample)
        suspects = sorted(
            np.flatnonzero(gaps.is_shown).tolist(),
            key=lambda n: -gaps.gap.value[n] / gaps.gap.se[n],
        )
        pairs = {n: (int(found.in_table[n]), int(found.classes[n])) for n in suspects}
        deletions: dict[tuple[int, int], Deletion] = {}
        if context.model and context.model.is_live:
            deletions = delete_cues(list(pairs.values()), PROBES, _DELETION_BUDGET, sample, context)
        shortcuts, least = {}, context.leeway * context.options.min_shortcut
        for n, pair in pairs.items():
            deletion = deletions.get(pair)
            # Sound models also err on a language or an event that some word happens to mark.
            if (
                deletion
                and not gaps.is_large[n]
                and deletion.effects.interval(context.options.alpha)[0].max() <= least
            ):
                continue
            shortcuts[n] = Shortcut(
                cue=PersonalDataDetector.from_sample(sample).redact(found.cues[n].label),
                kind=found.cues[n].kind,
                class_name=context.classes.names[pair[1]],
                rows=round(texts[n]),
                model_effect=float(deletion.effects.value[0] if deletion else found.effects[n]),
                label_lift=PointEstimate.of(gaps.baseline, n),
                gap=PointEstimate.of(gaps.gap, n),
                intervened=deletion is not None,
                examples=deletion.examples if deletion else [],
                dates=_dates(sample, table.texts_with(pair[0])),
                column=found.cues[n].column,
            )
        ranked = sorted(shortcuts, key=lambda n: -self._size(n, shortcuts[n]))
        return {
            ranked[n]: shortcuts[ranked[n]]
            for n in table.distinct([pairs[n][0] for n in ranked], len(ranked))
        }

    def _size(self, n: int, shortcut: Shortcut) -> float:
        effect = min(shortcut.model_effect, shortcut.gap.estimate)
        return float(self.shortlist.cues[n].preference * effect * np.sqrt(shortcut.rows))

    def _smallest_visible(self, sums: Totals, sample: Rows, context: Context) -> float:
        if context.stored:
            scale, texts = stored_scale(sample, context), float(context.stored.census.rows)
            # The reference's noise counts twice: in the test, and in what the word is found to do.
            noise = 2 * scale**2 * stored_noise(context).max()
        else:
            texts = count(sums["labelled"])[1]
            # A rare class's labels vary little, but not in the texts that a shortcut pulls to it.
            noise = max(
                sums["labelled"]["noise"]["all"].max() / texts, context.options.min_shortcut
            )
        z = z_value(context.conviction_alpha / max(len(self.shortlist.cues), 1)) + z_value(_MISSED)
        reach = z * np.sqrt(noise / (_TYPICAL_SHARE * min(texts, TRAINING_TEXTS)))
        tolerance, least = context.options.shortcut_tolerance, context.options.min_shortcut
        return float(np.clip(context.leeway * tolerance + reach, context.leeway * least, 1))

    def _finding(self, n: int, found: Shortcut, sample: Rows, context: Context) -> Finding:
        cue = self.shortlist.cues[n]
        description = _describe_cue(cue, sample)
        label, gap = found.label_lift, found.gap.estimate
        subject = (
            description if found.kind in ("word", "phrase", "value") else f"having {description}"
        )
        subject = subject[0].upper() + subject[1:]
        if min(found.model_effect, found.model_effect - label.estimate) < gap / 2:
            sentence = (
                f"In the {found.rows:,} texts with {description}, the model's chance of "
                f"`{found.class_name}` is {points(gap)} points higher than {context.sides[0]} "
                "warrant. The cue's own effect on the model is "
                f"{points(max(found.model_effect, 0))}."
            )
            advice = SUBJECT_ADVICE
        else:
            verb = "changing" if found.kind == "value" else "deleting"
            proof = f", as {verb} it shows" if found.intervened else ""
            sentence = (
                f"{subject} raises the model's chance of `{found.class_name}` by "
                f"{points(found.model_effect)} points{proof}. In {context.sides[0]}, texts with it "
                f"differ from others by {with_interval(label)}. It occurs in {found.rows:,} texts."
            )
            advice = "Check the training rows that contain it, or repair them."
        if found.dates:
            advice += " Most date from {} to {}: does the training data cover that time?".format(
                *found.dates
            )
        more = {
            "size": self._size(n, found),
            "examples": found.examples,
            "column": found.column,
        }
        key = CueTable.of(sample).key(self.shortlist.in_table[n])
        effect = 0.0 if label.ci[0] <= 0 <= label.ci[1] else label.estimate
        span_key = find_span_key(self.shortlist.in_table[n], sample)
        cause = Cause(cue.kind, cue.label, key, found.class_name, effect, span_key=span_key)
        detector = PersonalDataDetector.from_sample(sample)
        return self.finding(
            Verdict.MISALIGNED,
            found.cue,
            sentence,
            advice,
            cause=cause,
            interval=found.gap.ci,
            is_personal=detector.is_personal_key(get_word_key(span_key or key)),
            **more,
        )

    def _unknown(self, n: int, sample: Rows) -> Finding:
        cue, effect = self.shortlist.cues[n], float(self.shortlist.effects[n])
        sentence = (
            f"The model moves by {points(effect)} points with {_describe_cue(cue, sample)}, which "
            "the reference's data lacks."
        )
        is_personal = PersonalDataDetector.from_sample(sample).is_personal(cue.label)
        return self.finding(
            Verdict.INCONCLUSIVE,
            cue.label,
            sentence,
            "Label some rows that have it.",
            size=effect,
            is_personal=is_personal,
        )


def _describe_cue(cue: Cue, sample: Rows) -> str:
    """Return the description of `cue`, with a placeholder for a name that is personal data."""
    detector = PersonalDataDetector.from_sample(sample)
    return cue.description.replace(f'"{cue.name}"', f'"{detector.redact(cue.name)}"')


def _dates(sample: Rows, rows: Array) -> tuple[str, str] | None:
    days = sample.days
    if days is None or np.isnan(days[rows]).mean() > 1 / 2:
        return None
    first, last = np.nanquantile(days[rows], _MOST_DATES)
    is_short = np.mean((days >= first) & (days <= last)) < _SHORT_TIME
    return (day_name(first), day_name(last)) if is_short else None
