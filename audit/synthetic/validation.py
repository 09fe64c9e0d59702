"""Validating synthetic rows one by one, and accepting a set only when it is aligned."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field

from audit.core.arrays import Array
from audit.core.errors import InputError, require_known
from audit.core.metric_names import finite
from audit.core.options import takes
from audit.core.section import Displayable
from audit.core.threads import one_blas_thread
from audit.core.verdict import CheckResult, Verdict
from audit.data.columns import column, set_column
from audit.data.corpus import MIN_ROWS, read_texts
from audit.data.dataset import MISSING_LABEL, Dataset
from audit.data.files import as_frame
from audit.models.chat import ChatOptions
from audit.models.defects import defect, unfinished
from audit.synthetic import judges
from audit.synthetic.alignment import SyntheticOptions, SyntheticReport, audit_synthetic, judged
from audit.synthetic.eligibility import NEW_CLASS, new_labels
from audit.synthetic.protection import find_row_overlaps, redact_metadata
from audit.synthetic.samples import Samples
from audit.text.shared_content import get_drop_reasons


@dataclass(frozen=True)
class Validation(Displayable):
    before: SyntheticReport
    """The audit of the rows as they were generated."""
    after: SyntheticReport
    """The audit of the validated rows, which decides."""
    counts: list[dict[str, Any]]
    """For each class: original, generated, dropped, correct, moved in and out, and final rows."""
    reasons: dict[str, int]
    fates: pd.DataFrame = field(repr=False)
    """For each row given: `row` (from 0), `label`, `fate`, `reason` and `new_label`."""
    rows: pd.DataFrame = field(repr=False)
    """The rows that were kept or relocated, with their final labels and redacted metadata."""
    review_sheet: pd.DataFrame = field(repr=False)

    @property
    def verdict(self) -> Verdict:
        return self.after.verdict

    @property
    def reason(self) -> str:
        return self.after.reason

    @property
    def digests(self) -> dict[str, str]:
        return self.after.digests | {"unvalidated_digest": self.before.census.digest}

    @property
    def metrics(self) -> dict[str, float]:
        own = {}
        for fate in ("kept", "relocated", "dropped"):
            own[f"validation/{fate}"] = (self.fates["fate"] == fate).sum()
        own["validation/passed_before"] = self.before.verdict == Verdict.ALIGNED
        return self.after.metrics | finite(own)


def _decide(judge: Any, texts: list[str], rows: Array, original: Dataset) -> tuple[Array, str]:
    if judge is None:
        return np.full(len(texts), judges.UNDECIDED), ""
    if not isinstance(judge, Mapping):
        require_known("judge", [judge], ["classifier"])
        return judges.by_classifier(texts, original), "a classifier trained on the original"
    if "review" in judge:
        return judges.by_review(texts, rows, original.classes, judge["review"]), "the review sheet"
    options = ChatOptions(**judge)
    return judges.by_llm(texts, original.classes, options), options.model


def _counts(original: Dataset, codes: Array, final: Array) -> list[dict[str, Any]]:
    return [
        {
            "class": name,
            "original": int(np.sum(original.codes == code)),
            "generated": int(np.sum(codes == code)),
            "dropped": int(np.sum((codes == code) & (final < 0))),
            "correct": int(np.sum((codes == code) & (final == code))),
            "moved out": int(np.sum((codes == code) & (final >= 0) & (final != code))),
            "moved in": int(np.sum((codes != code) & (final == code))),
            "final": int(np.sum(final == code)),
        }
        for code, name in enumerate(original.classes.names)
    ]


class ValidationOptions(SyntheticOptions):
    judge: Any = Field(
        default=None,
        exclude=True,
        description='Who relocates rows: "classifier", {"model": ..., "base_url": ...} for an LLM, '
        'or {"review": path} for a filled-in review sheet.',
    )


@takes(ValidationOptions)
@one_blas_thread
def validate_synthetic(original: Any, synthetic: Any, options: ValidationOptions) -> Validation:
    """Drop spoiled and overlapping rows, relocate mislabelled ones, and audit before and after.

    Parameters
    ----------
    original, synthetic
        Each a DataFrame, or a file's path.

    Examples
    --------
    >>> real, made = (audit.simulate(500, seed=seed).data for seed in (1, 2))
    >>> made.loc[0, "text"] = "I'm sorry, but I can't help with that request."
    >>> audit.validate_synthetic(real, made, text="text", label="label").reasons["refusal"]
    1
    """
    text, label, judge = options.text, options.label, options.judge
    original, synthetic = (as_frame(data, text, options.encoding) for data in (original, synthetic))
    audit = partial(audit_synthetic, original, **options.keywords(SyntheticOptions))
    samples = Samples.read(original, synthetic, options)
    overlaps = find_row_overlaps(original, synthetic, options)
    before = judged(samples, overlaps, options)
    real, _ = samples.data
    texts = read_texts(synthetic, text).tolist()
    is_new = new_labels(synthetic, options, real.classes).notna().to_numpy()
    known = column(synthetic, label).mask(is_new)
    codes = real.classes.encode(known, "labels")
    # Why each row is dropped, or an empty string.
    reasons = np.where(codes < 0, MISSING_LABEL, unfinished(synthetic, text))
    reasons[is_new] = NEW_CLASS
    for row in np.flatnonzero(reasons == ""):
        reasons[row] = defect(texts[row]) or ""
    reasons = np.where(reasons == "", get_drop_reasons(overlaps), reasons)
    sound = np.flatnonzero(reasons == "")
    decisions = np.full(len(texts), judges.UNDECIDED)
    if len(sound):
        decisions[sound], judge_name = _decide(judge, [texts[row] for row in sound], sound, real)
        reasons[decisions == judges.DROP] = f"dropped by {judge_name}"
    final = np.where(reasons != "", -1, np.where(decisions >= 0, decisions, codes))
    kept, moved = np.flatnonzero(final >= 0), (final >= 0) & (final != codes)
    dropped = dict(Counter(reasons[final < 0]).most_common())
    if len(kept) < MIN_ROWS:
        raise InputError(f"Only {len(kept)} rows pass validation. Dropped: {dropped}.")
    if judge is not None:
        reasons[(final >= 0) & (decisions == judges.UNDECIDED)] = f"left as it was by {judge_name}"
    reasons[moved] = f"judged by {judge_name}"

    # A relocated row takes its new class as the data spells it.
    spelling = pd.concat([column(original, label), known], ignore_index=True)
    spelt = spelling.groupby(real.classes.encode(spelling, "labels")).last()
    labels = column(synthetic, label).astype(object).mask(moved, spelt.reindex(final).to_numpy())
    relabelled = synthetic.copy()
    set_column(relabelled, label, labels.infer_objects())
    rows = relabelled.iloc[kept]
    after = audit(rows) if moved.any() or dropped else before
    if judge == "classifier" and moved.any() and after.verdict == Verdict.ALIGNED:
        after = _unless_manufactured(after, audit(synthetic.iloc[kept]))
    names = np.array([*real.classes.names, ""], dtype=object)
    fates = pd.DataFrame(
        {
            "row": np.arange(len(texts)),
            "label": names[codes],
            "fate": np.where(final < 0, "dropped", np.where(moved, "relocated", "kept")),
            "reason": reasons,
            "new_label": np.where(moved, names[final], ""),
        }
    )
    # Findings number the rows as the user's file does.
    findings = [replace(finding, rows=kept[finding.rows].tolist()) for finding in after.findings]
    overlapping_rows = kept[after.overlapping_rows].tolist()
    after = replace(after, findings=findings, overlapping_rows=overlapping_rows)
    counts = _counts(real, codes, final)
    sheet = judges.review_sheet(fates, texts)
    redacted_rows = redact_metadata(rows, original, options)
    return Validation(before, after, counts, dropped, fates, redacted_rows, sheet)


def _unless_manufactured(
    relabelled: SyntheticReport, as_labelled: SyntheticReport
) -> SyntheticReport:
    """Labels from a model of the original have the original's pattern, whatever the texts are."""
    if as_labelled.verdict == Verdict.ALIGNED:
        return relabelled
    reason = (
        "The set is aligned only once a classifier trained on the original has relabelled it, "
        f"which is no evidence. With its own labels: {as_labelled.findings[0].sentence}"
    )
    advice = "Relocate by a review sheet or an LLM judge."
    check = CheckResult.failed_to_run("validation", "relabelling", reason, advice)
    checks = [check, *relabelled.checks]
    return replace(relabelled, verdict=check.verdict, findings=check.findings, checks=checks)
