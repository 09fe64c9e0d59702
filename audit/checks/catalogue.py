"""The built-in checks, and the policy that their options add up to."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, model_validator

from audit.checks.abstentions import AbstentionPolicy, Abstentions
from audit.checks.decisions import Decisions, DecisionsPolicy
from audit.checks.homogeneity import Homogeneity
from audit.checks.isolated_effects import AttributeOptions, EffectsPolicy, IsolatedEffects
from audit.checks.iv_pattern import IVPattern, PatternPolicy
from audit.checks.label_noise import LabelNoise
from audit.checks.made_shortcuts import MadeShortcuts, ReversedTopics
from audit.checks.minimums import AccuracyPolicy, Minimums, RobustnessPolicy
from audit.checks.novelty import NoveltyPolicy, Refusals, Repeats
from audit.checks.over_time import OverTime
from audit.checks.privacy import PrivacyPolicy
from audit.checks.protocol import Check, SharedPolicy
from audit.checks.reliance import RelianceCheck, ReliancePolicy
from audit.checks.sanity import Sanity, SanityPolicy
from audit.checks.shortcuts import Shortcuts, ShortcutsPolicy
from audit.checks.strength import FidelityPolicy, LabelFidelity, Strength, StrengthPolicy
from audit.checks.subjects import Subjects, SubjectsPolicy
from audit.checks.traffic import TrafficCheck
from audit.checks.training_value import GainPolicy, TrainingValue
from audit.checks.waivers import WaiverPolicy
from audit.core.errors import InputError, listing, require_known
from audit.data.dataset import SchemaOptions
from audit.effects.pattern import PatternOptions
from audit.effects.reference import load_reference

MODEL_CHECKS = (
    Strength,
    Shortcuts,
    Abstentions(),
    Sanity(),
    RelianceCheck(),
    Decisions,
    IVPattern,
    IsolatedEffects,
    Subjects,
    TrafficCheck(),
    OverTime(),
)
SYNTHETIC_CHECKS = (
    Repeats(),
    Refusals(),
    LabelNoise(),
    LabelFidelity,
    MadeShortcuts(),
    ReversedTopics(),
    IsolatedEffects,
    TrainingValue(),
    Homogeneity(),
    IVPattern,
)
"""`Copies` and `Privacy` run before these. They are built from each audit's overlaps."""


class _CommonPolicy(SharedPolicy, RobustnessPolicy, PatternPolicy, EffectsPolicy, ShortcutsPolicy):
    pass


class ModelPolicy(
    AccuracyPolicy,
    StrengthPolicy,
    DecisionsPolicy,
    SanityPolicy,
    AbstentionPolicy,
    ReliancePolicy,
    SubjectsPolicy,
    WaiverPolicy,
    _CommonPolicy,
):
    hard_label_leeway: float = Field(
        default=1.5, ge=1, description="Multiplies the tolerances for a model with no scores."
    )
    intervention_budget: int = Field(
        default=5000, ge=0, description="Extra predictions for experiments on the model."
    )
    block_on: Literal["all", "new"] = Field(
        default="all", description="Beside a champion: all findings, or those that it lacks."
    )
    calibrate: bool = Field(default=True, description="Put scores on the labels' scale first.")


class SyntheticPolicy(NoveltyPolicy, PrivacyPolicy, FidelityPolicy, GainPolicy, _CommonPolicy):
    pass


class Policy(ModelPolicy, SyntheticPolicy):
    """What it takes to pass. Tolerances are probabilities: 0.04 is four points."""

    @classmethod
    def load(cls, path: str | Path) -> "Policy":
        """Read a TOML file whose keys are this class's fields."""
        try:
            return cls(**tomllib.loads(Path(path).read_text(encoding="utf-8-sig")))
        except (OSError, UnicodeError, tomllib.TOMLDecodeError) as error:
            raise InputError(f"Cannot read the policy {str(path)!r}: {error}") from error


class DataOptions(PatternOptions, AttributeOptions, SchemaOptions):
    """What a reference and an audit have in common."""


class AuditOptions(DataOptions, SharedPolicy):
    reference: Any = Field(
        default=None, exclude=True, description="A Reference, or its folder or artifact URI."
    )
    policy: Any = Field(
        default=None,
        exclude=True,
        description="A Policy, a mapping or a TOML file. Its fields, given here, override it.",
    )
    checks: list[Check] = Field(
        default=[], exclude=True, description="Your own, run beside the built-in ones."
    )

    @model_validator(mode="before")
    @classmethod
    def _resolve(cls, given: dict[str, Any]) -> dict[str, Any]:
        policy = given.pop("policy", {})
        if isinstance(policy, str | Path):
            policy = Policy.load(policy)
        fields = (Policy(**policy) if isinstance(policy, Mapping) else policy).model_dump(
            exclude_defaults=True
        )
        if strays := sorted(fields.keys() - cls.model_fields.keys()):
            raise InputError(
                f"The policy sets {listing(strays)}, which this kind of audit cannot apply. Keep "
                "one policy for models, and another for synthetic data."
            )
        return fields | given | {"reference": load_reference(given.get("reference"))}

    def with_own(self, built_in: tuple[Any, ...]) -> list[Any]:
        """All the checks to run. The policy's floors come last, since they read the others."""
        checks = [*built_in, *self.checks, Minimums()]
        names = [check.name for check in checks]
        if len(set(names)) < len(names):
            raise InputError(
                f"Each check needs a name of its own, and these are {listing(names, len(names))}."
            )
        require_known("check in required_checks", self.required_checks or (), names[:-1])
        return checks

    def describe(self) -> dict[str, Any]:
        settings = super().describe()
        policy = {name: settings.pop(name) for name in Policy.model_fields if name in settings}
        return settings | {"policy": policy}
