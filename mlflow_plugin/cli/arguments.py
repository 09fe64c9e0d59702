"""The commands. Each one's arguments are declared only once it is chosen, so `--help` is quick."""

import pkgutil
from argparse import ArgumentParser
from typing import Any

_EXIT_CODES = (
    "Exit codes: 0 aligned or done, 1 misaligned, 2 bad input or other error, 3 inconclusive, "
    "4 an alias may or may not have moved."
)
_COMMANDS = {
    "demo": "Promote a sound model, and block and repair a faulty one, in a local store.",
    "reference": "Fit and save the topics and pattern of the original data.",
    "evaluate": "Audit a logged classifier, or its predictions.",
    "effect": "Estimate the isolated effect of one attribute on an outcome.",
    "compare": "Rank several classifiers by alignment, beside their accuracy.",
    "promote": "Give a model version an alias, only if it passes the audit.",
    "repair": "Write training data without the shortcuts that a report found.",
    "rows-to-label": "Write a sheet of the rows whose labels would settle a verdict.",
    "rollback": "Give an alias back to the version that held it before.",
    "synthetic": "Generate synthetic data, or check it against the original.",
}
_SYNTHETIC_STEPS = {
    "generate": "Have a language model rewrite each original text. Resumes if run again.",
    "check": "Audit a synthetic set against the original, and accept it only if aligned.",
}


class _Command(ArgumentParser):
    def parse_known_args(self, *args: Any, **keywords: Any) -> Any:
        name = self.prog.split()[-1].replace("-", "_")
        if name == "synthetic":
            _add_commands(self, "step", _SYNTHETIC_STEPS)
        else:
            pkgutil.resolve_name(f"mlflow_plugin.cli.grammar:{name}")(self)
        return super().parse_known_args(*args, **keywords)


def _add_commands(parser: ArgumentParser, dest: str, summaries: dict[str, str]) -> None:
    commands = parser.add_subparsers(
        dest=dest, required=True, metavar="COMMAND", parser_class=_Command
    )
    for name, summary in summaries.items():
        commands.add_parser(name, help=summary, description=summary, epilog=_EXIT_CODES)


def build_parser() -> ArgumentParser:
    summary = "Check whether a text classifier is right for the right reasons."
    parser = ArgumentParser(prog="mlflow-audit", description=summary, epilog=_EXIT_CODES)
    _add_commands(parser, "command", _COMMANDS)
    return parser
