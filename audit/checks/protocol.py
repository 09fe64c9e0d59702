"""What a check is, and what it is told."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field
from scipy import sparse

from audit.core.arrays import Array
from audit.core.options import Options
from audit.core.verdict import CheckResult, Finding, Verdict
from audit.data.classes import Classes
from audit.data.sources import Totals
from audit.effects.reference import Reference
from audit.models.consistency import CANARY_COUNT, FOLLOW_UP_CANARY_COUNT
from audit.models.model import Model
from audit.stats.estimate import Estimate
from audit.stats.tolerance import Bounded
from audit.text.codebook import Codebook
from audit.text.rows import Rows
from audit.text.similarity import unit_vectors

Need = Literal["baseline", "labels", "dates", "model", "reference", "topics", "like texts"]
""""like texts" is for a comparison with stored figures, which a change of traffic would move."""
RowSubset = Literal["labelled", "completed", "all"]
TWO_SAMPLE_LEEWAY = 2.5
"""Two samples share no row-by-row noise, so a gap between them is rougher."""
UNPAIRED_LEEWAY = 1.5
"""Other rows come from another time or source, where a word may mean a little more or less."""
PROBES = 100
"""Texts for a question to the model: enough to tell one answer in ten from three."""


class SharedPolicy(Options):
    """The fields that several checks read. Each check's module declares its own."""

    alpha: float = Field(default=0.05, gt=0, lt=0.5, description="The error rate of the tests.")
    shrinkage: float = Field(
        default=0.5, ge=0, le=1, description="Effects may shrink to this share of the labels'."
    )
    exaggeration: float = Field(default=2.5, ge=1, description="And may grow by this factor.")
    max_doubt: float = Field(
        default=2.0,
        ge=1,
        description="An estimate within its tolerance passes once this multiple is ruled out.",
    )
    required_checks: list[str] | None = Field(
        default=None, min_length=1, description="Only these must pass. Any check can convict."
    )


@dataclass(frozen=True)
class Labels:
    """The baseline is the audited rows' own labels."""


@dataclass(frozen=True)
class Choice:
    """How curated rows came about."""

    whole: Rows
    """The set that they were chosen from."""
    real: Rows
    is_unseen: Array
    """Of all the real rows, those whose labels had no part in the choice."""


@dataclass(frozen=True)
class RealRows:
    """The baseline is another sample, on which the same checks have been fitted and summed."""

    rows: Rows
    checks: Mapping[str, Any]
    totals: Totals
    is_inherited: bool
    """Whether the audited rows took their labels and dates from these."""
    choice: Choice | None = None
    test: Rows | None = None
    """Real rows that the user keeps for measuring a gain."""

    def vectors(self, sample: Rows) -> list[sparse.csr_matrix]:
        """Of the real rows, and of the sample."""
        return sample.texts.once(
            ("vectors", id(self.rows.texts)),
            lambda: unit_vectors(self.rows.texts.tokens, sample.texts.tokens),
        )

    def counterparts(self, sample: Rows) -> Array:
        """A mask of the real rows in the classes that were made."""
        return np.asarray(self.rows.labels @ sample.labels[sample.positions >= 0].any(axis=0) > 0)


@dataclass(frozen=True)
class Contrast:
    """A figure for the synthetic rows, beside the same figure for held-out real rows."""

    name: str
    description: str
    synthetic: float
    real: float


@dataclass(frozen=True)
class Request:
    """Rows that a set lacks, in a form that a generator can ask for."""

    advice: str
    """For a person who writes the prompt."""
    class_rows: dict[str, int] = field(default_factory=dict)
    instruction: str = ""
    """For the generator, after its prompt."""
    words: list[str] = field(default_factory=list)
    """If there are any, the sources should have one."""


Baseline = Labels | Reference | RealRows
_SIDES = {
    Labels: ("the labels", "the model"),
    Reference: ("the reference's labels", "the model"),
    RealRows: ("the original", "the synthetic data"),
}


@dataclass(frozen=True)
class Context:
    options: Any
    """The audit's options, with the policy's fields among them."""
    classes: Classes
    codebook: Codebook
    baseline: Baseline | None
    """What is compared with; None while a baseline itself is being measured."""
    reference: Reference | None = None
    model: Model | None = None
    number: int = 0
    """The model's place among those that are audited together."""
    tasks: int = 1
    """How many are judged together, as the labels of a multi-label model are."""
    conviction_alpha: float = 0.0
    """This check's share of the error rate, since any one check can convict."""
    labelled_share: float = 1.0
    """Of the rows that this check sees."""
    earlier: Sequence[CheckResult] = field(default_factory=list)
    """The results of the checks before this one."""

    @property
    def sides(self) -> tuple[str, str]:
        """What sentences call the baseline, and what is audited."""
        return _SIDES[type(self.baseline or Labels())]

    @property
    def has_labels(self) -> bool:
        return self.options.label is not None

    @property
    def stored(self) -> Reference | None:
        """The reference, where it is the baseline."""
        return self.baseline if isinstance(self.baseline, Reference) else None

    @property
    def is_hard(self) -> bool:
        return bool(self.model and self.model.is_hard)

    @property
    def has_threshold(self) -> bool:
        return bool(self.model and self.model.has_threshold)

    @property
    def is_one_label(self) -> bool:
        """Whether the task is one of a multi-label model's labels."""
        return self.model is not None and self.model.label is not None

    @property
    def leeway(self) -> float:
        """Widens tolerances where effects are rougher: a hard label rounds 60% up to 100%."""
        if isinstance(self.baseline, RealRows):
            return TWO_SAMPLE_LEEWAY
        return float(self.options.hard_label_leeway) if self.is_hard else 1.0

    @property
    def live_model(self) -> Model:
        assert self.model and self.model.is_live
        return self.model

    @property
    def calls_left(self) -> int:
        """How many rows the next request may have, with room for its canaries."""
        if self.has_unparsed_outputs:
            return 0
        reserved_count = 2 * CANARY_COUNT + FOLLOW_UP_CANARY_COUNT
        budget = int(self.options.intervention_budget)
        return max(budget - sum(self.live_model.calls) - reserved_count, 0)

    @property
    def has_unparsed_outputs(self) -> bool:
        """Whether too many outputs could not be parsed for the model to be judged."""
        return bool(self.model and self.model.unparsed_rate > self.options.max_abstention)

    @property
    def real(self) -> RealRows:
        assert isinstance(self.baseline, RealRows)
        return self.baseline

    @property
    def width(self) -> int:
        return len(self.classes.reported)

    @property
    def label_columns(self) -> slice:
        """Of `Rows.outcomes`."""
        return slice(0, self.width * self.has_labels)

    @property
    def audited_columns(self) -> slice:
        start = self.label_columns.stop + self.number * self.width if self.model else 0
        return slice(start, start + self.width)

    def bound(self, estimate: Estimate, tolerance: float, tests: int = 1) -> Bounded:
        """A quantity that must stay under `tolerance`, as one of `tests` that can convict."""
        low = estimate.summary.interval(self.conviction_alpha / tests)[0]
        high = estimate.summary.interval(self.options.alpha)[1]
        return Bounded(estimate.value.item(), low.item(), high.item(), tolerance)

    def lenient(self, bounded: Bounded) -> Bounded:
        """With the doubt that a model's pass may leave."""
        return replace(bounded, doubt=self.options.max_doubt) if self.model else bounded

    def labels_needed(self, bounded: Bounded, rows: float) -> int | None:
        return bounded.rows_needed(rows * self.labelled_share)

    def bound_share(self, events: Array, tolerance: float, tests: int = 1) -> Bounded:
        return Bounded.of_share(
            events, tolerance, self.conviction_alpha / tests, self.options.alpha
        )


class Inconclusive(Exception):
    """Raised by a check that cannot run, with (what it is about, why, what to do)."""


class Check:
    """One question about a model or a data set.

    The runner calls `fit` on a sample of the rows, adds up `sums` over batches that hold every
    row, and gives the total to `judge`. A check that only needs the sample defines `judge` alone.
    `examples/custom_check.py` is a whole one.
    """

    name: ClassVar[str]
    needs: ClassVar[tuple[Need, ...]] = ()
    is_shared: ClassVar[bool] = False
    """Whether one fit serves several models. Otherwise the rows hold one model's predictions."""
    sees: ClassVar[RowSubset] = "labelled"
    """Where only some rows have labels: a random sample of those, or every row. "completed" is for
    an estimate that is linear in `Rows.outcomes`, and falls back on the labelled rows."""
    requires_parsed_outputs: ClassVar[bool] = True
    """Whether its verdict is withheld when too many of the model's outputs could not be parsed."""

    def fit(self, sample: Rows, context: Context) -> "Check":
        """A check that is ready for any batch. It may go to other machines, so it keeps no rows."""
        return self

    def sums(self, rows: Rows) -> Totals:
        return {}

    def judge(self, sums: Totals, sample: Rows, context: Context) -> CheckResult:
        raise NotImplementedError

    def gaps(self, sums: Totals, sample: Rows, context: Context) -> list[Estimate]:
        """The model's gaps from the labels, in probability, by which models are ranked."""
        return []

    def finding(
        self, verdict: Verdict, attribute: str, sentence: str, advice: str, **more: Any
    ) -> Finding:
        return Finding(self.name, Verdict(verdict), attribute, sentence, advice, **more)

    def result(self, findings: Iterable[Finding], summary: str, **more: Any) -> CheckResult:
        """Aligned unless something was found. `more` holds `metrics`, `sections` or `notes`."""
        return CheckResult.of(self.name, findings, summary, **more)


def culprits(sample: Rows, rows: Array) -> list[int]:
    """Where these rows stood in the user's data. Real rows that stand in have no place there."""
    positions = np.sort(sample.positions[rows])
    return positions[positions >= 0].tolist()
