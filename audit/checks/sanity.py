"""Sanity: does the model give the same answer twice, and does it read the text at all?"""

import numpy as np
from pydantic import Field

from audit.checks.protocol import PROBES, Check, Context
from audit.core.options import Options
from audit.core.verdict import CheckResult, Finding, Verdict
from audit.data.sources import Totals
from audit.models.consistency import REPEAT_ROW_COUNT
from audit.text.rows import Rows

LEAST_FROM_TEXT = 0.1
"""Given another class's text, a model that reads it changes at least this share of its answers."""


class SanityPolicy(Options):
    max_disagreement: float = Field(
        default=0.2,
        gt=0,
        le=1,
        description="The share of answers that may change when asked again.",
    )


class Sanity(Check):
    name = "sanity"
    sees = "all"
    needs = ("model",)

    def judge(self, sums: Totals, sample: Rows, context: Context) -> CheckResult:
        model, policy = context.live_model, context.options
        if context.calls_left < 2 * min(len(sample.distinct), REPEAT_ROW_COUNT):
            return CheckResult(
                self.name, Verdict.NOT_APPLICABLE, "The intervention budget is used up."
            )
        is_changed = model.find_unstable_rows()
        share = context.bound_share(is_changed, policy.max_disagreement, tests=2)
        summary = (
            f"Asked again about {len(is_changed)} texts, the model changes {share.value:.0%} of "
            f"its answers; {policy.max_disagreement:.0%} may change."
        )
        findings = self._ignored_text(sample, context) if model.inputs else []
        if share.verdict != Verdict.ALIGNED:
            advice = (
                "Turn off its sampling or dropout, and look for a fallback that answers at random."
            )
            findings.append(self.finding(share.verdict, "randomness", summary, advice))
        return self.result(findings, summary, metrics={"sanity/disagreement": share.value})

    def _ignored_text(self, sample: Rows, context: Context) -> list[Finding]:
        """Each row keeps its other columns, and gets the text of a row of another class."""
        rows, donors = sample.distinct, np.roll(sample.distinct, 1)
        differ = np.flatnonzero(sample.served[rows] != sample.served[donors])[:PROBES]
        if not len(differ):
            return []
        texts = {
            name: [sample.texts.of_column(name).written[row] for row in donors[differ]]
            for name in sample.texts.columns
        }
        after = context.live_model.ask(sample, rows[differ], texts)
        kept = after.served == sample.served[rows[differ]]
        share = context.bound_share(kept, 1 - LEAST_FROM_TEXT, tests=2)
        if share.verdict == Verdict.ALIGNED:
            return []
        sentence = (
            f"The model ignores the text: given the text of another class, {share.value:.0%} of "
            f"{len(kept)} rows keep their answer."
        )
        advice = "It reads another column. Check that none is a copy of the label, or made from it."
        return [self.finding(share.verdict, "label leak", sentence, advice, size=1)]
