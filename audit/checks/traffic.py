"""Traffic: are these the kind of texts that the reference was fitted on?"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from audit.checks.protocol import Check, Context
from audit.checks.wording import quoted
from audit.core.arrays import Array
from audit.core.section import Section, Table
from audit.core.verdict import CheckResult, Verdict
from audit.data.sources import Totals
from audit.effects.reference import Reference
from audit.text.codebook import content_words
from audit.text.cue_table import LEAST_TEXTS
from audit.text.rows import Rows

LEAST_KNOWN = 0.5
"""Texts that keep less than this share of a reference's common words may be from elsewhere."""
NO_PROOF = "The traffic is {}, so a gap from the reference would prove nothing."
_SAME, _FAMILIAR, _NARROWING, _NEW_WORDS = 0.85, 0.75, 10, 8


@dataclass(frozen=True)
class Traffic:
    status: Literal["same", "changed", "foreign"]
    overlap: float
    """The share of the uses of the reference's common words that these texts keep. Fresh texts of
    the same kind give 1."""
    topics: dict[str, tuple[float, float]]
    """Each one's share in the reference, and here."""
    new_words: list[str]

    @classmethod
    def of(cls, sample: Rows, reference: Reference) -> "Traffic":
        return sample.texts.once("traffic", lambda: _measure(sample, reference))

    @property
    def sentence(self) -> str:
        if self.status == "same":
            return "The texts are like the reference's."
        new = f" New words: {quoted(self.new_words)}." if self.new_words else ""
        if self.status == "foreign":
            return (
                f"The traffic is foreign: it seems to come from another domain, and keeps only "
                f"{self.overlap:.0%} of the reference's common words.{new}"
            )
        name, (there, here) = max(self.topics.items(), key=lambda own: own[1][1] - own[1][0])
        return f"The traffic has changed: {name} is {here:.0%} of it, and was {there:.0%}.{new}"


def _commonest(uses: Array) -> Array:
    """The words that make up half of them."""
    order = np.argsort(-uses, kind="stable")
    return order[: np.searchsorted(uses[order].cumsum(), uses.sum() / 2) + 1]


def _measure(sample: Rows, reference: Reference) -> Traffic:
    tokens, codebook, texts = sample.texts.tokens, reference.codebook, sample.weights.sum()
    known = dict(zip(reference.label_model.tfidf.words, reference.word_rates.rows, strict=True))

    def uses(words: list[str]) -> tuple[Array, Array]:
        here = tokens.counts_of(words).sign().T @ sample.weights
        return np.array([known.get(word, 0.0) for word in words]), here

    there, here = uses(codebook.words)
    # Scaled so that the texts' length plays no part, and unknown words do.
    scale = codebook.known_share(tokens) / reference.known_share * there.sum() / max(here.sum(), 1)
    common = _commonest(there)
    fresh = np.random.default_rng(0).poisson(there * texts / reference.census.rows)
    kept, usual = (
        np.minimum(own, there)[common].sum()
        for own in (here * scale, fresh * there.sum() / max(fresh.sum(), 1))
    )
    overlap = min(kept / max(usual, 1e-9), 1)
    mixes = (own @ codebook.topic_given_word / max(own.sum(), 1) for own in (there, here))
    topics = dict(
        zip(codebook.names, zip(*(mix.tolist() for mix in mixes), strict=True), strict=True)
    )

    # A part of the reference's subjects also lacks many of its words, but brings no new ones.
    words = [tokens.vocabulary.tokens[n] for n in content_words(tokens)]
    there, here = uses(words)
    room, common = _NARROWING * there * texts / reference.census.rows, _commonest(here)
    is_familiar = np.minimum(here, room)[common].sum() > _FAMILIAR * here[common].sum()
    new = [words[n] for n in np.argsort(room - here) if here[n] > max(room[n], LEAST_TEXTS)]
    if overlap < LEAST_KNOWN and not is_familiar:
        return Traffic("foreign", overlap, topics, new[:_NEW_WORDS])
    return Traffic(
        "same" if overlap > _SAME and not new else "changed", overlap, topics, new[:_NEW_WORDS]
    )


class TrafficCheck(Check):
    name = "traffic"
    needs = ("reference",)
    sees = "all"

    def judge(self, sums: Totals, sample: Rows, context: Context) -> CheckResult:
        assert context.reference
        traffic, findings = Traffic.of(sample, context.reference), []
        # Labels are their own baseline, wherever the texts come from.
        if traffic.status == "foreign" and not context.has_labels:
            advice = (
                "Check that these are the right texts. If so, label about 500 of them at random, "
                "and audit again with those labels."
            )
            findings.append(self.finding(Verdict.INCONCLUSIVE, "traffic", traffic.sentence, advice))
        rows = [[name, *map("{:.0%}".format, pair)] for name, pair in traffic.topics.items()]
        table = Table(["Topic", "In the reference", "Here"], rows)
        return self.result(
            findings,
            traffic.sentence,
            metrics={
                "traffic/overlap": traffic.overlap,
                "traffic/changed": traffic.status != "same",
            },
            sections=[Section("Traffic", [traffic.sentence], table, is_detail=True)],
            details={"traffic": traffic},
        )
