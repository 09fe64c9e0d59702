"""Thresholds for teams that gate with `mlflow.validate_evaluation_results`."""

from collections.abc import Mapping

from mlflow.models import MetricThreshold

from audit.core.metric_names import PREFIX, slug


def thresholds(
    *, min_accuracy: float | None = None, min_robustness_value: Mapping[str, float] | None = None
) -> dict[str, MetricThreshold]:
    """Require an aligned verdict, and floors on accuracy and, by attribute, on robustness values.

    A missing metric fails.

    >>> list(mlflow_plugin.thresholds(min_accuracy=0.9))
    ['causal_audit/passed', 'causal_audit/accuracy']
    """
    floors = {"passed": 1.0}
    if min_accuracy is not None:
        floors["accuracy"] = min_accuracy
    for name, least in (min_robustness_value or {}).items():
        floors[f"effect/{slug(name)}/model_robustness_value"] = least
    return {
        PREFIX + name: MetricThreshold(threshold=least, greater_is_better=True)
        for name, least in floors.items()
    }
