"""Figures and sections that several kinds of report share."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from audit.core.about import About
from audit.core.section import Section, Table
from audit.core.verdict import CheckResult, Finding, Judgement, Verdict
from audit.data.dataset import RowCounts
from audit.report.outline import Outline

_LISTED_ROWS = 6
_ANSWERS = {
    "model": ("This model passes.", "Do not ship this model.", "Do not ship this model yet."),
    "data": (
        "Train on these rows.",
        "Do not train on these rows.",
        "Do not train on these rows yet.",
    ),
}
_NOTHING_TO_CHECK = ("policy", "abstentions")


def _with_rows(finding: Finding) -> Finding:
    if not (count := len(finding.rows)):
        return finding
    rows = ", ".join(map(str, finding.rows[:_LISTED_ROWS]))
    if count > _LISTED_ROWS:
        rows += f" and {count - _LISTED_ROWS:,} more, which the JSON report lists"
    advice = f"{finding.advice} {finding.origin} Rows (counted from 0): {rows}.".replace(
        "  ", " "
    ).strip()
    return replace(finding, advice=advice, origin="")


def about_line(about: About, rows: str) -> str:
    parts = [f"Model: {about.model}"] if about.model else []
    parts.append(f"Data: {about.data}, {rows}" if about.data else f"Data: {rows}")
    return " · ".join([*parts, about.time])


def rows_phrase(census: RowCounts) -> str:
    labelled = (
        f", {census.rows - census.unlabelled:,} of them labelled" if census.unlabelled else ""
    )
    return f"{census.rows:,} rows{labelled}"


def verdict_outline(
    title: str, kind: str, about: str, report: Judgement, sections: list[Section]
) -> Outline:
    verdict, findings = report.verdict, list(map(_with_rows, report.findings))
    answer = _ANSWERS[kind][
        [Verdict.ALIGNED, Verdict.MISALIGNED, Verdict.INCONCLUSIVE].index(verdict)
    ]
    outline = Outline(title, verdict, report.reason, "", [], findings, sections, about, answer)
    if verdict == Verdict.ALIGNED or not findings:
        return outline
    first, *rest = findings
    return replace(
        outline, reason=first.sentence, advice=first.advice, examples=first.examples, findings=rest
    )


def _title(check: CheckResult) -> str:
    return check.name.capitalize().replace("_", " ").replace("Iv ", "IV ")


def checks_section(checks: Sequence[CheckResult]) -> Section:
    rows = [
        [_title(own), own.verdict, own.summary]
        for own in checks
        if own.verdict != Verdict.NOT_APPLICABLE
    ]
    about = (
        "A point is one percentage point of a class's chance. A check passes when its estimate "
        "is within the limit, and a gap well beyond it is ruled out."
    )
    return Section("What was checked", [about], Table(["Check", "Result", "Summary"], rows))


def unchecked_section(checks: Sequence[CheckResult], limits: list[str]) -> Section:
    by_reason: dict[str, list[str]] = {}
    for own in checks:
        if own.verdict == Verdict.NOT_APPLICABLE and own.name not in _NOTHING_TO_CHECK:
            by_reason.setdefault(own.summary, []).append(_title(own))
    items = [f"{', '.join(names)}. {reason}" for reason, names in by_reason.items()]
    return Section("What was not checked", items=items + limits)


def topics_section(topics: Mapping[str, list[str]]) -> Section:
    rows = [[str(number), ", ".join(words[:12])] for number, words in enumerate(topics.values(), 1)]
    about = ["Groups of words that come together in these texts, found by LDA."]
    return Section(
        "Topics",
        about if rows else [],
        table=Table(["Topic", "Top words"], rows) if rows else None,
        is_detail=True,
    )


def rows_section(census: RowCounts, title: str = "Rows") -> Section:
    rows = [["Audited", f"{census.rows:,}"]]
    rows += [[f"Left out: {reason}", f"{count:,}"] for reason, count in census.left_out.items()]
    if census.unlabelled:
        rows.append(["Audited, but with no label", f"{census.unlabelled:,}"])
    if census.undated:
        rows.append(["Audited, but with no date", f"{census.undated:,}"])
    rows += [[f"Class {name}", f"{count:,}"] for name, count in census.class_rows.items()]
    return Section(title, table=Table(["Rows", "Count"], rows), is_detail=True)


def settings_section(settings: Mapping[str, Any]) -> Section:
    flat = {key: value for key, value in settings.items() if key != "policy"}
    flat |= {f"policy: {key}": value for key, value in settings.get("policy", {}).items()}
    rows = [[key, str(value)[:300]] for key, value in flat.items() if value not in (None, [], {})]
    return Section("Settings", table=Table(["Setting", "Value"], rows), is_detail=True)
