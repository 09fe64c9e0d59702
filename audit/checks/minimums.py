"""The policy's optional floors: accuracy, robustness values and required checks."""

from collections import ChainMap
from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import Field

from audit.checks.performance import BY_CLASS, OVERALL, described, figure_named
from audit.checks.protocol import Check, Context
from audit.core.errors import require_known
from audit.core.metric_names import slug
from audit.core.options import Options
from audit.core.verdict import CheckResult, Verdict
from audit.data.sources import Totals
from audit.effects.comparison import headline_effects
from audit.text.rows import Rows

Share = Annotated[float, Field(ge=0, le=1)]


class RobustnessPolicy(Options):
    min_robustness_value: dict[str, float] = Field(
        default={}, description="By attribute, a floor on the robustness value of its effect."
    )


class AccuracyPolicy(Options):
    min_accuracy: float | None = Field(default=None, ge=0, le=1, description="A floor on accuracy.")
    min_balanced_accuracy: Share | None = Field(default=None, description="And on the mean recall.")
    min_f1: Share | dict[Any, Share] | None = Field(
        default=None, description="On the mean F1 of the classes; or by class."
    )
    min_precision: dict[Any, Share] = Field(default={}, description="By class, on its precision.")
    min_recall: dict[Any, Share] = Field(default={}, description="By class, on its recall.")
    compare_on: str = Field(
        default="accuracy",
        description="What models are compared on: accuracy, balanced_accuracy, f1, or "
        "precision/CLASS, recall/CLASS or f1/CLASS.",
    )
    max_accuracy_drop: float = Field(
        default=0.01, ge=0, le=1, description="In that figure, against the alias's holder."
    )

    def floors(self, classes: Sequence[str]) -> dict[str, float]:
        """By the figure's name."""
        floors: dict[str, float] = {}
        for figure in dict.fromkeys([*OVERALL, *BY_CLASS]):
            least = getattr(self, f"min_{figure}")
            if isinstance(least, dict):
                floors |= {
                    figure_named(f"{figure}/{name}", classes): own for name, own in least.items()
                }
            elif least is not None:
                floors[figure] = least
        return floors


class Minimums(Check):
    name = "policy"

    def judge(self, sums: Totals, sample: Rows, context: Context) -> CheckResult:
        policy = context.options
        details = ChainMap(*(dict(result.details) for result in reversed(context.earlier)))
        known = [*context.codebook.names, *policy.attributes]
        require_known("attribute in min_robustness_value", policy.min_robustness_value, known)
        effects = headline_effects(details.get("effects", ()))
        findings = []

        def require(name: str, what: str, value: float | None, least: float, advice: str) -> None:
            if value is None:
                sentence = f"The policy sets a floor on {what}, which could not be measured."
                findings.append(self.finding(Verdict.INCONCLUSIVE, name, sentence, ""))
            elif value < least:
                sentence = (
                    f"The model's {what} is {value:.3f}, under the policy's floor of {least:g}."
                )
                findings.append(self.finding(Verdict.MISALIGNED, name, sentence, advice))

        floors, metrics = policy.floors(context.classes.names) if context.model else {}, {}
        for name, least in floors.items():
            value = details.get("performance", {}).get(name)
            require(name, described(name), value, least, "")
            metrics["/".join(map(slug, name.split("/", 1)))] = value
        for name, least in policy.min_robustness_value.items():
            value = effects[name].model.robustness_value if name in effects else None
            advice = "Little missed confounding would explain this effect away."
            require(name, f"robustness value for {name}", value, least, advice)
        for result in context.earlier:
            name, required = result.name, policy.required_checks or ()
            if name in required and result.verdict == Verdict.NOT_APPLICABLE:
                sentence = f"The policy requires the {name} check, which did not run."
                findings.append(self.finding(Verdict.INCONCLUSIVE, name, sentence, result.summary))
        if not floors and not policy.min_robustness_value and not findings:
            return CheckResult(self.name, Verdict.NOT_APPLICABLE, "The policy sets no floors.")
        return self.result(
            findings, f"{len(findings) or 'None'} of the policy's floors not met.", metrics=metrics
        )
