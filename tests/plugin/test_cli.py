import json
import os
import re
import subprocess
import sys
from pathlib import Path

import mlflow
import pytest
import yaml

import audit
from mlflow_plugin.cli import main
from tests import tickets
from tests.tickets import FLAGS


def command(*arguments):
    return subprocess.run(
        [Path(sys.executable).parent / "mlflow-audit", *arguments], capture_output=True, text=True
    )


@pytest.fixture
def rows(predicted):
    audit.write_table(predicted, "rows.csv")
    return ["--data", "rows.csv", *FLAGS]


def test_the_demo_promotes_one_model_and_blocks_the_other(tmp_path):
    done = command("demo")
    assert done.returncode == 0, done.stderr
    assert "Promoted version 1" in done.stdout and "Blocked: version 2" in done.stdout
    assert "Promoted version 3" in done.stdout
    assert "Zenlo" in done.stdout and "mlflow ui" in done.stdout
    assert {each.name for each in tmp_path.iterdir()} - {"mlruns"} == {"causal-audit-demo"}
    store = f"sqlite:///{tmp_path}/causal-audit-demo/mlflow.db"
    client = mlflow.MlflowClient(store, store)
    runs = [client.get_model_version("ticket-urgency", n).tags["causal_audit_run_id"] for n in "12"]
    sound, faulty = (client.get_run(each).data.metrics["causal_audit/accuracy"] for each in runs)
    assert faulty > sound + 0.01
    assert f"{sys.executable} -m mlflow ui --backend-store-uri {store}" in done.stdout
    address = re.search(
        r"open http://\S+/#/experiments/(\d+)/runs/(\w+)/artifacts/(\S+)", done.stdout
    )
    assert address.group(1, 2) == (client.get_run(runs[1]).info.experiment_id, runs[1])
    assert address[3] in [own.path for own in client.list_artifacts(runs[1])]


def test_exit_codes_and_json_alone_on_stdout(rows, train, predicted, capsys, tmp_path):
    audit.write_table(train, "train.xlsx")
    assert main(["reference", "train.xlsx", *FLAGS, "--out", "ref"]) == 0
    capsys.readouterr()
    assert (
        main(
            [
                "evaluate",
                *rows,
                "--predictions",
                "sound",
                "--reference",
                "ref",
                "--json",
                "--attribute",
                "anger=furious,cross",
            ]
        )
        == 0
    )
    printed = capsys.readouterr()
    assert json.loads(printed.out)["metrics"]["causal_audit/effect/anger/model_effect"] > 0
    assert re.search(r"Running \d+ checks", printed.err)
    assert (
        main(
            ["evaluate", *rows, "--predictions", "faulty", "--html", "r.html", "--markdown", "r.md"]
        )
        == 1
    )
    assert "iphone" in Path("r.html").read_text() and "**Misaligned.**" in Path("r.md").read_text()
    assert main(["evaluate", *rows, "--predictions", "sund"]) == 2
    assert "Did you mean 'sound'" in capsys.readouterr().err
    audit.write_table(predicted.head(200), "rows.csv")
    assert main(["evaluate", *rows, "--predictions", "sound"]) == 3
    assert not (tmp_path / "mlflow.db").exists()


class Quits(mlflow.pyfunc.PythonModel):
    def predict(self, context, model_input, params=None):
        print("chatter")
        sys.exit(0)


def test_a_logged_model_is_audited_and_a_crash_never_exits_0(store, rows, sound, capsys):
    assert main(["evaluate", tickets.log(sound).model_uri, *rows]) == 0
    assert mlflow.last_active_run().info.run_id in capsys.readouterr().out
    mlflow.pyfunc.save_model("quits", python_model=Quits(), pip_requirements=[])
    assert main(["evaluate", "quits", *rows, "--json"]) == 2
    assert capsys.readouterr().out == ""


def test_effect(rows, capsys):
    arguments = [
        "effect",
        "rows.csv",
        "--text",
        "text",
        "--outcome",
        "faulty",
        "--treatment",
        "words:iphone",
        "--json",
    ]
    assert (
        main(
            [
                *arguments,
                "--dimensions",
                "5,20",
                "--confounding",
                "0.1",
                "0.1",
                "--mask",
                "haste=now,quickly",
                "--html",
                "e.html",
            ]
        )
        == 0
    )
    result = json.loads(capsys.readouterr().out)
    assert result["outcome"] == "faulty = urgent"
    assert 0.2 < result["assumed_bounds"][0]["low"] < result["estimate"]
    assert len(result["candidates"]) == 2 and len(result["benchmarks"]) == 1
    assert Path("e.html").read_text().count("<figure>") == 3


def test_synthetic_rows_are_written_only_when_aligned(train, test_rows):
    audit.write_table(train, "real.csv")
    check = [
        "synthetic",
        "check",
        "made.jsonl",
        "--original",
        "real.csv",
        *FLAGS,
        "--accept",
        "accepted.parquet",
    ]
    audit.write_table(tickets.with_shortcut(test_rows), "made.jsonl")
    assert main(check) == 1
    assert not Path("accepted.parquet").exists()
    audit.write_table(test_rows, "made.jsonl")
    assert main([*check, "--validate", "--fates", "fates.csv"]) == 0
    kept = (audit.read_table("fates.csv", "fate").fate == "kept").sum()
    assert 3000 < kept == len(audit.read_table("accepted.parquet", "text"))
    assert main([*check[:-1], "real.csv"]) == 2


def test_the_published_method_prints_tables_and_no_verdict(rows, capsys):
    assert (
        main(["compare", *rows, "--predictions", "sound", "faulty", "--method", "published"]) == 0
    )
    printed = capsys.readouterr().out
    assert all(
        each in printed
        for each in ("Tables 6 and 8", "Table 9", "Table 11", "Tables 14-16", "Table 17", "rank 2")
    )
    assert "ALIGNED" not in printed


@pytest.mark.parametrize(
    "outputs",
    [
        ["--html", "same", "--markdown", "./same"],
        ["--html", "same", "--markdown", "same/summary.md"],
        ["--html", "ref/reference.json"],
        ["--html", "link"],
        ["--html", "hard link"],
        ["--html", "pipe"],
        ["--html", "ref"],
        ["--html", "rows.csv/report.html"],
    ],
    ids=" ".join,
)
def test_outputs_that_would_lose_something_are_refused_first(rows, reference, outputs, capsys):
    def files():
        return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}

    reference.save("ref")
    os.symlink("ref/reference.json", "link")
    os.link("rows.csv", "hard link")
    os.mkfifo("pipe")
    before = files()
    assert main(["evaluate", *rows, "--predictions", "sound", "--reference", "ref", *outputs]) == 2
    assert files() == before
    assert len(capsys.readouterr().err.splitlines()) == 1


def test_no_pull_request_can_cancel_a_promotion_in_the_example_workflow():
    workflow = Path(__file__).parents[2] / "examples" / "github-actions.yml"
    concurrency = yaml.safe_load(workflow.read_text())["concurrency"]
    template = concurrency if isinstance(concurrency, str) else concurrency["group"]
    main_group, pull_request_group = (
        template.replace("${{ github.ref }}", ref)
        for ref in ("refs/heads/main", "refs/pull/7/merge")
    )
    assert main_group != pull_request_group and "${{" not in main_group
    assert concurrency["cancel-in-progress"] is False


def test_commands_load_mlflow_only_when_they_use_it():
    script = "import sys, mlflow_plugin.cli.commands; sys.exit('mlflow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_help_loads_nothing_heavy():
    script = (
        "import sys, mlflow_plugin.cli as cli; cli.build_parser().format_help();"
        " print(sorted({'numpy', 'mlflow', 'audit'} & set(sys.modules)))"
    )
    assert (
        subprocess.run(
            [sys.executable, "-c", script], capture_output=True, text=True
        ).stdout.strip()
        == "[]"
    )
    assert command("evaluate", "--nonsense").returncode == 2
