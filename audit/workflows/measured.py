"""Measuring classifiers, any number over the same rows, and judging each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from audit.checks.catalogue import MODEL_CHECKS
from audit.checks.decisions import Decisions
from audit.checks.leaks import leaked_words
from audit.checks.minimums import Minimums
from audit.checks.performance import Performance, over_labels, performance_of
from audit.checks.protocol import Context, Labels
from audit.checks.validation import validate_declarations
from audit.checks.waivers import Waiver, unused
from audit.core.about import About
from audit.core.errors import InputError, listing
from audit.core.verdict import CheckResult
from audit.data.dataset import RowCounts
from audit.data.files import name_of
from audit.data.label_sets import NO_LABEL
from audit.data.sources import Totals
from audit.models.model import Model
from audit.models.source import Source
from audit.models.static import as_columns
from audit.text.rows import Rows
from audit.workflows import labels
from audit.workflows.blind_spots import find_blind_spots
from audit.workflows.few_labels import labels_note
from audit.workflows.forecast import forecast_of
from audit.workflows.model_report import ModelReport
from audit.workflows.notes import notes_on
from audit.workflows.options import ClassifierOptions
from audit.workflows.origins import Training
from audit.workflows.runner import Plan, codebook_for, report_fields
from audit.workflows.sampling import Sampled
from audit.workflows.sheets import with_sheets


@dataclass(frozen=True)
class Task:
    """The checks of some models on one set of classes."""

    plan: Plan
    contexts: list[Context]
    rows: Rows

    @classmethod
    def fit(
        cls, checks: Sequence[Any], rows: Rows, models: Sequence[Model], context: Context
    ) -> "Task":
        contexts = [
            replace(context, classes=rows.classes, model=own, number=n)
            for n, own in enumerate(models)
        ]
        return cls(Plan.fit(checks, rows, contexts), contexts, rows)


def _sources(
    data: Any, candidates: Sequence[tuple[Any, Any]], options: ClassifierOptions
) -> tuple[Any, list[Source]]:
    """The data, with any predictions that were given beside it, and each model's source."""
    if options.label is None and options.reference is None:
        if candidates[0][0] is None:
            raise InputError("Predictions need labels, or a reference to be compared with.")
        if not options.intervention_budget:
            raise InputError("With no labels or reference, an audit needs an intervention_budget.")
    sources = []
    for number, (model, predictions) in enumerate(candidates):
        if (predictions is None) == (model is None):
            raise InputError("Give either predictions or a model.")
        if model is None:
            data, columns = as_columns(data, predictions, f"predictions {number}")
            sources.append(Source.of_columns(columns, options.text_columns, options))
        else:
            sources.append(Source.of_model(model, options.text_columns, options))
    if ignored_names := [
        name
        for name in options.params
        if all(name not in source.accepted_params for source in sources)
    ]:
        raise InputError(
            f"No model accepts the params {listing(ignored_names)}. A logged model accepts those "
            "that its signature declares, and a pipeline its own keywords."
        )
    return data, sources


def _name(model: Any, predictions: Any) -> str:
    if model is None:
        return f"predictions in `{predictions}`" if isinstance(predictions, str) else "predictions"
    last = model[-1] if hasattr(model, "steps") else model
    name = getattr(last, "__name__", None)
    return name if isinstance(name, str) and name != "<lambda>" else type(last).__name__


def _label_tasks(checks: Sequence[Any], sample: Sampled, context: Context) -> dict[str, Task]:
    rows, options = sample.rows, context.options
    if not (judged := labels.judged_labels(rows)):
        raise InputError("No label is in enough rows, and missing from enough, to be audited.")
    context = replace(context, tasks=len(judged) + 1)
    # The labels keep half of the budget.
    alone = {"label": None, "intervention_budget": options.intervention_budget // 2}
    whole = replace(context, options=options.model_copy(update=alone), baseline=None)
    tasks = {"": Task.fit(checks, rows, sample.models, whole)}
    checks = [check for check in checks if check.name not in labels.WHOLE_MODEL_CHECKS]
    for label in judged:
        models = labels.label_models(sample.models, rows, label, options.calibrate)
        own = labels.label_rows(rows, models)
        tasks[rows.classes.names[label]] = Task.fit(checks, own, models, context)
    return tasks


def _sums(plans: dict[str, tuple[Plan, list[Model]]], rows: Rows) -> Totals:
    return {
        name: plan.sums(labels.label_rows(rows, models) if name else rows)
        for name, (plan, models) in plans.items()
    }


@dataclass(frozen=True)
class Measured:
    """Every check's sums for some models."""

    sample: Sampled
    tasks: dict[str, Task]
    """The whole under "", and then each of a multi-label model's labels."""
    totals: Totals
    counts: RowCounts
    training: Training | None
    abouts: list[About]

    @classmethod
    def of(
        cls, data: Any, candidates: Sequence[tuple[Any, Any]], options: ClassifierOptions
    ) -> "Measured":
        """Each candidate is (model, predictions), with one of the two given."""
        reference, checks = options.reference, options.with_own(MODEL_CHECKS)
        for check in options.checks:
            validate_declarations(check)
        data_name = options.data_name or name_of(data)
        abouts = [About(options.model_name or _name(*own), data_name) for own in candidates]
        data, options = with_sheets(data, options)
        data, sources = _sources(data, candidates, options)
        training = None if options.training is None else Training.read(options.training, options)
        sample = Sampled.draw(
            data, options, sources, reference, training.frame if training else None
        )
        if sample.rows.codes.max() >= 0:
            texts, leaked = sample.rows.texts, leaked_words(sample.rows, options.must_not_matter)
            texts = replace(texts, tokens=texts.tokens.ignoring(leaked))
            sample = replace(sample, rows=replace(sample.rows, texts=texts))
        rows, baseline = sample.rows, Labels() if options.label else reference
        context = Context(options, rows.classes, codebook_for(rows, options), baseline, reference)
        if rows.marks is None:
            tasks = {"": Task.fit(checks, rows, sample.models, context)}
        else:
            tasks = _label_tasks(checks, sample, context)
        plans = {
            name: (task.plan, [own.model for own in task.contexts if own.model])
            for name, task in tasks.items()
        }
        return cls(sample, tasks, *sample.total(partial(_sums, plans)), training, abouts)

    @property
    def labelled(self) -> list[str]:
        """The tasks that have labels."""
        return list(self.tasks)[1:] or [""]

    def performance(self, number: int) -> Performance:
        parts = {
            name: performance_of(
                self.totals[name][Decisions.name][number], self.tasks[name].rows.classes
            )
            for name in self.labelled
        }
        return parts.get("") or over_labels(parts)

    def report(self, number: int, known: Mapping[str, Waiver] = {}) -> ModelReport:
        """The `known` findings are waived too."""
        options = self.tasks[self.labelled[0]].contexts[number].options
        report = (self._waiving(known) if known else self)._judged(number)
        waived = [own for part in (report, *report.labels.values()) for own in part.waived]
        findings = report.findings
        if self.training:
            findings = list(map(self.training.origin, findings))
        notes = report.notes + unused(
            options.waivers, [*findings, *(own.finding for own in waived)]
        )
        return replace(
            report, findings=findings, waived=waived, notes=notes, about=self.abouts[number]
        )

    def _waiving(self, known: Mapping[str, Waiver]) -> "Measured":
        def widened(context: Context) -> Context:
            waivers = {**known, **context.options.waivers}
            return replace(context, options=context.options.model_copy(update={"waivers": waivers}))

        tasks = {
            name: replace(task, contexts=list(map(widened, task.contexts)))
            for name, task in self.tasks.items()
        }
        return replace(self, tasks=tasks)

    def _judged(self, number: int) -> ModelReport:
        results = {
            name: task.plan.judge(self.totals[name], task.rows, task.contexts[number])
            for name, task in self.tasks.items()
        }
        whole, task = results.pop(""), self.tasks[""]
        if not results:
            return self._report(whole, task.rows, task.contexts[number])
        by_label = {
            name: self._report(own, self.tasks[name].rows, self.tasks[name].contexts[number])
            for name, own in results.items()
        }
        shares = {name: self.counts.class_rows[name] / self.counts.rows for name in results}
        whole = labels.joined(whole[:-1], results, shares, self.performance(number))
        options = self.tasks[self.labelled[0]].contexts[number].options
        context = replace(task.contexts[number], options=options, earlier=whole)
        report = self._report(
            [*whole, Minimums().judge({}, task.rows, context)], task.rows, context
        )
        names, notes = [name for name in report.classes if name != NO_LABEL], report.notes
        if rare := [name for name in names if name not in results]:
            notes = [*notes, f"These labels have too few rows to be checked: {listing(rare, 50)}."]
        if context.has_unparsed_outputs:
            by_label = {}
        return replace(report, labels=by_label, classes=names, notes=notes)

    def _report(self, results: list[CheckResult], rows: Rows, context: Context) -> ModelReport:
        notes = self.counts.notes + labels_note(rows) + notes_on(self.sample.data, context)
        fields = report_fields(results, context, notes)
        fields["forecast"] = forecast_of(fields["verdict"], results, rows, self.counts)
        fields["settings"] |= {
            "predictions": "hard labels" if context.is_hard else "probabilities",
            "reference": context.reference.census.digest if context.reference else None,
        }
        fields["waived"] = [own for result in results for own in result.details.get("waived", ())]
        blind_spots = find_blind_spots(rows, fields.get("effects", []), context)
        return ModelReport(**fields, blind_spots=blind_spots, census=self.counts)
