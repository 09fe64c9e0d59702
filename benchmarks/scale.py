"""Time and memory from a hundred thousand to ten million rows, and Spark against one machine."""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

import audit
from benchmarks import corpora, workloads
from benchmarks.parallel import markdown

PART = 100_000


def write_parts(folder, parts, data):
    frame = workloads.rows(PART, data)
    frame["p"] = workloads.model(data).predict_proba(frame.text)[:, 1]
    for part in range(parts):
        numbered = frame.assign(text=frame.text + f" {part}", date=frame.date.astype(str))
        numbered.to_parquet(folder / f"{part:03}.parquet", index=False)


def one_run(way, folder):
    data = folder
    if way == "pandas":
        data = pd.read_parquet(folder)
    elif way == "CSV":
        data = f"{folder}.csv"
    elif way.startswith("Spark"):
        from pyspark.sql import SparkSession

        os.environ |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
        start = SparkSession.builder.master if way == "Spark" else SparkSession.builder.remote
        builder = start("local[2]").config("spark.ui.enabled", "false")
        data = builder.config("spark.sql.shuffle.partitions", 4).getOrCreate().read.parquet(folder)
    start = time.perf_counter()
    report = audit.audit_model(data, predictions="p", **workloads.COLUMNS)
    taken = time.perf_counter() - start
    gaps = [(float(own), 1.0) for own in report.timeline.gaps["all texts"]]
    figures = [
        report.strength,
        *(side for each in report.effects for side in (each.label, each.model, each.gap)),
    ]
    estimates = [(each.estimate, each.se) for each in figures]
    estimates += [
        pair for each in report.pattern.model for pair in zip(each.estimate, each.se, strict=True)
    ]
    return (
        taken,
        workloads.peak_gigabytes(),
        str(report.verdict),
        len(audit.to_html(report).encode()),
        estimates + gaps,
    )


if __name__ == "__main__":
    parser = corpora.parser(__doc__)
    parser.add_argument("--one", nargs=2, help="WAY FOLDER")
    args = parser.parse_args()
    if args.one:
        print(json.dumps(one_run(*args.one)))
        raise SystemExit
    table, estimates = [], {}
    for parts, ways in {
        1: ["pandas", "Spark", "Spark Connect"],
        10: ["Parquet", "CSV"],
        100: ["Parquet"],
    }.items():
        with tempfile.TemporaryDirectory() as scratch:
            (folder := Path(scratch, "rows")).mkdir()
            write_parts(Path(folder), parts, args.data)
            if "CSV" in ways:
                pd.read_parquet(folder).to_csv(f"{folder}.csv", index=False)
            for way in ways:
                printed = workloads.in_own_process(
                    "benchmarks.scale", "--data", args.data, "--one", way, folder
                )
                taken, memory, verdict, page, estimates[parts, way] = json.loads(printed)
                table.append(
                    [
                        f"{parts * PART:,}",
                        way,
                        f"{taken:.0f} s",
                        f"{memory:.2f} GB",
                        verdict,
                        f"{page / 1e3:.0f} kB",
                    ]
                )
                print(table[-1], file=sys.stderr)
    print(
        markdown(
            pd.DataFrame(
                table, columns=["Rows", "From", "Time", "Peak memory", "Verdict", "Report"]
            )
        )
    )
    pairs = [
        pair
        for way in ("Spark", "Spark Connect")
        for pair in zip(estimates[1, way], estimates[1, "pandas"], strict=True)
    ]
    print(
        "Spark and pandas differ by at most"
        f" {max(abs(a - b) / se for (a, _), (b, se) in pairs):.1g} standard errors."
    )
