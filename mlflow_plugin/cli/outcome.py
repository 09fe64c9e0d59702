"""What a command gives back, and whether it is logged."""

import os
from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from audit.workflows.options import ClassifierOptions
from mlflow_plugin.cli.flags import given

EXIT_CODES = {"aligned": 0, "misaligned": 1, "inconclusive": 3}


@dataclass(frozen=True)
class Outcome:
    result: Any = None
    code: int = 0
    message: str = ""
    """What was done, said after the result."""
    extras: dict[str, Any] = field(default_factory=dict)
    """The same for JSON."""
    is_final: bool = False
    """The registry was written, so a failure to show the result cannot change the exit code."""


def logs(args: Namespace, has_model: bool = False) -> bool:
    tracked = args.tracking_uri or args.experiment or os.environ.get("MLFLOW_TRACKING_URI")
    return bool(has_model or tracked) if args.log is None else bool(args.log)


def log_if_asked(
    args: Namespace, run: Callable[[], Any], has_model: bool = False
) -> tuple[Any, str]:
    """The result, and a line that says where it was logged."""
    if not logs(args, has_model):
        return run(), ""
    from mlflow_plugin.tracking import in_a_run

    examples = getattr(args, "examples", None)
    result, run_id = in_a_run(f"causal audit: {args.command}", run, examples=examples)
    return result, f"Logged to MLflow run {run_id}."


def audit_options(args: Namespace) -> dict[str, Any]:
    return given(args, ClassifierOptions.model_fields)
