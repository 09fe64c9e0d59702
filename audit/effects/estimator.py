"""The cross-fitted doubly robust estimator, as every interface runs it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, Literal

import numpy as np
from pydantic import Field, PositiveInt

from audit.core.arrays import Array
from audit.core.errors import InputError
from audit.core.options import Names, Options
from audit.data.columns import Regressors
from audit.effects.cross_fit import CrossFitter, Units, gate_folds, gate_margin
from audit.effects.expressing import with_own_words
from audit.effects.representations import Representation, fit_representation
from audit.effects.result import MIN_ARM_ROWS, Overlap
from audit.effects.yardstick import Yardstick
from audit.stats.doubly_robust import DoublyRobust
from audit.stats.estimate import Sums
from audit.stats.learners import make_learner
from audit.stats.nuisance import Controls, Learner, Linear
from audit.text.attributes import Attribute, Texts
from audit.text.rows import Rows

_AUTO = [(name, dimensions) for name in ("words", "svd") for dimensions in (10, 30, 100)]


class EffectOptions(Options):
    representation: Any = Field(
        default="words",
        description="Of the rest of the text: words, svd, auto, empath, sentecon, minilm, mpnet, "
        "roberta, multilingual, lexicon:FILE or encoder:MODEL. Several are compared.",
    )
    dimensions: PositiveInt | list[PositiveInt] | None = Field(
        default=None, description="Reduce the representation to this many by SVD."
    )
    learner: Any = Field(default="linear", description="linear, boosting, or an estimator.")
    target: Literal["iatt", "iate"] = Field(
        default="iatt", description="Average effects over the texts with the attribute, or all."
    )
    covariates: Names = Field(default=[], description="Further columns to hold fixed.")

    @property
    def candidates(self) -> list[tuple[Any, int | None]]:
        """Each representation and number of dimensions to compare."""
        specs, sizes = self.representation, self.dimensions
        if isinstance(specs, str) and specs == "auto":
            if sizes is None:
                return list(_AUTO)
            specs = ["words", "svd"]
        specs = specs if isinstance(specs, list) else [specs]
        pairs = list(product(specs, sizes if isinstance(sizes, list) else [sizes]))
        if not pairs:
            raise InputError("The list of representations or of dimensions is empty.")
        return pairs


@dataclass(frozen=True)
class Adjustment:
    """What is held fixed, and the models that do it. All attributes of a corpus can share one."""

    representation: Representation
    covariates: Regressors
    learner: Learner
    target: str
    typical_length: float

    @classmethod
    def fit(
        cls,
        texts: Texts,
        options: EffectOptions,
        candidate: tuple[Any, int | None],
        seed: int,
        dropped: Collection[str] = (),
    ) -> "Adjustment":
        """`dropped` names covariates and features to leave out."""
        covariates = [name for name in options.covariates if name not in dropped]
        features = [name for name in dropped if name not in options.covariates]
        return cls(
            fit_representation(*candidate, texts, features),
            Regressors.fit(texts.frame, covariates),
            make_learner(options.learner, seed),
            options.target,
            float(texts.tokens.lengths.mean()),
        )

    @classmethod
    def of(
        cls, texts: Texts, options: EffectOptions, candidate: tuple[Any, int | None], seed: int
    ) -> "Adjustment":
        """The one that all checks of these texts share."""
        key = repr([candidate, options.learner, options.target, options.covariates, seed])
        return texts.once(key, lambda: cls.fit(texts, options, candidate, seed))

    @property
    def is_built_in(self) -> bool:
        return isinstance(self.learner, Linear) and self.representation.name in ("words", "svd")

    def controls(self, texts: Texts, rest: Texts, whole_length: bool) -> Controls:
        # The entry holds the adjustment, so that its id cannot pass to another.
        key = id(self), whole_length
        return rest.once(key, lambda: (self, self._controls(texts, rest, whole_length)))[1]

    def _controls(self, texts: Texts, rest: Texts, whole_length: bool) -> Controls:
        tokens = (texts if whole_length else rest).tokens
        counts = np.column_stack([tokens.lengths, tokens.letters_and_words / [4, 1], tokens.spaced])
        lengths = np.log((1 + counts) / (1 + self.typical_length))
        fixed = np.hstack([2 * lengths, lengths[:, -1:] ** 2, self.covariates(rest.frame)])
        return Controls(fixed, *self.representation(rest))


def takes_the_place_of_words(treatment: Array, texts: Texts, rest: Texts) -> bool:
    """Whether to hold the whole text's length fixed, and not the rest's.

    Where texts have a set length, the rest is shorter exactly when the attribute is there, and
    its length would give the attribute away.
    """
    centred = treatment - treatment.mean()
    return bool(abs(centred @ texts.tokens.lengths) < abs(centred @ rest.tokens.lengths))


def read_sums(sums: Sums) -> tuple[DoublyRobust, Overlap]:
    fit = DoublyRobust.of(sums)
    untreated, treated = (round(rows) for rows in sums["arm_rows"].sum(axis=0))
    clipped = float(sums["clipped"].sum() / max(sums["weight"].sum(), 1e-12))
    return fit, Overlap(treated, untreated, clipped, float(fit.effective_rows.min()))


def choose(candidates: Sequence[Sums], lead: int) -> int:
    """The representation to use, by a rule that sees neither the effect's size nor its sign.

    The bias is a product of what the outcome model and the propensity each miss, so among those
    with enough overlap, take the smallest product of their out-of-fold errors. The smallest σ ν
    would not do: it rewards ignoring confounders.
    """

    def loss(sums: Sums) -> tuple[bool, float]:
        fit, overlap = read_sums(sums)
        return overlap.is_poor, float(fit.sigma2.value[:lead].sum() * sums["brier"][0])

    return min(range(len(candidates)), key=lambda n: loss(candidates[n])) if candidates[1:] else 0


def too_rare(treatment: Array, clusters: Array, is_grouped: bool) -> str | None:
    """Why the attribute cannot be estimated, if so. Repeats of one text count once."""
    units = "groups" if is_grouped else "different texts"
    for arm, verb in ((1, "have"), (0, "lack")):
        if (count := len(np.unique(clusters[treatment == arm]))) < MIN_ARM_ROWS:
            start = f"only {count} {units} {verb}" if count else f"no texts {verb}"
            return f"{start} it, and {MIN_ARM_ROWS} are needed"
    return None


@dataclass(frozen=True)
class EffectMeasure:
    """One attribute's nuisance models, fitted on a sample and ready for any batch."""

    attribute: Attribute
    adjustment: Adjustment
    fitter: CrossFitter
    whole_length: bool
    sample_rows: int

    @classmethod
    def fit(
        cls,
        attribute: Attribute,
        adjustments: Sequence[Adjustment],
        sample: Rows,
        is_grouped: bool,
        corrects: bool = True,
    ) -> "tuple[EffectMeasure, Sums] | str":
        """The measure with its sums on `sample`, or why there is none."""
        units, lead = _units(attribute, sample, len(sample)), len(sample.classes.reported)
        if reason := too_rare(units.treatment, sample.clusters.codes, is_grouped):
            return reason
        attribute = with_own_words(attribute, sample.texts, units.treatment, sample.weights)
        rest, margin = attribute.rest(sample.texts), gate_margin(attribute, sample.weights)
        whole_length = takes_the_place_of_words(units.treatment, sample.texts, rest)
        fits = []
        for adjustment in adjustments:
            controls = adjustment.controls(sample.texts, rest, whole_length)
            learner, target = adjustment.learner, adjustment.target
            fitter, scores = CrossFitter.fit(
                controls, units, learner, target, margin, lead, corrects
            )
            measure = cls(attribute, adjustment, fitter, whole_length, len(sample))
            fits.append((measure, _of_labels(scores.sums, sample)))
        return fits[choose([sums for _, sums in fits], lead)]

    def yardstick(self, sample: Rows, outcome: int) -> Yardstick:
        rest = self.attribute.rest(sample.texts)
        controls = self.adjustment.controls(sample.texts, rest, self.whole_length)
        treatment, words = (
            self.attribute.present(sample.texts),
            self.adjustment.representation.words,
        )
        return Yardstick.of(
            controls, words, 1.0 * treatment, sample.outcomes[:, outcome], sample.weights
        )

    def sums(self, rows: Rows) -> Sums:
        rest = self.attribute.rest(rows.texts)
        controls = self.adjustment.controls(rows.texts, rest, self.whole_length)
        return _of_labels(
            self.fitter.scores(controls, _units(self.attribute, rows, self.sample_rows)).sums, rows
        )


def _of_labels(sums: Sums, rows: Rows) -> Sums:
    """With the squared errors of the labels, and not of what stands in for them."""
    if rows.has_labels and (noise := rows.completion.noise) is not None:
        sums["squared_error"][:, : noise.shape[1]] -= rows.sum(noise)
    return sums


def _units(attribute: Attribute, rows: Rows, sample_rows: int) -> Units:
    treatment, observed = attribute.present(rows.texts).astype(float), np.ones(len(rows))
    folds = gate_folds(rows.clusters, rows.folds, sample_rows)
    return Units(treatment, rows.outcomes, rows.weights, rows.clusters, folds, observed)
