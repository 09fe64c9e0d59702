"""The MLflow side: the evaluator, logging, the registry and the command line.

MLflow imports this package for every evaluation, ours or not, so it loads nothing until asked.
"""

import importlib
from typing import TYPE_CHECKING, Any

from mlflow_plugin.shadowing import check_audit_not_shadowed

if TYPE_CHECKING:
    from mlflow_plugin.gating import thresholds
    from mlflow_plugin.logged import compare, log_audit, predict
    from mlflow_plugin.promotion import promote, roll_back
    from mlflow_plugin.records import promotion_record
    from mlflow_plugin.tracking import log_result

NAME = "causal_audit"
__all__ = [
    "compare",
    "log_audit",
    "log_result",
    "predict",
    "promote",
    "promotion_record",
    "roll_back",
    "thresholds",
]


def __getattr__(name: str) -> Any:
    if name in __all__:
        check_audit_not_shadowed()
        for home in ("gating", "tracking", "records", "logged", "promotion"):
            if found := vars(importlib.import_module(f"{__name__}.{home}")).get(name):
                return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
