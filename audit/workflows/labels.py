"""A multi-label model: each label is audited as a task of two classes, and the results joined."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from audit.checks.isolated_effects import RARE_SHARE
from audit.checks.performance import Performance, reported
from audit.checks.reliance_section import reliance_sections
from audit.core.verdict import CheckResult, Finding, Verdict
from audit.models.model import Model
from audit.text.cue_table import LEAST_TEXTS
from audit.text.rows import Rows

WHOLE_MODEL_CHECKS = ("abstentions", "sanity", "policy", "traffic", "over_time")
"""They would give every label the same answer."""


def judged_labels(rows: Rows) -> list[int]:
    assert rows.marks is not None
    texts = rows.weights @ rows.marks
    return [
        n for n, own in enumerate(texts) if LEAST_TEXTS <= own <= rows.weights.sum() - LEAST_TEXTS
    ]


def label_models(models: Sequence[Model], rows: Rows, label: int, calibrate: bool) -> list[Model]:
    assert rows.marks is not None
    codes = rows.marks[:, label].astype(int) if calibrate else None
    views = (replace(model, label=label, fallback=0.0) for model in models)
    return [
        view.scaled(view.on_label(answers), rows.weights, codes)[0]
        for view, answers in zip(views, rows.predictions, strict=True)
    ]


def label_rows(rows: Rows, models: Sequence[Model]) -> Rows:
    label = models[0].label
    assert label is not None
    answers = map(Model.on_label, models, rows.predictions)
    return rows.once(("label", label), lambda: rows.of_label(label, list(answers)))


def joined(
    whole: list[CheckResult],
    by_label: Mapping[str, list[CheckResult]],
    shares: Mapping[str, float],
    performance: Performance,
) -> list[CheckResult]:
    """One result for each check. Too few rows hold up a pass only for a common label."""
    least = min(RARE_SHARE, max(shares.values()))
    results = []
    for check in whole:
        own = {
            name: part
            for name, parts in by_label.items()
            for part in parts
            if part.name == check.name
        }
        own = {name: part for name, part in own.items() if part.verdict != Verdict.NOT_APPLICABLE}
        if not own:
            results.append(check)
            continue
        # What needs labels has nothing to say of the whole.
        findings = list(check.findings) if check.name == "reliance" else []
        findings += [
            replace(found, sentence=f"For the label `{name}`: {found.sentence}")
            for name, part in own.items()
            for found in part.findings
            if shares[name] >= least or not _wants_rows(found)
        ]
        aligned = sum(part.verdict == Verdict.ALIGNED for part in own.values())
        merged = CheckResult.of(
            check.name, findings, f"{aligned} of {len(own)} labels are aligned."
        )
        if check.name == "decisions":
            merged = replace(merged, **reported(performance))
        elif check.name == "reliance" and check.verdict != Verdict.NOT_APPLICABLE:
            merged = replace(merged, **_reliance(check, own))
        results.append(merged)
    return results


def _wants_rows(finding: Finding) -> bool:
    is_unsettled = finding.rows_needed is not None or finding.check in (
        "strength",
        "isolated_effects",
        "iv_pattern",
    )
    return finding.verdict == Verdict.INCONCLUSIVE and is_unsettled


def _reliance(whole: CheckResult, by_label: Mapping[str, CheckResult]) -> dict[str, Any]:
    reliance, metrics = list(whole.details.get("reliance", ())), dict(whole.metrics)
    for name, part in by_label.items():
        reliance += [replace(own, label=name) for own in part.details.get("reliance", ())]
        metrics |= {
            key: max(value or 0, metrics.get(key) or 0) for key, value in part.metrics.items()
        }
    reliance.sort(key=lambda own: -own.at_stake)
    details = {
        "reliance": reliance,
        "extra_predictions": round(metrics.get("extra_predictions") or 0),
    }
    sections = reliance_sections(reliance, whole.details.get("words", ()))
    return {"metrics": metrics, "sections": sections, "details": {**whole.details, **details}}
