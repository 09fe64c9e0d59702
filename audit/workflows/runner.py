"""The one pipeline: draw a sample, fit the checks on it, sum over every row, and judge."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from operator import call
from typing import Any

import numpy as np

from audit.checks.over_time import OverTime
from audit.checks.protocol import Check, Context, Inconclusive, Need
from audit.checks.shortcuts import Shortcuts
from audit.checks.traffic import LEAST_KNOWN, NO_PROOF, Traffic, TrafficCheck
from audit.checks.validation import validate_metric_names, validate_result
from audit.checks.waivers import apply_waivers
from audit.core.privacy import masked
from audit.core.threads import in_threads
from audit.core.verdict import CheckResult, Verdict, overall_verdict, worst_first
from audit.data.sources import Totals
from audit.effects.estimator import Adjustment
from audit.text.codebook import Codebook, fit_codebook
from audit.text.rows import Rows
from audit.workflows.few_labels import can_complete

log = logging.getLogger("audit")
_LACKING = {
    "labels": "It needs labels.",
    "baseline": "It needs labels or a reference.",
    "reference": "It needs a reference.",
    "dates": "No date column was given.",
    "model": "It needs the model, and not only its predictions.",
}


@dataclass(frozen=True)
class Plan:
    """For each check, its fit for each model, or its result where it has none. It holds no rows."""

    fits: dict[str, list[Check | CheckResult]]

    @classmethod
    def fit(cls, checks: Sequence[Any], sample: Rows, contexts: Sequence[Context]) -> "Plan":
        def fit_one(check: Check, context: Context) -> Check | CheckResult:
            for need in check.needs:
                if not _has(need, context):
                    return _without(need, check)
            try:
                return check.fit(_seen_by(check, sample, context.number), context)
            except Inconclusive as cause:
                return CheckResult.failed_to_run(check.name, *cause.args)

        def fit_all(check: Check) -> list[Check | CheckResult]:
            return [fit_one(check, each) for each in contexts[: 1 if check.is_shared else None]]

        log.info(
            "Running %d checks%s",
            len(checks),
            f" on {sample.classes.names[1]}" if contexts[0].is_one_label else "",
        )
        fits = in_threads(fit_all, checks)
        return cls({check.name: own for check, own in zip(checks, fits, strict=True)})

    def sums(self, rows: Rows) -> Totals:
        def of_check(fits: list[Check | CheckResult]) -> dict[int, Totals]:
            return {
                number: check.sums(_seen_by(check, rows, number))
                for number, check in enumerate(fits)
                if isinstance(check, Check)
            }

        return dict(zip(self.fits, in_threads(of_check, self.fits.values()), strict=True))

    def steps(
        self, totals: Totals, sample: Rows, number: int
    ) -> Iterator[tuple[Check | CheckResult, Totals, Rows]]:
        """Each check of one model, with its sums and its rows."""
        for name, fits in self.fits.items():
            place = min(number, len(fits) - 1)
            check = fits[place]
            rows = _seen_by(check, sample, number) if isinstance(check, Check) else sample
            yield check, totals[name].get(place, {}), rows

    def error_share(self, context: Context) -> float:
        """Each check's part of the error rate."""
        # Some cannot convict beside labels, and adding a check must not blunt the built-in ones.
        apart = (
            *(own.name for own in context.options.checks),
            "policy",
            TrafficCheck.name,
            OverTime.name,
        )
        tests = sum(
            isinstance(own[0], Check) for name, own in self.fits.items() if name not in apart
        )
        return float(context.options.alpha / context.tasks / max(tests, 1))

    def judge(self, totals: Totals, sample: Rows, context: Context) -> list[CheckResult]:
        results: list[CheckResult] = []
        theirs, share = {check.name for check in context.options.checks}, self.error_share(context)
        for check, sums, rows in self.steps(totals, sample, context.number):
            if isinstance(check, CheckResult):
                result = check
            else:
                own = replace(
                    context,
                    earlier=tuple(results),
                    conviction_alpha=share,
                    labelled_share=rows.labelled_share,
                )
                result = _judge(check, sums, rows, own)
            if check.name in theirs and isinstance(check, Check):
                validate_result(check, result)
            if context.has_unparsed_outputs:
                results.append(_withhold_verdict(check, result))
                continue
            if check.name in theirs and result.verdict == Verdict.NOT_APPLICABLE:
                reason = f"The check {check.name} did not run. {result.summary}"
                result = CheckResult.failed_to_run(check.name, check.name, reason, "")
            result = masked(result) if check.name in theirs else result
            if context.is_one_label:
                label = context.classes.names[1]
                result = replace(
                    result, findings=[replace(own, label=label) for own in result.findings]
                )
            results.append(
                apply_waivers(result, context.options.waivers) if context.model else result
            )
        validate_metric_names(results, list(theirs))
        return results


def _withhold_verdict(check: Check | CheckResult, result: CheckResult) -> CheckResult:
    """Keep only the metrics of a check that would count our parser's failures against the model."""
    if isinstance(check, Check) and not check.requires_parsed_outputs:
        return result
    summary = "Too many of the model's outputs could not be parsed."
    return replace(
        result, verdict=Verdict.NOT_APPLICABLE, summary=summary, findings=[], sections=()
    )


def _seen_by(check: Check, rows: Rows, number: int) -> Rows:
    if check.sees == "labelled" or (check.sees == "completed" and not can_complete(rows)):
        rows = rows.labelled
    return rows if check.is_shared else rows.of_model(number)


def codebook_for(sample: Rows, options: Any) -> Codebook:
    if options.reference:
        return options.reference.codebook
    if options.label is None:
        return Codebook([], np.empty((0, 0)), np.empty(0), [], np.empty(0))
    log.info("Fitting %d topics", options.topics)
    tasks: list[Callable[[], Any]] = [
        partial(fit_codebook, sample.texts.tokens, options.topics, options.seed)
    ]
    if isinstance(options.representation, str) and options.representation == "words":
        # The effects would wait for this next, with one core idle.
        first = options.candidates[0]
        tasks.append(partial(Adjustment.of, sample.texts, options, first, options.seed))
    return next(iter(in_threads(call, tasks)))


def _has(need: Need, context: Context) -> bool:
    return {
        "labels": context.has_labels,
        "baseline": context.has_labels or context.baseline is not None,
        "reference": context.reference is not None,
        "dates": bool(context.options.date or context.options.instruments),
        "model": bool(context.model and context.model.is_live),
        "topics": True,
        "like texts": True,
    }[need]


def _without(need: Need, check: Check) -> CheckResult:
    return CheckResult(check.name, Verdict.NOT_APPLICABLE, _LACKING[need])


def _judge(check: Check, sums: Totals, sample: Rows, context: Context) -> CheckResult:
    try:
        result = check.judge(sums, sample, context)
    except Inconclusive as cause:
        result = CheckResult.failed_to_run(check.name, *cause.args)
    reference = context.reference
    status = Traffic.of(sample, context.stored).status if context.stored else "same"
    if {"same": None, "changed": "like texts", "foreign": "baseline"}[status] in check.needs:
        # A word's effect is its own in any traffic, so a shortcut still convicts.
        if check.name == Shortcuts.name and result.verdict == Verdict.MISALIGNED:
            return result
        reason = NO_PROOF.format(status)
        return CheckResult(check.name, Verdict.NOT_APPLICABLE, reason, metrics=result.metrics)
    if reference is None or "topics" not in check.needs or result.verdict == Verdict.MISALIGNED:
        return result
    # Topics from another domain hardly vary here, and would pass any model.
    known = sample.texts.once("known", lambda: context.codebook.known_share(sample.texts.tokens))
    if known >= LEAST_KNOWN * reference.known_share:
        return result
    reason = (
        "The reference seems to come from another domain: its words are only "
        f"{known / reference.known_share:.0%} as common here as in its own data."
    )
    finding = check.finding(
        Verdict.INCONCLUSIVE, "reference", reason, "Fit a reference on similar texts."
    )
    return replace(result, verdict=finding.verdict, summary=reason, findings=[finding])


def report_fields(
    results: list[CheckResult], context: Context, notes: list[str], optional: Sequence[str] = ()
) -> dict[str, Any]:
    """What the reports on a model and on a synthetic set have in common.

    Unless the policy says otherwise, the `optional` checks can only convict.
    """
    options, codebook = context.options, context.codebook
    required = options.required_checks or [own.name for own in results if own.name not in optional]
    return {
        **{key: value for result in results for key, value in result.details.items()},
        "verdict": overall_verdict(results, [*required, "policy"]),
        "findings": worst_first(results),
        "checks": results,
        "notes": notes + [note for result in results for note in result.notes],
        "classes": list(context.classes.names),
        "topics": dict(zip(codebook.names, codebook.keywords, strict=True)),
        "settings": options.describe() | {"version": version("mlflow-causal-audit")},
    }
