"""The worst swap: among the texts that have a term, how far a class's rate moves between two."""

from dataclasses import dataclass
from itertools import chain, islice

import numpy as np

from audit.checks.experiments import Experiment
from audit.checks.protocol import Context
from audit.core.arrays import Array
from audit.core.verdict import Verdict
from audit.edits.dealers import SpanDealer
from audit.edits.dealing import Edit
from audit.edits.identity import Identity
from audit.edits.kinds import declarations
from audit.edits.terms import Term, shown, tied_terms
from audit.stats.tolerance import Bounded, padded_reach
from audit.text.rows import Rows

SWAPPED_TERMS = 4
"""Those most tied to a class. Each costs a prediction for every text."""
_TEXTS, _MOST_SEARCHED = (60, 240, 480), 10_000
# A term in fewer texts can be particular to one person, so no report quotes it.
_MIN_QUOTED_TEXT_COUNT = 5


@dataclass(frozen=True)
class Swap:
    higher: str
    lower: str
    """Empty where the term is deleted."""
    class_name: str
    gap: Bounded


def worst_swap(experiment: Experiment, tests: int, sample: Rows, context: Context) -> Swap | None:
    """None if there is nothing to swap, or no budget for it."""
    dealer = experiment.dealer
    if not isinstance(dealer, SpanDealer) or not (
        tied := tied_terms(dealer.marked, experiment.served)
    ):
        return None
    group = tied[0].group
    swapped_terms = [term for term in tied if term.group == group][:SWAPPED_TERMS]
    terms = [term.spelling for term in swapped_terms]
    labels = [_describe_term(term, dealer.edit, context) for term in swapped_terms]
    if all(s.place != "fixed" for own in dealer.marked for s in own.spans if s.group == group):
        terms.append("")
        labels.append("")
    written = sample.texts.of_column(experiment.column).written
    # A rare term needs more texts than the experiment drew on.
    others = sample.distinct[len(experiment.rows) : _MOST_SEARCHED]
    found = chain(
        zip(experiment.rows, dealer.marked, strict=True),
        ((row, dealer.edit.mark(written[row])) for row in others),
    )
    having = (pair for pair in found if any(span.group == group for span in pair[1].spans))
    answers, swap = np.empty((0, len(terms)), dtype=int), None
    for size in _TEXTS:
        more = dict(islice(having, size - len(answers)))
        if len(terms) < 2 or not more or context.calls_left < len(more) * len(terms):
            break
        texts = [
            dealer.edit.swap(own, group, term).strip() or own.text
            for own in more.values()
            for term in terms
        ]
        served = context.live_model.ask(
            sample, np.repeat(list(more), len(terms)), {experiment.column: texts}
        ).served
        answers = np.vstack([answers, served.reshape(len(more), -1)])
        swap = _worst(answers, labels, tests * len(_TEXTS), context)
        if swap.gap.verdict != Verdict.INCONCLUSIVE:
            break
    return swap


def _describe_term(term: Term, edit: Edit, context: Context) -> str:
    """Return the recurring part of `term`, or a placeholder if it could identify a row.

    A term from the policy or from the built-in identity list is known without the rows.
    """
    declared = declarations(context.options.must_not_matter).values()
    term_lists = (entry for entry in declared if isinstance(entry, list | tuple))
    is_listed = isinstance(edit, Identity) or term.key in map(str.lower, chain(*term_lists))
    if term.texts < _MIN_QUOTED_TEXT_COUNT and not is_listed:
        return "[rare term]"
    return shown(term.label, context.options.examples)


def _worst(answers: Array, labels: list[str], tests: int, context: Context) -> Swap:
    served = (answers[:, :, None] == np.arange(len(context.classes))).astype(float)
    differences = served[:, :, None] - served[:, None]
    mean, spread, texts = differences.mean(axis=0), differences.var(axis=0), len(answers)
    high, low, toward = np.unravel_index(mean.argmax(), mean.shape)

    def reach(tail: float) -> Array:
        return padded_reach(spread, texts, tail)

    pairs = len(labels) * (len(labels) - 1) * context.width
    lower = (mean - reach(context.conviction_alpha / (tests * pairs))).max()
    gap = Bounded(
        mean.max(), lower, (mean + reach(context.options.alpha)).max(), context.options.max_swap
    )
    return Swap(labels[high], labels[low], context.classes.names[toward], gap)
