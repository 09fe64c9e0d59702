"""One isolated effect, with what is known of its reliability."""

from dataclasses import dataclass, field

import numpy as np

from audit.stats.doubly_robust import DoublyRobust
from audit.stats.estimate import PointEstimate
from audit.stats.remainder import remainder, widened
from audit.stats.sensitivity import LEVEL, Bounds, Sensitivity

MIN_ARM_ROWS = 10
"""With fewer texts in an arm, its mean and its error say nothing."""
MOST_CLIPPED = 0.5
"""Past this share of clipped rows, an estimate is the outcome model's guess."""
DIAGNOSTICS = ("sigma2", "nu2", "robustness_value", "robustness_share")


@dataclass(frozen=True)
class Overlap:
    """Whether texts with the attribute have counterparts without it."""

    treated_rows: int
    untreated_rows: int
    clipped_share: float
    """The share of target rows whose propensity was so extreme that it was clipped."""
    effective_rows: float
    """The effective size of the thinner arm under the weights."""

    @property
    def is_poor(self) -> bool:
        return self.clipped_share > MOST_CLIPPED or self.effective_rows < MIN_ARM_ROWS

    @property
    def is_thin(self) -> bool:
        return self.clipped_share > MOST_CLIPPED / 2 or self.effective_rows < 100

    @property
    def problem(self) -> str:
        if self.clipped_share > MOST_CLIPPED:
            return f"in {self.clipped_share:.0%} of the rows the rest of the text gives it away"
        return f"the texts that can be compared amount to only {self.effective_rows:.0f} rows"


@dataclass(frozen=True)
class Effect(PointEstimate):
    naive: PointEstimate
    """The plain difference in means, which mixes in whatever comes with the attribute."""
    sigma2: float
    """Fidelity: the outcome model's mean squared error. Lower is better."""
    nu2: float
    """Overlap: the second moment of the weights. Lower is better."""
    robustness_value: float
    """|estimate| / (σ ν): the C_Y C_D of missed confounding that would explain the effect away."""
    robustness_share: float
    """The same on DoubleML's scale."""
    robustness_value_at_limit: float
    """The C_Y C_D at which the one-sided 95% confidence limit reaches zero."""
    sensitivity: Sensitivity
    sampling_ci: tuple[float, float] | None = field(default=None, kw_only=True)
    """The interval for sampling error alone."""
    remaining_bias: float = field(default=0.0, kw_only=True)
    """How far confounding may still have moved the estimate from the truth. `ci` allows for it."""

    def bounds(self, c_y: float, c_d: float, level: float = LEVEL) -> Bounds:
        """Where the effect lies if the representation missed confounding of this strength."""
        return self.sensitivity.bounds(c_y, c_d, level)


def effects_of(fit: DoublyRobust) -> list[Effect]:
    """An effect for each outcome."""
    isolated, naive = fit.effect.summary, fit.naive.summary
    sensitivities = [Sensitivity.of(fit, index) for index in range(len(isolated.value))]
    further = remainder([(fit.effect - fit.naive).summary, fit.second_order.summary])
    cis, sampling = (
        np.column_stack(own).tolist() for own in (widened(isolated, further), isolated.interval())
    )
    return [
        Effect(
            estimate=float(isolated.value[index]),
            se=float(isolated.se[index]),
            ci=tuple(cis[index]),
            sampling_ci=tuple(sampling[index]),
            remaining_bias=float(0 - further[index]),
            naive=PointEstimate.of(naive, index),
            sigma2=float(fit.sigma2.value[index]),
            nu2=float(fit.nu2.value[0]),
            robustness_value=sensitivity.robustness_value,
            robustness_share=sensitivity.robustness_share,
            robustness_value_at_limit=sensitivity.robustness_value_at_limit(),
            sensitivity=sensitivity,
        )
        for index, sensitivity in enumerate(sensitivities)
    ]
