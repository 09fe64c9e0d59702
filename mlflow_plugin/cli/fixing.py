"""The command that repairs training data."""

from argparse import Namespace
from pathlib import Path

import audit
from audit.core.options import as_list
from audit.data.columns import column_name
from audit.data.writing import OutputTable, check_writable, write_tables
from audit.fixing.output import convert_cells
from audit.fixing.repair import RepairOptions
from mlflow_plugin.cli.flags import given
from mlflow_plugin.cli.outcome import Outcome
from mlflow_plugin.cli.paths import check_outputs


def run_repair(args: Namespace) -> Outcome:
    args.changes = args.changes or f"{args.out}.changes.jsonl"
    check_outputs(args)
    for path in filter(None, (args.out, args.changes, args.review_sheet)):
        check_writable(path)
    options = given(args, RepairOptions.model_fields)
    text_names = as_list(options["text"])
    train = audit.read_table(
        args.file, text_names[0], encoding=options.get("encoding"), preserve_text=True
    )
    result = audit.repair(train, args.report, **options)
    text_columns = [column_name(train, name) for name in text_names]
    data = convert_cells(result.data, Path(args.file), Path(args.out), text_columns)
    changes = result.changes.astype({"before": str, "after": str})
    tables = [
        OutputTable(data, args.out, args.formulas),
        OutputTable(changes, args.changes, "guard"),
    ]
    message = f"Wrote {len(result.data):,} rows to {args.out}, and each change to {args.changes}."
    if len(result.review_sheet):
        sheet = args.review_sheet or f"{args.out}.review.xlsx"
        # It may hold a person's decisions by now.
        if Path(sheet).exists():
            message += f" {sheet} is left as it is."
        else:
            tables.append(OutputTable(result.review_sheet, sheet, "guard"))
            message += f" Fill in {sheet}, and give it as --reviewed."
    write_tables(tables)
    return Outcome(result, message=message)
