"""IV pattern: as the date moves the topics, do they move the class as in the baseline?"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from pydantic import Field

from audit.checks.iv_section import pattern_section
from audit.checks.protocol import Check, Context, Contrast, Inconclusive, RealRows
from audit.checks.wording import more_rows, with_bounds
from audit.core.arrays import Array
from audit.core.options import Options
from audit.core.verdict import CheckResult, Finding, Verdict
from audit.data.sources import Totals
from audit.effects.pattern import Pattern, PatternMeasure, TopicEffects, contrasts, topic_effects
from audit.stats.anderson_rubin import anderson_rubin
from audit.stats.estimate import Estimate
from audit.stats.iv import IVSystem
from audit.stats.norm import Norm
from audit.stats.tolerance import Bounded, bounded_slope
from audit.text.rows import Rows

_WITHOUT = "Leave the date out to audit without this check."


class PatternPolicy(Options):
    pattern_tolerance: float = Field(default=0.04, gt=0, le=1, description="For the IV gap.")


@dataclass(frozen=True)
class PatternGap:
    """For one class. Sizes are root mean squares of what the instruments move, as probabilities."""

    class_name: str
    label_size: float
    gap: float
    """Of prediction less label."""
    p_value: float | None
    """Of the Anderson-Rubin test that the gap is zero; None without labels."""
    excess: Bounded
    """The gap that is left once the model may shrink or exaggerate the labels' pattern."""


@dataclass(frozen=True)
class PatternComparison:
    labels: Pattern
    model: list[TopicEffects]
    gaps: list[PatternGap]
    drift: float | None
    """The largest gap between these rows' labels and the reference's."""
    rates: dict[str, Array]
    """By period, for the class with the largest gap: its share in the "model" and the "labels"."""


@dataclass(frozen=True)
class IVPattern(Check):
    name = "iv_pattern"
    needs = ("dates", "baseline", "topics", "like texts")
    is_shared = True
    sees = "completed"

    measure: PatternMeasure

    @classmethod
    def fit(cls, sample: Rows, context: Context) -> "IVPattern":
        # Estimates from two data sets can be compared only on the same periods.
        if isinstance(context.baseline, RealRows):
            return context.baseline.checks[cls.name]
        like = context.reference.pattern if context.reference else None
        return cls(PatternMeasure.fit(context.codebook, sample, context.options, like))

    def sums(self, rows: Rows) -> Totals:
        return self.measure.sums(rows)

    def _read(self, sums: Totals, sample: Rows, context: Context) -> tuple[IVSystem, Pattern]:
        """With the labels' pattern, which serves every model."""
        return sample.once("iv", lambda: self.measure.read(sums, context.label_columns))

    def gaps(self, sums: Totals, sample: Rows, context: Context) -> list[Estimate]:
        system = self._read(sums, sample, context)[0]
        labels, model = _outcomes(system, context)
        return [system.instrumented(gap) for gap in model - labels]

    def judge(self, sums: Totals, sample: Rows, context: Context) -> CheckResult:
        system, here = self._read(sums, sample, context)
        if isinstance(context.baseline, RealRows):
            return self._against_real_rows(system, here, len(sample), context)
        if not system.fitted_basis.shape[1]:
            reason = "The dates do not vary enough to serve as an instrument."
            raise Inconclusive("date", reason, _WITHOUT)
        reference, classes = context.reference, context.classes.reported_names
        is_comparable = reference and reference.classes == [*context.classes.names]
        stored = reference.pattern if reference and is_comparable else None
        theirs = [_fitted(system, effects) for effects in stored.effects] if stored else []
        labels, model = _outcomes(system, context)
        if context.has_labels:
            baseline = here
            gaps = list(map(partial(_paired_gap, system, context), classes, labels, model))
        elif stored and theirs:
            # Where the periods disagree, the reference's effects do not carry over to others.
            ours, its = here.instrumentation.period_starts, stored.instrumentation.period_starts
            baseline, can_convict = stored, np.array_equal(ours, its) or not stored.caveats
            sizes = [Norm.of(system.instrumented(outcome)) for outcome in model]
            gaps = list(map(partial(_unpaired_gap, can_convict, context), classes, sizes, theirs))
        else:
            raise Inconclusive(
                "date",
                "There are no labels, and the reference has no IV pattern to compare with.",
                "Fit the reference with a date, or leave the date out here.",
            )
        tail = context.options.alpha / context.width
        drifts = [
            Norm.of(system.instrumented(outcome)).less(there).interval(tail)[0]
            for outcome, there in zip(labels, theirs, strict=False)
        ]
        effects = topic_effects(system, context.audited_columns, self.measure.liml)
        rates = sums["period_outcomes"] / sums["period_mass"].sum(axis=1, keepdims=True).clip(1e-9)
        sides = {
            "labels": rates[:, context.label_columns],
            "model": rates[:, context.audited_columns],
        }
        worst = int(np.argmax([gap.gap for gap in gaps]))
        by_period = {name: own[:, worst].clip(0, 1) for name, own in sides.items() if own.size}
        comparison = PatternComparison(
            baseline, effects, gaps, max(drifts, default=None), by_period
        )
        return self._result(system, comparison, context)

    def _result(self, system: IVSystem, found: PatternComparison, context: Context) -> CheckResult:
        gaps, labels, notes = found.gaps, found.labels, found.labels.caveats
        if found.drift and found.drift > context.leeway * context.options.pattern_tolerance:
            notes.append(
                f"These labels' own pattern is at least {100 * found.drift:.1f} points from the "
                "reference's. That is drift in the data, and the model is not blamed for it."
            )
        p_values = [gap.p_value for gap in gaps if gap.p_value is not None]
        strength, largest = labels.instrumentation.joint_strength, max(gap.gap for gap in gaps)
        names = context.codebook.names, context.classes.reported_names
        excess = max((gap.excess for gap in gaps), key=lambda own: own.value)
        failing = [n for n, gap in enumerate(gaps) if gap.excess.verdict != Verdict.ALIGNED]
        return self.result(
            [self._model_finding(system, found, index, context) for index in failing],
            f"As topics shift with time, the model strays {100 * excess.value:.1f} points from "
            f"{context.sides[0]} {with_bounds(excess)}",
            metrics={
                "iv/gap": largest,
                "iv/gap_p_value": min(1, len(gaps) * min(p_values)) if p_values else None,
                "iv/excess": max(gap.excess.value for gap in gaps),
                "iv/label_size": max(gap.label_size for gap in gaps),
                "iv/joint_strength_f": strength.f if strength else None,
                "iv/drift": found.drift,
            },
            sections=[pattern_section(labels, *names, {"Model": found.model})],
            notes=notes,
            details={"pattern": found},
        )

    def _model_finding(
        self, system: IVSystem, found: PatternComparison, index: int, context: Context
    ) -> Finding:
        gap, topic = found.gaps[index], "topics over time"
        sentence = (
            f"As topics shift with time, the model's chance of `{gap.class_name}` strays from "
            f"{context.sides[0]} by {100 * gap.excess.value:.1f} points "
            f"{with_bounds(gap.excess)}"
        )
        if found.model and found.labels.effects:
            difference = found.model[index].estimate - found.labels.effects[index].estimate
            shares = system.project(_shares(system))
            parts = np.abs(difference) * np.sqrt(np.diag(system.inner(shares, shares)))
            topic = context.codebook.names[int(np.argmax(parts))]
            sentence += f" The largest part comes from {topic}."
        advice = "Check that the training data covers every period and topic of these rows."
        return self._finding(
            gap.excess, topic, sentence, advice, system.rows * context.labelled_share
        )

    def _finding(
        self, excess: Bounded, name: str, sentence: str, advice: str, rows: float
    ) -> Finding:
        needed = excess.rows_needed(rows)
        advice = more_rows(needed) or advice
        return self.finding(
            excess.verdict, name, sentence, advice, size=excess.value, rows_needed=needed
        )

    def _against_real_rows(
        self, made: IVSystem, here: Pattern, rows: int, context: Context
    ) -> CheckResult:
        """2SLS is a function of how the instruments move the topics (the first stage) and the
        classes (the reduced form). Comparing those two needs no strong instrument."""
        real, there = self.measure.read(context.real.totals[self.name], context.label_columns)
        if not real.fitted_basis.shape[1] or not made.count:
            reason = "The dates are missing, or do not vary enough to serve as an instrument."
            raise Inconclusive("date", reason, _WITHOUT)
        topics, classes = context.codebook.names, context.classes.reported_names
        names, what = topics + [f"class `{name}`" for name in classes], "Topics and classes"
        if context.real.is_inherited:
            # Inherited labels and dates match by construction, which is no evidence.
            names, what = topics, "Labels and dates are inherited, so only topics count. They"
        directions = real.fitted_basis * np.sqrt(real.rows)

        findings, sizes, noises = [], [], []

        def movement(system: IVSystem, place: int) -> Estimate:
            variables = np.hstack([_shares(system), system.outcomes])
            return system.movement(directions / system.rows, variables[:, place])

        for place, name in enumerate(names):
            ours, theirs = movement(made, place), movement(real, place)
            left = ours - theirs * _scale(theirs.value, ours.value, context)
            excess = _bounded(Norm.of(left), len(names), context)
            sizes.append(float(np.linalg.norm(ours.value - theirs.value)))
            noises.append(float(np.sqrt(np.trace(theirs.covariance) * (1 + real.rows / made.rows))))
            if excess.verdict != Verdict.ALIGNED:
                sentence = (
                    f"The share of {name} shifts with time differently in the synthetic data, by "
                    f"{100 * excess.value:.1f} points {with_bounds(excess)}"
                )
                advice = "Tell the model to keep each source's subject, and check the rows' dates."
                findings.append(self._finding(excess, name, sentence, advice, rows))
        about = "Largest gap in how topics or classes shift with time"
        gauges = [Contrast("iv_gap", about, max(sizes), max(noises))]
        return self.result(
            findings,
            f"{what} shift with time to within {100 * max(sizes):.1f} points of the original's.",
            sections=[pattern_section(there, topics, classes, {"Synthetic": here.effects})],
            details={"gauges": gauges, "original_pattern": there, "synthetic_pattern": here},
        )


def _outcomes(system: IVSystem, context: Context) -> tuple[Array, Array]:
    """The labels' and the model's, with a row for each class."""
    return system.outcomes.T[context.label_columns], system.outcomes.T[context.audited_columns]


def _shares(system: IVSystem) -> Array:
    return np.asarray(system.regressors @ contrasts(system.regressors.shape[1] + 1).T)


def _fitted(system: IVSystem, effects: TopicEffects) -> Norm:
    """A pattern that was estimated elsewhere, as fitted values on these rows."""
    fitted = system.inner(system.fitted_basis, _shares(system)) / np.sqrt(system.rows)
    return Norm(fitted @ effects.estimate, fitted @ effects.covariance @ fitted.T)


def _scale(original: Array, other: Array, context: Context) -> float:
    return bounded_slope(original, other, context.options.shrinkage, context.options.exaggeration)


def _bounded(gap: Norm, tests: int, context: Context, can_convict: bool = True) -> Bounded:
    tolerance = context.leeway * context.options.pattern_tolerance
    excess = gap.bounded(tolerance, context.conviction_alpha / tests, context.options.alpha)
    return context.lenient(excess if can_convict else replace(excess, low=0.0))


def _paired_gap(
    system: IVSystem, context: Context, name: str, label: Array, model: Array
) -> PatternGap:
    of_label, of_model = system.instrumented(label), system.instrumented(model)
    residual = model - _scale(of_label.value, of_model.value, context) * label
    # The size treats the first stage as known. Only a test that does not may convict.
    is_shown = anderson_rubin(system, residual).p_value <= context.conviction_alpha / context.width
    excess = _bounded(Norm.of(system.instrumented(residual)), context.width, context, is_shown)
    p_value = anderson_rubin(system, model - label).p_value
    gap = Norm.of(of_model - of_label).value
    return PatternGap(name, Norm.of(of_label).value, gap, p_value, excess)


def _unpaired_gap(
    can_convict: bool, context: Context, name: str, here: Norm, there: Norm
) -> PatternGap:
    left = here.less(there, _scale(there.vector, here.vector, context))
    excess = _bounded(left, context.width, context, can_convict)
    return PatternGap(name, there.value, here.less(there).value, None, excess)
