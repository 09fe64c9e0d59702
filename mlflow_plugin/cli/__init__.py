"""The `mlflow-audit` command. It imports nothing heavy until it knows that there is work to do."""

import gc
import logging
import os
import sys
import traceback
from argparse import Namespace
from collections.abc import Sequence
from contextlib import nullcontext, redirect_stdout, suppress
from typing import TextIO

from mlflow_plugin import interrupts
from mlflow_plugin.cli.arguments import build_parser
from mlflow_plugin.shadowing import check_audit_not_shadowed

ERROR, ALIAS_UNKNOWN = 2, 4


def main(argv: Sequence[str] | None = None) -> int:
    """Exits 0 if aligned or done, 1 if misaligned, 2 on any error, and 3 if inconclusive.

    It exits 4 if the server was asked to move an alias, and never said whether it did.
    """
    if argv is None:
        # Imports make millions of lasting objects, which the collector would scan again and again.
        gc.set_threshold(200_000, 20, 20)
    try:
        check_audit_not_shadowed()
    except ImportError as error:
        print(f"mlflow-audit: error: {error}", file=sys.stderr)
        return ERROR
    args = build_parser().parse_args(argv)
    log, progress = logging.getLogger("audit"), logging.StreamHandler(sys.stderr)
    log.addHandler(progress)
    log.setLevel(logging.WARNING if args.quiet else logging.INFO)
    log.propagate = False
    moves_alias = args.command in ("promote", "rollback")
    try:
        # As a program, a late Ctrl-C must not replace the exit code while Python shuts down.
        with interrupts.guarded(restore=argv is not None) if moves_alias else nullcontext():
            return _run(args)
    finally:
        log.removeHandler(progress)
        if argv is None:
            _drop_unwritten(sys.stdout, sys.stderr)
            gc.freeze()  # or it scans them once more at exit


def _run(args: Namespace) -> int:
    outcome = None
    try:
        # Whatever a model or MLflow prints must not end up in the result.
        with redirect_stdout(sys.stderr):
            from mlflow_plugin.cli import commands

            outcome = commands.run(args)
            output = commands.present(args, outcome)
        encoding = sys.stdout.encoding or "utf-8"
        print(output.encode(encoding, "backslashreplace").decode(encoding), flush=True)
    except BaseException as error:  # a model that calls sys.exit(0) has not passed either
        message = f"error: {_describe(error)}"
        code = ALIAS_UNKNOWN if type(error).__name__ == "AliasUnknown" else ERROR
        if outcome and outcome.is_final:
            message = f"could not write the result: {_describe(error)}\n{outcome.message}"
            code = outcome.code
        with suppress(OSError):
            if os.environ.get("MLFLOW_AUDIT_DEBUG"):
                traceback.print_exc()
            print(f"mlflow-audit: {message}", file=sys.stderr)
        return code
    return outcome.code


def _drop_unwritten(*streams: TextIO | None) -> None:
    """Python exits with 120 if it cannot flush a stream at the end."""
    for stream in filter(None, streams):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _describe(error: BaseException) -> str:
    if isinstance(error, KeyboardInterrupt):
        return "interrupted"
    if type(error).__module__.split(".")[0] in ("audit", "mlflow_plugin", "mlflow"):
        return str(error)
    hint = "" if isinstance(error, OSError) else " (set MLFLOW_AUDIT_DEBUG=1 for a traceback)"
    return f"{type(error).__name__}: {error}{hint}"
