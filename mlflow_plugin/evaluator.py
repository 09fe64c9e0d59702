"""The `causal_audit` evaluator. An import error here would break everyone's evaluations."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

from mlflow.models.evaluation import ModelEvaluator

from mlflow_plugin import NAME
from mlflow_plugin.shadowing import check_audit_not_shadowed


class CausalAuditEvaluator(ModelEvaluator):  # type: ignore[misc]
    @classmethod
    def can_evaluate(cls, *, model_type: Any, evaluator_config: Any, **kwargs: Any) -> bool:
        if not isinstance(evaluator_config, Mapping):
            return False
        # A misspelt key is claimed too: declining would skip the audit without a word.
        keys = [str(key) for key in evaluator_config]
        misspelt = get_close_matches("text_column", keys, cutoff=0.88)
        return bool(misspelt or {NAME, "date_column"} & set(keys))

    def evaluate(self, **arguments: Any) -> Any:
        check_audit_not_shadowed()
        from mlflow_plugin.evaluation import evaluate

        return evaluate(**arguments)
