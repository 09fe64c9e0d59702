"""The result of auditing a classifier."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from audit.checks.iv_pattern import PatternComparison
from audit.checks.over_time import Timeline
from audit.checks.reliance_section import Reliance
from audit.checks.shortcuts import ShortcutSearch
from audit.checks.traffic import Traffic
from audit.checks.trials import MUST_NOT, UNDECLARED
from audit.checks.waivers import Waived
from audit.checks.wording import points
from audit.checks.words import WordReliance
from audit.core.metric_names import finite, slug
from audit.core.verdict import Judgement, Verdict
from audit.data.dataset import RowCounts
from audit.effects.comparison import EffectComparison
from audit.stats.estimate import PointEstimate
from audit.workflows.blind_spots import BlindSpot
from audit.workflows.forecast import Forecast


@dataclass(frozen=True, repr=False, kw_only=True)
class ModelReport(Judgement):
    """The verdict on a classifier, with its reasons. What was not measured is None or empty."""

    accuracy: float | None = None
    performance: Mapping[str, float] = field(default_factory=dict)
    """Accuracy, balanced_accuracy, f1, and precision/CLASS, recall/CLASS and f1/CLASS."""
    abstentions: int = 0
    waived: Sequence[Waived] = ()
    """Findings that the policy accepts. They are not among `findings`."""
    labels: Mapping[str, "ModelReport"] = field(default_factory=dict)
    """Of a multi-label model, the audit of each label that has enough rows."""
    strength: PointEstimate | None = None
    subject_gap: float | None = None
    pattern: PatternComparison | None = None
    effects: Sequence[EffectComparison] = ()
    search: ShortcutSearch | None = None
    reliance: Sequence[Reliance] = ()
    """What the model depends on, largest first."""
    words: Sequence[WordReliance] = ()
    extra_predictions: int = 0
    forecast: Forecast | None = None
    """What would settle a verdict that is inconclusive for want of rows."""
    traffic: Traffic | None = None
    timeline: Timeline | None = None
    blind_spots: list[BlindSpot]
    classes: list[str]
    topics: dict[str, list[str]]
    """Each topic's keywords."""
    census: RowCounts
    settings: dict[str, Any]

    @property
    def aligned_reason(self) -> str:
        if names := dict.fromkeys(own.finding.id for own in self.waived):
            return f"Nothing was found but what is waived: {', '.join(names)}."
        experiments = "Experiments on the model found no reliance on what must not matter."
        if not self.reliance:
            experiments = (
                "No experiment was run on the model, so a shortcut that the labels share would "
                "not show."
            )
        if self.search is None and not self.labels:
            return f"{experiments} With no labels or reference, nothing else was checked."
        baseline = "the labels" if self.accuracy is not None else "the reference's labels"
        parts = [f"The text moves the model as it moves {baseline}, and no shortcut was found."]
        if self.traffic and self.accuracy is None:
            parts.insert(0, self.traffic.sentence)
        return " ".join([*parts, experiments, self.ruled_out]).strip()

    @property
    def ruled_out(self) -> str:
        """What faults would have shown at this size."""
        faults = []
        if self.search:
            faults.append(
                f"a shortcut of {points(self.search.smallest_visible)} points in 2% of the texts"
            )
        if topics := [own.excess.high for own in self.effects if own.is_topic and self.accuracy]:
            faults.append(f"a topic's effect that is off by {points(max(*topics, 0.02))} points")
        return f"At this size, that rules out {' and '.join(faults)}." if faults else ""

    @property
    def digests(self) -> dict[str, str]:
        return {"data_digest": self.census.digest}

    @property
    def metrics(self) -> dict[str, float]:
        """The flat dictionary that the plugin logs. docs/reference.md describes each name."""
        labels = {
            f"label/{slug(name)}/passed": own.verdict == Verdict.ALIGNED
            for name, own in self.labels.items()
        }
        stakes = (own.at_stake for own in self.reliance if own.status in (MUST_NOT, UNDECLARED))
        headlines = {"2_accuracy": self.accuracy, "3_at_stake": max(stakes, default=None)}
        return finite(
            {
                **self.check_metrics,
                **headlines,
                "waived": len(self.waived),
                **labels,
                **self.census.metrics,
            }
        )
