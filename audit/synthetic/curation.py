"""Keeping the largest part of a synthetic set that is aligned."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field

from audit.checks.made_shortcuts import unseen
from audit.checks.protocol import Choice
from audit.core.arrays import Array
from audit.core.errors import require_known
from audit.core.metric_names import finite
from audit.core.options import takes
from audit.core.section import Displayable
from audit.core.threads import one_blas_thread
from audit.core.verdict import CheckResult, Verdict, worst
from audit.data.classes import class_key
from audit.data.corpus import MIN_ROWS, read_texts, text_digests
from audit.data.dataset import MISSING_LABEL, Dataset, RowCounts
from audit.data.files import as_frame
from audit.synthetic.alignment import SyntheticOptions, SyntheticReport, judged
from audit.synthetic.choosing import find_spoiled_rows, untie
from audit.synthetic.eligibility import NEW_CLASS, new_labels, reasons_against
from audit.synthetic.protection import find_row_overlaps, redact_metadata
from audit.synthetic.samples import Samples
from audit.text.rows import Rows
from audit.text.shared_content import Overlap, get_drop_reasons

_INCURABLE = ("label_noise", "label_fidelity")
"""These find wrong labels. Dropping the rows that show them would leave those that do not."""


class CurationOptions(SyntheticOptions):
    min_kept: float = Field(
        default=0.5, gt=0, le=1, description="The share of the audited rows that must stay."
    )
    new_classes: list[Any] = Field(
        default=[], description="Classes that the original lacks, whose rows stay unchecked."
    )


@dataclass(frozen=True)
class Curation(Displayable):
    report: SyntheticReport
    """The audit of the rows that were kept, which decides."""
    before: SyntheticReport
    """The audit of the whole set."""
    kept: int
    reasons: dict[str, int]
    data: pd.DataFrame = field(repr=False)
    """The kept rows in their order, with a digest in place of protected text in other columns.
    Use them only if the verdict is aligned."""
    fates: pd.DataFrame = field(repr=False)
    """For each row given: `row` (from 0), `fate` and `reason`."""

    @property
    def verdict(self) -> Verdict:
        return self.report.verdict

    @property
    def reason(self) -> str:
        return self.report.reason

    @property
    def digests(self) -> dict[str, str]:
        return self.report.digests | {"uncurated_digest": self.before.census.digest}

    @property
    def metrics(self) -> dict[str, float]:
        own = {
            "curation/kept": self.kept,
            "curation/dropped": len(self.fates) - self.kept,
            "curation/passed_before": self.before.verdict == Verdict.ALIGNED,
            "curation/gain_before": self.before.gain.synthetic.estimate,
        }
        return self.report.metrics | finite(own)


@takes(CurationOptions)
@one_blas_thread
def curate_synthetic(original: Any, synthetic: Any, options: CurationOptions) -> Curation:
    """Drop the fewest rows that leave a synthetic set aligned. No label or text is changed.

    Half of the real rows choose, and the other half give the verdict.

    Parameters
    ----------
    original, synthetic
        Each a DataFrame, or a file's path.

    Examples
    --------
    >>> real, made = (audit.simulate(1000, seed=seed).data for seed in (1, 2))
    >>> made.loc[(made.label == 1) & (made.index < 300), "text"] += " frankly"
    >>> kept = audit.curate_synthetic(real, made, text="text", label="label")
    >>> kept.verdict, bool(kept.data.text.str.contains("frankly").any())
    ('aligned', False)
    """
    original, synthetic = (
        as_frame(own, options.text, options.encoding) for own in (original, synthetic)
    )
    samples = Samples.read(original, synthetic, options)
    overlaps = find_row_overlaps(original, synthetic, options)
    report = before = judged(samples, overlaps, options)
    reasons, stay_unchecked = _unaudited(synthetic, samples, overlaps, options)
    is_incurable = any(
        own.check in _INCURABLE and own.verdict == Verdict.MISALIGNED for own in before.findings
    )
    if not is_incurable and len(samples.original) >= 2 * MIN_ROWS:
        report = _curated(samples, overlaps, before, reasons, options)
    is_kept = reasons == ""
    fates = pd.DataFrame(
        {
            "row": range(len(reasons)),
            "fate": np.where(is_kept, "kept", "dropped"),
            "reason": reasons,
        }
    )
    fates.loc[stay_unchecked, "reason"] = f"unchecked: {NEW_CLASS}"
    dropped = dict(Counter(reasons[~is_kept]).most_common())
    data = redact_metadata(synthetic[is_kept], original, options)
    return Curation(report, before, len(data), dropped, data, fates)


def _unaudited(
    synthetic: pd.DataFrame, samples: Samples, overlaps: list[Overlap], options: CurationOptions
) -> tuple[Array, Array]:
    """Return each unaudited or overlapping row's reason, and a mask of new classes' kept rows."""
    real, made = samples.data
    reasons, texts = (
        reasons_against(synthetic, options, real.classes),
        read_texts(synthetic, options.text),
    )
    _, is_blank = text_digests(texts)
    reasons[reasons == ""] = MISSING_LABEL
    reasons[is_blank], reasons[made.corpus.positions] = "blank text", ""
    new = (
        new_labels(synthetic, options, real.classes)
        .astype(object)
        .map(class_key, na_action="ignore")
    )
    require_known("class in new_classes", map(class_key, options.new_classes), set(new.dropna()))
    stays = new.isin(list(map(class_key, options.new_classes))).to_numpy() & (reasons == NEW_CLASS)
    reasons[stays] = ""
    reasons = np.where(reasons == "", get_drop_reasons(overlaps), reasons)
    new_rows = np.flatnonzero(stays & (reasons == ""))
    for reason, mask in find_spoiled_rows(texts.iloc[new_rows].tolist()):
        reasons[new_rows[mask & (reasons[new_rows] == "")]] = reason
    return reasons, stays & (reasons == "")


def _curated(
    samples: Samples,
    overlaps: list[Overlap],
    before: SyntheticReport,
    reasons: Array,
    options: CurationOptions,
) -> SyntheticReport:
    """Fills in the `reasons` of the rows that it drops, and audits the rest."""
    (real, made), rows = samples.data, samples.synthetic
    is_unseen = _half(real)
    halves = np.flatnonzero(~is_unseen), np.flatnonzero(is_unseen)
    choosing, judging = (real.of_rows(real.corpus.of_rows(own), own) for own in halves)
    chooser = Rows.of(choosing, options.seed)
    is_made = rows.positions >= 0
    own = np.where(is_made, reasons[rows.positions], "")
    for reason, mask in find_spoiled_rows(rows.texts.written):
        own[mask & is_made & (own == "")] = reason
    if np.sum((own == "") & is_made) >= MIN_ROWS:
        untie(
            rows,
            chooser,
            unseen(rows, samples.original),
            own,
            options.alpha,
            options.min_shortcut / 2,
        )
    kept, dropped = np.flatnonzero((own == "") & is_made), np.flatnonzero(own != "")
    reasons[rows.positions[dropped]] = own[dropped]
    if len(kept) < max(options.min_kept * is_made.sum(), MIN_ROWS):
        reason = (
            f"Only {len(kept):,} of {is_made.sum():,} rows would stay, and {options.min_kept:.0%} "
            "must."
        )
        check = CheckResult.failed_to_run("curation", "rows kept", reason, "Change the prompt.")
        checks = [*before.checks, check]
        return replace(
            before,
            verdict=worst([before.verdict, check.verdict]),
            findings=[*before.findings, *check.findings],
            checks=checks,
        )
    chosen = made.of_rows(made.corpus.of_rows(kept), kept)
    counts = tuple(RowCounts.of(data.tally(), real.classes) for data in (judging, chosen))
    more = {"counts": counts, "unchecked": samples.unchecked, "is_inherited": samples.is_inherited}
    choice = Choice(rows, samples.original, is_unseen)
    return judged(Samples.of(judging, chosen, options.seed, **more), overlaps, options, choice)


def _half(real: Dataset) -> Array:
    """Every other cluster of each class, from its first."""
    assert real.codes is not None
    rows = pd.DataFrame({"cluster": real.corpus.clusters, "code": real.codes})
    turns = rows.drop_duplicates("cluster").set_index("cluster").groupby("code").cumcount()
    return np.asarray((turns % 2 == 0)[rows.cluster])
