"""The isolated effect of one attribute of language on one outcome."""

import logging
import math
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from audit.core.about import About
from audit.core.errors import InputError, require_known
from audit.core.metric_names import finite
from audit.core.options import takes
from audit.core.section import Displayable
from audit.core.threads import one_blas_thread
from audit.data.files import as_frame, name_of, reading_notes
from audit.effects.estimator import choose, read_sums
from audit.effects.result import DIAGNOSTICS, Effect, Overlap, effects_of
from audit.effects.study import Fit, Study, StudyOptions
from audit.effects.yardstick import Yardstick
from audit.stats.estimate import PointEstimate
from audit.stats.sensitivity import Bounds

_ANY, _QUOTED = (-math.inf, math.inf), 5

log = logging.getLogger("audit")


@dataclass(frozen=True)
class Candidate:
    """The effect under one representation."""

    representation: str
    dimensions: int
    effect: Effect
    overlap: Overlap
    propensity_error: float
    """The out-of-fold Brier score."""
    chosen: bool


@dataclass(frozen=True)
class Benchmark:
    """What missed confounding as strong as some known features would do."""

    name: str
    estimate_without: float
    bounds: Bounds


@dataclass(frozen=True)
class Alternative:
    """The effect if some more words express the attribute, which the data cannot tell."""

    words: list[str]
    effect: PointEstimate


@dataclass(frozen=True, repr=False)
class IsolatedEffect(Effect, Displayable):
    """The effect of an attribute with the rest of the text held fixed.

    It is causal only if the representation holds all the confounding; the robustness value says
    how much could be missing. Without overlap it is not `conclusive`, and `ci` is unbounded.
    """

    treatment: str
    outcome: str
    target: str
    conclusive: bool
    reason: str
    overlap: Overlap
    candidates: list[Candidate]
    assumed_bounds: list[Bounds]
    """For each (C_Y, C_D) in the option `confounding`."""
    benchmarks: list[Benchmark]
    yardstick: Yardstick
    excluded_words: list[str]
    """Those that were found to express the attribute, or that you gave."""
    alternative: Alternative | None
    left_out: dict[str, int]
    notes: list[str]
    settings: dict[str, Any]
    about: About = field(compare=False)

    def __repr__(self) -> str:
        return self.reason

    @property
    def digests(self) -> dict[str, str]:
        return {}

    @property
    def metrics(self) -> dict[str, float]:
        names = ("estimate", "se", "remaining_bias", *DIAGNOSTICS, "conclusive")
        values = {name: getattr(self, name) for name in names} | {"naive": self.naive.estimate}
        return finite({f"effect/{name}": value for name, value in values.items()})


def _read(fit: Fit) -> tuple[Effect, Overlap]:
    estimated, overlap = read_sums(fit.sums)
    return effects_of(estimated)[0], overlap


def _benchmark(name: str, study: Study, candidate: tuple[Any, int | None], long: Fit) -> Benchmark:
    group = study.options.calibrate[name]
    require_known("calibration key", group, ("words", "features"))
    words = group.get("words", [])
    if not group.get("features") and not study.rest.tokens.find(words).any():
        raise InputError(f"None of the words of calibration group {name!r} is in the texts.")
    short = replace(study, rest=study.rest.without(words)).fit(candidate, group.get("features", ()))
    without = _read(short)[0]
    c_y2 = np.mean((long.fitted - short.fitted) ** 2) / without.sigma2
    c_d2 = np.mean(long.representer**2) / np.mean(short.representer**2) - 1
    bounds = _read(long)[0].bounds(math.sqrt(min(c_y2, 1)), math.sqrt(max(c_d2, 0)))
    return Benchmark(name, without.estimate, bounds)


def _reason(study: Study, fit: Fit, effect: Effect, overlap: Overlap) -> str:
    if overlap.is_poor:
        words = _quoted(fit.giveaways)
        advice = "Try fewer dimensions."
        if words:
            advice = f"If {words} define it, list them in exclude_words."
        return f"The effect of {study.name} cannot be isolated: {overlap.problem}. {advice}"
    low, high = effect.ci
    doubt = ", which includes no effect" if low <= 0 <= high else ""
    own = study.expression.sure
    found = f" Words that express it were left out of the rest: {_quoted(own)}." if own else ""
    return (
        f"With the rest of the text held fixed, {study.name} changes {study.outcome_name} by "
        f"{effect.estimate:+.3g} (95% interval {low:+.3g} to {high:+.3g}{doubt}). The plain "
        f"difference is {effect.naive.estimate:+.3g}.{found} "
        f"{_fragility(effect, overlap, fit.yardstick)}"
    )


def _fragility(effect: Effect, overlap: Overlap, yardstick: Yardstick) -> str:
    sentences = [] if effect.ci[0] <= 0 <= effect.ci[1] else [yardstick.sentence(effect.estimate)]
    if overlap.is_thin:
        sentences.insert(
            0,
            "It is fragile: the texts that can be compared amount to "
            f"{overlap.effective_rows:,.0f} "
            f"rows, and for {overlap.clipped_share:.0%} of the rows hardly any is alike.",
        )
    return " ".join(sentences)


def _quoted(words: list[str]) -> str:
    more = f" and {len(words) - _QUOTED} more" if words[_QUOTED:] else ""
    return ", ".join(f'"{word}"' for word in words[:_QUOTED]) + more


def _doubt(other: Alternative) -> str:
    low, high = other.effect.ci
    return (
        f" The data cannot tell whether {_quoted(other.words)} are ways to say it, or only go "
        f"along with it. If they are, the effect is {other.effect.estimate:+.3g} ({low:+.3g} to "
        f"{high:+.3g}); list them in exclude_words then."
    )


@takes(StudyOptions)
@one_blas_thread
def isolated_effect(data: Any, options: StudyOptions) -> IsolatedEffect:
    """Estimate an attribute's effect on an outcome, with the rest of the text held fixed.

    Parameters
    ----------
    data
        A DataFrame, or a file's path.

    Examples
    --------
    >>> tickets = audit.simulate(2000).data
    >>> effect = audit.isolated_effect(tickets, text="text", treatment=["furious"], outcome="label")
    >>> effect.ci[0] < 0.08 < effect.ci[1]
    True
    """
    data = as_frame(data, options.text, options.encoding)
    notes, representation, target = reading_notes(data), options.representation, options.target
    if isinstance(representation, np.ndarray | pd.DataFrame):
        if len(representation) != len(data):
            raise InputError(f"There are {len(representation):,} vectors for {len(data):,} rows.")
        data = data.assign(**{"own vectors": list(np.asarray(representation))})
        representation = {"vectors": "own vectors"}
    named, corpus = (target.lower(), None) if isinstance(target, str) else ("iate", target)
    require_known("target", [named], ("iatt", "iate"))
    settings = options.model_copy(update={"target": named, "representation": representation})
    study = Study.read(data, corpus, settings)
    fits = []
    for number, candidate in enumerate(settings.candidates, 1):
        log.info("Cross-fitting representation %d of %d", number, len(settings.candidates))
        fits.append(study.fit(candidate))
    best = choose([fit.sums for fit in fits], 1)
    candidates = [
        Candidate(
            fit.adjustment.representation.name,
            fit.adjustment.representation.dimensions,
            *_read(fit),
            float(fit.sums["brier"][0] / study.observed.sum()),
            number == best,
        )
        for number, fit in enumerate(fits)
    ]
    effect, overlap = candidates[best].effect, candidates[best].overlap
    reason, alternative = _reason(study, fits[best], effect, overlap).strip(), None
    if words := study.expression.doubtful:
        other = replace(study, rest=study.rest.without(words)).fit(settings.candidates[best])
        alternative = Alternative(words, _read(other)[0])
        reason += _doubt(alternative)
    assumed, groups = settings.confounding, settings.calibrate
    if overlap.is_poor:
        assumed, groups, vague = [], {}, replace(effect.sensitivity, scale=math.inf)
        effect = replace(effect, sensitivity=vague, se=math.inf, ci=_ANY, sampling_ci=_ANY)
        effect = replace(
            effect, robustness_value=0.0, robustness_share=0.0, robustness_value_at_limit=0.0
        )
    return IsolatedEffect(
        **vars(effect),
        treatment=study.name,
        outcome=study.outcome_name,
        target=named if corpus is None else "a separate corpus",
        conclusive=not overlap.is_poor,
        reason=reason,
        overlap=overlap,
        candidates=candidates,
        assumed_bounds=[effect.bounds(c_y, c_d) for c_y, c_d in assumed],
        benchmarks=[
            _benchmark(name, study, settings.candidates[best], fits[best]) for name in groups
        ],
        yardstick=fits[best].yardstick,
        excluded_words=settings.exclude_words or study.expression.sure,
        alternative=alternative,
        left_out=study.corpus.left_out,
        notes=notes,
        about=About(data=name_of(data)),
        settings=settings.describe()
        | {"repeats": study.repeats, "version": version("mlflow-causal-audit")},
    )
