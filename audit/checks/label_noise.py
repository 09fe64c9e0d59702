"""Label noise: do the synthetic labels stray even on the texts whose class is plainest?

A few hundred real rows cannot show this, but the set can show it of itself.
"""

import numpy as np

from audit.checks.protocol import Check, Context, Contrast, culprits
from audit.core.arrays import Array
from audit.core.verdict import CheckResult, Verdict
from audit.data.sources import Totals
from audit.stats.estimate import z_value
from audit.stats.label_noise import fit_noise
from audit.text.cue_table import both_classes
from audit.text.label_model import LabelModel
from audit.text.rows import Rows

_TEXTS = 10_000


def _scored(rows: Rows) -> tuple[Array, Array, Array]:
    scores = both_classes(LabelModel.of(rows).score(rows), total=0)
    own = rows.distinct[:_TEXTS]
    return scores[own], rows.codes[own], np.ones(len(own))


def _is_over(scored: tuple[Array, Array, Array], best: float, limit: float, tail: float) -> bool:
    """By the ratio to the `best` likelihood."""
    return bool(2 * (best - fit_noise(*scored, limit)[1]) > z_value(tail) ** 2)


class LabelNoise(Check):
    name = "label_noise"

    def judge(self, sums: Totals, sample: Rows, context: Context) -> CheckResult:
        # Every row counts alike here, whatever its class.
        made, real = _scored(sample.unweighted()), _scored(context.real.rows)
        (noise, best), (usual, best_real) = fit_noise(*made), fit_noise(*real)
        limit, tail = 1 - context.options.min_label_fidelity, context.conviction_alpha
        # Real labels are noisy too, where their own rows show that.
        limit += usual * _is_over(real, best_real, usual / 2, context.options.alpha)
        wrong = 1 - 1 / len(context.classes)
        summary = (
            f"About {noise * wrong:.0%} of the labels are wrong at random; of real ones, "
            f"{usual * wrong:.0%}."
        )
        findings = []
        if noise > limit and _is_over(made, best, limit, tail):
            scores, codes, _ = made
            lead = scores.max(axis=1) - scores[np.arange(len(codes)), codes]
            doubtful = sample.distinct[np.argsort(-lead)[: round(noise * wrong * len(lead))]]
            advice = "Define each class in the prompt, and review the rows listed."
            findings.append(
                self.finding(
                    Verdict.MISALIGNED, "labels", summary, advice, rows=culprits(sample, doubtful)
                )
            )
        about = "Share of labels that are wrong at random"
        return self.result(
            findings,
            summary,
            details={"gauges": [Contrast(self.name, about, noise * wrong, usual * wrong)]},
        )
