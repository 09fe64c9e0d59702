"""Each command's arguments: those of its Python function, and those for files and MLflow."""

from argparse import ArgumentParser, BooleanOptionalAction
from typing import get_args

from audit.data.writing import Formulas
from audit.effects.study import StudyOptions
from audit.fixing.repair import RepairOptions
from audit.models.chat import ChatOptions
from audit.synthetic.curation import CurationOptions
from audit.synthetic.generation import ABOUT_FORMULAS, GenerationOptions
from audit.workflows.compare import LabelledOptions
from audit.workflows.labelling import ChoosingOptions
from audit.workflows.options import ClassifierOptions
from audit.workflows.reference import ReferenceOptions
from mlflow_plugin.cli.flags import PAIRS, add_flags


def _output(parser: ArgumentParser, report: bool = True) -> None:
    add = parser.add_argument_group("output").add_argument
    add("--json", action="store_true", help="print the result as JSON, and nothing else")
    add("--quiet", action="store_true", help="show no progress")
    if report:
        add("--details", action="store_true", help="also print the statistics")
        add("--html", metavar="FILE", help="write the report as one page")
        add("--markdown", metavar="FILE", help="write a summary for a pull request")


def _logged(parser: ArgumentParser, optional: bool = True, report: bool = True) -> None:
    _output(parser, report)
    add = parser.add_argument_group("MLflow").add_argument
    add("--tracking-uri", metavar="URI", help="default: $MLFLOW_TRACKING_URI")
    add("--experiment", metavar="NAME")
    if optional:
        default = "default: when a model URI or a tracking URI is given"
        add("--log", action=BooleanOptionalAction, help=f"log to a run ({default})")


def _replication(parser: ArgumentParser, with_original: bool = True) -> None:
    add = parser.add_argument_group("replication").add_argument
    about = "published: print the IV-NLP paper's tables, with no verdict"
    add("--method", choices=["audit", "published"], help=about)
    add("--positive-class", metavar="CLASS", help="with more than two classes")
    if with_original:
        add("--original", metavar="FILE", help="the training data")
    _logged(parser)


def _classifier(parser: ArgumentParser, kind: type[ClassifierOptions]) -> None:
    parser.add_argument("--data", required=True, metavar="FILE", help="held-out rows")
    add_flags(parser, kind)


def demo(parser: ArgumentParser) -> None:
    parser.add_argument("--dir", default="causal-audit-demo", help="where to keep the store")
    _output(parser, report=False)


def reference(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE")
    parser.add_argument("--out", required=True, metavar="DIR|URI")
    add_flags(parser, ReferenceOptions)
    _output(parser)


def _one_model(parser: ArgumentParser, kind: type[ClassifierOptions]) -> None:
    parser.add_argument("model_uri", nargs="?", metavar="MODEL_URI")
    about = "labels, or a probability column (or CLASS=COLUMN) for each class"
    parser.add_argument("--predictions", nargs="+", metavar="COLUMN", help=about)
    _classifier(parser, kind)


def evaluate(parser: ArgumentParser) -> None:
    _one_model(parser, ClassifierOptions)
    _replication(parser)


def rows_to_label(parser: ArgumentParser) -> None:
    _one_model(parser, ChoosingOptions)
    parser.add_argument("--out", required=True, metavar="FILE", help=".xlsx, .csv, .tsv or .jsonl")
    parser.add_argument("--tracking-uri", metavar="URI", help="default: $MLFLOW_TRACKING_URI")
    _output(parser, report=False)


def compare(parser: ArgumentParser) -> None:
    parser.add_argument("model_uris", nargs="*", metavar="MODEL_URI")
    parser.add_argument("--predictions", nargs="+", metavar="COLUMN", help="one for each model")
    _classifier(parser, LabelledOptions)
    _replication(parser)


def effect(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE")
    add("--lexicon", metavar="FILE", help="the LIWC-format file of category:C; default: Empath")
    add("--mask", **PAIRS, help="give bounds for confounding as strong as these words")
    add("--drop", **PAIRS, help="the same for covariates or lexicon categories")
    add("--llm-variable", **PAIRS, help="represent texts by --model's answers to this question")
    add_flags(parser, StudyOptions, skip=["calibrate"])
    add_flags(parser, ChatOptions, require=False)
    _logged(parser)


def promote(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model_uri", metavar="MODEL_URI", help="models:/NAME/VERSION or models:/NAME@ALIAS")
    add("--alias", required=True)
    add("--dry-run", action="store_true", help="leave the registry as it is")
    add("--override", metavar="REASON", help="promote whatever the verdict, and record why")
    add("--skip-holder", action="store_true", help="do not compare with the alias's holder")
    _classifier(parser, LabelledOptions)
    _logged(parser, optional=False)


def repair(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="TRAIN")
    add("--report", required=True, metavar="FILE|RUN_URI", help="JSON, or runs:/RUN_ID")
    add("--out", required=True, metavar="FILE", help=".jsonl, .parquet, .csv, .tsv or .xlsx")
    add("--changes", metavar="FILE", help="each change; default: OUT.changes.jsonl")
    add(
        "--review-sheet",
        metavar="FILE",
        help="labels that look corrupted; default: OUT.review.xlsx",
    )
    add("--formulas", choices=get_args(Formulas), default="refuse", help=ABOUT_FORMULAS)
    add("--tracking-uri", metavar="URI", help="default: $MLFLOW_TRACKING_URI")
    add_flags(parser, RepairOptions, skip=["must_not_matter"])
    _output(parser)


def rollback(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="MODEL_NAME")
    parser.add_argument("--alias", required=True)
    _logged(parser, optional=False, report=False)


def generate(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="ORIGINAL")
    about = ".jsonl, .parquet, .csv, .tsv or .xlsx"
    parser.add_argument("--out", required=True, metavar="FILE", help=about)
    add_flags(parser, GenerationOptions)
    _output(parser, report=False)


def check(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="SYNTHETIC")
    add("--original", required=True, metavar="FILE")
    add("--accept", metavar="FILE", help="write the accepted rows here if the verdict is aligned")
    add("--curate", action="store_true", help="keep the largest part that is aligned")
    add("--formulas", choices=get_args(Formulas), default="refuse", help=ABOUT_FORMULAS)
    add = parser.add_argument_group("row validation").add_argument
    add("--validate", action="store_true", help="drop spoiled rows, refusals and private content")
    add("--judge", choices=["classifier", "llm"], help="also relocate rows of another class")
    add("--review-sheet", metavar="FILE", help="write a sheet for a person to fill in")
    add("--reviewed", metavar="FILE", help="apply a filled-in sheet")
    add("--fates", metavar="FILE", help="write each row's fate and reason")
    add_flags(parser, CurationOptions)
    add_flags(parser, ChatOptions, require=False)
    _replication(parser, with_original=False)
