"""Each feature through each interface, start-up and logging included."""

import logging
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd

import audit
from benchmarks import corpora, zoo
from benchmarks.parallel import markdown
from benchmarks.workloads import COLUMNS, seconds

FLAGS = "--text text --label label --date date"
CONFIG = {"text_column": "text", "date_column": "date"}


def command(line):
    done = subprocess.run(
        [sys.executable, "-m", "mlflow_plugin.cli", *line.split()], capture_output=True, text=True
    )
    assert done.returncode != 2, done.stderr


def timings(both, model, uri):
    count = len(both) // 2
    original, rows = both[:count], both[count:].reset_index(drop=True)
    chances, rng = model.predict_proba(rows.text)[:, 1], np.random.default_rng(0)
    ten = {f"p{n}": (chances + rng.normal(0, 0.03, count)).clip(0.001, 0.999) for n in range(10)}
    predicted = rows.assign(pred=model.predict(rows.text), **ten)
    few = predicted.assign(label=predicted.label.where(predicted.index < 500))
    marks = {word: rows.text.str.contains(word) for word in ("the", "in", "percent")}
    several = predicted.assign(title=rows.text.str[:30], **marks)
    marked = np.column_stack([0.1 + 0.8 * own for own in marks.values()])
    for name, frame in {"original": original, "rows": predicted, "few": few}.items():
        audit.write_table(frame, f"{name}.csv", formulas="keep")
    reference = audit.fit_reference(original, **COLUMNS)
    reference.save("ref")
    run = partial(audit.audit_model, predicted, reference="ref", **COLUMNS)
    report = run(predictions="p0")
    blocked = audit.audit_model(
        rows,
        model=lambda texts: ["Says" in own for own in texts],
        text="text",
        must_not_matter=[{"says": ["says"]}],
    )
    Path("report.json").write_text(audit.to_json(blocked))
    evaluate = partial(
        mlflow.models.evaluate,
        targets="label",
        model_type="classifier",
        evaluators="causal_audit",
        evaluator_config=CONFIG | {"reference": "ref"},
    )
    cli = f"--data rows.csv {FLAGS} --reference ref --no-log"
    features = {
        "reference": (
            partial(audit.fit_reference, original, **COLUMNS),
            None,
            f"reference original.csv {FLAGS} --out ref",
        ),
        "audit of dated predictions": (
            partial(run, predictions="p0"),
            partial(evaluate, data=predicted[[*COLUMNS, "p0"]], predictions="p0"),
            f"evaluate --predictions p0 {cli}",
        ),
        "audit of a model, with experiments": (
            partial(run, model=model),
            partial(evaluate, uri, rows),
            f"evaluate {uri} {cli} --log",
        ),
        "compare ten models' predictions": (
            partial(
                audit.compare_models,
                predicted,
                reference="ref",
                predictions={name: name for name in ten},
                **COLUMNS,
            ),
            None,
            f"compare --predictions {' '.join(ten)} {cli}",
        ),
        "isolated effect": (
            partial(audit.isolated_effect, rows, text="text", treatment=["the"], outcome="label"),
            None,
            "effect rows.csv --text text --treatment words:the --outcome label --no-log",
        ),
        "synthetic check": (
            partial(audit.audit_synthetic, original, rows, **COLUMNS),
            partial(
                evaluate,
                data=rows,
                model_type="synthetic_text",
                evaluator_config=CONFIG | {"original": original},
            ),
            f"synthetic check rows.csv --original original.csv {FLAGS} --no-log",
        ),
        "two text columns": (
            partial(
                audit.audit_model, several, text=["title", "text"], label="label", predictions="p0"
            ),
            None,
            None,
        ),
        "three labels": (
            partial(audit.audit_model, several, text="text", label=list(marks), predictions=marked),
            None,
            None,
        ),
        "choosing rows": (
            partial(audit.rows_to_label, few, predictions="p0", **COLUMNS, rows=150),
            None,
            f"rows-to-label --data few.csv {FLAGS} --predictions p0 --rows 150 --out {count}.xlsx",
        ),
        "repair": (
            partial(audit.repair, original, blocked, text="text", label="label"),
            None,
            "repair original.csv --report report.json --text text --label label --out fixed.jsonl",
        ),
        "curation": (
            partial(audit.curate_synthetic, original[:500], rows, text="text", label="label"),
            None,
            None,
        ),
        "reading a CSV file": (partial(audit.read_table, "rows.csv", "text"), None, None),
        "HTML report": (partial(audit.to_html, report), None, None),
    }
    return {
        name: [seconds(work) if work else None for work in (*ways, line and partial(command, line))]
        for name, (*ways, line) in features.items()
    }


def against_a_bare_script(uri):
    """Seconds to load the model, predict and log one metric, and seconds for the audit."""
    script = (
        "import mlflow, pandas; rows = pandas.read_csv('rows.csv');"
        f"answers = mlflow.pyfunc.load_model('{uri}').predict(rows.text.tolist());"
        "mlflow.log_metric('accuracy', (answers == rows.label).mean())"
    )
    bare = partial(subprocess.run, [sys.executable, "-c", script], check=True, capture_output=True)
    return seconds(bare, 2), seconds(partial(command, f"evaluate {uri} --data rows.csv {FLAGS}"), 2)


def cpu_seconds(model, rows):
    start = time.process_time()
    audit.audit_model(rows, model=model, **COLUMNS)
    return time.process_time() - start


if __name__ == "__main__":
    data = corpora.parser(__doc__).parse_args().data.resolve()
    os.environ["PYTHONPATH"] = os.getcwd()
    logging.getLogger("mlflow").setLevel(logging.ERROR)
    texts = corpora.load("liar2", data).sample(frac=1, random_state=0).reset_index(drop=True)
    model = zoo.fit("logistic", texts[:6000], 0, other=True)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        mlflow.set_tracking_uri(f"sqlite:///{folder}/mlflow.db")
        uri = mlflow.sklearn.log_model(model, name="model", pip_requirements=[]).model_uri
        small = timings(texts[6000:7400], model, uri)
        print(
            "A bare script and the command: {:.1f} and {:.1f} s".format(*against_a_bare_script(uri))
        )
        large = timings(texts[6000:20_000], model, uri)
    print(f"A linear model on 1,500 rows: {cpu_seconds(model, texts[-1500:]):.2f} CPU s")
    rows = [
        [
            name,
            *(
                f"{a:.1f} / {b:.1f}" if a else ""
                for a, b in zip(small[name], large[name], strict=True)
            ),
        ]
        for name in small
    ]
    header = ["Seconds for 700 / 7,000 rows", "Python", "`mlflow.models.evaluate`", "Command line"]
    print(markdown(pd.DataFrame(rows, columns=header)))
