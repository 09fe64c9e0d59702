"""Fitting a reference: the causal checks' measures, on labels alone."""

from itertools import compress
from typing import Any

import numpy as np
from pydantic import Field

from audit.checks.catalogue import DataOptions
from audit.checks.isolated_effects import IsolatedEffects
from audit.checks.iv_pattern import IVPattern
from audit.checks.leaks import boilerplate_leak, leaked_words
from audit.checks.protocol import Context
from audit.core.options import OneOrMore, takes
from audit.core.threads import one_blas_thread
from audit.data.dataset import RequiredLabel
from audit.effects.comparison import Side
from audit.effects.reference import SKETCH, AttributeEffects, Reference, WordRates
from audit.text.codebook import fit_codebook
from audit.text.label_model import LabelModel
from audit.text.tfidf import Tfidf
from audit.workflows.runner import Plan
from audit.workflows.sampling import Sampled

_LEAST_TEXTS = 5
"""A word in fewer different texts may be someone's name or number, so it is not stored."""


class ReferenceOptions(RequiredLabel, DataOptions):
    text: OneOrMore = Field(description="The column of texts, or several.")  # type: ignore[assignment]


@takes(ReferenceOptions)
@one_blas_thread
def fit_reference(data: Any, options: ReferenceOptions) -> Reference:
    """Fit topics on labelled texts, freeze them, and estimate how they move the labels.

    Without a date it has no IV pattern. Give any attributes that you will audit without labels.

    Parameters
    ----------
    data
        A pandas or Spark DataFrame, or a file's path.

    Examples
    --------
    >>> tickets = audit.simulate(2000).data
    >>> audit.fit_reference(tickets, text="text", label="label", date="date").save("reference")
    """
    sample = Sampled.draw(data, options)
    rows, tokens = sample.rows, sample.rows.texts.tokens
    texts_with = (tokens.counts.sign().T @ rows.weights)[:-1].round(6)
    tokens = tokens.with_private(compress(tokens.vocabulary.tokens, texts_with < _LEAST_TEXTS))
    codebook = fit_codebook(tokens.ignoring(leaked_words(rows)), options.topics, options.seed)
    context = Context(options, rows.classes, codebook, baseline=None)
    plan = Plan.fit([IsolatedEffects, IVPattern], rows, [context])
    totals, counts = sample.total(plan.sums)
    (isolated, sums, _), (iv, iv_sums, _) = plan.steps(totals, rows, 0)
    assert isinstance(isolated, IsolatedEffects)
    sides = {name: Side.of(own) for name, own in sums.items()}
    label_model = LabelModel.fit(rows, Tfidf.fit(tokens)).frozen(rows)
    count, lift = rows.lift(tokens.counts_of(label_model.tfidf.words).sign(), rows.outcomes)
    return Reference(
        classes=list(rows.classes.names),
        census=counts,
        codebook=codebook,
        known_share=codebook.known_share(tokens),
        pattern=iv.measure.read(iv_sums, slice(None))[1] if isinstance(iv, IVPattern) else None,
        effects={
            name: AttributeEffects(isolated.attributes[name].definition, side.overlap, side.effects)
            for name, side in sides.items()
        },
        label_model=label_model,
        word_rates=WordRates(count.round(2), lift.round(4)),
        sketch=np.unique(sample.data.corpus.digests)[:SKETCH].tolist(),
        settings=options.describe(),
        leak=boilerplate_leak(rows, examples=False),
    )
