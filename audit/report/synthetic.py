"""Outlines and tables of a synthetic set's audit, validation and generation."""

from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from audit.checks.wording import figure_in_points
from audit.core.section import Section, Table
from audit.report import model, phrases
from audit.report.outline import Outline
from audit.synthetic.alignment import SyntheticReport
from audit.synthetic.curation import Curation
from audit.synthetic.generation import Generation
from audit.synthetic.validation import Validation

_LISTED = 8
_CURABLE_CHECKS = ("shortcuts", "copies", "privacy", "repeats", "refusals")


def tallied(counts: Mapping[str, int]) -> str:
    ranked = sorted(counts.items(), key=lambda pair: -pair[1])
    rest = (
        [("other reasons", sum(count for _, count in ranked[_LISTED:]))] if ranked[_LISTED:] else []
    )
    return ", ".join(f"{reason} ({count:,})" for reason, count in ranked[:_LISTED] + rest)


def synthetic_outline(report: SyntheticReport) -> Outline:
    gauges = [[own.description, f"{own.synthetic:.3f}", f"{own.real:.3f}"] for own in report.gauges]
    curate = []
    if any(finding.check in _CURABLE_CHECKS for finding in report.findings):
        curate = ["Drop the rows that cause it, with audit.curate_synthetic or --curate."]
    sections = [
        Section("What to do next", items=[*curate, *(own.advice for own in report.requests)]),
        phrases.unchecked_section(report.checks, ["Whether the texts are true, or fluent."]),
        phrases.checks_section(report.checks),
        Section(
            "Beside held-out real rows",
            table=Table(["Figure", "Synthetic", "Real"], gauges),
            is_detail=True,
        ),
        Section("Notes", items=report.notes),
        *(section for check in report.checks for section in check.sections),
        phrases.topics_section(report.topics),
        phrases.rows_section(report.census, "Synthetic rows"),
        phrases.rows_section(report.original, "Original rows"),
        phrases.settings_section(report.settings),
    ]
    sizes = f"{report.census.rows:,} rows, against {report.original.rows:,} real ones"
    return phrases.verdict_outline(
        "Causal audit of synthetic data",
        "data",
        phrases.about_line(report.about, sizes),
        report,
        sections,
    )


def validation_outline(result: Validation) -> Outline:
    change = f"Before validation the set was {result.before.verdict}; after it, {result.verdict}."
    paragraphs = [change, f"Dropped: {tallied(result.reasons)}."] if result.reasons else [change]
    rows = [list(map(str, counts.values())) for counts in result.counts]
    table = Table([name.capitalize() for name in result.counts[0]], rows)
    outline = synthetic_outline(result.after)
    return replace(outline, sections=[Section("Validation", paragraphs, table), *outline.sections])


def validation_tables(result: Validation) -> dict[str, pd.DataFrame]:
    own = {"validation": pd.DataFrame(result.counts), "fates": result.fates}
    return model.audit_tables(result.after) | own


def curation_outline(result: Curation) -> Outline:
    before, after = result.before, result.report
    paragraphs = [f"{result.kept:,} of {len(result.fates):,} rows are kept."]
    if result.reasons:
        paragraphs.append(f"Dropped: {tallied(result.reasons)}.")
    if after.original.rows < before.original.rows:
        paragraphs.append(
            f"The verdict rests on the {after.original.rows:,} real rows that had no part in the "
            "choice."
        )
    rows = [
        ["The whole set", before.verdict, figure_in_points(before.gain.synthetic)],
        ["The rows kept", after.verdict, figure_in_points(after.gain.synthetic)],
        ["Doubling the real rows", "", figure_in_points(after.gain.real)],
    ]
    table = Table(["Added", "Verdict", "Points of balanced accuracy"], rows)
    outline = synthetic_outline(replace(after, requests=before.requests, notes=before.notes))
    sections = [Section("Curation", paragraphs, table), *outline.sections]
    return replace(
        outline, sections=sections, answer=outline.answer.replace("these rows", "the kept rows")
    )


def generation_outline(result: Generation) -> Outline:
    notes = [f"{n:,} original rows were passed over: {why}." for why, n in result.left_out.items()]
    sections = [Section("Notes", items=notes + result.notes)]
    return Outline("Generation", None, result.reason, sections=sections)
