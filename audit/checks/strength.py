"""Strength: does the model, or the synthetic set, carry the labels' effects at all?

The label model's score g sums up the labels' effects, so cov(outcome, g) / var(g) is an outcome's
slope on them. Rows are compared within narrow spans of time, so the date alone earns no credit.
"""

from dataclasses import dataclass, replace

import numpy as np
from pydantic import Field

from audit.checks.protocol import Check, Context, Contrast, Inconclusive, RealRows, culprits
from audit.checks.wording import more_rows
from audit.core.arrays import Array
from audit.core.options import Options
from audit.core.verdict import CheckResult, Finding, Verdict
from audit.data.dates import day_name
from audit.data.sources import Totals
from audit.stats.estimate import Clusters, Estimate, PointEstimate
from audit.stats.periods import period_of, period_starts
from audit.stats.tolerance import Bounded, rounded_up
from audit.text.codebook import Codebook
from audit.text.cue_table import both_classes
from audit.text.label_model import LabelModel
from audit.text.rows import Rows

LEAST_SIGNAL = 2.5
"""Standard errors. Where the labels follow the words less clearly, a ratio to them is noise."""
PERIODS = 5
"""Long enough to measure a slope in each."""
_SPAN_ROWS, _MOST_SPANS = 30, 200
_DOUBTFUL = 0.25


class StrengthPolicy(Options):
    min_strength: float = Field(
        default=0.3, ge=0, le=1, description="The share of the words' effects a model must carry."
    )
    min_evenness: float = Field(
        default=0.8,
        ge=0,
        le=1,
        description="Its strength outside a period, as a share of that in it.",
    )


class FidelityPolicy(Options):
    min_label_fidelity: float = Field(
        default=0.76, ge=0, le=1, description="How closely synthetic labels must follow the words."
    )


@dataclass(frozen=True)
class Slopes(Check):
    """Measures every outcome's slope in all texts, in each topic, and in each period."""

    needs = ("baseline",)
    is_shared = True
    sees = "completed"

    label_model: LabelModel
    codebook: Codebook
    starts: Array
    span_means: Array
    region_means: Array

    @classmethod
    def fit(cls, sample: Rows, context: Context) -> "Slopes":
        if isinstance(context.baseline, RealRows):
            label_model = LabelModel.of(context.baseline.rows)
        elif context.reference and not context.has_labels:
            label_model = context.reference.label_model
        else:
            label_model = LabelModel.of(sample)
        days = np.empty(0) if sample.days is None else sample.days[~np.isnan(sample.days)]
        spans = int(np.clip(len(days) // _SPAN_ROWS, 1, _MOST_SPANS))
        starts = period_starts(days, spans) if len(days) else np.zeros(1)
        blank = cls(label_model, context.codebook, starts, np.empty(0), np.empty(0))
        values, span, regions = blank._columns(sample)
        span_means = Clusters(span, len(starts) + 1, sample.weights).means(values)
        regions = regions * sample.weights[:, None]
        means = regions.T @ (values - span_means[span]) / np.maximum(regions.sum(0), 1)[:, None]
        return replace(blank, span_means=span_means, region_means=means)

    @property
    def periods(self) -> list[Array]:
        """The spans that make up each period."""
        spans = np.arange(len(self.starts))
        return np.array_split(spans, PERIODS) if len(spans) > PERIODS else []

    def _columns(self, rows: Rows) -> tuple[Array, Array, Array]:
        """The score beside the outcomes, each row's span, and its regions."""
        days = np.zeros(len(rows)) if rows.days is None else rows.days
        span = np.where(np.isnan(days), len(self.starts), period_of(days, self.starts))
        periods = (np.isin(span, spans) for spans in self.periods)
        regions = np.column_stack([np.ones(len(rows)), rows.texts.about(self.codebook), *periods])
        return np.hstack([self.label_model.score(rows), rows.outcomes]), span, regions

    def sums(self, rows: Rows) -> Totals:
        values, span, regions = self._columns(rows)
        values -= self.span_means[span]
        width = len(rows.classes.reported)

        def products(region: Array, means: Array) -> Array:
            inside = np.flatnonzero(region)
            blocks = (values[inside] - means).reshape(len(inside), values.shape[1] // width, width)
            by_row = np.einsum("rc,rbc->br", blocks[:, 0], blocks).T
            return rows.clusters.of_rows(inside).sum(by_row)

        return {
            "products": np.stack(list(map(products, regions.T, self.region_means)), axis=-1),
            "texts": rows.weights @ regions,
        }

    @staticmethod
    def slopes(sums: Totals, outcome: int) -> Estimate:
        """By region. Outcome 0 is the score itself, whose slope is one."""
        return Estimate.ratio(sums["products"][:, outcome], sums["products"][:, 0])

    def shortfalls(
        self, audited: Estimate, labels: Estimate, floor: float, context: Context
    ) -> dict[int, Bounded]:
        """Of the regions where the ratio of the slopes is not shown to reach the floor.

        A topic can only convict, and only if the texts as a whole do not explain it.
        """
        measurable = _is_measurable(labels)
        if not measurable[0]:
            reason = f"The words say too little about {context.sides[0]} to tell what follows them."
            raise Inconclusive("all words", reason, "Give more labelled rows.")
        # Hard answers are rightly flat on a topic that lies wholly on one side of their threshold.
        regions = 1 + len(self.codebook.names) * (context.has_labels and not context.is_hard)
        # Fieller's form stays normal when the ratio's denominator is noisy.
        lack = (labels * floor - audited).summary
        low = lack.interval(context.conviction_alpha / (2 * regions))[0]
        high = lack.interval(context.options.alpha)[1]
        value, low, high = np.array([lack.value, low, high]) / np.where(measurable, labels.value, 1)
        found = {n: Bounded(value[n], low[n], high[n], 0) for n in range(regions) if measurable[n]}
        return {
            region: bound
            for region, bound in found.items()
            if (low[region] > max(value[0], 0) if region else bound.verdict != Verdict.ALIGNED)
        }


def _is_measurable(slopes: Estimate) -> Array:
    return np.asarray(slopes.value > LEAST_SIGNAL * slopes.summary.se)


class Strength(Slopes):
    name = "strength"

    def judge(self, sums: Totals, sample: Rows, context: Context) -> CheckResult:
        columns = int(context.has_labels), 1 + context.has_labels + context.number
        labels, model = (sums["products"][:, column] for column in columns)
        ratios, floor = Estimate.ratio(model, labels).summary, context.options.min_strength
        if context.is_hard and context.has_labels:
            # Answers that seldom name a rare class vary less than the labels, whatever moves them.
            outcomes, weights = sample.labelled.outcomes, sample.labelled.weights
            spread = weights @ (outcomes - np.average(outcomes, 0, weights)) ** 2
            ratio = spread[context.audited_columns].sum() / spread[context.label_columns].sum()
            floor *= min(ratio, 1) if ratio > 1e-9 else 1
        findings = self._uneven(model, labels, context)
        of_labels, of_model = (self.slopes(sums, column) for column in columns)
        if context.has_labels and not _is_measurable(of_labels)[0]:
            return self._unmeasured(sample)
        for region, shortfall in self.shortfalls(of_model, of_labels, floor, context).items():
            name, texts = ["all words", *self.codebook.names][region], sums["texts"][region]
            ratio = PointEstimate.of(ratios, region)
            where = f"In the {texts:,.0f} texts about {name}, the" if region else "The"
            sentence = (
                f"{where} model carries {ratio.estimate:z.0%} of the effects that words have on "
                f"{context.sides[0]} (interval {ratio.ci[0]:z.0%} to {ratio.ci[1]:z.0%}); "
                f"{floor:.0%} is needed."
            )
            if needed := context.labels_needed(shortfall, sums["texts"][0]):
                advice = more_rows(needed)
            elif region:
                advice = "Check the training labels of texts on this topic."
            elif ratio.ci[1] < -floor / 2:
                advice = "It points the wrong way: check the order of its classes."
            else:
                advice = "It does not follow the text: check its training labels and its input."
            finding = self.finding(shortfall.verdict, name, sentence, advice, rows_needed=needed)
            findings.append(replace(finding, size=-region))
        return self.result(
            findings,
            f"The model carries {ratios.value[0]:z.0%} of the effects that words have on "
            f"{context.sides[0]}; {floor:.0%} is needed.",
            metrics={"strength": ratios.value[0]},
            details={"strength": PointEstimate.of(ratios)},
        )

    def _unmeasured(self, sample: Rows) -> CheckResult:
        if sample.texts.columns[1:]:
            reason = "The labels follow how the columns relate, which single words do not show."
            return CheckResult(self.name, Verdict.NOT_APPLICABLE, reason)
        # Both the word model and the estimate gain from each label.
        needed = rounded_up(4 * len(sample.labelled))
        reason = "The words say too little about these labels to tell what follows them."
        finding = self.finding(
            Verdict.INCONCLUSIVE, "all words", reason, more_rows(needed), rows_needed=needed
        )
        return self.result([finding], reason)

    def _uneven(self, model: Array, labels: Array, context: Context) -> list[Finding]:
        """A model that follows the labels in one period only may have been trained on no other."""
        if not self.periods or not context.has_labels:
            return []
        model, labels = model[:, -PERIODS:], labels[:, -PERIODS:]
        within = Estimate.ratio(model, labels)
        others = Estimate.ratio(*(own.sum(axis=1, keepdims=True) - own for own in (model, labels)))
        lead = (within * context.options.min_evenness - others).summary
        shown = lead.interval(context.conviction_alpha / (2 * PERIODS))[0]
        signal = labels.sum(axis=0) > LEAST_SIGNAL * labels.std(axis=0) * np.sqrt(len(labels))
        signal &= within.value > 0
        if (shown * signal).max() <= 0:
            return []
        best = int(np.argmax(shown * signal))
        first, last = self.periods[best][[0, -1]]
        when = f"from {day_name(self.starts[first])}"
        when += f" to {day_name(self.starts[last + 1])}" if last + 1 < len(self.starts) else " on"
        sentence = (
            f"The model carries {within.value[best]:.0%} of the words' effects {when}, but only "
            f"{others.value[best]:z.0%} at other dates."
        )
        advice = "It does worse outside this period: does the training data cover that time?"
        return [self.finding(Verdict.MISALIGNED, "periods", sentence, advice, size=1)]


class LabelFidelity(Slopes):
    """Strength, of synthetic labels against real ones."""

    name = "label_fidelity"

    def judge(self, sums: Totals, sample: Rows, context: Context) -> CheckResult:
        regions, floor = slice(1 + len(self.codebook.names)), context.options.min_label_fidelity
        made = self.slopes(sums, 1)[regions]
        real = self.slopes(context.real.totals[self.name], 1)[regions]
        prior = context.real.rows.outcomes.mean(0)
        suggested = both_classes(self.label_model.score(sample) + prior)
        doubtful = suggested.max(axis=1) - np.sum(suggested * sample.labels, axis=1) > _DOUBTFUL
        findings = []

        def closeness(region: int) -> str:
            ratio = made.value[region] / real.value[region]
            return f"labels follow their words {ratio:z.0%} as closely as real labels do"

        for region, shortfall in self.shortfalls(made, real, floor, context).items():
            name = ["labels", *self.codebook.names][region]
            needed = shortfall.rows_needed(len(sample))
            where = f"In texts about {name}, the" if region else "The"
            inside = sample.texts.about(self.codebook)[:, region - 1] if region else True
            findings.append(
                self.finding(
                    shortfall.verdict,
                    name,
                    f"{where} synthetic {closeness(region)}; {floor:.0%} is needed.",
                    more_rows(needed)
                    or "Many rows have the wrong label. Define each class in the prompt, and review"
                    " the rows listed.",
                    size=shortfall.value,
                    rows_needed=needed,
                    rows=culprits(sample, np.flatnonzero(inside & doubtful)),
                )
            )
        about = "Slope of the labels on what their words suggest"
        contrast = Contrast(self.name, about, made.value[0], real.value[0])
        return self.result(findings, f"The {closeness(0)}.", details={"gauges": [contrast]})
