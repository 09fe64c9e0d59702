"""Running a command, and writing its result."""

import json
from argparse import Namespace
from pathlib import Path

import audit
from audit.core.storage import replacing
from audit.report.markdown import sentence
from mlflow_plugin.cli import audits, fixing, promotion, synthetic
from mlflow_plugin.cli.outcome import Outcome
from mlflow_plugin.cli.paths import check_outputs


def run(args: Namespace) -> Outcome:
    check_outputs(args)
    if getattr(args, "tracking_uri", None):
        import mlflow

        mlflow.set_tracking_uri(args.tracking_uri)
    if getattr(args, "experiment", None):
        import mlflow

        from mlflow_plugin.connection import bounded_waits
        from mlflow_plugin.permissions import name_missing_permission

        experiment = f"the experiment {args.experiment!r}"
        with bounded_waits(), name_missing_permission("EDIT", experiment, "log the audit"):
            mlflow.set_experiment(args.experiment)
    if getattr(args, "method", None) == "published":
        return audits.run_published(args)
    # As in the grammar, a command's function is found by its name.
    commands = vars(audits) | vars(fixing) | vars(promotion) | vars(synthetic)
    return commands[f"run_{getattr(args, 'step', args.command)}".replace("-", "_")](args)


def present(args: Namespace, outcome: Outcome) -> str:
    """Write the reports that were asked for, and return what to print."""
    result = outcome.result
    if getattr(args, "html", None):
        _write(args.html, audit.to_html(result))
    if getattr(args, "markdown", None):
        action = sentence(outcome.extras.get("action", ""))
        parts = filter(None, [audit.to_markdown(result), action])
        _write(args.markdown, "\n".join(parts) + "\n")
    if args.json:
        content = audit.to_dict(result) if result else {}
        return json.dumps(content | outcome.extras, allow_nan=False)
    shown = audit.to_text(result, getattr(args, "details", False)) if result else ""
    return "\n\n".join(filter(None, [shown, outcome.message]))


def _write(path: str, content: str) -> None:
    with replacing(Path(path)) as scratch:
        scratch.write_text(content, encoding="utf-8")
