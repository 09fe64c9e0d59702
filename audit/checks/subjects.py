"""Subjects: is the model off on a broad subject that is no single word or topic?

Labels that were corrupted on a diffuse subject move hundreds of words a little each. The leading
directions of the content words pool them, and a sound model gets those directions right first.
"""

from dataclasses import dataclass

import numpy as np
from pydantic import Field

from audit.checks.protocol import UNPAIRED_LEEWAY, Check, Context
from audit.checks.shortcuts import SUBJECT_ADVICE
from audit.checks.wording import more_rows, points, with_bounds
from audit.core.arrays import Array
from audit.core.options import Options
from audit.core.verdict import Cause, CheckResult, Finding, Verdict
from audit.data.sources import Totals
from audit.stats.estimate import Estimate
from audit.stats.norm import Norm
from audit.stats.tolerance import Bounded, bounded_slope
from audit.text.cue_table import both_classes
from audit.text.label_model import LabelModel
from audit.text.rows import Rows
from audit.text.tfidf import Projection, Tfidf

DIRECTIONS = 6
"""Past the first few, sound models have gaps as large as faulty ones."""
_TAIL = 0.1
_NAMING_WORDS = 5


class SubjectsPolicy(Options):
    subject_tolerance: float = Field(
        default=0.05, gt=0, le=1, description="For the root mean square gap on broad subjects."
    )


@dataclass(frozen=True)
class Subjects(Check):
    name = "subjects"
    needs = ("baseline", "topics")
    is_shared = True
    sees = "completed"

    tfidf: Tfidf
    directions: Array
    """Words by directions. On the sample, the scores are uncorrelated and of unit variance."""
    centre: Array
    means: Array
    stand_in: LabelModel | None
    """Without labels, the reference's say what they would be."""

    @classmethod
    def fit(cls, sample: Rows, context: Context) -> "Subjects":
        codebook = context.codebook
        tfidf, weights = Tfidf.of_words(sample.texts.tokens, codebook.words), sample.weights
        matrix = tfidf(sample.texts.tokens)
        leading = Projection.fit(matrix, DIRECTIONS).directions
        scores = matrix @ leading
        covariance = np.atleast_2d(np.cov(scores.T, aweights=weights, bias=True))
        variances, axes = np.linalg.eigh(covariance)
        whiten = axes[:, variances > 1e-8] / np.sqrt(variances[variances > 1e-8])
        stand_in = context.stored.label_model if context.stored else None
        outcomes = _outcomes(sample, stand_in)
        centre, means = (np.average(values, 0, weights) for values in (scores, outcomes))
        return cls(tfidf, leading @ whiten, centre @ whiten, means, stand_in)

    def scores(self, rows: Rows) -> Array:
        return np.asarray(self.tfidf(rows.texts.tokens) @ self.directions - self.centre)

    def sums(self, rows: Rows) -> Totals:
        centred = _outcomes(rows, self.stand_in) - self.means
        products = [rows.clusters.sum(centred * score[:, None]) for score in self.scores(rows).T]
        texts = rows.clusters.sum(np.ones((len(rows), 1)))
        shape = (len(products), len(texts), centred.shape[1])
        return {"products": np.reshape(products, shape).transpose(1, 0, 2), "texts": texts}

    def judge(self, sums: Totals, sample: Rows, context: Context) -> CheckResult:
        policy, texts = context.options, sums["texts"]
        labels, model = (own.reshape(len(texts), -1) for own in _sides(sums["products"], context))
        # A model learns broad subjects first, so it may shrink them only half as much.
        limits = 1 / policy.exaggeration, 2 / (1 + policy.shrinkage)
        scale = bounded_slope(model.sum(axis=0), labels.sum(axis=0), *limits)
        # What one class gains another loses, and that must count once.
        gap = Estimate.ratio(scale * model - labels, texts * np.sqrt(min(context.width, 2)))
        tolerance = context.leeway * policy.subject_tolerance
        tolerance *= UNPAIRED_LEEWAY if self.stand_in else 1
        size = Norm.of(gap).bounded(tolerance, context.conviction_alpha, policy.alpha)
        size = context.lenient(size)
        summary = (
            f"On broad subjects, which span many words, the model strays {100 * size.value:.1f} "
            f"points from {context.sides[0]} {with_bounds(size)}"
        )
        findings = []
        if size.verdict == Verdict.MISALIGNED:
            sample = sample.labelled
            fitted = self.scores(sample) @ gap.value.reshape(-1, context.width)
            findings = [_finding(self, size, both_classes(fitted, total=0), sample, context)]
        elif needed := context.labels_needed(size, texts.sum()):
            advice = more_rows(needed)
            findings = [self.finding(size.verdict, "subjects", summary, advice, rows_needed=needed)]
        metrics, details = {"subjects/gap": size.value}, {"subject_gap": size.value}
        return self.result(findings, summary, metrics=metrics, details=details)


def _outcomes(rows: Rows, stand_in: LabelModel | None) -> Array:
    return np.hstack([stand_in.score(rows), rows.outcomes]) if stand_in else rows.outcomes


def _sides(values: Array, context: Context) -> tuple[Array, Array]:
    """Along the last axis: the labels' columns, and the model's."""
    start = (1 + context.number) * context.width
    return values[..., : context.width], values[..., start : start + context.width]


def _finding(
    measure: Subjects, size: Bounded, fitted: Array, sample: Rows, context: Context
) -> Finding:
    """Names the texts, and the class, where the gap along these directions is largest."""
    centred = _outcomes(sample, measure.stand_in) - measure.means
    labels, model = (both_classes(own, total=0) for own in _sides(centred, context))
    tails = np.argsort(-fitted, axis=0, kind="stable")[: round(_TAIL * len(sample))].T
    gaps = [
        np.average((model - labels)[rows, toward], weights=sample.weights[rows])
        for toward, rows in enumerate(tails)
    ]
    toward = int(np.argmax(gaps))
    flags = np.isin(np.arange(len(sample)), tails[toward])
    matrix = measure.tfidf(sample.texts.tokens)
    excess = matrix.T @ (sample.weights * (flags - np.average(flags, weights=sample.weights)))
    leading = [measure.tfidf.words[n] for n in np.argsort(-excess)[:_NAMING_WORDS]]
    words, name = ", ".join(leading), context.classes.names[toward]
    cause = Cause("subject", words, f"subject/{leading[0]}", name, words=leading)
    sentence = (
        f"In the tenth of the texts that lean most toward one subject ({words}), the model's "
        f"chance of `{context.classes.names[toward]}` is {points(gaps[toward])} points higher than "
        f"{context.sides[0]} warrant."
    )
    return measure.finding(
        Verdict.MISALIGNED,
        f"subject ({words})",
        sentence,
        SUBJECT_ADVICE,
        cause=cause,
        interval=(size.low, size.high),
    )
