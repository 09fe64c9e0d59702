"""The IV pattern: how topics move the class, with the date as instrument."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
from pydantic import Field
from scipy.linalg import helmert

from audit.core.arrays import Array
from audit.core.options import Names, Options
from audit.core.threads import in_threads
from audit.data.columns import Regressors
from audit.stats.anderson_rubin import WHOLE_LINE, ConfidenceSet, design_effect, subvector_set
from audit.stats.estimate import Sums, critical_value
from audit.stats.iv import IVSystem, cross_products
from audit.stats.iv_diagnostics import ChiSquare, joint_strength, overidentification, relevance
from audit.stats.periods import period_of, period_starts
from audit.text.codebook import Codebook
from audit.text.rows import Rows

STRONG_F = 10.0


class PatternOptions(Options):
    instruments: Names = Field(default=[], description="Further instrument columns.")
    controls: Names = Field(default=[], description="Control columns of the IV model.")
    iv_method: Literal["2sls", "liml"] = Field(default="2sls", description="The IV estimator.")


@dataclass(frozen=True)
class TopicEffects:
    """For one class: how its chance differs between a text all of one topic and an even mix."""

    estimate: Array
    """By topic; they sum to zero."""
    covariance: Array
    robust_sets: list[ConfidenceSet]
    """95% sets that hold however weak the instruments are."""
    overidentification: ChiSquare
    date_on_class: ChiSquare
    clusters: float = np.inf

    @property
    def se(self) -> Array:
        return np.sqrt(np.diag(self.covariance).clip(0))

    @property
    def intervals(self) -> list[tuple[float, float]]:
        """95% Wald intervals, which need strong instruments."""
        reach = critical_value(0.025, self.clusters) * self.se
        return list(zip(self.estimate - reach, self.estimate + reach, strict=True))


@dataclass(frozen=True)
class Instrumentation:
    """How well the instruments move the topics."""

    rows: int
    instruments: int
    period_starts: Array
    last_day: float | None
    period_shares: Array
    """Periods by topics."""
    relevance: list[ChiSquare]
    joint_strength: ChiSquare | None
    """None when the instruments are too few to tell the topics apart."""

    @property
    def is_strong(self) -> bool:
        return self.joint_strength is not None and self.joint_strength.f >= STRONG_F

    def spans(self, days: Array) -> bool:
        if self.last_day is None:
            return False
        return bool(np.mean((days >= self.period_starts[0]) & (days <= self.last_day)) >= 0.9)


@dataclass(frozen=True)
class Pattern:
    instrumentation: Instrumentation
    effects: list[TopicEffects]
    """For each reported class; empty when the instruments are too few."""

    @property
    def caveats(self) -> list[str]:
        """Why the topic effects may not be causal ones. The patterns can be compared regardless."""
        strength = self.instrumentation.joint_strength
        if strength is None:
            return ["The dates are too few to tell the topics' IV effects apart; none is given."]
        if not self.instrumentation.is_strong:
            return [
                "Each topic's own effect is not identified: the date moves some too little (F is "
                f"{strength.f:.1f}, and 10 is needed). The comparison is valid all the same."
            ]
        # The periods disagree about the effects when the date acts by another path.
        p_values = [effects.overidentification.p_value for effects in self.effects]
        if p_values and min(p_values) < 0.05 / len(p_values):
            return [
                "The labels also change with the date for other reasons than the topics. Model and "
                "labels can still be compared over time, but a causal reading is in doubt."
            ]
        return []


def contrasts(topics: int) -> Array:
    """Topics by free directions. Shares sum to one, so effects are made to sum to zero."""
    return np.asarray(helmert(topics).T)


def period_count(rows: int, topics: int) -> int:
    return int(max(topics + 1, min(rows // 200, 24)))


@dataclass(frozen=True)
class PatternMeasure:
    codebook: Codebook
    starts: Array
    last_day: float | None
    instruments: Regressors
    controls: Regressors
    liml: bool

    @classmethod
    def fit(
        cls, codebook: Codebook, sample: Rows, options: PatternOptions, like: Pattern | None = None
    ) -> "PatternMeasure":
        """Uses the periods of `like` if they span the data."""
        days = np.empty(0) if sample.days is None else sample.days[~np.isnan(sample.days)]
        starts = np.empty(0)
        if len(days) and like and like.instrumentation.spans(days):
            starts = like.instrumentation.period_starts
        elif len(days):
            starts = period_starts(days, period_count(len(days), len(codebook.prior)))
        last_day = float(days.max()) if len(days) else None
        instruments = Regressors.fit(sample.texts.frame, options.instruments)
        controls = Regressors.fit(sample.texts.frame, options.controls)
        return cls(codebook, starts, last_day, instruments, controls, options.iv_method == "liml")

    def sums(self, rows: Rows) -> Sums:
        days = np.zeros(len(rows)) if rows.days is None else rows.days
        dated = ~np.isnan(days)[:, None]
        periods = dated & (period_of(days, self.starts)[:, None] == np.arange(len(self.starts)))
        shares, frame = rows.texts.shares(self.codebook), rows.texts.frame
        controls = np.hstack([np.ones((len(rows), 1)), self.controls(frame)])
        instruments = np.hstack([periods, self.instruments(frame)])
        blocks = (controls, instruments, shares @ contrasts(shares.shape[1]), rows.outcomes)
        w, z, x, y = (dated * block for block in blocks)
        return {
            **cross_products(w, z, x, y, rows.clusters),
            "period_mass": periods.T @ (rows.weights[:, None] * shares),
            "period_outcomes": periods.T @ (rows.weights[:, None] * rows.outcomes),
            # Totals merge by addition, so the layout travels as a ratio to the batch count.
            "layout": np.array([1.0, w.shape[1], z.shape[1], x.shape[1]]),
        }

    def read(self, sums: Sums, outcomes: slice) -> tuple[IVSystem, Pattern]:
        system = IVSystem(sums, *(round(size / sums["layout"][0]) for size in sums["layout"][1:]))
        mass = sums["period_mass"]
        shares = system.regressors @ contrasts(mass.shape[1]).T
        seen = Instrumentation(
            rows=system.rows,
            instruments=system.count,
            period_starts=self.starts,
            last_day=self.last_day,
            period_shares=mass / np.maximum(mass.sum(axis=1, keepdims=True), 1e-12),
            relevance=[relevance(system, share) for share in shares.T] if system.count else [],
            joint_strength=joint_strength(system) if system.has_full_rank else None,
        )
        return system, Pattern(seen, topic_effects(system, outcomes, self.liml))


def topic_effects(system: IVSystem, outcomes: slice, liml: bool = False) -> list[TopicEffects]:
    if not system.has_full_rank:
        return []
    return list(
        in_threads(partial(_topic_effects, system, liml=liml), system.outcomes[:, outcomes].T)
    )


def _topic_effects(system: IVSystem, outcome: Array, liml: bool) -> TopicEffects:
    basis = contrasts(system.regressors.shape[1] + 1)
    varies = bool(system.inner(outcome, outcome) > 1e-9 * system.rows)
    estimate, residual = system.fit(outcome, liml and varies)
    inflation = design_effect(system, residual)
    return TopicEffects(
        basis @ estimate.value,
        basis @ estimate.covariance @ basis.T,
        [subvector_set(system, outcome, mix, inflation) if varies else WHOLE_LINE for mix in basis],
        overidentification(system, outcome) if varies else ChiSquare(0.0, 0),
        relevance(system, outcome) if varies else ChiSquare(0.0, 0),
        float(system.clusters[0]),
    )
