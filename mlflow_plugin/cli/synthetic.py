"""The commands that generate and check synthetic data."""

from argparse import Namespace
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

import audit
from audit.core.errors import InputError
from audit.data.files import read_text
from audit.data.writing import check_writable
from audit.models.chat import ChatOptions
from audit.report.synthetic import tallied
from audit.synthetic.acceptance import select_accepted_rows
from audit.synthetic.alignment import SyntheticOptions
from audit.synthetic.curation import CurationOptions
from audit.synthetic.generation import GenerationOptions
from mlflow_plugin.cli.flags import given
from mlflow_plugin.cli.outcome import EXIT_CODES, Outcome, log_if_asked


def run_generate(args: Namespace) -> Outcome:
    options = given(args, GenerationOptions.model_fields)
    if args.prompt:
        options["prompt"] = read_text(Path(args.prompt))
    done = audit.generate_synthetic(args.file, args.out, **options)
    return Outcome(done, 2 if done.remaining and not done.dry_run else 0)


def _judge(args: Namespace) -> Any:
    if args.judge and args.reviewed:
        raise InputError("Give either --judge or --reviewed.")
    if args.reviewed:
        return {"review": args.reviewed}
    return given(args, ChatOptions.model_fields) if args.judge == "llm" else args.judge


def _read_synthetic(args: Namespace) -> pd.DataFrame:
    """Generators write UTF-8, whatever the original's encoding is."""
    if args.encoding:
        with suppress(InputError):
            return audit.read_table(args.file, args.text, encoding="utf-8")
    return audit.read_table(args.file, args.text, encoding=args.encoding)


def run_check(args: Namespace) -> Outcome:
    for path in filter(None, (args.accept, args.fates, args.review_sheet)):
        check_writable(path)
    original = audit.read_table(args.original, args.text, encoding=args.encoding)
    synthetic = _read_synthetic(args)
    options = given(args, SyntheticOptions.model_fields)
    if args.accept:
        rows, left_out = select_accepted_rows(original, synthetic, SyntheticOptions(**options))
        check_writable(args.accept, rows, formulas=args.formulas)
    validates = args.validate or args.judge or args.reviewed or args.review_sheet
    if args.curate and validates:
        raise InputError("Curation changes no label. Give either --curate or row validation.")
    if not args.curate and (args.min_kept or args.new_classes):
        raise InputError("--min-kept and --new-classes need --curate.")
    if args.curate:
        curate = partial(audit.curate_synthetic, **given(args, CurationOptions.model_fields))
        result, logged = log_if_asked(args, lambda: curate(original, synthetic))
        if args.fates:
            audit.write_table(result.fates, args.fates, formulas="guard")
        rows, left_out = result.data, result.reasons
    elif validates or args.fates:
        validate = partial(audit.validate_synthetic, judge=_judge(args), **options)
        result, logged = log_if_asked(args, lambda: validate(original, synthetic))
        for path, table in ((args.fates, result.fates), (args.review_sheet, result.review_sheet)):
            if path:
                audit.write_table(table, path, formulas="guard")
        rows, left_out = result.rows, result.reasons
    else:
        check = partial(audit.audit_synthetic, original, synthetic, **options)
        result, logged = log_if_asked(args, check)
        if not args.accept:
            left_out = result.census.left_out
    accepted, action = bool(args.accept) and result.verdict == "aligned", ""
    if accepted:
        audit.write_table(rows, args.accept, formulas=args.formulas)
        action = f"Accepted: {len(rows):,} of {len(synthetic):,} rows are in {args.accept}."
        if left_out:
            action += f" Left out: {tallied(left_out)}."
    elif args.accept:
        action = f"Not accepted: {args.accept} was not written."
    message, count = "\n".join(filter(None, [action, logged])), len(rows) if accepted else 0
    extras = {"accepted": accepted, "accepted_rows": count, "left_out": left_out}
    return Outcome(result, EXIT_CODES[result.verdict], message, extras)
