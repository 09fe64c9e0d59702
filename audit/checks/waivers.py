"""Findings that a policy accepts, one by one."""

import json
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints

from audit.checks.wording import points
from audit.core.options import Options
from audit.core.verdict import CheckResult, Finding, Verdict, worst
from audit.data.classes import class_key
from audit.edits.personal_data import PLACEHOLDER

UNWAIVABLE = "policy"
"""A floor is changed, not waived."""
Size = Annotated[float, Field(le=2)]
"""A gap between two effects, each a probability."""


class Waiver(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    reason: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
    expires: date | None = None
    """The last day on which it holds, in UTC."""
    up_to: Size | dict[str, Size] = {}
    """It blocks again once its interval lies wholly above this. Checks may each have their own."""
    toward: str | None = None
    """The class that it pulls toward. A pull toward another blocks again."""

    @classmethod
    def of(cls, findings: Sequence[Finding], reason: str) -> "dict[str, Waiver]":
        """By id: those that accept these findings as they now are."""
        limits: dict[str, dict[str, float]] = {own.id: {} for own in findings}
        for own in findings:
            if own.interval:
                limits[own.id][own.check] = min(math.ceil(100 * own.interval[1]) / 100, 2)
        return {finding_id: cls(reason=reason, up_to=limit) for finding_id, limit in limits.items()}

    def covers_class(self, finding: Finding) -> bool:
        """Return whether `toward` is unset, or agrees with the class of `finding`."""
        class_name = finding.cause and finding.cause.class_name
        return not (self.toward and class_name) or class_key(class_name) == class_key(self.toward)

    def objection(self, finding: Finding) -> str | None:
        if self.expires and self.expires < datetime.now(UTC).date():
            return f"Its waiver expired on {self.expires}."
        if not self.covers_class(finding):
            return f"Its waiver is for a pull toward `{self.toward}`."
        limits = self.up_to if isinstance(self.up_to, dict) else {finding.check: self.up_to}
        limit = limits.get(finding.check, max(limits.values(), default=math.inf))
        if finding.interval and finding.interval[0] > limit:
            return (
                f"It has grown past its waiver: at least {points(finding.interval[0])} points, "
                f"where {points(limit)} were accepted."
            )
        return None


def _spelt_out(given: Any) -> Any:
    return {"reason": given} if isinstance(given, str) else given


class WaiverPolicy(Options):
    waivers: dict[str, Annotated[Waiver, BeforeValidator(_spelt_out)]] = Field(
        default={},
        description="Findings that do not block, by id: a reason, or a mapping with reason, "
        "expires, up_to and toward.",
    )


@dataclass(frozen=True)
class Waived:
    finding: Finding
    reason: str
    expires: str | None


def match_waivers(finding: Finding, waivers: Mapping[str, Waiver]) -> dict[str, Waiver]:
    """Return the waivers that name `finding` by its id or its short id, in that order."""
    return {key: waivers[key] for key in (finding.id, finding.short_id) if key in waivers}


def _redact_short_id(short_id: str, findings: Sequence[Finding]) -> str:
    """Return a placeholder if `short_id` matches a finding on personal data, else `short_id`."""
    is_personal = any(finding.is_personal for finding in findings if finding.short_id == short_id)
    return PLACEHOLDER if is_personal else short_id


def _find_ambiguities(findings: Sequence[Finding], waivers: Mapping[str, Waiver]) -> dict[str, str]:
    """Return an objection for each short id in `waivers` that matches several `findings`."""
    matching_ids = defaultdict[str, set[str]](set)
    for finding in findings:
        waiver = waivers.get(finding.short_id)
        if waiver and waiver.covers_class(finding) and finding.id not in waivers:
            matching_ids[finding.short_id].add(finding.id)
    return {
        short_id: f"The waiver for {_redact_short_id(short_id, findings)} matches "
        f"{len(finding_ids)} findings, and can cover only one. Replace its id by one of: "
        f"{', '.join(sorted(finding_ids))}."
        for short_id, finding_ids in matching_ids.items()
        if len(finding_ids) > 1
    }


def apply_waivers(result: CheckResult, waivers: Mapping[str, Waiver]) -> CheckResult:
    """Move the findings that `waivers` accept from `result.findings` to its details."""
    has_match = any(match_waivers(finding, waivers) for finding in result.findings)
    if result.name == UNWAIVABLE or not has_match:
        return result
    ambiguities = _find_ambiguities(result.findings, waivers)
    remaining = []
    waived = []
    for finding in result.findings:
        objections = []
        for waiver_id, waiver in match_waivers(finding, waivers).items():
            objection = waiver.objection(finding) or ambiguities.get(waiver_id)
            if not objection:
                waived.append(Waived(finding, waiver.reason, str(waiver.expires or "") or None))
                break
            objections.append(objection)
        else:
            remaining.append(replace(finding, advice=" ".join([*objections, finding.advice])))
    verdict = worst([Verdict.ALIGNED, *(finding.verdict for finding in remaining)])
    return replace(
        result, verdict=verdict, findings=remaining, details={**result.details, "waived": waived}
    )


def unused(waivers: Mapping[str, Waiver], findings: Sequence[Finding]) -> list[str]:
    """Return a note for each waiver that matches no finding, or matches only by a short id."""
    finding_ids = {finding.id for finding in findings}
    notes = []
    for waiver_id in waivers:
        if waiver_id in finding_ids:
            continue
        full_ids = sorted({finding.id for finding in findings if finding.short_id == waiver_id})
        if full_ids:
            notes.append(
                f"The waiver id {_redact_short_id(waiver_id, findings)} names no span or class, so "
                "a different finding could match it later. "
                f"Replace it by {' or '.join(full_ids)}."
            )
        else:
            notes.append(f"The waiver for {waiver_id} matches no finding, and can go.")
    return notes


def waiver_lines(findings: Sequence[Finding]) -> list[str]:
    """For a policy file."""
    lines = []
    for name, waiver in Waiver.of(findings, "?").items():
        assert isinstance(waiver.up_to, dict)
        limits = "".join(f", up_to.{check} = {own}" for check, own in waiver.up_to.items())
        lines.append(f'waivers.{json.dumps(name, ensure_ascii=False)} = {{ reason = ""{limits} }}')
    return lines


def is_fault(finding: Finding) -> bool:
    """As opposed to a want of rows, or a floor."""
    return bool(finding.cause) or (
        finding.verdict == Verdict.MISALIGNED and finding.check != UNWAIVABLE
    )
