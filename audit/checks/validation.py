"""Validate what a user's check declares and returns, so that it cannot alter other results."""

from collections.abc import Sequence
from typing import get_args

from audit.checks.protocol import Check, Need, RowSubset
from audit.core.errors import InputError, listing, require_known
from audit.core.verdict import CheckResult, Verdict, worst


def validate_declarations(check: Check) -> None:
    """Raise `InputError` if `needs` or `sees` holds an unknown name."""
    if isinstance(check.needs, str):
        raise InputError(f"In the check {check.name!r}, write needs = ({check.needs!r},).")
    require_known(f"name in the needs of the check {check.name!r}:", check.needs, get_args(Need))
    require_known(f"value of sees in the check {check.name!r}:", [check.sees], get_args(RowSubset))


def validate_result(check: Check, result: CheckResult) -> None:
    """Raise `InputError` unless `result` speaks for `check` alone, and agrees with its findings."""
    subject = f"The check {check.name!r}"
    if not isinstance(result, CheckResult) or result.name != check.name:
        raise InputError(f"{subject} must return self.result(findings, summary) from judge().")
    if result.details:
        raise InputError(
            f"{subject} returned details with the keys {listing(result.details)}. Only built-in "
            "checks set the report's attributes. Return metrics, sections or notes instead."
        )
    findings_verdict = worst(finding.verdict for finding in result.findings)
    is_without_findings = not result.findings and result.verdict == Verdict.ALIGNED
    if result.verdict != findings_verdict and not is_without_findings:
        raise InputError(
            f"{subject} returned the verdict {result.verdict!r}, which its findings do not have. "
            "Return self.result(findings, summary)."
        )


def validate_metric_names(results: Sequence[CheckResult], custom_names: Sequence[str]) -> None:
    """Raise `InputError` if one of the user's checks returned a metric of another check."""
    for result in results:
        if result.name in custom_names:
            other_names = {
                name for other in results if other is not result for name in other.metrics
            }
            if shared_names := sorted(other_names.intersection(result.metrics)):
                raise InputError(
                    f"The check {result.name!r} returned the metrics {listing(shared_names)}, as "
                    f"another check does. Start their names with '{result.name}/'."
                )
