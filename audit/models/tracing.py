"""Keep the audit's model calls, and so the user's texts, out of MLflow's traces."""

import sys
from collections.abc import Callable
from typing import Any


def call_without_tracing(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call `function` with MLflow's tracing off. Nothing is traced unless MLflow is imported."""
    provider = sys.modules.get("mlflow.tracing.provider")
    # If tracing is already off, MLflow's decorator holds a lock that loading a model also takes.
    if provider is None or not provider.is_tracing_enabled():
        return function(*arguments)
    return provider.trace_disabled(function)(*arguments)
