"""Homogeneity: collapsed topics and a narrow vocabulary convict.

An overused style convicts only where the set is shown to cost. Otherwise it is advice.
"""

import numpy as np

from audit.checks.protocol import Check, Context, Contrast, Request, culprits
from audit.checks.ties import OVERUSE, real_presence
from audit.core.arrays import Array
from audit.core.errors import listing
from audit.core.verdict import CheckResult, Finding, Verdict
from audit.data.sources import Totals
from audit.stats.estimate import Estimate, z_value
from audit.text.cue_table import LEAST_TEXTS, CueTable
from audit.text.rows import Rows

_OVERUSE_SHARE, _REPORTED, _TOPIC_WORDS = 0.03, 5, 5
_MOST_TOPIC_SHIFT, _LEAST_VARIETY, _COUNTED_WORDS = 0.15, 0.5, 20_000


def _topic_mix(rows: Rows, shares: Array, mask: Array | float = 1.0) -> Estimate:
    weight = (mask * np.ones(len(rows)))[:, None]
    return Estimate.ratio(rows.sum(weight * shares), rows.sum(weight))


def _words(rows: Rows, mask: Array) -> Array:
    tokens = rows.texts.tokens
    return np.asarray(tokens.ids[tokens.vocabulary.is_word[tokens.ids] & mask[tokens.rows]])


def _thin_topics(sample: Rows, context: Context) -> list[Request]:
    real, codebook, requests = context.real.rows, context.codebook, []
    leading = [rows.texts.shares(codebook).argmax(axis=1) for rows in (sample, real)]
    for topic, name in enumerate(codebook.names):
        made, usual = (
            np.average(own == topic, weights=rows.weights)
            for own, rows in zip(leading, (sample, real), strict=True)
        )
        if made < usual / 2 and np.sum(leading[1] == topic) >= LEAST_TEXTS:
            counts = real.labels[leading[1] == topic].mean(axis=0) * (usual - made) * len(sample)
            advice = (
                f"Ask for more on {name}: it leads {made:.0%} of the synthetic texts, and "
                f"{usual:.0%} of real ones."
            )
            rows = {
                own: round(count)
                for own, count in zip(context.classes.names, counts, strict=True)
                if count >= 1
            }
            requests.append(
                Request(
                    advice,
                    rows,
                    "Keep closely to the example's subject.",
                    codebook.keywords[topic][:_TOPIC_WORDS],
                )
            )
    return requests


class Homogeneity(Check):
    name = "homogeneity"

    def judge(self, sums: Totals, sample: Rows, context: Context) -> CheckResult:
        overused, overuse = self._overused(sample, context)
        collapsed, shift = self._collapsed(sample, context)
        costs = any(
            own.name == "training_value" and own.verdict == Verdict.MISALIGNED
            for own in context.earlier
        )
        real, findings = context.real, [*overused, *collapsed] if costs else collapsed
        requests = [Request(str(found)) for found in overused[:_REPORTED]] + _thin_topics(
            sample, context
        )
        words = _words(sample, sample.positions >= 0), _words(real.rows, real.counterparts(sample))
        size = max(min(*map(len, words), _COUNTED_WORDS), 1)
        variety, usual = (len(np.unique(ids[:size])) / size for ids in words)
        width = variety / max(usual, 1e-9)
        summary = f"Its vocabulary is {width:.0%} as wide as that of as much real text."
        if variety < _LEAST_VARIETY * usual:
            advice = "Raise the temperature, or give the prompt more varied examples."
            findings.append(self.finding(Verdict.MISALIGNED, "vocabulary", summary, advice))
        about = f"Share of different words in {size:,} words"
        return self.result(
            findings,
            "Overused, which blocks only if the set costs accuracy: "
            f"{listing([found.attribute for found in overused], _REPORTED) or 'nothing'}. "
            f"{summary}",
            details={
                "gauges": [*overuse, shift, Contrast("word_variety", about, variety, usual)],
                "requests": requests,
            },
        )

    def _overused(self, sample: Rows, context: Context) -> tuple[list[Finding], list[Contrast]]:
        table, rows = CueTable.of(sample), context.real.rows
        texts, real_texts = sample.weights.sum(), rows.weights.sum()
        made = table.flags.T @ sample.weights / texts
        real = real_presence(sample, rows).T @ rows.weights / real_texts
        # Half a text is added, so that a word which the original lacks has a ratio too.
        ratio, surplus = made / (real + 0.5 / real_texts), made - real
        squares = np.ravel((sample.clusters.members @ table.flags).power(2).sum(axis=0))
        pooled = (made * texts + real * real_texts) / (texts + real_texts)
        design_effect = (squares / table.texts).clip(1)
        variance = pooled * (1 - pooled) * (design_effect / texts + 1 / real_texts)
        noise = z_value(context.conviction_alpha / max(len(made), 1)) * np.sqrt(variance.clip(0))
        is_shown = (ratio > OVERUSE) & (surplus > np.maximum(noise, _OVERUSE_SHARE))
        shown = np.flatnonzero(is_shown).tolist()
        ranked = sorted(shown, key=lambda cue: -surplus[cue] * table.cues[cue].preference)
        findings = [
            self.finding(
                Verdict.MISALIGNED,
                table.cues[cue].label,
                f"The generator overuses {table.cues[cue].description}: {made[cue]:.1%} of its "
                f"texts have it, against {real[cue]:.1%} of real ones.",
                "Tell the generator to avoid it, and to keep the original's style.",
                size=float(surplus[cue]),
                rows=culprits(sample, table.texts_with(cue)),
            )
            for cue in (ranked[n] for n in table.distinct(ranked, len(ranked)))
        ]
        if not table.words:
            return findings, []
        top = int(np.argmax((surplus * np.log(ratio).clip(0))[: len(table.words)]))
        about = f"Share of texts with the most overused word ({table.cues[top].label})"
        return findings, [Contrast("overused_word", about, float(made[top]), float(real[top]))]

    def _collapsed(self, sample: Rows, context: Context) -> tuple[list[Finding], Contrast]:
        real, names = context.real.rows, context.codebook.names
        real_shares, shares = (rows.texts.shares(context.codebook) for rows in (real, sample))
        real_mix, mix = _topic_mix(real, real_shares), _topic_mix(sample, shares)
        halves = [_topic_mix(real, real_shares, real.clusters.codes % 2 == half) for half in (0, 1)]
        shift = (mix - real_mix).summary
        moved = float(np.abs(shift.value).sum() / 2)
        usual = float(np.abs(halves[0].value - halves[1].value).sum() / 2)
        contrast = Contrast("topic_shift", "Share of the text that changed topic", moved, usual)
        low, high = shift.interval(context.conviction_alpha)
        if np.maximum(low, -high).clip(0).sum() / 2 <= _MOST_TOPIC_SHIFT:
            return [], contrast
        topic = int(np.argmax(shift.value))
        finding = self.finding(
            Verdict.MISALIGNED,
            names[topic],
            f"The topics have collapsed toward {names[topic]}: it makes up {mix.value[topic]:.0%} "
            f"of the synthetic text and {real_mix.value[topic]:.0%} of the real.",
            "Generate from sources on every topic, and tell the model to keep each one's subject.",
            size=moved,
            rows=culprits(sample, np.flatnonzero(shares.argmax(axis=1) == topic)),
        )
        return [finding], contrast
