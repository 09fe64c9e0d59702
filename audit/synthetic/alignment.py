"""Auditing a synthetic data set: the runner's checks, with the original rows as their baseline."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from audit.checks.catalogue import SYNTHETIC_CHECKS, AuditOptions, SyntheticPolicy
from audit.checks.isolated_effects import IsolatedEffects
from audit.checks.iv_pattern import IVPattern
from audit.checks.novelty import Copies
from audit.checks.privacy import Privacy
from audit.checks.protocol import Check, Choice, Context, Contrast, RealRows, Request
from audit.checks.strength import LabelFidelity
from audit.checks.training_value import Gain
from audit.checks.wording import figure_in_points
from audit.core.about import About
from audit.core.errors import listing
from audit.core.metric_names import finite
from audit.core.options import takes
from audit.core.threads import one_blas_thread
from audit.core.verdict import Judgement, Verdict
from audit.data.dataset import Dataset, RowCounts
from audit.data.files import as_frame, name_of
from audit.effects.comparison import EffectComparison
from audit.effects.pattern import Pattern
from audit.synthetic.protection import ProtectionOptions, find_row_overlaps
from audit.synthetic.samples import Samples, SourceOptions
from audit.text.rows import Rows
from audit.text.shared_content import Overlap
from audit.workflows.runner import Plan, codebook_for, report_fields


class SyntheticOptions(SyntheticPolicy, ProtectionOptions, SourceOptions, AuditOptions):
    pass


@dataclass(frozen=True, repr=False, kw_only=True)
class SyntheticReport(Judgement):
    gauges: list[Contrast]
    gain: Gain
    requests: list[Request]
    """Advice for the prompt, and the rows that `generate_synthetic` would ask for."""
    unchecked: dict[str, int]
    """The rows of each class that the original lacks."""
    overlapping_rows: list[int] = field(default_factory=list)
    """The positions of the rows that copy a protected row or share private content with one."""
    effects: Sequence[EffectComparison] = ()
    original_pattern: Pattern | None = None
    synthetic_pattern: Pattern | None = None
    classes: list[str]
    topics: dict[str, list[str]]
    original: RowCounts
    census: RowCounts
    settings: dict[str, Any]

    @property
    def aligned_reason(self) -> str:
        novelty = "The rows are new"
        if self.overlapping_rows:
            novelty += (
                f", apart from {len(self.overlapping_rows):,} that overlap with protected rows and "
                "are not accepted"
            )
        return (
            f"{novelty}, and no shortcut, reversed effect or label noise was found. Adding "
            f"them changes balanced accuracy by {figure_in_points(self.gain.synthetic)} points."
        )

    @property
    def reason(self) -> str:
        is_usual = (
            self.verdict == Verdict.ALIGNED and not self.settings["policy"]["required_checks"]
        )
        return self.aligned_reason if is_usual else super().reason

    @property
    def digests(self) -> dict[str, str]:
        return {"data_digest": self.census.digest, "original_digest": self.original.digest}

    @property
    def metrics(self) -> dict[str, float]:
        metrics = self.check_metrics | self.census.metrics
        for figure in self.gauges:
            metrics[f"synthetic/{figure.name}"] = figure.synthetic
            metrics[f"real/{figure.name}"] = figure.real
        return finite(metrics)


def _class_balance(samples: Samples) -> tuple[Contrast, list[str]]:
    classes = samples.original.classes.names
    real, made = (
        {name: counts.class_rows.get(name, 0) / counts.rows for name in classes}
        for counts in samples.counts
    )
    most = max(classes, key=lambda name: abs(made[name] - real[name]))
    note = ""
    if absent := ", ".join(f"`{name}`" for name in classes if real[name] and not made[name]):
        note = f"No synthetic row is {absent}. Real rows stood in, as they would in training."
    elif abs(made[most] - real[most]) > 0.05:
        note = "The classes are balanced differently."
        note += " Rows were weighted back to the original's balance."
    about = f"Share of the class that changed most ({most})"
    return Contrast("class_share", about, made[most], real[most]), [note] if note else []


@takes(SyntheticOptions)
@one_blas_thread
def audit_synthetic(original: Any, synthetic: Any, options: SyntheticOptions) -> SyntheticReport:
    """Audit a synthetic data set against the original, whoever made it.

    Parameters
    ----------
    original, synthetic
        Each a DataFrame, or a file's path.

    Examples
    --------
    >>> real = audit.simulate(2000).data
    >>> audit.audit_synthetic(real, real, text="text", label="label").findings[0].check
    'copies'
    """
    original = as_frame(original, options.text, options.encoding)
    synthetic = as_frame(synthetic, options.text, options.encoding)
    samples = Samples.read(original, synthetic, options)
    return judged(samples, find_row_overlaps(original, synthetic, options), options)


def judged(
    samples: Samples,
    overlaps: Sequence[Overlap],
    options: SyntheticOptions,
    choice: Choice | None = None,
) -> SyntheticReport:
    """Audit `samples`. `overlaps` covers every row of the user's synthetic table."""
    real, made = samples.original, samples.synthetic
    checks = options.with_own(
        (*_build_overlap_checks(samples, overlaps, choice), *SYNTHETIC_CHECKS)
    )
    context = Context(options, real.classes, codebook_for(real, options), baseline=None)
    theirs = Plan.fit([IsolatedEffects, IVPattern, LabelFidelity], real, [context])
    fits = {name: fit for name, (fit,) in theirs.fits.items()}
    totals = {name: sums.get(0) for name, sums in theirs.sums(real).items()}
    baseline = RealRows(real, fits, totals, samples.is_inherited, choice, _test_rows(real, options))
    context = replace(context, baseline=baseline)
    plan = Plan.fit(checks, made, [context])
    results = plan.judge(plan.sums(made), made, context)
    (balance, notes), (of_real, of_made) = _class_balance(samples), samples.counts
    notes = [*of_made.notes, *(f"In the original: {note}" for note in of_real.notes), *notes]
    if samples.unchecked:
        notes.append(
            "The original lacks these classes, so their rows are unchecked: "
            f"{listing(samples.unchecked, 20)}."
        )
    # A few hundred real rows cannot bound these, and the gain says what they would cost.
    optional = [
        LabelFidelity.name,
        IVPattern.name,
        *([] if options.attributes else [IsolatedEffects.name]),
    ]
    fields = report_fields(results, context, notes, optional)
    if not options.required_checks:
        fields["findings"] = [
            own
            for own in fields["findings"]
            if own.check not in optional or own.verdict == Verdict.MISALIGNED
        ]
    for key, more in (("gauges", [balance]), ("requests", _thin_classes(samples))):
        fields[key] = [own for result in results for own in result.details.get(key, ())] + more
    names = [name_of(own.texts.frame) for own in (made, real)]
    fields["about"] = About(data="{}, against {}".format(*names) if all(names) else names[0])
    return SyntheticReport(**fields, unchecked=samples.unchecked, original=of_real, census=of_made)


def _build_overlap_checks(
    samples: Samples, overlaps: Sequence[Overlap], choice: Choice | None
) -> list[Check]:
    """Build the checks of the audited rows' overlaps, against real rows of their classes."""
    real = choice.real if choice else samples.original
    _, synthetic = samples.data
    assert synthetic.codes is not None
    positions = np.sort(synthetic.corpus.positions)
    baseline_positions = real.positions[np.isin(real.codes, synthetic.codes)]
    overlaps = [overlap.select_rows(positions, baseline_positions) for overlap in overlaps]
    return [Copies(overlaps, positions), Privacy(overlaps, positions)]


def _test_rows(real: Rows, options: SyntheticOptions) -> Rows | None:
    if options.test is None:
        return None
    frame = as_frame(options.test, options.text, options.encoding)
    data = Dataset.in_classes(
        frame, options.model_copy(update={"date": None, "group": None}), real.classes
    )
    data.corpus.require_enough()
    return Rows.of(data, options.seed)


def _thin_classes(samples: Samples) -> list[Request]:
    """Those with under half of an even share, even with the synthetic rows."""
    real, made = (counts.class_rows for counts in samples.counts)
    rows = {name: count + made.get(name, 0) for name, count in real.items()}
    least = sum(rows.values()) // (2 * len(rows))
    return [
        Request(
            f"Ask for more of `{name}`, which has {count:,} rows in all.", {name: least - count}
        )
        for name, count in rows.items()
        if count < least
    ]
