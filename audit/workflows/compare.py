"""Several classifiers on the same rows, with accuracy beside alignment."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from pydantic import Field

from audit.checks.performance import described, figure_named
from audit.checks.protocol import Check
from audit.checks.reliance import RelianceCheck
from audit.checks.waivers import Waiver, is_fault
from audit.core.errors import InputError, require_known
from audit.core.metric_names import finite, slug
from audit.core.options import OneOrMore, takes
from audit.core.section import Displayable
from audit.core.threads import one_blas_thread
from audit.core.verdict import Finding, Verdict
from audit.stats.estimate import Estimate, PointEstimate
from audit.workflows.measured import Measured
from audit.workflows.model_report import ModelReport
from audit.workflows.options import ClassifierOptions

CANNOT_TELL = "cannot tell apart"


class LabelledOptions(ClassifierOptions):
    label: OneOrMore = Field(description=ClassifierOptions.model_fields["label"].description)


class ComparisonOptions(LabelledOptions):
    models: Mapping[str, Any] = Field(default={}, exclude=True, description="Models, by name.")
    predictions: Mapping[str, Any] = Field(
        default={}, exclude=True, description="Other models' predictions, by name."
    )
    champion: str | None = Field(
        default=None, description="The model beside which the others' findings are new or known."
    )


@dataclass(frozen=True)
class Change:
    """A finding of one model, or of the champion."""

    model: str
    id: str
    status: str
    """"new", "known" or "fixed"."""
    sentence: str


@dataclass(frozen=True)
class Difference:
    """One model against another, paired by row."""

    model: str
    other: str
    accuracy: PointEstimate
    """The model's less the other's."""
    on_accuracy: str
    """"better", "worse" or "cannot tell apart"."""
    on_alignment: str
    gain: PointEstimate
    """As `accuracy`, in the figure that the policy compares on."""
    on_gain: str


@dataclass(frozen=True)
class Comparison(Displayable):
    reports: dict[str, ModelReport]
    """Best first: by verdict, then by distance where the rows can tell, then by `compared_on`."""
    distances: dict[str, float]
    """The root mean square of a model's gaps from the labels' IV pattern and isolated effects."""
    differences: list[Difference]
    compared_on: str = "accuracy"
    changes: list[Change] = field(default_factory=list)
    accuracies: dict[str, PointEstimate] = field(default_factory=dict)
    roles: dict[str, str] = field(default_factory=dict)
    """What metrics call a model, where its name would differ from run to run."""

    def difference(self, model: str, other: str) -> Difference:
        return next(own for own in self.differences if (own.model, own.other) == (model, other))

    @property
    def reason(self) -> str:
        best, *rest = self.reports
        if self.reports[best].verdict != Verdict.ALIGNED:
            return "No model is aligned."
        peers = [name for name in rest if self.reports[name].verdict == Verdict.ALIGNED]
        if not peers:
            return f"Only {best} is aligned."
        tied = [name for name in peers if self.difference(best, name).on_alignment == CANNOT_TELL]
        if not tied:
            return f"{best} is aligned, and the closest to the labels' pattern."
        clear = all(self.difference(best, name).on_gain == "better" for name in tied)
        most = f"best on {described(self.compared_on)}"
        most = "most accurate" if self.compared_on == "accuracy" else most
        accuracy = f"{best} is the {most} of them" if clear else f"none is clearly the {most}"
        names = ", ".join([best, *tied])
        return (
            f"These rows cannot tell apart the alignment of {names}. All are aligned, and"
            f" {accuracy}."
        )

    @property
    def digests(self) -> dict[str, str]:
        return next(iter(self.reports.values())).digests

    @property
    def metrics(self) -> dict[str, float]:
        metrics: dict[str, float | None] = {}
        for name, report in self.reports.items():
            own = {"aligned": report.verdict == Verdict.ALIGNED, "accuracy": report.accuracy}
            own["distance"] = self.distances[name]
            metrics |= {
                f"compare/{slug(self.roles.get(name, name))}/{key}": value
                for key, value in own.items()
            }
        return finite(metrics)


def _squared_distance(measured: Measured, number: int) -> Estimate:
    """The mean squared gap, less what noise adds to it."""
    gaps = [
        gap
        for name in measured.labelled
        for task in [measured.tasks[name]]
        for check, sums, rows in task.plan.steps(measured.totals[name], task.rows, number)
        if isinstance(check, Check)
        for gap in check.gaps(sums, rows, task.contexts[number])
    ]
    if not gaps:
        raise InputError("No topic is common enough in these rows to compare the models on.")
    value = sum(gap.value @ gap.value - gap.summary.variance.sum() for gap in gaps)
    influence = sum(2 * gap.influence @ gap.value for gap in gaps)
    clusters = np.min([gap.clusters.min(initial=np.inf) for gap in gaps], keepdims=True)
    return Estimate(np.array([value]), np.asarray(influence)[:, None], clusters) * (1 / len(gaps))


def _faults(report: ModelReport) -> list[Finding]:
    return list(filter(is_fault, [*report.findings, *(own.finding for own in report.waived)]))


def _make_waivers(faults: list[Finding], reason: str) -> dict[str, Waiver]:
    # A finding without an interval cannot be shown not to have grown.
    return Waiver.of([finding for finding in faults if finding.interval], reason)


def _find_other_boilerplate(
    measured: Measured, model_index: int, faults: list[Finding]
) -> list[Finding]:
    """Return the model's failed findings on the spans of boilerplate that `faults` do not name.

    A report names only the leading span, so the next one appears once that span is waived.
    """
    other_faults: list[Finding] = []
    latest_faults = [finding for finding in faults if _is_failed_boilerplate(finding)]
    while latest_faults:
        waivers = _make_waivers([*faults, *other_faults], "Already found")
        findings = measured.report(model_index, waivers).findings
        latest_faults = [
            finding
            for finding in findings
            if _is_failed_boilerplate(finding) and finding.id not in waivers
        ]
        other_faults += latest_faults
    return other_faults


def _is_failed_boilerplate(finding: Finding) -> bool:
    is_boilerplate = (finding.check, finding.attribute) == (RelianceCheck.name, "boilerplate")
    return is_boilerplate and finding.verdict == Verdict.MISALIGNED


def _beside_champion(
    measured: Measured, numbers: dict[str, int], options: ComparisonOptions
) -> tuple[dict[str, ModelReport], list[Change]]:
    champion, changes = options.champion, []
    if champion is None:
        return {name: measured.report(number) for name, number in numbers.items()}, []
    reports = {champion: measured.report(numbers[champion])}
    champion_faults = _faults(reports[champion])
    known = {}
    if options.block_on == "new":
        champion_faults += _find_other_boilerplate(measured, numbers[champion], champion_faults)
        known = _make_waivers(champion_faults, f"{champion} has it too")
    theirs = {finding.id: finding for finding in champion_faults}
    for name in (own for own in numbers if own != champion):
        reports[name] = measured.report(numbers[name], known)
        ours = {own.id: own for own in _faults(reports[name])}
        for key, found in (theirs | ours).items():
            status = "fixed" if key not in ours else "known" if key in theirs else "new"
            changes.append(Change(name, key, status, found.sentence))
    return reports, changes


def _order(difference: Estimate, tail: float) -> str:
    low, high = difference.summary.interval(tail)
    return "better" if low[0] > 1e-12 else "worse" if high[0] < -1e-12 else CANNOT_TELL


@takes(ComparisonOptions)
@one_blas_thread
def compare_models(data: Any, options: ComparisonOptions) -> Comparison:
    """Audit several classifiers on the same rows, and rank them.

    Parameters
    ----------
    data
        A pandas or Spark DataFrame, or a file's path.

    Examples
    --------
    >>> world = audit.simulate(2000, confounding=0)
    >>> both = {"true": world.probability, "backwards": 1 - world.probability}
    >>> list(audit.compare_models(world.data, text="text", label="label", predictions=both).reports)
    ['true', 'backwards']
    """
    candidates = {name: (model, None) for name, model in options.models.items()}
    candidates |= {name: (None, values) for name, values in options.predictions.items()}
    if len(candidates) < max(2, len(options.models) + len(options.predictions)):
        raise InputError("A comparison needs two or more models with different names.")
    require_known("champion", filter(None, [options.champion]), candidates)
    measured = Measured.of(data, list(candidates.values()), options)
    numbers = {name: number for number, name in enumerate(candidates)}
    reports, changes = _beside_champion(measured, numbers, options)
    for name, own in reports.items():
        title = f"{options.model_name} {name}" if options.model_name else name
        reports[name] = replace(own, about=replace(own.about, model=title))
    squared = {name: _squared_distance(measured, number) for name, number in numbers.items()}
    performance = {name: measured.performance(number) for name, number in numbers.items()}
    figure = figure_named(
        options.compare_on,
        measured.labelled if measured.labelled[0] else measured.sample.rows.classes.names,
    )
    tail = options.alpha / (len(reports) * (len(reports) - 1))

    def rank(name: str) -> tuple[int, float, float]:
        peers = [other for other in reports if reports[other].verdict == reports[name].verdict]
        is_farther = any(_order(squared[peer] - squared[name], tail) == "worse" for peer in peers)
        by_verdict = -list(Verdict).index(reports[name].verdict)
        return (
            by_verdict,
            1 + squared[name].value[0] if is_farther else 0,
            -reports[name].performance[figure],
        )

    ranked, differences = sorted(reports, key=rank), []
    for name in ranked:
        for other in ranked:
            if other != name:
                accuracy, gain = (
                    performance[name][own] - performance[other][own] for own in ("accuracy", figure)
                )
                differences.append(
                    Difference(
                        model=name,
                        other=other,
                        accuracy=PointEstimate.of(accuracy.summary),
                        on_accuracy=_order(accuracy, tail),
                        on_alignment=_order(squared[other] - squared[name], tail),
                        gain=PointEstimate.of(gain.summary),
                        on_gain=_order(gain, tail),
                    )
                )
    return Comparison(
        {name: reports[name] for name in ranked},
        {name: float(np.sqrt(max(squared[name].value[0], 0))) for name in ranked},
        differences,
        figure,
        changes,
        {name: PointEstimate.of(own["accuracy"].summary) for name, own in performance.items()},
    )
