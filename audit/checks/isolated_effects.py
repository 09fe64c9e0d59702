"""Isolated effects: does each topic and named attribute act as it does in the baseline?"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pydantic import Field

from audit.checks.effects_section import effects_section, sensitivity_section
from audit.checks.protocol import UNPAIRED_LEEWAY, Check, Context, RealRows, culprits
from audit.checks.traffic import NO_PROOF, Traffic
from audit.checks.wording import more_rows, span, with_interval
from audit.core.errors import InputError
from audit.core.options import Options
from audit.core.threads import in_threads
from audit.core.verdict import CheckResult, Finding, Verdict
from audit.data.columns import has_column
from audit.data.sources import Totals
from audit.effects.comparison import (
    EffectComparison,
    Side,
    effect_metrics,
    strongest_effect,
)
from audit.effects.estimator import Adjustment, EffectMeasure, EffectOptions
from audit.effects.reference import Reference
from audit.stats.estimate import Estimate, Pair, PointEstimate
from audit.stats.tolerance import Bounded
from audit.text.attributes import Attribute, Function, Topic, parse_attribute, topic_attributes
from audit.text.rows import Rows

RARE_SHARE = 0.05
"""Sound models under-learn an attribute that is in fewer of the texts."""


class AttributeOptions(EffectOptions):
    attributes: dict[str, Any] = Field(
        default={},
        description="Names, each with words, a regular expression, a column or a lexicon category "
        "whose effect is compared too.",
    )


class EffectsPolicy(Options):
    topic_tolerance: float = Field(
        default=0.09, gt=0, le=1, description="For a topic's effect; half for its plain difference."
    )
    attribute_tolerance: float = Field(
        default=0.14, gt=0, le=1, description="For a named attribute's isolated effect."
    )


@dataclass(frozen=True)
class IsolatedEffects(Check):
    name = "isolated_effects"
    needs = ("baseline", "topics")
    is_shared = True
    sees = "completed"

    attributes: dict[str, Attribute]
    """The topics, then the attributes that the user named."""
    measures: dict[str, EffectMeasure]
    skipped: dict[str, str]
    """Why each of the others has no measure."""
    spread: Callable[..., Iterable[Any]]

    @classmethod
    def fit(cls, sample: Rows, context: Context) -> "IsolatedEffects":
        options, frame = context.options, sample.texts.frame
        attributes = topic_attributes(context.codebook)
        for name, spec in options.attributes.items():
            if name in attributes:
                raise InputError(f"The attribute name {name!r} is taken by a topic.")
            is_word = isinstance(spec, str) and not has_column(frame, spec)
            spec = [spec] if is_word else spec
            attributes[name] = parse_attribute(spec, frame, lambda: context.codebook)
        adjustments = [
            Adjustment.of(sample.texts, options, candidate, options.seed)
            for candidate in options.candidates
        ]
        # Users' functions, encoders and estimators may not be safe to call from two threads.
        is_ours = all(adjustment.is_built_in for adjustment in adjustments) and not any(
            isinstance(attribute, Function) for attribute in attributes.values()
        )
        check = cls(attributes, {}, {}, in_threads if is_ours else map)

        def fit_one(attribute: Attribute) -> tuple[EffectMeasure, Totals] | str:
            # A topic's faint words are more of that topic, and no confounders of it.
            corrects = not isinstance(attribute, Topic)
            return EffectMeasure.fit(attribute, adjustments, sample, bool(options.group), corrects)

        for name, fit in zip(attributes, check.spread(fit_one, attributes.values()), strict=True):
            if isinstance(fit, str):
                check.skipped[name] = fit
            else:
                check.measures[name] = fit[0]
                sample.once(("sums", name), fit[1].copy)
        return check

    def sums(self, rows: Rows) -> Totals:
        def of(name: str) -> Totals:
            return rows.once(("sums", name), lambda: self.measures[name].sums(rows))

        return dict(zip(self.measures, self.spread(of, self.measures), strict=True))

    def _sides(self, sums: Totals, sample: Rows, context: Context) -> dict[str, tuple[Side, Side]]:
        """The baseline's and the audited effects of each attribute that both have."""
        read = sample.once("sides", lambda: {name: Side.of(sums[name]) for name in sums})
        match context.baseline:
            case RealRows(totals=totals):
                theirs = {name: Side.of(own) for name, own in totals[self.name].items()}
            case Reference(effects=effects):
                theirs = {
                    name: Side(stored.effects, stored.overlap)
                    for name, stored in effects.items()
                    if name in read and stored.definition == self.attributes[name].definition
                }
            case _:
                theirs = {name: side[context.label_columns] for name, side in read.items()}
        columns = context.audited_columns
        return {name: (theirs[name], read[name][columns]) for name in read if name in theirs}

    def gaps(self, sums: Totals, sample: Rows, context: Context) -> list[Estimate]:
        sides = self._sides(sums, sample, context).values()
        pairs = [(label.isolated, model.isolated) for label, model in sides]
        gaps = [model - label for label, model in pairs if label and model]
        return [gap[[index]] for gap in gaps for index in range(context.width)]

    def judge(self, sums: Totals, sample: Rows, context: Context) -> CheckResult:
        sides, is_synthetic = self._sides(sums, sample, context), not context.model
        skipped = (context.real.checks[self.name].skipped if is_synthetic else {}) | self.skipped
        advice = "Audit more rows, or widen its definition."
        findings = [self._unmeasured(name, reason, advice) for name, reason in skipped.items()]
        reason = "there are no labels, and the reference lacks it"
        advice = "Give labels, or fit the reference with the same attribute."
        unmatched = [name for name in self.attributes if name not in skipped and name not in sides]
        findings += [self._unmeasured(name, reason, advice) for name in unmatched]
        effects: list[EffectComparison] = []
        # A topic means something else in other traffic, where a named attribute does not.
        traffic = Traffic.of(sample, context.stored).status if context.stored else "same"
        judged = list(self.attributes) if traffic == "same" else list(context.options.attributes)
        for name, (label, model) in sides.items():
            own = _compare(name, label, model, len(sides) * context.width, context)
            effects += own
            found = [self._finding(one, context) for one in own if one.verdict != Verdict.ALIGNED]
            findings += self.result(found, "").findings[:1]
        findings = [own for own in findings if own.attribute in judged]
        metrics = effect_metrics(effects, "synthetic" if is_synthetic else "model")
        effects = [own for own in effects if own.attribute in judged]
        if not judged:
            return CheckResult(
                self.name, Verdict.NOT_APPLICABLE, NO_PROOF.format(traffic), metrics=metrics
            )
        if is_synthetic:
            for place, finding in enumerate(findings):
                having = self.attributes[finding.attribute].present(sample.texts)
                findings[place] = replace(finding, rows=culprits(sample, np.flatnonzero(having)))
        count = len(judged)
        titles = ("Original", "Synthetic") if is_synthetic else ("Labels", "Model")
        within = f"{count - len(findings)} of {count}"
        sections = [effects_section(effects, titles)]
        if not is_synthetic and (top := strongest_effect(effects)):
            column = context.audited_columns.start + context.classes.reported_names.index(
                top.class_name
            )
            sections.append(
                sensitivity_section(top, self.measures[top.attribute].yardstick(sample, column))
            )
        return self.result(
            findings,
            f"{within} topics and attributes are shown to be within tolerance.",
            metrics=metrics,
            sections=sections,
            details={"effects": effects},
        )

    def _unmeasured(self, name: str, reason: str, advice: str) -> Finding:
        sentence = f"The effect of {name} cannot be compared: {reason}."
        return self.finding(Verdict.INCONCLUSIVE, name, sentence, advice, size=1.0)

    def _finding(self, effect: EffectComparison, context: Context) -> Finding:
        name, verdict, overlap = effect.attribute, effect.verdict, effect.overlap
        if verdict == Verdict.INCONCLUSIVE and overlap.is_poor and not effect.is_topic:
            advice = "Add the words that always come with it to its definition."
            return self._unmeasured(name, overlap.problem, advice)
        needed = context.labels_needed(effect.excess, overlap.treated_rows + overlap.untreated_rows)
        size = effect.excess.value
        subject = f"T{name[1:]}" if effect.is_topic else f'The attribute "{name}"'
        label, model = map(with_interval, effect.deciding)
        verb = "goes with a change in" if effect.is_plain else "moves"
        sentence = (
            f"{subject} {verb} the chance of `{effect.class_name}` by {model} in "
            f"{context.sides[1]}, and by {label} in {context.sides[0]}; {span(effect.band)} is "
            f"tolerated. It occurs in {overlap.treated_rows:,} rows."
        )
        if verdict == Verdict.INCONCLUSIVE:
            advice = f"These rows cannot tell on which side it lies. {more_rows(needed)}"
        elif context.model:
            advice, needed = "Check the labels of the training rows that have it.", None
        else:
            advice, needed = "Show the model real examples of each class that have it.", None
        interval = effect.excess.low, effect.excess.high
        return self.finding(
            verdict, name, sentence, advice, size=size, rows_needed=needed, interval=interval
        )


def _compare(
    name: str, label: Side, model: Side, tests: int, context: Context
) -> list[EffectComparison]:
    policy, overlap, is_topic = context.options, model.overlap, name in context.codebook.names
    is_rare = overlap.treated_rows < RARE_SHARE * (overlap.treated_rows + overlap.untreated_rows)
    least = 0.0 if is_rare else policy.shrinkage

    def bounded(pair: Pair, least: float, tolerance: float) -> list[Bounded]:
        value = pair.outside(least, policy.exaggeration)
        # Each effect has two tests that can convict.
        low = pair.excess(least, policy.exaggeration, context.conviction_alpha / (2 * tests))[0]
        high = pair.excess(least, policy.exaggeration, policy.alpha)[1]
        return [Bounded(value[n], low[n], high[n], tolerance) for n in range(context.width)]

    tolerance = context.leeway * policy.topic_tolerance
    if not is_topic:
        leeway = context.leeway if context.model else UNPAIRED_LEEWAY
        tolerance = leeway * policy.attribute_tolerance
    natural: list[Bounded | None] = [None] * context.width
    if is_topic and not is_rare and not context.stored:
        # Corrupted labels on a topic act through its minor words too, which the isolated
        # effect holds fixed. The plain difference sees them, and is less noisy.
        half = (tolerance if context.model else policy.topic_tolerance) / 2
        natural = [*bounded(label.paired_with(model, naive=True), (1 + least) / 2, half)]
    pair = label.paired_with(model, naive=False)
    gap, compared = pair.gap(), []
    for n, (excess, plain) in enumerate(zip(bounded(pair, least, tolerance), natural, strict=True)):
        own = EffectComparison(
            attribute=name,
            is_topic=is_topic,
            class_name=context.classes.reported_names[n],
            label=label.effects[n],
            model=model.effects[n],
            gap=PointEstimate.of(gap, n),
            excess=context.lenient(excess) if is_topic else excess,
            natural_excess=plain,
            overlap=overlap,
            band=(0, 0),
        )
        shrunk, room = (
            ((1 + least) / 2, plain.tolerance) if plain and own.is_plain else (least, tolerance)
        )
        ends = sorted(own.deciding[0].estimate * scale for scale in (shrunk, policy.exaggeration))
        compared.append(replace(own, band=(max(ends[0] - room, -1), min(ends[1] + room, 1))))
    return compared
