"""The rows of one isolated-effect study, and repeated cross-fitting on them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field

from audit.core.arrays import Array
from audit.core.errors import InputError, listing
from audit.data.classes import Classes, get_single_labels
from audit.data.columns import column, column_name, extract_fields, to_numbers
from audit.data.corpus import Corpus, build_corpus
from audit.data.dataset import CorpusOptions
from audit.effects.cross_fit import CrossFitter, Units, gate_folds, gate_margin, study_margin
from audit.effects.estimator import (
    Adjustment,
    EffectOptions,
    takes_the_place_of_words,
    too_rare,
)
from audit.effects.expressing import OwnWords, expressing_words
from audit.effects.yardstick import Yardstick
from audit.stats.estimate import Clusters, Sums
from audit.text.attributes import Attribute, Column, Texts, Topic, parse_attribute
from audit.text.codebook import fit_codebook
from audit.text.rows import pooled_clusters
from audit.text.tokens import tokenise


class StudyOptions(EffectOptions, CorpusOptions):
    treatment: Any = Field(
        exclude=True,
        description="A 0/1 column, a list of words, a regular expression, a function of one text, "
        '{"category": ...} or {"topic": ...}.',
    )
    outcome: str = Field(description="A column of numbers, or of two values.")
    target: Any = Field(default="iatt", description="iatt, iate, or a separate corpus.")
    exclude_words: list[str] | None = Field(
        default=None, description="Words that express the treatment. For a column, they are sought."
    )
    folds: int = Field(default=5, ge=2, le=20, description="Of the cross-fitting.")
    repeats: int | None = Field(
        default=None, ge=1, le=100, description="Of the cross-fitting; by default 1 to 20, by size."
    )
    as_in_audit: bool = Field(
        default=False,
        description="Give the estimate that an audit logs, which streams and is steadier: one "
        "cross-fit, copies counted once, and tighter clipping.",
    )
    confounding: list[tuple[float, float]] = Field(
        default=[], description="Pairs (C_Y, C_D) of missed confounding to give bounds for."
    )
    calibrate: dict[str, dict[str, list[str]]] = Field(
        default={}, description="Named words or features whose strength to give bounds for."
    )


@dataclass(frozen=True)
class Fit:
    """Averages over repeated cross-fits. The mean of their scores is again a score."""

    adjustment: Adjustment
    sums: Sums
    fitted: Array
    representer: Array
    giveaways: list[str]
    """The chosen words that come most nearly only with the attribute."""
    yardstick: Yardstick


@dataclass(frozen=True)
class Study:
    attribute: Attribute
    texts: Texts
    rest: Texts
    treatment: Array
    outcome: Array
    outcome_name: str
    observed: Array
    """0 on the rows of a separate target corpus."""
    clusters: Clusters
    corpus: Corpus
    options: StudyOptions
    expression: OwnWords = field(default_factory=lambda: OwnWords([], []))
    """Found for a column. Its sure words are not in `rest`."""

    @classmethod
    def read(
        cls, data: pd.DataFrame, target: pd.DataFrame | Sequence[str] | None, options: StudyOptions
    ) -> "Study":
        text, treatment, outcome = options.text, options.treatment, options.outcome
        data = extract_fields(data, _list_input_columns(options))
        values, about = _read_outcome(get_single_labels(column(data, outcome)))
        observed = np.ones(len(data))
        if target is not None:
            data = pd.concat([data, _target_rows(data, text, target, options)], ignore_index=True)
            added = (0, len(data) - len(values))
            observed, values = np.pad(observed, added), np.pad(values, added)
        unusable = {"missing outcome": ~np.isfinite(values)}
        tie_breaks = [values, observed]
        named = treatment.get("column") if isinstance(treatment, dict) else treatment
        if isinstance(named, str):
            given = Column(named).values(data)
            unusable["missing treatment"] = (given < 0) & (observed == 1)
            data = data.assign(**{str(column_name(data, named)): given.clip(0)})
            tie_breaks.append(given)
        corpus = build_corpus(
            data, text, unusable=unusable, group=options.group, tie_breaks=tie_breaks
        )
        corpus.require_enough()
        corpus = corpus.distinct()[0] if options.as_in_audit else corpus
        texts = Texts(corpus.frame, corpus.texts, tokenise(corpus.texts))
        observed, values = observed[corpus.positions], values[corpus.positions]
        codebook = cache(lambda: fit_codebook(texts.tokens, options.topics, options.seed))
        attribute = parse_attribute(treatment, corpus.frame, codebook)
        present, seen = attribute.present(texts) * observed, observed == 1
        rest = attribute.rest(texts).without(options.exclude_words or ())
        clusters = pooled_clusters(corpus) if options.as_in_audit else Clusters.of(corpus.clusters)
        study = cls(
            attribute, texts, rest, present, values, about, observed, clusters, corpus, options
        )
        if reason := too_rare(present[seen], corpus.clusters[seen], bool(options.group)):
            raise InputError(f"The effect of {study.name!r} cannot be estimated: {reason}.")
        if np.ptp(values[seen]) == 0:
            raise InputError(f"The outcome {outcome!r} is the same in every row.")
        if target is not None and np.sum(~seen) < 30:
            raise InputError("The target corpus needs at least 30 texts.")
        if isinstance(attribute, Column) and options.exclude_words is None:
            found = expressing_words(texts, present, corpus.weights * observed)
            return replace(study, rest=rest.without(found.sure), expression=found)
        return study

    @property
    def name(self) -> str:
        return self.attribute.definition.removeprefix("column: ")[:80]

    @property
    def repeats(self) -> int:
        """Small samples depend most on how the folds fall, and cost least to repeat."""
        most = 1 if self.options.as_in_audit else 20
        return self.options.repeats or int(np.clip(round(2e7 / self.clusters.count**2), 1, most))

    def fit(self, candidate: tuple[Any, int | None], dropped: Collection[str] = ()) -> Fit:
        options, treatment, weights = self.options, self.treatment, self.corpus.weights
        # An audit fits one representation for all its attributes, on the whole texts.
        texts = self.texts if options.as_in_audit else self.rest
        adjustment = Adjustment.fit(texts, options, candidate, options.seed, dropped)
        whole_length = takes_the_place_of_words(treatment, self.texts, self.rest)
        controls = adjustment.controls(self.texts, self.rest, whole_length)
        # The copies of a text that is repeated more than most share the limit on its weight.
        margin: Any = study_margin(weights) * (weights.mean() / weights).clip(1)
        strata: Array | None = treatment if treatment.mean() < 0.5 else 1 - treatment
        if options.as_in_audit:
            margin, strata = gate_margin(self.attribute, weights), None
        is_topic = isinstance(self.attribute, Topic)
        rng, outcomes, runs = np.random.default_rng(options.seed), self.outcome[:, None], []
        for _ in range(self.repeats):
            folds = self.clusters.folds(options.folds, rng, strata)
            if options.as_in_audit:
                folds = gate_folds(self.clusters, folds, len(folds))
            units = Units(treatment, outcomes, weights, self.clusters, folds, self.observed)
            learner, corrects = adjustment.learner, not (options.as_in_audit and is_topic)
            runs.append(
                CrossFitter.fit(controls, units, learner, options.target, margin, 1, corrects)[1]
            )
        seen, words = self.observed == 1, adjustment.representation.words
        return Fit(
            adjustment,
            {key: np.mean([run.sums[key] for run in runs], axis=0) for key in runs[0].sums},
            np.mean([run.fitted[seen, 0] for run in runs], axis=0),
            np.mean([run.representer[seen] for run in runs], axis=0),
            self._giveaways(words),
            Yardstick.of(controls, words, treatment, self.outcome, weights * self.observed),
        )

    def _giveaways(self, words: list[str]) -> list[str]:
        has = self.rest.tokens.counts_of(words).sign()
        treated, count = has.T @ self.treatment, has.T @ self.observed
        telling = np.flatnonzero(treated >= np.maximum(0.97 * count, 0.1 * self.treatment.sum()))
        return [words[word] for word in telling[np.argsort(-treated[telling])][:5]]


def _read_outcome(values: pd.Series) -> tuple[Array, str]:
    if (numbers := to_numbers(values)) is not None:
        return numbers, str(values.name)
    classes = Classes.of(values, is_predicted=lambda name: False)
    if len(classes) > 2:
        raise InputError(
            f"The outcome {values.name!r} must be a number or have two values. It has "
            f"{listing(classes.names)}."
        )
    codes = classes.encode(values, "outcomes")
    return np.where(codes < 0, np.nan, codes), f"{values.name} = {classes.names[-1]}"


def _target_rows(
    data: pd.DataFrame, text: str, target: pd.DataFrame | Sequence[str], options: StudyOptions
) -> pd.DataFrame:
    """The target corpus under the data's column names."""
    frame = target if isinstance(target, pd.DataFrame) else pd.DataFrame({text: list(target)})
    names = _list_input_columns(options)
    return pd.DataFrame({column_name(data, name): column(frame, name) for name in names})


def _list_input_columns(options: StudyOptions) -> list[str]:
    """Return the columns that a separate target corpus must have too."""
    names = [options.text, *options.covariates]
    for spec, _ in options.candidates:
        if isinstance(spec, dict) and "vectors" in spec:
            names.extend(np.atleast_1d(spec["vectors"]))
    return names
