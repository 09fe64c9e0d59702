"""The figures that teams gate on, each with its influence values, so that models can be paired."""

from collections.abc import Mapping, Sequence
from typing import Any

from audit.core.errors import unknown
from audit.data.classes import Classes
from audit.data.sources import Totals
from audit.stats.estimate import Estimate

Performance = dict[str, Estimate]
"""By name: accuracy, balanced_accuracy, f1, and precision/CLASS, recall/CLASS and f1/CLASS."""
OVERALL, BY_CLASS = ("accuracy", "balanced_accuracy", "f1"), ("precision", "recall", "f1")


def performance_of(sums: Totals, classes: Classes) -> Performance:
    """From the sums of the check on decisions."""
    hits, labels, served = sums["hits"][0], sums["labels"], sums["served"]
    ratios = (hits, served), (hits, labels), (2 * hits, labels + served)
    by_class = {name: Estimate.ratio(*pair) for name, pair in zip(BY_CLASS, ratios, strict=True)}
    present = labels.sum(axis=0) > 0
    return {
        "accuracy": Estimate.ratio(sums["right"][:, :1], sums["texts"]),
        "balanced_accuracy": by_class["recall"][present].mean(),
        "f1": by_class["f1"][present].mean(),
    } | {
        f"{figure}/{name}": values[[place]]
        for figure, values in by_class.items()
        for place, name in enumerate(classes.names)
    }


def over_labels(by_label: Mapping[str, Performance]) -> Performance:
    """Each overall figure is the mean over the labels; F1 is that of having the label."""
    merged = {
        f"{figure}/{name}": own[f"{figure}/{name}"]
        for name, own in by_label.items()
        for figure in BY_CLASS
    }
    for figure in OVERALL:
        parts = [own[f"f1/{name}" if figure == "f1" else figure] for name, own in by_label.items()]
        merged[figure] = Estimate.joined(parts).mean()
    return merged


def reported(performance: Performance) -> dict[str, Any]:
    """As a check's metrics and details."""
    values = {name: own.value.item() for name, own in performance.items()}
    details = {"accuracy": values["accuracy"], "performance": values}
    return {"metrics": {name: values[name] for name in OVERALL}, "details": details}


def described(name: str) -> str:
    figure, _, class_name = name.partition("/")
    figure = figure.replace("_", " ").replace("f1", "F1")
    return f"{figure} for `{class_name}`" if class_name else figure


def figure_named(name: str, classes: Sequence[str]) -> str:
    """As `Performance` spells it, whatever the spelling of its class."""
    figure, slash, class_name = name.partition("/")
    if figure not in (BY_CLASS if slash else OVERALL):
        raise unknown("figure", name, [*OVERALL, *(f"{own}/CLASS" for own in BY_CLASS)])
    if not slash:
        return name
    if (place := Classes(tuple(classes)).find(class_name)) is None:
        raise unknown(f"class in {figure}", class_name, classes)
    return f"{figure}/{classes[place]}"
