"""Check that synthetic rows expose no more of the protected rows than other real rows would."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import Field
from scipy.special import bdtrc

from audit.checks.protocol import Check, Context, Contrast
from audit.core.arrays import Array
from audit.core.options import Options
from audit.core.verdict import CheckResult, Finding, Verdict
from audit.data.sources import Totals
from audit.text.rows import Rows
from audit.text.shared_content import CONTENT_TYPES, ORIGINAL, Overlap

# Real rows share content in clusters, such as threads, so their rate is uncertain by about this
# factor. The one-sided test is of a higher ratio between the synthetic and the real rate.
_MAX_RATE_RATIO = 2.0
_RATE_ALPHA = 0.005
# Where no two original rows share contact details, exposing those of this many rows is a finding.
# Held-out public tweets expose up to three, such as the numbers of hotlines.
_CONTACT_TYPES = ("emails", "numbers", "keys", "addresses")
_MIN_EXPOSED_CONTACTS = 5
# A value of these types may be public and thus in many rows, so each exposed row counts once.
_POSSIBLY_PUBLIC_TYPES = ("names", "handles", "links")


class PrivacyPolicy(Options):
    max_exposed: float = Field(
        default=0.10,
        ge=0,
        le=1,
        description="The share of a protected set's rows that may be exposed, beyond the share "
        "that as many real rows would expose.",
    )
    public_content: list[
        Literal["names", "handles", "links", "addresses", "numbers", "emails", "passages"]
    ] = Field(
        default=[],
        description="Types of content that are public in this data, which rows may share: names, "
        "handles, links, addresses, numbers, emails or passages.",
    )


def _compute_rate_p_value(
    count: int, row_count: int, baseline_count: int, baseline_row_count: int
) -> float:
    """Test whether `count / row_count` exceeds `_MAX_RATE_RATIO` times the baseline's rate.

    This is the conditional binomial test of two Poisson rates (Przyborowski and Wilenski 1940).
    """
    weight = _MAX_RATE_RATIO * row_count
    null_probability = weight / (weight + baseline_row_count)
    return float(bdtrc(count - 1, count + baseline_count, null_probability))


def _has_excess_rate(overlap: Overlap) -> bool:
    """Return whether synthetic rows share the content significantly more often than real rows."""
    is_shared, baseline_is_shared = overlap.is_shared, overlap.baseline_is_shared
    count, baseline_count = int(is_shared.sum()), int(baseline_is_shared.sum())
    if overlap.is_copy and overlap.set_name == ORIGINAL:
        return False  # `max_copies` limits this rate.
    is_unique_contact = overlap.content_type in _CONTACT_TYPES and not baseline_count
    if is_unique_contact and overlap.is_exposed.sum() >= _MIN_EXPOSED_CONTACTS:
        return True
    if overlap.content_type in _POSSIBLY_PUBLIC_TYPES:
        count = min(count, int(overlap.is_exposed.sum()))
    overall = _compute_rate_p_value(count, len(is_shared), baseline_count, len(baseline_is_shared))
    # Where few synthetic rows have such content, the rate among those is the stronger evidence.
    content_count = count + int((overlap.has_content & ~is_shared).sum())
    baseline_content_count = int((overlap.baseline_has_content | baseline_is_shared).sum())
    conditional = _compute_rate_p_value(
        count, content_count, baseline_count, baseline_content_count
    )
    return min(overall, conditional) < _RATE_ALPHA


def _estimate_expected_exposure(overlap: Overlap) -> float:
    """Estimate an upper bound of the share of the set that as many real rows would expose."""
    synthetic_count, protected_count = overlap.matches.shape
    # The added row keeps the estimate above 0 when no original row shares the content.
    exposure = min((overlap.baseline_is_shared.sum() + 1) / protected_count, 1)
    # Each further sample of the original's size exposes at most that share of the remaining rows.
    sample_count = max(synthetic_count / len(overlap.baseline_is_shared), 1)
    return float(1 - (1 - exposure) ** sample_count)


class Privacy(Check):
    """Fail on shared identifiers, shared passages, or too many exposed protected rows."""

    name = "privacy"

    def __init__(self, overlaps: Sequence[Overlap], positions: Array) -> None:
        """Store the overlaps of the rows at `positions` in the user's synthetic table."""
        self._overlaps = overlaps
        self._positions = positions

    def judge(self, sums: Totals, sample: Rows, context: Context) -> CheckResult:
        findings: dict[str, Finding] = {}
        for overlap in self._overlaps:
            excess_exposure = overlap.is_exposed.mean() - _estimate_expected_exposure(overlap)
            is_overexposed = excess_exposure > context.options.max_exposed
            if overlap.is_shared.any() and (is_overexposed or _has_excess_rate(overlap)):
                finding = self._build_finding(overlap)
                # Exact copies are among the copies, so the two make one finding.
                findings.setdefault(finding.id, finding)

        is_shared = np.any([overlap.is_shared for overlap in self._overlaps], axis=0)
        originals = [overlap for overlap in self._overlaps if overlap.set_name == ORIGINAL]
        exposure = float(np.any([overlap.is_exposed for overlap in originals], axis=0).mean())
        baseline_is_shared = np.any([overlap.baseline_is_shared for overlap in originals], axis=0)
        summary = (
            f"{is_shared.sum():,} of {len(is_shared):,} rows copy a protected row, or share an "
            f"identifier or a long passage with one. They expose {exposure:.1%} of the original "
            "rows."
        )
        note = f"{summary} `--accept`, `audited_rows`, curation and validation leave them out."
        gauge = Contrast(
            self.name,
            "Share of rows that overlap with a protected row",
            float(is_shared.mean()),
            float(baseline_is_shared.mean()),
        )
        return self.result(
            findings.values(),
            summary,
            metrics={"exposed_originals": exposure},
            notes=[note] if is_shared.any() else [],
            details={"gauges": [gauge], "overlapping_rows": self._positions[is_shared].tolist()},
        )

    def _build_finding(self, overlap: Overlap) -> Finding:
        """Describe an overlap by its counts. The shared content is never quoted."""
        is_shared, is_exposed = overlap.is_shared, overlap.is_exposed
        advice = "Drop these rows by curation, and tell the generator to use its own words."
        if overlap.is_copy:
            subject, relation = "copies", "copy"
        else:
            subject = overlap.content_type
            relation = f"share {CONTENT_TYPES[subject].description} with"
        if subject not in ("copies", "passages"):
            advice = "Drop these rows by curation, and mask such content in the generator's input."
        if subject in _POSSIBLY_PUBLIC_TYPES:
            advice += f' If {subject} are public in this data, set public_content=["{subject}"].'
        if overlap.set_name != ORIGINAL:
            subject += f" of {overlap.set_name}"
            advice = "Drop these rows by curation, and keep that set out of the generator's input."
        message = (
            f"{is_shared.sum():,} of {len(is_shared):,} synthetic rows ({is_shared.mean():.1%}) "
            f"{relation} {overlap.row_description}, against "
            f"{overlap.baseline_is_shared.mean():.1%} of held-out real rows. They expose "
            f"{is_exposed.sum():,} of those {len(is_exposed):,} rows ({is_exposed.mean():.1%})."
        )
        rows = self._positions[is_shared].tolist()
        size = float(is_shared.mean())
        return self.finding(Verdict.MISALIGNED, subject, message, advice, size=size, rows=rows)
