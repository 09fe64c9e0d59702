"""The paper's three phases: original, synthetic and predicted data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field

from audit.core.about import About
from audit.core.arrays import Array
from audit.core.errors import InputError, unknown
from audit.core.options import takes
from audit.core.section import Displayable
from audit.core.threads import one_blas_thread
from audit.data.columns import extract_fields
from audit.data.dataset import Dataset, RowCounts
from audit.data.files import name_of
from audit.effects.reference import load_reference
from audit.models.fitting import probed
from audit.models.options import AskingOptions
from audit.models.source import Source
from audit.published.regressions import (
    NOT_IDENTIFIED,
    Coefficients,
    Line,
    line,
    logit,
    second_stage,
)
from audit.synthetic.samples import Samples, SourceOptions
from audit.text.codebook import Codebook, fit_codebook
from audit.text.tokens import Tokens, tokenise

_KEYWORDS = 6
_DAYS_BEFORE_1970 = 719_163


@dataclass(frozen=True)
class Phase:
    topics: list[str]
    rows: int
    first_stage: list[Line]
    date_on_class: Line
    date_on_class_logit: Coefficients
    """On the log of the date's ordinal, with HC3 errors."""
    ols: Coefficients
    rlm: Coefficients
    simple: list[Line]
    """The class on each fitted share alone."""
    collinearity: Array


@dataclass(frozen=True)
class Replication(Displayable):
    """The published procedure's tables. They are not identified, and carry no verdict."""

    class_name: str
    original: Phase
    synthetic: Phase | None
    predicted: dict[str, Phase]
    aligns: dict[str, bool]
    """By the paper's sign-and-significance rule, for each model."""
    census: RowCounts
    about: About = field(compare=False)

    @property
    def reason(self) -> str:
        return f"This replicates the published procedure, and gives no verdict. {NOT_IDENTIFIED}"


def _phase(topics: list[str], shares: Array, days: Array | None, y: Array) -> Phase:
    if days is None or len(np.unique(days[~np.isnan(days)])) < 3:
        raise InputError("The published procedure needs at least three different dates.")
    # Durbin-Watson depends on the rows' order; here that is the order of time.
    order = np.argsort(days, kind="stable")[: np.sum(~np.isnan(days))]
    shares, ordinal, y = shares[order], days[order] + _DAYS_BEFORE_1970, y[order].astype(float)
    first_stage = [line(share, ordinal) for share in shares.T]
    fitted = np.column_stack([fit.intercept + fit.slope * ordinal for fit in first_stage])
    with np.errstate(all="ignore"):
        collinearity = np.corrcoef(fitted.T)
    return Phase(
        topics=topics,
        rows=len(y),
        first_stage=first_stage,
        date_on_class=line(y, ordinal),
        date_on_class_logit=logit(y, np.log(ordinal)),
        ols=second_stage(y, fitted, robust=False),
        rlm=second_stage(y, fitted, robust=True),
        simple=[line(y, share) for share in fitted.T],
        collinearity=collinearity,
    )


def keyword_shares(codebook: Codebook, tokens: Tokens) -> Array:
    """Each topic's part of a text's keywords. A text with none gets an even mix."""
    found = (tokens.find(words[:_KEYWORDS]) for words in codebook.keywords)
    counts = np.column_stack([tokens.per_text(mask) for mask in found])
    counts = np.where(counts.any(axis=1, keepdims=True), counts, 1)
    return np.asarray(counts / counts.sum(axis=1, keepdims=True))


class ReplicationOptions(SourceOptions):
    models: Mapping[str, Any] = Field(default={}, description="Models, by name.")
    predictions: Mapping[str, Any] = Field(default={}, description="Their columns, by name.")
    original: Any = Field(default=None, description="The labelled data; by default `data`.")
    synthetic: Any = Field(default=None, description="A synthetic data set.")
    reference: Any = Field(default=None, description="A Reference, or its folder or artifact URI.")
    positive_class: Any = Field(default=None, description="Needed with more than two classes.")


@takes(ReplicationOptions)
@one_blas_thread
def replicate_published(data: pd.DataFrame, settings: ReplicationOptions) -> Replication:
    """Run the IV-NLP paper's procedure as published. It needs a date.

    Parameters
    ----------
    data
        The rows that the models are judged on.

    Examples
    --------
    >>> tickets = audit.simulate(1000).data
    >>> tables = audit.replicate_published(tickets, text="text", label="label", date="date")
    >>> tables.original.ols.rank
    2
    """
    original = data if settings.original is None else settings.original
    text, synthetic, positive_class = settings.text, settings.synthetic, settings.positive_class
    real = Dataset.of(original, settings)
    classes, frozen = real.classes, load_reference(settings.reference)
    if real.codes is None or (positive_class is None and len(classes) > 2):
        raise InputError(
            "The published procedure needs labels of two classes, or a positive_class."
        )
    positive = 1 if positive_class is None else classes.find(positive_class)
    if positive is None:
        raise unknown("class", positive_class, classes.names)
    tokens = tokenise(real.corpus.texts)
    codebook = frozen.codebook if frozen else fit_codebook(tokens, settings.topics, settings.seed)
    first = _phase(codebook.names, codebook.shares(tokens), real.days, real.codes == positive)

    second = None
    if synthetic is not None:
        # The paper fits new topics to the synthetic texts, so they have no counterpart to compare.
        made = Samples.read(original, synthetic, settings).synthetic
        own = fit_codebook(made.texts.tokens, settings.topics, settings.seed)
        second = _phase(own.names, own.shares(made.texts.tokens), made.days, made.codes == positive)

    predictors = {
        name: Source.of_model(model, [text], AskingOptions())
        for name, model in settings.models.items()
    }
    for name, columns in settings.predictions.items():
        predictors[name] = Source.of_columns(columns, [text], AskingOptions())
    predicted = {}
    if predictors:
        data = extract_fields(data, settings.label_columns)
        test = Dataset.in_classes(data, settings.model_copy(update={"label": None}), classes)
        shares = keyword_shares(codebook, tokenise(test.corpus.texts))
        for name, model in predictors.items():
            decided = probed(model, test).predict(test).served == positive
            predicted[name] = _phase(codebook.names, shares, test.days, decided)
    aligns = {name: phase.rlm.aligns_with(first.ols) for name, phase in predicted.items()}
    counts = RowCounts.of(real.tally(), classes)
    return Replication(
        classes.names[positive],
        first,
        second,
        predicted,
        aligns,
        counts,
        About(data=name_of(original)),
    )
