"""The commands that audit. MLflow is imported only by those that use it."""

from argparse import Namespace
from functools import partial
from pathlib import Path
from typing import Any

import audit
from audit.core.errors import InputError
from audit.data.writing import check_writable
from audit.effects.study import StudyOptions
from audit.models.chat import ChatOptions
from audit.synthetic.samples import SourceOptions
from audit.workflows.options import ClassifierOptions
from audit.workflows.reference import ReferenceOptions
from audit.workflows.sheets import labelling_sheet
from mlflow_plugin.cli.flags import attribute, calibration, given, prediction_columns
from mlflow_plugin.cli.outcome import EXIT_CODES, Outcome, audit_options, log_if_asked, logs


def _read(path: str, args: Namespace) -> Any:
    return audit.read_table(path, args.text, encoding=args.encoding)


def _load(uri: str, args: Namespace) -> Any:
    from mlflow_plugin.models import adapted, load

    return adapted(load(uri), args.text, args.label)


def run_demo(args: Namespace) -> Outcome:
    from mlflow_plugin import demo

    story, verdicts = demo.run_demo(Path(args.dir))
    return Outcome(message=story, extras=verdicts)


def run_reference(args: Namespace) -> Outcome:
    reference = audit.fit_reference(args.file, **given(args, ReferenceOptions.model_fields))
    reference.save(args.out)
    return Outcome(reference, message=f"Saved to {args.out}.")


def _model_options(args: Namespace) -> dict[str, Any]:
    if bool(args.model_uri) == bool(args.predictions):
        raise InputError("Give either a MODEL_URI or --predictions.")
    options = audit_options(args)
    if args.predictions:
        options["predictions"] = prediction_columns(args.predictions)
    return options


def run_rows_to_label(args: Namespace) -> Outcome:
    check_writable(args.out)
    options = _model_options(args) | given(args, ["rows"])
    model = _load(args.model_uri, args) if args.model_uri else None
    rows = audit.rows_to_label(args.data, model=model, **options)
    sheet = labelling_sheet(rows, ClassifierOptions(text=args.text, label=args.label))
    audit.write_table(sheet, args.out, formulas="guard")
    message = (
        f"Wrote {len(sheet):,} rows to {args.out}. Fill in its column {args.label!r}, and audit "
        f"the same data with --label-sheet {args.out}."
    )
    return Outcome(message=message, extras={"rows": sheet["row"].tolist()})


def run_evaluate(args: Namespace) -> Outcome:
    options = _model_options(args)
    if logs(args, bool(args.model_uri)):
        import mlflow

        from mlflow_plugin.logged import log_audit

        report = log_audit(args.data, args.model_uri, **options)
        message = f"Logged to MLflow run {mlflow.last_active_run().info.run_id}."
        return Outcome(report, EXIT_CODES[report.verdict], message)
    model = _load(args.model_uri, args) if args.model_uri else None
    if model:
        from mlflow_plugin.models import title_of

        options.setdefault("model_name", title_of(None, args.model_uri))
    report = audit.audit_model(args.data, model=model, **options)
    return Outcome(report, EXIT_CODES[report.verdict])


def _candidates(args: Namespace, uris: list[str]) -> dict[str, Any]:
    columns = getattr(args, "predictions", None) or []
    if len({*uris, *columns}) < len(uris) + len(columns):
        raise InputError("A model is given twice.")
    models = {uri: _load(uri, args) for uri in uris}
    return {"models": models, "predictions": {name: name for name in columns}}


def run_compare(args: Namespace) -> Outcome:
    options = _candidates(args, args.model_uris) | audit_options(args)
    compare = partial(audit.compare_models, args.data, **options)
    comparison, message = log_if_asked(args, compare, bool(args.model_uris))
    return Outcome(comparison, message=message)


def run_published(args: Namespace) -> Outcome:
    options = given(args, [*SourceOptions.model_fields, "reference", "positive_class"])
    if args.original:
        options["original"] = _read(args.original, args)
    if args.command == "synthetic":
        if args.accept:
            raise InputError("The published procedure gives no verdict, so it accepts nothing.")
        data, options["synthetic"] = options["original"], _read(args.file, args)
    else:
        uris = args.model_uris if args.command == "compare" else [*filter(None, [args.model_uri])]
        data, options = _read(args.data, args), options | _candidates(args, uris)
        if args.command == "evaluate" and args.predictions:
            options["predictions"] = {"the model": prediction_columns(args.predictions)}
    return Outcome(audit.replicate_published(data, **options))


def run_effect(args: Namespace) -> Outcome:
    options = given(args, StudyOptions.model_fields)
    options["calibrate"] = calibration(args)
    if args.target and args.target.lower() not in ("iatt", "iate"):
        options["target"] = _read(args.target, args)
    if args.llm_variable:
        chat = given(args, ChatOptions.model_fields)
        model, variables = chat.pop("model", None), dict(args.llm_variable)
        options["representation"] = {"llm": model, "variables": variables, **chat}
    options["treatment"] = attribute(args.treatment, "column", args.lexicon)
    effect, message = log_if_asked(args, lambda: audit.isolated_effect(args.file, **options))
    return Outcome(effect, 0 if effect.conclusive else EXIT_CODES["inconclusive"], message)
