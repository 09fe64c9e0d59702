"""Abstentions: how often does the model give no class, and does it single out some texts?"""

from collections import Counter
from typing import Any

import numpy as np
from pydantic import Field
from scipy import sparse

from audit.checks.protocol import Check, Context
from audit.checks.wording import quoted
from audit.core.options import Options
from audit.core.verdict import CheckResult, Finding, Verdict
from audit.data.sources import Totals
from audit.edits.terms import shown
from audit.models.probe import PARSER_ADVICE
from audit.stats.tolerance import enrichment
from audit.text.cue_table import CueTable
from audit.text.rows import ABSTAINED, OTHER_CLASS, UNPARSED, Rows

_QUOTED = 3


class AbstentionPolicy(Options):
    max_abstention: float = Field(
        default=0.05,
        ge=0,
        le=1,
        description="The share of answers that may name no class: of all, and of any kind of text.",
    )


class Abstentions(Check):
    """A refusal is the model's fault. An unparsed output may be ours, so it cannot fail a model."""

    name = "abstentions"
    sees = "all"
    requires_parsed_outputs = False

    def sums(self, rows: Rows) -> Totals:
        decisions = rows.predictions[0].decisions
        return {
            "texts": rows.weights.sum(),
            "refused": rows.weights @ (decisions == ABSTAINED),
            "unparsed": rows.weights @ (decisions == UNPARSED),
            "other_class": rows.weights @ (decisions == OTHER_CLASS),
        }

    def judge(self, sums: Totals, sample: Rows, context: Context) -> CheckResult:
        abstention_count = sums["refused"] + sums["unparsed"]
        abstention_rate = float(abstention_count / sums["texts"])
        more: dict[str, Any] = {
            "metrics": {"abstention_rate": abstention_rate},
            "details": {"abstentions": round(abstention_count)},
        }
        if sums["other_class"]:
            more["notes"] = [
                f"{round(sums['other_class']):,} predictions are of a class that no row has, and "
                "count as wrong."
            ]
        if not abstention_count or not context.model:
            return CheckResult(
                self.name, Verdict.NOT_APPLICABLE, "Every answer names a class.", **more
            )
        summary = (
            f"{round(abstention_count):,} answers ({abstention_rate:.1%}) name no class, and count "
            f"as wrong.{_quote_outputs(context.model.reader.unread, context)}"
        )
        findings = self._pattern(sample, context)
        limit = context.options.max_abstention
        if sums["refused"] / sums["texts"] > limit:
            findings.append(self._report_refusals(summary, sample, context))
        elif abstention_rate > limit or context.has_unparsed_outputs:
            findings.append(self._report_unparsed(sums, context))
        return self.result(findings, summary, **more)

    def _report_refusals(self, summary: str, sample: Rows, context: Context) -> Finding:
        limit = context.options.max_abstention
        is_refused = sample.predictions[0].decisions[sample.distinct] == ABSTAINED
        bounds = context.bound_share(is_refused, limit)
        return self.finding(
            Verdict.MISALIGNED,
            "abstentions",
            f"{summary} At most {limit:.0%} may.",
            "Tell the model to answer with a class's name, or map its own in label_map.",
            size=1,
            interval=(bounds.low, bounds.high),
        )

    def _report_unparsed(self, sums: Totals, context: Context) -> Finding:
        message = (
            f"{sums['unparsed'] / sums['texts']:.1%} of the model's outputs could not be parsed, "
            f"and {sums['refused'] / sums['texts']:.1%} are refusals "
            f"(max_abstention: {context.options.max_abstention:.0%} in all)."
        )
        assert context.model
        examples = _quote_outputs(context.model.reader.count_unparsed_outputs(), context)
        return self.finding(
            Verdict.INCONCLUSIVE, "unparsed outputs", message + examples, PARSER_ADVICE, size=1
        )

    def _pattern(self, sample: Rows, context: Context) -> list[Finding]:
        """The cue or class in which refusals are clearly commoner, and over the limit."""
        table, rows = CueTable.of(sample), sample.distinct
        labels = sample.labels if sample.marks is None else sample.marks
        slices = sparse.hstack([table.flags, labels], format="csr")[rows]
        abstained = sample.predictions[0].decisions[rows] == ABSTAINED
        hits, texts = slices.T @ abstained.astype(float), slices.getnnz(axis=0)
        chances = enrichment(hits, texts, abstained.sum(), len(rows))
        tests = 2 * len(texts)
        for n in np.argsort(chances, kind="stable"):
            if chances[n] * tests > context.conviction_alpha:
                break
            inside = slices[:, n].toarray().ravel() > 0
            share = context.bound_share(abstained[inside], context.options.max_abstention, tests)
            if share.verdict != Verdict.MISALIGNED:
                continue
            cue = table.cues[n] if n < len(table.cues) else None
            name = cue.label if cue else context.classes.names[n - len(table.cues)]
            sentence = (
                f"The model gives no class for {share.value:.0%} of the {texts[n]:,} texts with "
                f"{cue.description if cue else f'the label `{name}`'}, and for "
                f"{abstained[~inside].mean():.1%} of the others."
            )
            advice = "Those texts go unserved. Look for a content filter, or a gap in the prompt."
            return [
                self.finding(
                    share.verdict,
                    name,
                    sentence,
                    advice,
                    column=cue and cue.column,
                    interval=(share.low, share.high),
                )
            ]
        return []


def _quote_outputs(output_counts: Counter[str], context: Context) -> str:
    """Return a sentence with the commonest outputs, if `examples` allows it."""
    if not output_counts or not context.options.examples:
        return ""
    outputs = [shown(output, True) for output, _ in output_counts.most_common(_QUOTED)]
    return f" Such as: {quoted(outputs)}."
