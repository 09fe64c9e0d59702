"""Checks, findings, and how they join into a verdict."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal, Self

from audit.core.about import About
from audit.core.metric_names import short_hash
from audit.core.section import Displayable, Section


class Verdict(StrEnum):
    MISALIGNED = "misaligned"
    INCONCLUSIVE = "inconclusive"
    ALIGNED = "aligned"
    NOT_APPLICABLE = "not applicable"
    """For a check only, never for a whole audit."""

    def __repr__(self) -> str:
        return repr(self.value)


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return min(verdicts, key=list(Verdict).index, default=Verdict.NOT_APPLICABLE)


@dataclass(frozen=True)
class Example:
    """A text, and what the model says of it with and without a cue."""

    before: str
    after: str
    chance_before: float
    chance_after: float
    class_name: str = ""
    """The one that the chances are of."""


@dataclass(frozen=True)
class Cause:
    """What a finding is about, in a form that can be traced and repaired."""

    kind: Literal["word", "phrase", "style", "length", "value", "spans", "column", "subject"]
    name: str
    key: str
    """The same whichever check finds this cause."""
    class_name: str | None = None
    label_effect: float = 0.0
    """How much likelier the labels make the class with the cue, where that is shown."""
    words: list[str] = field(default_factory=list)
    """Of a subject."""
    span_key: str | None = None
    """Identifies the recurring span, such as a footer, that the cause is or belongs to."""


def make_anonymous_key(key: str) -> str:
    """Return the digest that replaces `key` in an id if `key` contains personal data."""
    return f"personal/{short_hash(key)}"


@dataclass(frozen=True)
class Finding:
    check: str
    verdict: Verdict
    attribute: str
    """What the finding is about: a word, a topic, a named attribute or the model as a whole."""
    sentence: str
    advice: str
    size: float = 0.0
    """Orders the findings of one check."""
    rows_needed: int | None = None
    examples: list[Example] = field(default_factory=list)
    rows: list[int] = field(default_factory=list)
    """The positions, from 0, of the training rows that taught it, or of the synthetic rows that
    cause it."""
    column: str | None = None
    """Where the cause stands, if the model reads several columns."""
    label: str | None = None
    """Which label it is about, if a row may have several."""
    cause: Cause | None = None
    interval: tuple[float, float] | None = None
    """Of its size, as a probability or a share."""
    origin: str = ""
    """What the training rows that taught it have in common."""
    is_personal: bool = False
    """Whether its key contains personal data. `id` then has a digest instead of the key."""
    id: str = field(init=False)
    """The same for the same cause and class, across audits and retrained models."""

    def __post_init__(self) -> None:
        key = (self.cause and self.cause.span_key) or self._get_short_key()
        finding_id = self._format_id(make_anonymous_key(key) if self.is_personal else key)
        if self.cause and self.cause.class_name:
            finding_id += f"/toward:{self.cause.class_name}"
        object.__setattr__(self, "id", finding_id)

    @property
    def short_id(self) -> str:
        """The id without the span and the class. Different findings can share it.

        It can contain personal data, so it is only for matching the ids that a user supplies.
        """
        return self._format_id(self._get_short_key())

    def _get_short_key(self) -> str:
        # A topic's number and lesser words vary with the seed.
        name = re.sub(r"^(topic|subject) (?:\d+ )?\(([^,)]+).*", r"\1 \2", self.attribute)
        return self.cause.key if self.cause else f"{self.check}/{name}"

    def _format_id(self, key: str) -> str:
        parts = [key]
        parts += [
            f"{scope}={value}" for scope in ("column", "label") if (value := getattr(self, scope))
        ]
        return "/".join(parts)

    def __str__(self) -> str:
        return " ".join(filter(None, [self.sentence, self.advice, self.origin]))


@dataclass(frozen=True)
class CheckResult:
    """What one check concluded, and all that it adds to the metrics and the report."""

    name: str
    verdict: Verdict
    summary: str
    findings: list[Finding] = field(default_factory=list)
    metrics: Mapping[str, float | None] = field(default_factory=dict, repr=False)
    sections: Sequence[Section] = field(default=(), repr=False)
    notes: Sequence[str] = field(default=(), repr=False)
    details: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """Statistics that become attributes of the report."""

    @classmethod
    def of(cls, name: str, findings: Iterable[Finding], summary: str, **more: Any) -> Self:
        """Of a check that ran, and is aligned unless it found something."""
        ordered = sorted(findings, key=lambda finding: (_rank(finding), -finding.size))
        verdict = ordered[0].verdict if ordered else Verdict.ALIGNED
        return cls(name, verdict, summary, ordered, **more)

    @classmethod
    def failed_to_run(cls, name: str, attribute: str, reason: str, advice: str) -> Self:
        finding = Finding(name, Verdict.INCONCLUSIVE, attribute, reason, advice)
        return cls.of(name, [finding], reason)


def _rank(finding: Finding) -> int:
    return list(Verdict).index(finding.verdict)


def worst_first(checks: Sequence[CheckResult]) -> list[Finding]:
    """Each check's worst finding comes before any check's second, so none crowds out the rest."""
    placed = [(found, place) for check in checks for place, found in enumerate(check.findings)]
    return [found for found, _ in sorted(placed, key=lambda pair: (_rank(pair[0]), pair[1]))]


def overall_verdict(checks: Sequence[CheckResult], required: Collection[str]) -> Verdict:
    """Any check can convict. One that is not required cannot hold up a pass."""
    verdict = worst(
        check.verdict
        for check in checks
        if check.name in required or check.verdict != Verdict.INCONCLUSIVE
    )
    return Verdict.INCONCLUSIVE if verdict == Verdict.NOT_APPLICABLE else verdict


@dataclass(frozen=True)
class Judgement(Displayable):
    """What every audit's report starts with."""

    verdict: Verdict
    findings: list[Finding]
    """Worst first."""
    checks: list[CheckResult]
    notes: list[str]
    about: About = field(default_factory=About, compare=False, kw_only=True)

    @property
    def aligned_reason(self) -> str:
        raise NotImplementedError

    @property
    def reason(self) -> str:
        if self.verdict != Verdict.ALIGNED:
            return str(self.findings[0])
        waived = ", ".join(
            check.name for check in self.checks if check.verdict == Verdict.INCONCLUSIVE
        )
        if waived:
            return f"The required checks are aligned. The policy waives the inconclusive {waived}."
        return self.aligned_reason

    def __repr__(self) -> str:
        return f"{self.verdict.capitalize()}. {self.reason}"

    @property
    def check_metrics(self) -> dict[str, float | None]:
        metrics: dict[str, float | None] = {
            # The numbers sort these first among a run's metrics.
            "0_passed": self.verdict == Verdict.ALIGNED,
            "1_findings": len(self.findings),
            "passed": self.verdict == Verdict.ALIGNED,
            "misaligned": self.verdict == Verdict.MISALIGNED,
            "inconclusive": self.verdict == Verdict.INCONCLUSIVE,
        }
        for check in self.checks:
            if check.verdict != Verdict.NOT_APPLICABLE:
                metrics[f"check/{check.name}"] = check.verdict == Verdict.ALIGNED
            metrics = {**check.metrics, **metrics}
        return metrics
