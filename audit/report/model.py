"""Outlines and tables of a classifier's audit, and of a reference."""

import shlex
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from audit.checks.iv_pattern import PatternComparison
from audit.checks.iv_section import pattern_section
from audit.checks.waivers import is_fault, waiver_lines
from audit.core.options import as_list
from audit.core.section import Section, Table
from audit.core.storage import plain
from audit.core.verdict import Verdict
from audit.data.classes import Classes
from audit.effects.comparison import EffectComparison, shown_effects, strongest_effect
from audit.effects.reference import Reference
from audit.effects.result import DIAGNOSTICS
from audit.fixing.repair import Repair
from audit.report import figures, phrases
from audit.report.charts import Chart, Panel
from audit.report.outline import SHORT_LIST, Outline
from audit.synthetic.alignment import SyntheticReport
from audit.workflows.compare import Comparison
from audit.workflows.model_report import ModelReport


def audit_charts(report: ModelReport | SyntheticReport) -> dict[str, Chart]:
    charts: dict[str, Chart] = {}
    rates, sides = None, ("Labels", "Model")
    if isinstance(report, SyntheticReport):
        sides = "Original", "Synthetic"
        patterns = dict(
            zip(sides, (report.original_pattern, report.synthetic_pattern), strict=True)
        )
    else:
        patterns = {"Topic's share": report.pattern.labels if report.pattern else None}
        rates = _rates(report.pattern) if report.pattern else None
        if top := strongest_effect(report.effects):
            charts["contour"] = figures.contour(top.model.robustness_value)
        if report.timeline:
            charts["over_time"] = figures.over_time(report.timeline)
    if effects := shown_effects(report.effects):
        charts["effects"] = figures.effects(effects, sides)
    seen = {name: own.instrumentation for name, own in patterns.items() if own}
    if seen and all(len(own.period_starts) > 1 for own in seen.values()):
        charts["topics_over_time"] = figures.topics_over_time(seen, list(report.topics), rates)
    return charts


def _rates(pattern: PatternComparison) -> Panel | None:
    """None where the topics that are drawn beside it are the reference's."""
    if "labels" not in pattern.rates:
        return None
    name = max(pattern.gaps, key=lambda own: own.gap).class_name
    lines = {side.capitalize(): 100 * own for side, own in pattern.rates.items()}
    return Panel(f"Share of the texts that are `{name}`", lines)


def labels_section(report: ModelReport) -> Section:
    rows = [
        [
            name,
            own.verdict,
            f"{report.census.class_rows[name]:,}",
            *(f"{own.performance[f'{figure}/{name}']:.0%}" for figure in ("precision", "recall")),
            own.findings[0].sentence if own.findings else "",
        ]
        for name, own in report.labels.items()
    ]
    rows.sort(key=lambda row: list(Verdict).index(Verdict(row[1])))
    about = "A label in under 5% of the rows holds up a pass only if more rows would not settle it."
    header = ["Label", "Verdict", "Rows", "Precision", "Recall", "Why"]
    return Section("Labels", [about], Table(header, rows))


def next_steps(report: ModelReport) -> Section:
    faults = list(filter(is_fault, report.findings))
    items, code = [report.forecast.sentence] if report.forecast else [], []
    causes = [fault.cause for fault in faults if fault.verdict == Verdict.MISALIGNED]
    if any(cause and cause.kind not in ("subject", "length") for cause in causes):
        items.append(
            "Repair the training rows with audit.repair or the command below. Then retrain, and "
            "audit the new model."
        )
        columns = (
            f"--{name} {shlex.quote(','.join(as_list(report.settings[name]) or [name.upper()]))}"
            for name in ("text", "label")
        )
        code.append(
            f"mlflow-audit repair TRAIN --report REPORT.json {' '.join(columns)} --out FIXED.jsonl"
        )
    if faults:
        items.append(
            "To accept a finding as it is, add its waivers line to the policy file, with your "
            "reason."
        )
    return Section(
        "What to do next", items=items, code=code + waiver_lines(faults[: SHORT_LIST + 1])
    )


def _limits(report: ModelReport) -> list[str]:
    unseen = (
        "A shortcut that the labels share, if it is an ordinary word that you have not declared."
    )
    limits = [
        unseen
        if report.reliance
        else "Any shortcut that the labels share: that takes the model itself."
    ]
    if report.accuracy is None:
        return [*limits, "Whether the answers are right: these rows have no labels."]
    return [
        *limits,
        "Whether the labels are right, and whether the model was trained on these rows.",
    ]


def model_outline(report: ModelReport) -> Outline:
    waived = [
        f"{own.finding.sentence} Waived as "
        f"{own.finding.id}{f' until {own.expires}' if own.expires else ''}: {own.reason}"
        for own in report.waived
    ]
    spots = [spot.sentence for spot in report.blind_spots]
    sections = [
        Section("Waived", items=waived),
        *([labels_section(report)] if report.labels else []),
        *(section for check in report.checks for section in check.sections),
        next_steps(report),
        phrases.unchecked_section(report.checks, _limits(report)),
        phrases.checks_section(report.checks),
        Section("Notes", items=report.notes),
        Section("What the model has not learned (never blocks)", items=spots, is_detail=True),
        phrases.topics_section(report.topics),
        phrases.rows_section(report.census),
        phrases.settings_section(report.settings),
    ]
    accuracy = "" if report.accuracy is None else f", accuracy {report.accuracy:.1%}"
    about = phrases.about_line(report.about, phrases.rows_phrase(report.census) + accuracy)
    return phrases.verdict_outline("Causal audit of a classifier", "model", about, report, sections)


def ranking_table(comparison: Comparison) -> pd.DataFrame:
    best, *others = comparison.reports
    against = {name: comparison.difference(name, best) for name in others}
    return pd.DataFrame(
        {
            "model": name,
            "verdict": str(report.verdict),
            "accuracy": report.accuracy,
            "accuracy against first": "" if name == best else against[name].on_accuracy,
            "distance": comparison.distances[name],
            "distance against first": "" if name == best else against[name].on_alignment,
        }
        for name, report in comparison.reports.items()
    )


def comparison_outline(comparison: Comparison) -> Outline:
    table = ranking_table(comparison)
    table["accuracy"] = table["accuracy"].map("{:.1%}".format)
    table["distance"] = (100 * table["distance"]).map("{:.1f}".format)
    intro = (
        "Distance is the typical gap, in points, between how topics move a model and how they move "
        "the labels. A shortcut decides the verdict, and may leave the distance small."
    )
    ranking = Table([name.capitalize() for name in table.columns], table.to_numpy().tolist())
    first = next(iter(comparison.reports.values()))
    reports = comparison.reports.items()
    failures = [f"{name}: {own.reason}" for name, own in reports if own.verdict != "aligned"]
    sections = [
        Section("Ranking", [intro], ranking, figure="ranking"),
        Section(
            "Beside the champion",
            items=[
                f"{own.status.capitalize()} in {own.model}: {own.sentence}"
                for own in comparison.changes
            ],
        ),
        Section("Why the others are not aligned", items=failures),
        Section("Notes", items=first.census.notes),
        phrases.topics_section(first.topics),
        phrases.rows_section(first.census),
        phrases.settings_section(first.settings | {"predictions": None}),
    ]
    title = f"Comparison of {len(table)} classifiers"
    about = phrases.about_line(replace(first.about, model=None), phrases.rows_phrase(first.census))
    return Outline(title, None, comparison.reason, sections=sections, about=about)


def audit_tables(report: ModelReport | SyntheticReport) -> dict[str, pd.DataFrame]:
    columns = ["verdict", "check", "attribute", "sentence", "advice", "rows_needed", "rows", "id"]
    findings = pd.DataFrame(plain(report.findings), columns=columns)
    tables = {"findings": findings, "effects": effects_table(report.effects)}
    if isinstance(report, SyntheticReport):
        return tables | {"gauges": pd.DataFrame(map(vars, report.gauges))}
    return tables | {"iv_pattern": pattern_table(report)}


def repair_outline(result: Repair) -> Outline:
    sections = [
        Section(
            "Changes",
            items=[f"{own.id}: {own.action} {own.origin}".strip() for own in result.steps],
        ),
        Section("Notes", items=result.notes),
    ]
    about = phrases.about_line(result.about, f"{len(result.data):,} rows")
    return Outline("Repair", None, result.reason, sections=sections, about=about)


def reference_outline(reference: Reference) -> Outline:
    codebook, census = reference.codebook, reference.census
    topics = dict(zip(codebook.names, codebook.keywords, strict=True))
    sections = [replace(phrases.topics_section(topics), is_detail=False)]
    if reference.pattern:
        classes = Classes(tuple(reference.classes)).reported_names
        sections.append(pattern_section(reference.pattern, codebook.names, classes, {}))
    notes = census.notes + (reference.pattern.caveats if reference.pattern else [])
    sections += [Section("Notes", items=notes), phrases.rows_section(census)]
    reason = f"Fitted on {census.rows:,} rows in {len(reference.classes)} classes."
    reason += f" {reference.leak} Take it out before you train." if reference.leak else ""
    return Outline("Reference", None, reason, sections=sections)


def effects_table(effects: Sequence[EffectComparison]) -> pd.DataFrame:
    rows = []
    for compared in effects:
        row: dict[str, object] = {"attribute": compared.attribute, "class": compared.class_name}
        row["verdict"] = str(compared.verdict)
        for side, figure in (
            ("label", compared.label),
            ("model", compared.model),
            ("gap", compared.gap),
        ):
            row[side] = figure.estimate
            row[f"{side}_low"], row[f"{side}_high"] = figure.ci
        for side, effect in (("label", compared.label), ("model", compared.model)):
            row[f"{side}_naive"] = effect.naive.estimate
            for name in (*DIAGNOSTICS, "robustness_value_at_limit"):
                row[f"{side}_{name}"] = getattr(effect, name)
        rows.append(row | vars(compared.overlap))
    return pd.DataFrame(rows)


def pattern_table(report: ModelReport) -> pd.DataFrame:
    if report.pattern is None:
        return pd.DataFrame()
    labels, classes = report.pattern.labels, Classes(tuple(report.classes)).reported_names
    return pd.DataFrame(
        {
            "outcome": side,
            "class": name,
            "topic": topic,
            "identified": labels.instrumentation.is_strong,
            "estimate": effects.estimate[number],
            "se": effects.se[number],
            "robust_set": str(effects.robust_sets[number].intervals),
        }
        for side, by_class in (("labels", labels.effects), ("model", report.pattern.model))
        for name, effects in zip(classes, by_class, strict=False)
        for number, topic in enumerate(report.topics)
    )
