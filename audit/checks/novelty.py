"""Are the rows new? Pattern alignment alone would accept a copy of the original."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field

from audit.checks.protocol import Check, Context, Contrast, culprits
from audit.core.arrays import Array
from audit.core.options import Options
from audit.core.verdict import CheckResult, Verdict
from audit.data.sources import Totals
from audit.models.refusals import is_refusal
from audit.stats.estimate import z_value
from audit.text.overlap import find_internal_duplicates, find_repeats
from audit.text.rows import Rows
from audit.text.shared_content import COPIES, ORIGINAL, Overlap


class NoveltyPolicy(Options):
    max_copies: float = Field(
        default=0.10, ge=0, le=1, description="The share of rows that may copy an original row."
    )
    max_repeats: float = Field(
        default=0.05, ge=0, le=1, description="The share of rows that may repeat another."
    )
    max_refusals: float = Field(
        default=0.005, ge=0, le=1, description="The share of rows that may be refusals."
    )


def _shuffle_rows(sample: Rows, context: Context) -> tuple[Array, list[str], list[str]]:
    """Return the synthetic row indices, their texts, and the real texts, each in random order."""
    rng = np.random.default_rng(context.options.seed)
    synthetic_rows = rng.permutation(np.flatnonzero(sample.positions >= 0))
    real_rows = rng.permutation(np.flatnonzero(context.real.counterparts(sample)))
    synthetic_texts = [sample.texts.written[row] for row in synthetic_rows]
    real_texts = [context.real.rows.texts.written[row] for row in real_rows]
    return synthetic_rows, synthetic_texts, real_texts


class _Surplus(Check):
    """Convicts when some kind of row is commoner among the synthetic rows than among real ones."""

    def _compare(
        self,
        what: str,
        found: Array,
        real: Array,
        limit: float,
        advice: str,
        rows: list[int],
        growth: float = 1,
    ) -> CheckResult:
        share, usual = float(found.mean()), min(growth * float(real.mean()), 1)
        se = np.sqrt(share * (1 - share) / len(found) + usual * (1 - usual) / len(real))
        summary = f"{share:.1%} of the synthetic rows {what}; of real rows, {real.mean():.1%} do."
        finding = self.finding(
            Verdict.MISALIGNED, self.name, summary, advice, size=share - usual, rows=rows
        )
        contrast = Contrast(self.name, f"Share of rows that {what}", share, float(real.mean()))
        is_shown = share - usual > max(limit, z_value(0.001) * se)
        return self.result([finding] if is_shown else [], summary, details={"gauges": [contrast]})


class Copies(_Surplus):
    name = "copies"

    def __init__(self, overlaps: Sequence[Overlap], positions: Array) -> None:
        """Store the overlaps of the rows at `positions` in the user's synthetic table."""
        self._positions = positions
        self._copies = next(
            overlap
            for overlap in overlaps
            if (overlap.set_name, overlap.content_type) == (ORIGINAL, COPIES)
        )

    def judge(self, sums: Totals, sample: Rows, context: Context) -> CheckResult:
        is_copy, baseline = self._copies.is_shared, self._copies.baseline_is_shared
        advice = "Tell the model to write a new text in its own words, or drop these rows."
        limit, rows = context.options.max_copies, self._positions[is_copy].tolist()
        return self._compare("copy an original row", is_copy, baseline, limit, advice, rows)


class Repeats(_Surplus):
    name = "repeats"

    def judge(self, sums: Totals, sample: Rows, context: Context) -> CheckResult:
        synthetic_rows, synthetic_texts, real_texts = _shuffle_rows(sample, context)
        limit = context.options.max_repeats
        size = min(len(synthetic_texts), len(real_texts))
        is_repeat, baseline = find_repeats(synthetic_texts), find_repeats(real_texts[:size])
        advice = "Raise the temperature or vary the prompt, and drop the repeats."
        rows = culprits(sample, synthetic_rows[is_repeat])
        # Repeats grow with a set's size, at most in proportion.
        growth = len(is_repeat) / size
        exact = self._compare(
            "repeat another row", is_repeat, baseline, limit, advice, rows, growth
        )
        if exact.findings:
            return exact
        # Near repeats are compared between samples of equal size.
        is_near = find_internal_duplicates(synthetic_texts[:size]).is_duplicate
        baseline = find_internal_duplicates(real_texts[:size]).is_duplicate
        rows = culprits(sample, synthetic_rows[:size][is_near])
        near = self._compare(
            "nearly repeat another row", is_near, baseline, 3 * limit, advice, rows
        )
        return near if near.findings else exact


class Refusals(_Surplus):
    name = "refusals"

    def judge(self, sums: Totals, sample: Rows, context: Context) -> CheckResult:
        synthetic_rows, synthetic_texts, real_texts = _shuffle_rows(sample, context)
        is_refused = np.array([is_refusal(text) for text in synthetic_texts])
        baseline = np.array([is_refusal(text) for text in real_texts])
        advice = "Say in the prompt what the texts are for, and validate the rows to drop these."
        limit, rows = context.options.max_refusals, culprits(sample, synthetic_rows[is_refused])
        return self._compare("read as a model's refusal", is_refused, baseline, limit, advice, rows)
