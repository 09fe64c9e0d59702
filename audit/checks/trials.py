"""One experiment for each kind and column, which stops as soon as its answer is clear."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from audit.checks.deletion import example
from audit.checks.experiments import Experiment
from audit.checks.population import Population
from audit.checks.protocol import PROBES, Context
from audit.checks.reliance_section import Reliance
from audit.checks.swaps import Swap, worst_swap
from audit.checks.words import dated_words
from audit.core.verdict import Cause, Example, Verdict, make_anonymous_key
from audit.data.columns import column, column_name
from audit.edits.dealers import Dealer, RewriteDealer, SpanDealer, ValueDealer
from audit.edits.dealing import Edit, Marked
from audit.edits.kinds import COLUMN, FORBIDDEN, Rewrite, declarations
from audit.edits.patterns import terms_edit
from audit.edits.personal_data import PersonalDataDetector
from audit.edits.span_keys import (
    assign_span_keys,
    find_leading_key,
    get_span_keys,
    get_word_key,
    select_spans,
)
from audit.edits.terms import common_spans, goes_with
from audit.models.consistency import CANARY_COUNT
from audit.stats.tolerance import Bounded
from audit.text.rows import Rows

_LOOKS, _INTERVAL = 5, 0.025
MUST_NOT, MAY, UNDECLARED, REPORTED = "must not matter", "may matter", "undeclared", "reported"
# The part of a finding's id that follows its key.
_WAIVER_SCOPE = re.compile(r"/(?:column=|label=|toward:).*", re.DOTALL)


def status_of(name: str, policy: Any) -> str:
    if name in declarations(policy.may_matter):
        return MAY
    if name in FORBIDDEN or name in declarations(policy.must_not_matter):
        return MUST_NOT
    return REPORTED if name == "dated" else UNDECLARED


@dataclass
class Trial:
    name: str
    status: str
    experiment: Experiment
    context: Context
    tests: int = 1
    """How many may convict."""
    swap: Swap | None = None

    @property
    def cause(self) -> Cause:
        dealer, key = self.experiment.dealer, f"reliance/{self.name}"
        if self.name == "boilerplate" and isinstance(dealer, SpanDealer):
            span_key = find_leading_key(dealer.marked, self.experiment.served)
            if span_key:
                class_name = self._find_favoured_class(dealer, span_key)
                return Cause(
                    "spans", self.name, get_word_key(span_key), class_name, span_key=span_key
                )
        return Cause("column" if isinstance(dealer, ValueDealer) else "spans", self.name, key)

    def _find_favoured_class(self, dealer: SpanDealer, span_key: str) -> str | None:
        """Return the class that predictions change to with the span, and from without it.

        The predictions of the unperturbed texts would not show this, because the content of the
        texts that have the span can favour another class. None if no prediction changed.
        """
        votes = Counter[int]()
        for flip in self.experiment.flips:
            text_index = flip.draw.text_index
            had_span = span_key in get_span_keys(dealer.marked[text_index])
            has_span = span_key in get_span_keys(dealer.get_donor(None, flip.draw.uniform_draws))
            direction = int(has_span) - int(had_span)
            votes[flip.new_class] += direction
            votes[self.experiment.served[text_index]] -= direction
        class_names = self.context.classes.names
        class_index = max(range(len(class_names)), key=votes.__getitem__)
        return class_names[class_index] if votes[class_index] > 0 else None

    @property
    def stake(self) -> Bounded:
        policy = self.context.options
        if self.status == MUST_NOT:
            tail = self.context.conviction_alpha / (self.tests * _LOOKS)
            return self.experiment.at_stake(policy.max_at_stake, tail, policy.alpha / _LOOKS)
        # A question blocks no model for good, so it needs less proof. It is asked if the estimate
        # is over the tolerance, or if twice the tolerance cannot be ruled out.
        stake = self.experiment.at_stake(policy.max_at_stake, policy.alpha, policy.alpha)
        high = max(stake.value, stake.high / 2)
        return replace(stake, low=min(stake.value, 2 * stake.low), high=high)

    def look(self, number: int) -> None:
        """Each look after the first doubles the texts."""
        experiment, context = self.experiment, self.context
        if number:
            verdict = self.stake.verdict
            # What will be reported as large gets a second look, for a steadier figure.
            is_open = verdict == Verdict.INCONCLUSIVE and self.status in (MUST_NOT, UNDECLARED)
            if not is_open and (verdict == Verdict.ALIGNED or number > 1):
                return
        # The draws and their controls are two requests, and the first takes canaries too.
        affordable = (context.calls_left - len(experiment.controls) - 2 * CANARY_COUNT) // 2
        experiment.extend(min(PROBES * 2 ** max(number - 1, 0), affordable))
        # Where the whole loss is well within the tolerance, no control can change the answer.
        is_needed = self.stake.value > self.stake.tolerance / 2
        if is_needed and len(experiment.controls) <= context.calls_left:
            experiment.control()

    def result(self, sample: Rows) -> Reliance:
        experiment, quotes = self.experiment, self.context.options.examples
        stake = experiment.at_stake(0, _INTERVAL, _INTERVAL)
        value, low, high = np.clip([stake.value, stake.low, stake.high], 0, 1).tolist()
        dealer, spans, column = experiment.dealer, [], None
        if isinstance(dealer, SpanDealer):
            detector = PersonalDataDetector.from_sample(sample)
            spans = common_spans(dealer.marked, experiment.served, quotes, detector)
        if len(sample.texts.columns) > 1 or isinstance(dealer, ValueDealer):
            column = experiment.column
        examples = self._examples(sample) if quotes and not isinstance(dealer, ValueDealer) else []
        return Reliance(
            self.name,
            value,
            (low, high),
            self.status,
            spans,
            self.swap,
            examples,
            column,
            limit=self.context.options.max_at_stake,
        )

    def _examples(self, sample: Rows) -> list[Example]:
        rows, written = self.experiment.rows, sample.texts.of_column(self.experiment.column).written
        # Short texts show the point best.
        flips = sorted(self.experiment.flips, key=lambda flip: len(flip.draw.value))
        by_row = {rows[flip.draw.text_index]: (flip.draw.value, flip.probability) for flip in flips}
        raw = sample.predictions[0].raw
        return [
            example(
                written[row],
                text,
                raw[row, sample.served[row]],
                chance,
                sample.classes.names[sample.served[row]],
            )
            for row, (text, chance) in by_row.items()
            if text != written[row]
        ][:2]


def run_trials(sample: Rows, context: Context) -> list[Trial]:
    """What must not matter comes first, in case the budget runs out."""
    policy, rows = context.options, Population.of(sample)[0].rows
    trials = [
        Trial(
            name,
            status_of(name, policy),
            Experiment(dealer, column, rows, sample, context),
            context,
        )
        for name, column, dealer in _dealers(sample, context)
    ]
    trials.sort(key=lambda trial: trial.status != MUST_NOT)
    tests = 2 * max(sum(trial.status == MUST_NOT for trial in trials), 1)
    for look in range(_LOOKS):
        for trial in trials:
            trial.tests = tests
            trial.look(look)
            if not look and trial.name in declarations(policy.must_not_matter):
                trial.swap = worst_swap(trial.experiment, tests, sample, context)
    return trials


def _split_waived_spans(marked: list[Marked], context: Context) -> list[list[Marked]]:
    """Return one copy of `marked` for each waived span of boilerplate, and one for all others.

    In a joint experiment, the waiver would cover the reliance on every other span too.
    """
    keyed = assign_span_keys(marked)
    span_keys = set[str]().union(*map(get_span_keys, keyed))
    waiver_keys = {_WAIVER_SCOPE.sub("", waiver_id) for waiver_id in context.options.waivers}
    waived_keys = {
        key for key in span_keys if waiver_keys & {key, get_word_key(key), make_anonymous_key(key)}
    }
    parts = [select_spans(keyed, {key}) for key in sorted(waived_keys)]
    return [*parts, select_spans(keyed, span_keys - waived_keys)]


def _dealers(sample: Rows, context: Context) -> list[tuple[str, str, Dealer]]:
    """Each with its kind's name and its column."""
    policy, frame, populations = context.options, sample.texts.frame, Population.of(sample)
    rows, entries = populations[0].rows, [*policy.may_matter, *policy.must_not_matter]
    served = sample.served[rows]
    own: dict[str, Edit | Rewrite] = {}
    if not context.is_one_label and (
        dated := sample.once("dated", lambda: dated_words(sample.labelled))
    ):
        own["dated"] = terms_edit(dated)
    own |= Population.declared(sample, entries)
    dealers: list[tuple[str, str, Dealer]] = []
    for population in populations:
        # A column that is blank in every row has nothing to perturb.
        if not any(map(str.strip, population.texts)):
            continue
        for name, kind in {**population.kinds, **own}.items():
            if isinstance(kind, Rewrite):
                if not context.is_one_label:
                    dealers.append(
                        (name, population.column, RewriteDealer(kind.rewrite, population.texts))
                    )
            # Of many labels, one is worth its own predictions only where the spans go with it.
            elif not context.is_one_label or goes_with(
                population.marked(kind), served == 1, context.conviction_alpha
            ):
                marked = population.marked(kind)
                for part in (
                    _split_waived_spans(marked, context) if name == "boilerplate" else [marked]
                ):
                    dealers.append((name, population.column, SpanDealer(kind, part, served)))
    named = {
        column_name(frame, n.removeprefix(COLUMN)): n
        for n in declarations(entries)
        if n.startswith(COLUMN)
    }
    for name in () if context.is_one_label else context.live_model.inputs:
        dealer = ValueDealer(column(frame, name).iloc[rows], served)
        dealers.append((named.get(name, f"{COLUMN}{name}"), name, dealer))
    return dealers
