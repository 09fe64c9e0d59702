"""Reliance: what does the model depend on? It asks the model, so shared shortcuts show too."""

import json
from typing import Any

import numpy as np
from pydantic import Field, model_validator

from audit.checks.leaks import boilerplate_leak
from audit.checks.protocol import PROBES, Check, Context, Inconclusive
from audit.checks.reliance_section import Reliance, reliance_sections
from audit.checks.swaps import Swap
from audit.checks.trials import MUST_NOT, UNDECLARED, Trial, run_trials, status_of
from audit.checks.wording import points, quoted
from audit.checks.words import WordReliance, leading_words
from audit.core.errors import InputError, listing
from audit.core.metric_names import slug
from audit.core.options import Options
from audit.core.verdict import CheckResult, Finding, Verdict
from audit.data.sources import Totals
from audit.edits.kinds import declarations
from audit.edits.personal_data import PersonalDataDetector
from audit.text.rows import Rows


class ReliancePolicy(Options):
    must_not_matter: list[Any] = Field(
        default=[],
        description="Kinds, or names with their terms or a function, that a model must not depend "
        "on. Boilerplate and typography are among them unless they may matter.",
    )
    may_matter: list[Any] = Field(default=[], description="Kinds that it may rightly depend on.")
    max_at_stake: float = Field(
        default=0.05,
        gt=0,
        le=1,
        description="The share of its skill that may rest on what must not matter. More on an "
        "undeclared kind raises a question.",
    )
    max_swap: float = Field(
        default=0.10,
        gt=0,
        le=1,
        description="How far a class's rate may move between two declared terms.",
    )

    @model_validator(mode="after")
    def _consistent(self) -> Any:
        if both := declarations(self.must_not_matter).keys() & declarations(self.may_matter):
            raise InputError(f"{listing(sorted(both))} cannot both matter and not matter.")
        return self


class RelianceCheck(Check):
    name = "reliance"
    sees = "all"

    def judge(self, sums: Totals, sample: Rows, context: Context) -> CheckResult:
        words = [] if context.is_one_label else leading_words(sample, context)
        if not (context.model and context.model.is_live and context.options.intervention_budget):
            return self._without_experiments(words, sample, context)
        if len(sample.distinct) < PROBES or len(np.unique(sample.served)) < 2:
            reason = f"Experiments need {PROBES} different texts, and answers that differ."
            if context.is_one_label:
                return CheckResult(self.name, Verdict.NOT_APPLICABLE, reason)
            raise Inconclusive("experiments", reason, "Audit more rows.")
        results = [(trial.result(sample), trial) for trial in run_trials(sample, context)]
        if not results:
            return self.result([], "No kind of span goes with this label.")
        results.sort(key=lambda pair: -pair[0].at_stake)
        reliance, calls = [own for own, _ in results], sum(context.live_model.calls)
        # Of a kind in several columns, the largest figure stands.
        metrics = {
            f"reliance/{slug(own.name.replace(':', '_'))}": own.at_stake
            for own in reversed(reliance)
            if own.ci[1] < 1 or own.at_stake
        }
        return self.result(
            filter(None, (self._finding(own, trial, sample, context) for own, trial in results)),
            f"The kind with most at stake is {reliance[0].subject}: {reliance[0].at_stake:.0%} of "
            f"the model's skill. The audit made {calls:,} extra predictions.",
            metrics=metrics | {"extra_predictions": calls},
            sections=reliance_sections(reliance, words),
            details={"reliance": reliance, "words": words, "extra_predictions": calls},
        )

    def _without_experiments(
        self, words: list[WordReliance], sample: Rows, context: Context
    ) -> CheckResult:
        policy, findings = context.options, []
        advice = (
            "Audit the model itself, with an intervention_budget, to see if it depends on that."
        )
        is_open = context.has_labels and status_of("boilerplate", policy) == MUST_NOT
        if is_open and (leak := boilerplate_leak(sample.labelled, policy.examples)):
            findings.append(self.finding(Verdict.INCONCLUSIVE, "boilerplate", leak, advice, size=1))
        for name in () if context.is_one_label else declarations(policy.must_not_matter):
            sentence = (
                f"The policy says that {name} must not matter, which predictions alone cannot show."
            )
            findings.append(self.finding(Verdict.INCONCLUSIVE, name, sentence, advice))
        more: dict[str, Any] = {
            "sections": reliance_sections([], words),
            "details": {"words": words},
        }
        summary = "No experiment is possible without the model."
        if findings:
            return self.result(findings, summary, **more)
        return CheckResult(self.name, Verdict.NOT_APPLICABLE, summary, **more)

    def _finding(
        self, own: Reliance, trial: Trial, sample: Rows, context: Context
    ) -> Finding | None:
        stake, swap, name = trial.stake, own.swap, own.name
        if own.status == MUST_NOT:
            stake = context.lenient(stake)
        spans = f", such as {quoted(own.spans)}" if own.spans else ""
        sentence = (
            f"{own.at_stake:.0%} of the model's skill (interval {own.ci[0]:.0%} to "
            f"{own.ci[1]:.0%}) rests on {own.subject}{spans}"
        )
        verdict = stake.verdict
        swapped = context.lenient(swap.gap).verdict if swap else Verdict.ALIGNED
        advice = "Repair the training data: spread it evenly over the classes, or take it out."
        if swap and verdict != Verdict.MISALIGNED and swapped != Verdict.ALIGNED:
            verdict, sentence = swapped, _swap_sentence(own.subject, swap)
        elif own.status == MUST_NOT and verdict != Verdict.ALIGNED:
            sentence += f". It must not matter: {stake.tolerance:.0%} is tolerated."
        elif own.status == UNDECLARED and verdict != Verdict.ALIGNED:
            verdict, sentence = (
                Verdict.INCONCLUSIVE,
                f"{sentence}. Is that a right reason in your task?",
            )
            advice = (
                f"If so, set {_line('may_matter', name, context)}; if not, "
                f"{_line('must_not_matter', name, context)}."
            )
        else:
            return None
        if verdict == Verdict.INCONCLUSIVE and own.status == MUST_NOT:
            advice = "More texts that have it, or a larger intervention_budget, would settle it."
        if not trial.experiment.draws:
            sentence = f"The model's reliance on {own.subject} could not be measured."
            advice = "Raise intervention_budget, or audit texts that the edit applies to."
        more = {"size": own.at_stake, "examples": own.examples, "column": own.column}
        cause = trial.cause
        detector = PersonalDataDetector.from_sample(sample)
        is_personal = cause.span_key is not None and detector.is_personal_key(cause.key)
        return self.finding(
            verdict,
            name,
            sentence,
            advice,
            cause=cause,
            interval=own.ci,
            is_personal=is_personal,
            **more,
        )


def _swap_sentence(name: str, swap: Swap) -> str:
    higher, lower = (quoted([term]) if term else "no term" for term in (swap.higher, swap.lower))
    return (
        f"In the same texts, the model answers `{swap.class_name}` {points(swap.gap.value)} points "
        f"more often with {higher} than with {lower} (bounds {points(swap.gap.low)} to "
        f"{points(swap.gap.high)}). For {name}, {points(swap.gap.tolerance)} are tolerated."
    )


def _line(field: str, name: str, context: Context) -> str:
    """For a policy file or a call. Dots stand for the lists that the field has already."""
    entries = getattr(context.options, field)
    names = json.dumps(
        [*(entry for entry in entries if isinstance(entry, str)), name], ensure_ascii=False
    )
    return (
        f"{field} = "
        f"{names if all(isinstance(entry, str) for entry in entries) else names[:-1] + ', ...]'}"
    )
