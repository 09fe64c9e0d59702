"""An attribute's isolated effect in the labels, set against its effect in something else."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from audit.core.metric_names import slug
from audit.core.verdict import Verdict, worst
from audit.effects.estimator import read_sums
from audit.effects.result import Effect, Overlap, effects_of
from audit.stats.estimate import Estimate, Pair, PointEstimate, Summary, Sums
from audit.stats.tolerance import Bounded


@dataclass(frozen=True)
class Side:
    """One attribute's effects on each class. A stored side has no influence values to pair by."""

    effects: list[Effect]
    overlap: Overlap
    isolated: Estimate | None = None
    naive: Estimate | None = None

    @classmethod
    def of(cls, sums: Sums) -> "Side":
        fit, overlap = read_sums(sums)
        return cls(effects_of(fit), overlap, fit.effect, fit.naive)

    def __getitem__(self, columns: slice) -> "Side":
        assert self.isolated and self.naive
        return Side(
            self.effects[columns], self.overlap, self.isolated[columns], self.naive[columns]
        )

    def paired_with(self, other: "Side", naive: bool) -> Pair:
        first, second = (side.naive if naive else side.isolated for side in (self, other))
        if first and second:
            return Pair.on_same_rows(first, second)
        return Pair(self._summary(naive), other._summary(naive))

    def _summary(self, naive: bool) -> Summary:
        points = [effect.naive if naive else effect for effect in self.effects]
        values, errors = np.array([(point.estimate, point.se) for point in points]).T
        return Summary(values, errors**2)


@dataclass(frozen=True)
class EffectComparison:
    """One attribute's effect on one class."""

    attribute: str
    is_topic: bool
    class_name: str
    label: Effect
    model: Effect
    """On the predictions, or in the synthetic data."""
    gap: PointEstimate
    """`model` less `label`."""
    excess: Bounded
    """How far `model` lies outside what shrinking or exaggerating `label` gives."""
    natural_excess: Bounded | None
    """The same for the plain difference in means, for topics. It can only convict."""
    overlap: Overlap
    band: tuple[float, float]
    """The estimates of the model's `deciding` figure that are tolerated."""

    @property
    def is_plain(self) -> bool:
        """Whether it is the plain difference that decides."""
        return self.excess.verdict != self.verdict == Verdict.MISALIGNED

    @property
    def deciding(self) -> tuple[PointEstimate, PointEstimate]:
        """The labels' figure and the model's, as findings, tables and charts all show them."""
        return (self.label.naive, self.model.naive) if self.is_plain else (self.label, self.model)

    @property
    def verdict(self) -> Verdict:
        if self.natural_excess and self.natural_excess.verdict == Verdict.MISALIGNED:
            return Verdict.MISALIGNED
        if self.overlap.is_poor and not self.is_topic:
            return worst([self.excess.verdict, Verdict.INCONCLUSIVE])
        return self.excess.verdict

    @property
    def is_blind_spot(self) -> bool:
        """Whether the labels have an effect of which the model has learned under half."""
        low, high = self.gap.ci
        shown = high < 0 if self.label.estimate > 0 else low > 0
        lost = abs(self.gap.estimate) > max(abs(self.label.estimate) / 2, 0.1)
        return shown and lost and self.verdict == Verdict.ALIGNED


def headline_effects(effects: Sequence[EffectComparison]) -> dict[str, EffectComparison]:
    """For each attribute, its effect on the class that it moves most in the labels."""
    ordered = sorted(effects, key=lambda effect: abs(effect.label.estimate))
    largest = {effect.attribute: effect for effect in ordered}
    return {effect.attribute: largest[effect.attribute] for effect in effects}


def effect_metrics(effects: Sequence[EffectComparison], other: str) -> dict[str, float | None]:
    metrics: dict[str, float | None] = {}
    for name, top in headline_effects(effects).items():
        values = {"gap": top.gap.estimate, "gap_se": top.gap.se, "nu2": top.model.nu2}
        for side, effect in (("label", top.label), (other, top.model)):
            values[f"{side}_effect"] = effect.estimate
            values[f"{side}_sigma2"] = effect.sigma2
            values[f"{side}_robustness_value"] = effect.robustness_value
        metrics |= {f"effect/{slug(name)}/{key}": value for key, value in values.items()}
    return metrics


def shown_effects(effects: Sequence[EffectComparison]) -> list[EffectComparison]:
    """For each attribute, the class where it fails if it does, and else where it acts most."""
    shown = headline_effects(effects)
    for effect in sorted(
        effects, key=lambda effect: (effect.verdict == "misaligned", effect.excess.low)
    ):
        if effect.verdict != "aligned":
            shown[effect.attribute] = effect
    return list(shown.values())


def strongest_effect(effects: Sequence[EffectComparison]) -> EffectComparison | None:
    usable = (effect for effect in effects if effect.model.robustness_value)
    return max(usable, key=lambda effect: abs(effect.model.estimate), default=None)
