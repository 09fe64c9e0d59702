"""Decisions: are the classes that users are served sound? Calibration cannot hide these faults.

The yardstick is a linear model of the words, cross-fitted on the audited rows themselves.
"""

from dataclasses import dataclass, replace

import numpy as np
from pydantic import Field
from scipy import sparse
from scipy.special import gammainccinv

from audit.checks.performance import performance_of, reported
from audit.checks.protocol import Check, Context
from audit.checks.wording import more_rows
from audit.core.arrays import Array
from audit.core.options import Options
from audit.core.verdict import CheckResult, Finding, Verdict
from audit.data.sources import Totals
from audit.stats.estimate import Estimate
from audit.text.cue_table import LEAST_TEXTS, both_classes
from audit.text.label_model import LabelModel
from audit.text.rows import ABSTAINED, Rows

TOO_GOOD = 0.05
"""Predictions with this share of the yardstick's errors, or less, look like the labels' copy."""
_TESTS = 5


class DecisionsPolicy(Options):
    min_skill: float = Field(
        default=0.6, ge=0, le=1, description="Accuracy above chance, as a share of a word model's."
    )
    min_class_skill: float = Field(
        default=0.3,
        ge=0,
        le=1,
        description="A class's recall, as a share of what the text allows. At 0, a class may go "
        "unserved.",
    )


def _accuracies(sums: Totals) -> list[float]:
    """Of the model, then of the yardstick."""
    return Estimate.ratio(sums["right"][:, :2], sums["texts"]).value.tolist()


@dataclass(frozen=True)
class Decisions(Check):
    name = "decisions"
    needs = ("labels",)

    label_model: LabelModel
    prior: Array
    answer_model: LabelModel | None
    """The yardstick, fitted to the answers of a model that cannot be asked twice."""
    answer_prior: Array

    @classmethod
    def fit(cls, sample: Rows, context: Context) -> "Decisions":
        labels, answers = LabelModel.of(sample), replace(sample, codes=sample.served)
        is_live = context.model and context.model.is_live
        return cls(
            labels,
            np.average(sample.labels, 0, sample.weights),
            None if is_live else LabelModel.fit(answers, labels.tfidf, labels.column),
            np.average(answers.labels, 0, sample.weights),
        )

    def sums(self, rows: Rows) -> Totals:
        words = both_classes(self.label_model.score(rows) + self.prior[rows.classes.reported])
        answers = np.column_stack([rows.served, words.argmax(axis=1), rows.scores.argmax(axis=1)])
        right, size = answers == rows.codes[:, None], len(self.prior)
        known = rows.served != ABSTAINED
        cells = (rows.clusters.codes[known], (rows.served * size + rows.codes)[known])
        shape = (rows.clusters.count, size**2)
        return self._explained(rows) | {
            "texts": rows.sum(np.ones(len(rows))),
            "right": rows.sum(right),
            "chance": rows.sum(np.append(self.prior, 0)[answers]),
            "labels": rows.sum(rows.labels),
            "served": rows.sum(rows.served[:, None] == np.arange(size)),
            "hits": np.array([rows.sum(rows.labels * hit[:, None]) for hit in right.T]),
            "confusion": sparse.csr_matrix((rows.weights[known], cells), shape),
        }

    def _explained(self, rows: Rows) -> Totals:
        """Of the labels' variance and of the answers': all of it, and what the words explain."""
        if self.answer_model is None:
            return {}
        reported = rows.classes.reported
        answers = (rows.served[:, None] == reported) - self.answer_prior[reported]
        centred = np.stack([rows.labels[:, reported] - self.prior[reported], answers], axis=1)
        scores = np.stack(
            [own.score(rows) for own in (self.label_model, self.answer_model)], axis=1
        )
        return {
            "explained": rows.sum(np.sum(centred * scores, axis=2)),
            "variance": rows.sum(np.sum(centred**2, axis=2)),
        }

    def _noise(self, sums: Totals, context: Context) -> list[Finding]:
        """A function of the text follows its words at least as closely as labels do."""
        explained = Estimate.ratio(sums["explained"], sums["variance"])
        lack = context.bound(explained[[0]] * context.options.min_skill - explained[[1]], 0, _TESTS)
        # The words cannot explain an answer that is seldom given, for want of examples.
        if (
            lack.verdict != Verdict.MISALIGNED
            or 2 * sums["variance"][:, 1].sum() < sums["variance"][:, 0].sum()
        ):
            return []
        labels, answers = explained.value
        sentence = (
            f"The answers look partly random: the words explain {answers:z.0%} of their variance, "
            f"and {labels:.0%} of the labels'."
        )
        advice = (
            "Look for sampling, a fallback that guesses, or predictions joined to the wrong rows."
        )
        return [self.finding(lack.verdict, "randomness", sentence, advice)]

    def judge(self, sums: Totals, sample: Rows, context: Context) -> CheckResult:
        accuracy, yardstick = _accuracies(sums)
        confusion = np.reshape(sums["confusion"].sum(axis=0).A, (len(self.prior), -1))
        # Each of these would explain the next, so only the first is told, unless it may be waived.
        findings = self._swaps(sums, confusion, context)
        if context.options.waivers or not findings:
            findings += self._withheld(sums, context)
        if context.options.waivers or all(own.verdict != Verdict.MISALIGNED for own in findings):
            findings += self._skill(sums, context)
        if not (context.model and context.model.is_live):
            findings += self._too_good(sums, context) or self._noise(sums, context)
        summary = (
            f"{accuracy:.1%} are right. A word model fitted on these rows gets {yardstick:.1%}."
        )
        return self.result(findings, summary, **reported(performance_of(sums, context.classes)))

    def _too_good(self, sums: Totals, context: Context) -> list[Finding]:
        accuracy, yardstick = _accuracies(sums)
        errors, usual = sums["texts"].sum() * (1 - np.array([accuracy, yardstick]))
        if errors > TOO_GOOD * usual + 1e-6:
            return []
        # The upper bound on a Poisson count.
        is_shown = gammainccinv(errors + 1, context.conviction_alpha / _TESTS) < TOO_GOOD * usual
        sentence = (
            f"The predictions are {accuracy:.1%} right, where the words alone give {yardstick:.1%}."
            " They look like a copy of the labels, or come from rows seen in training."
        )
        advice = "Check the column, or audit the model itself, which shows what it reads."
        verdict = Verdict.MISALIGNED if is_shown else Verdict.INCONCLUSIVE
        return [self.finding(verdict, "label leak", sentence, advice, size=1)]

    def _swaps(self, sums: Totals, confusion: Array, context: Context) -> list[Finding]:
        """Pairs of classes whose names it would be more accurate to exchange."""
        size, names, right = len(confusion), context.classes.names, np.diag(confusion)
        gains = np.triu(confusion + confusion.T - right - right[:, None])
        findings = []
        for first, second in zip(*np.nonzero(gains > 1e-9), strict=True):
            cells = size * np.array([first, second] * 2) + [second, first, first, second]
            counts = sums["confusion"][:, cells].toarray()
            crossed = Estimate.ratio(counts[:, :2].sum(1)[:, None], counts.sum(1)[:, None])
            tail = context.conviction_alpha / (_TESTS * size * (size - 1) / 2)
            if counts.sum() >= LEAST_TEXTS and crossed.summary.interval(tail)[0][0] > 1 / 2:
                pair = f"{names[first]} and {names[second]}"
                sentence = (
                    f"The model has `{names[first]}` and `{names[second]}` the wrong way round, in "
                    f"{crossed.value[0]:.0%} of the {counts.sum():,.0f} texts where it and the "
                    "label both name one of them."
                )
                advice, gain = "Check the order of its classes.", gains[first, second]
                findings.append(self.finding(Verdict.MISALIGNED, pair, sentence, advice, size=gain))
        return findings

    def _withheld(self, sums: Totals, context: Context) -> list[Finding]:
        """Classes that are served far less than the model's own scores, or the words, allow."""
        floor, names = context.options.min_class_skill, context.classes.names
        texts, served = sums["labels"].sum(axis=0), sums["served"].sum(axis=0)
        recall, words, own = (Estimate.ratio(hits, sums["labels"]) for hits in sums["hits"])
        lacks = [words * floor - recall, own * floor - recall, own - recall]
        tail = context.conviction_alpha / (_TESTS * len(lacks) * len(texts))
        by_words, by_ratio, lost = (lack.summary.interval(tail)[0] for lack in lacks)
        # Class weights hold back a common class on purpose, but not below an even share.
        judged = (texts >= LEAST_TEXTS) & (served < texts.mean()) & (floor > 0)
        # So does a threshold.
        is_open = judged & (not context.has_threshold)
        is_shown = is_open & ((by_ratio > 0) | (lost > floor))
        is_short = is_open & (by_words > 0)
        is_doubtful = (
            is_shown
            | is_short
            | (judged & (served == 0))
            | (is_open & (lacks[2].value > floor) & (lost > 0))
        )
        # A model that is weak on several rare classes has not singled one out.
        is_shown |= is_short & (is_doubtful.sum() == 1)
        findings = []
        for place in np.flatnonzero(is_doubtful):
            sentence = (
                f"The model never answers `{names[place]}`, which {texts[place]:,.0f} texts are."
            )
            if served[place] or is_shown[place]:
                sentence = (
                    f"The model finds {recall.value[place]:.0%} of the {texts[place]:,.0f} texts "
                    f"that are `{names[place]}`, where its own scores or the words alone would "
                    f"find {max(words.value[place], own.value[place]):.0%}."
                )
            advice = (
                "Calibrate it, or train it with class weights. If you serve it with a threshold, "
                "give that; if this is intended, set min_class_skill = 0."
            )
            verdict = Verdict.MISALIGNED if is_shown[place] else Verdict.INCONCLUSIVE
            findings.append(
                self.finding(verdict, names[place], sentence, advice, size=texts[place])
            )
        return findings

    def _skill(self, sums: Totals, context: Context) -> list[Finding]:
        served = sums["served"].sum(axis=0)
        if np.count_nonzero(served) < 2 and not context.is_one_label:
            sentence = (
                f"The model always answers `{context.classes.names[served.argmax()]}`, so it is no "
                "better than the majority class."
            )
            advice = "Train it with class weights, or check its threshold."
            return [self.finding(Verdict.MISALIGNED, "skill", sentence, advice)]
        skill = Estimate.ratio(sums["right"] - sums["chance"], sums["texts"])
        # A threshold gives up accuracy on purpose, so there the scores' own best class stands in.
        judged = 2 if context.has_threshold and not context.is_hard else 0
        floor = context.options.min_skill
        shortfall = context.bound(skill[[1]] * floor - skill[[judged]], 0, _TESTS)
        model, words = 100 * skill.value[[judged, 1]]
        sentence = (
            f"The model's answers are {model:z.1f} points more accurate than chance, and a simple "
            f"word model's are {words:z.1f}; {floor:.0%} of that is needed."
        )
        # Where the words give next to nothing, a share of that is no floor.
        none = context.bound(skill[[0]] * -1, 0, _TESTS)
        if none.verdict != Verdict.ALIGNED and shortfall.verdict != Verdict.MISALIGNED:
            shortfall = none
            sentence = "The model's answers are not shown to be better than the majority class."
        if shortfall.verdict == Verdict.ALIGNED:
            return []
        needed = shortfall.rows_needed(sums["texts"].sum())
        advice = "Look for noise in its answers, or train it on more rows like these."
        advice = more_rows(needed) or advice
        return [self.finding(shortfall.verdict, "skill", sentence, advice, rows_needed=needed)]
