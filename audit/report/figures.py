"""What each chart shows."""

from collections.abc import Mapping, Sequence

import numpy as np

from audit.checks.over_time import Timeline
from audit.data.dates import day_name
from audit.effects.comparison import EffectComparison
from audit.effects.isolated import IsolatedEffect
from audit.effects.pattern import Instrumentation
from audit.report.charts import Intervals, Lines, Panel, Row
from audit.stats.estimate import PointEstimate
from audit.workflows.compare import Comparison

_MOST_ROWS, _MOST_TOPICS = 30, 6


def _mark(figure: PointEstimate) -> tuple[float, float, float]:
    return figure.estimate, *figure.ci


def _in_points(figure: PointEstimate) -> tuple[float, float, float]:
    value, low, high = 100 * np.clip(_mark(figure), -1, 1)
    return value, low, high


def effects(shown: list[EffectComparison], sides: tuple[str, str]) -> Intervals:
    rows = [
        Row(
            f"{own.attribute}, on `{own.class_name}`{', plain difference' if own.is_plain else ''}",
            list(map(_in_points, own.deciding)),
            (100 * own.band[0], 100 * own.band[1]),
            own.verdict,
        )
        for own in sorted(shown, key=lambda effect: effect.verdict == "aligned")[:_MOST_ROWS]
    ]
    return Intervals("Effects in points, with 95% intervals", sides, rows)


def topics_over_time(
    seen: Mapping[str, Instrumentation], topics: Sequence[str], rates: Panel | None = None
) -> Lines:
    """`seen` is by the name of the data. The topics that shift most are drawn."""
    first = next(iter(seen.values()))
    moving = np.sort(np.argsort(-first.period_shares.std(axis=0), kind="stable")[:_MOST_TOPICS])
    panels = [
        Panel(topics[n], {name: 100 * own.period_shares[:, n] for name, own in seen.items()})
        for n in moving
    ]
    description = "Each topic's share of the text, period by period"
    if rates:
        description = "What the labels and the model do, as each topic's share of the text shifts"
    dates = list(map(day_name, first.period_starts))
    return Lines(description, dates, [rates, *panels] if rates else panels, "%", shared=[0])


def over_time(timeline: Timeline) -> Lines:
    change = timeline.change
    names = sorted(
        timeline.gaps, key=lambda name: not change or name not in (change.subject, change.topic)
    )
    panels = [
        Panel(own, {"Gap": 100 * timeline.gaps[own].clip(-1, 1)}) for own in names[:_MOST_TOPICS]
    ]
    description = "The model's gap, in points" + (", with the change marked" if change else "")
    return Lines(
        description,
        timeline.dates,
        panels,
        mark=change.period if change else None,
        shared=[-10, 10],
    )


def contour(robustness_value: float) -> Lines:
    """The effect vanishes where C_Y C_D reaches its robustness value."""
    c_d = np.linspace(0, 3 * np.sqrt(robustness_value), 41)[1:]
    lines = {
        name: np.where((own := share * robustness_value / c_d) <= min(c_d[-1], 1), own, np.nan)
        for name, share in (("The effect is gone", 1), ("It is halved", 0.5))
    }
    title = "What missed language would have to add to predicting the outcome (C_Y)"
    description = "Against what it adds to predicting the attribute (C_D), from left to right"
    return Lines(description, [f"{own:.2f}" for own in c_d], [Panel(title, lines)], shared=[0])


def estimate(effect: IsolatedEffect) -> Intervals:
    shown = {"Isolated effect": effect, "Plain difference": effect.naive}
    if effect.alternative:
        shown["If the doubtful words express it"] = effect.alternative.effect
    rows = [Row(name, [_mark(own)]) for name, own in shown.items()]
    return Intervals(f"Change in {effect.outcome}, with 95% intervals", [""], rows)


def fidelity_overlap(effect: IsolatedEffect) -> Lines:
    fits = effect.candidates
    panels = [
        Panel(title, {"": np.array([getattr(own.effect, name) for own in fits])})
        for name, title in (("sigma2", "Outcome error"), ("nu2", "Unevenness of the weights"))
    ]
    names = [f"{own.representation}, {own.dimensions}" for own in fits]
    chosen = next(n for n, own in enumerate(fits) if own.chosen)
    return Lines(
        "By representation, with the chosen one marked; lower is better", names, panels, mark=chosen
    )


def ranking(comparison: Comparison) -> Intervals:
    rows = [
        Row(name, [_in_points(comparison.accuracies[name])], note=report.verdict)
        for name, report in comparison.reports.items()
    ]
    return Intervals("Accuracy (%), with 95% intervals", [""], rows, from_zero=False)
