"""Read the findings of a report, and select those that `repair` acts on."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter

from audit.core.errors import InputError, require_known
from audit.core.verdict import Cause, Finding, Verdict


@dataclass(frozen=True)
class Selection:
    selected: list[tuple[str, Finding]]
    """Each finding to repair, in order, with the id that the report gives it."""
    excluded_causes: list[Cause]
    """The causes of the waived and the unselected findings."""
    notes: list[str]
    """A sentence on each unselected finding that has a cause."""


def select_findings(content: Mapping[str, Any], only: Sequence[str]) -> Selection:
    """Select the findings whose id or short id is in `only`, or by default the failed ones."""
    if "accuracy" not in content:
        raise InputError("Repair needs the report of one classifier's audit.")
    if any("id" not in record for record in content["findings"]):
        raise InputError(
            "This report is from version 0.2.0 or earlier, and does not record the causes that "
            "repair needs. Audit the model again, and give the new report."
        )
    findings = [(record["id"], _parse_finding(record)) for record in content["findings"]]
    short_ids = {finding.short_id for _, finding in findings}
    require_known("finding", sorted(set(only) - short_ids), dict(findings))
    selected_ids = {
        finding_id
        for finding_id, finding in findings
        if ({finding_id, finding.short_id} & set(only) if only else _has_failed(finding))
    }
    selected = [pair for pair in findings if pair[0] in selected_ids]
    # Resampling a whole perturbation type would undo the effect that a word in it is to keep.
    selected.sort(key=lambda pair: pair[1].check != "reliance")
    unselected = {
        finding_id: finding
        for finding_id, finding in findings
        if finding_id not in selected_ids and finding.cause
    }
    waived = [_parse_finding(record["finding"]) for record in content["waived"]]
    return Selection(
        selected,
        [finding.cause for finding in [*unselected.values(), *waived] if finding.cause],
        [_describe_unselected(finding_id, finding) for finding_id, finding in unselected.items()],
    )


def _has_failed(finding: Finding) -> bool:
    return finding.verdict == Verdict.MISALIGNED


def _parse_finding(record: Mapping[str, Any]) -> Finding:
    return Finding(
        record["check"],
        Verdict(record["verdict"]),
        record["attribute"],
        record["sentence"],
        "",
        column=record["column"],
        label=record["label"],
        cause=record["cause"] and TypeAdapter(Cause).validate_python(record["cause"]),
    )


def _describe_unselected(finding_id: str, finding: Finding) -> str:
    reason = "it is not in `only`" if _has_failed(finding) else "it is inconclusive, and not failed"
    return (
        f"{finding_id} was not repaired, because {reason}. To repair it, name it: "
        f"only=[{finding_id!r}] (--only {shlex.quote(finding_id)})."
    )
