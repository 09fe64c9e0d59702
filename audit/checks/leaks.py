"""Boilerplate that gives the label away. It can be seen in the data, before any model is asked."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from audit.checks.population import Population
from audit.checks.wording import quoted
from audit.edits.dealing import Edit, Marked
from audit.edits.kinds import declarations
from audit.edits.personal_data import PersonalDataDetector
from audit.edits.terms import common_spans
from audit.stats.ridge import sparse_ridge
from audit.stats.tolerance import enrichment
from audit.text.rows import Rows
from audit.text.tfidf import Tfidf
from audit.text.tokens import Tokens, tokenise

GIVES_AWAY = 0.5
"""Of the way from chance to a perfect score. A model would learn so strong a cue first."""
_BY_CHANCE = 0.01


def boilerplate_leak(sample: Rows, examples: bool = True) -> str | None:
    """A sentence, if the boilerplate alone tells the classes apart that well."""
    found = (_search(own, sample, examples) for own in Population.of(sample))
    return sample.once(("leak", examples), lambda: next(filter(None, found), None))


def _spans_alone(marked: list[Marked]) -> Tokens:
    return tokenise([" ".join(map(own.term, own.spans)) + " ." for own in marked])


def leaked_words(sample: Rows, must_not_matter: Sequence[Any] = ()) -> list[str]:
    """Those that stand mostly in boilerplate or a declared kind, and go with a class.

    Topics and yardsticks leave them out, or a model would be faulted for not reading them.
    The words of personal data are included, so that no topic is named after one.
    """
    codes = sample.codes
    words = sorted(PersonalDataDetector.from_sample(sample).words)
    if sample.predictions:
        # Where a row has no label, the model's answer stands in.
        codes = np.where(codes < 0, sample.served, codes)
    own, kinds = Population.declared(sample, must_not_matter), declarations(must_not_matter)
    for population, name in product(Population.of(sample), {"boilerplate": None} | kinds):
        edit = own.get(name) or population.kinds.get(name)
        if not isinstance(edit, Edit):
            continue
        inside = _spans_alone(population.marked(edit))
        names, labels = inside.vocabulary.tokens, sample.classes.indicators(codes[population.rows])
        flags = inside.counts_of(names).sign()
        texts = flags.getnnz(axis=0)
        chances = enrichment(flags.T @ labels, texts[:, None], labels.sum(axis=0), len(labels))
        tied = np.flatnonzero(
            (chances.min(axis=1) * chances.size < _BY_CHANCE) & inside.vocabulary.is_word
        )
        if len(tied):
            everywhere = tokenise(population.texts).counts_of(names).getnnz(axis=0)
            words += [names[n] for n in tied if 2 * texts[n] > everywhere[n]]
    return words


def _search(population: Population, sample: Rows, examples: bool) -> str | None:
    rows, marked = population.rows, population.marked(population.kinds["boilerplate"])
    codes = sample.codes[rows]
    tokens = _spans_alone(marked)
    features, labels = Tfidf.fit(tokens)(tokens), sample.labels[rows]
    balanced, answers = (
        (labels / labels.sum(axis=0).clip(1)).astype(np.float32) * len(rows),
        np.empty_like(codes),
    )
    for half in (0, 1):
        own = np.arange(len(rows)) % 2 == half
        weights = sparse_ridge(features[~own], balanced[~own], 1.0)
        answers[own] = (features[own] @ weights).argmax(axis=1)
    classes = np.count_nonzero(labels.any(axis=0))
    score = np.sum(balanced[np.arange(len(rows)), answers]) / len(rows) / classes
    if classes < 2 or score - 1 / classes < GIVES_AWAY * (1 - 1 / classes):
        return None
    detector = PersonalDataDetector.from_sample(sample)
    spans = quoted(common_spans(marked, codes, examples, detector))
    return f"Boilerplate alone, such as {spans}, gives away the label of {score:.0%} of the texts."
