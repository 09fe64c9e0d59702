"""Every Python and bash snippet in the manual runs, in the order that a reader meets them."""

import re
import subprocess
from pathlib import Path

import pytest

import audit
from audit.workflows.model import ModelOptions
from mlflow_plugin.cli import main
from tests.chat_server import chat_server, completion

DOCS = Path(__file__).parents[1] / "docs"
PAGES = [
    "quick-start",
    "few-labels",
    "gating",
    "fixing",
    "synthetic-data",
    "isolated-effects",
    "method",
]


def run_snippets(pages):
    names, commands = {}, 0
    for page in pages:
        text = (DOCS / f"{page}.md").read_text()
        for kind, code in re.findall(r"```(python|bash)\n(.*?)```", text, re.DOTALL):
            if kind == "python":
                exec(code, names)
                continue
            # The shell reads the lines, and the commands then run here, which saves their imports.
            recorder = "mlflow-audit() { printf '%s\\0' \"$@\" '' >&2; }\n"
            done = subprocess.run(
                ["bash", "-ec", recorder + code], capture_output=True, text=True, check=True
            )
            for command in done.stderr.split("\0\0")[:-1]:
                assert main(command.split("\0")) == 0, command
                commands += 1
    return names, commands


def test_the_snippets_run(store):
    names, commands = run_snippets(PAGES)
    assert commands >= 8 and names["result"].metrics["causal_audit/passed"] == 1
    assert Path("accepted.jsonl").exists()


def test_the_recipe_for_each_kind_of_model_runs(store, monkeypatch):
    for module in ("tensorflow", "transformers", "xgboost"):
        pytest.importorskip(module)
    with chat_server(
        lambda prompt, _: completion("Urgent." if "furious" in prompt else "routine")
    ) as (url, requests):
        monkeypatch.setenv("LLM_URL", url)
        names, _ = run_snippets(["models"])
    assert len(requests) > 150 and list(names["report"].labels) == ["billing", "urgent"]


def test_every_option_is_documented():
    policy = set(audit.Policy.model_fields)
    for page, names in (
        ("gating", policy),
        ("reference", ModelOptions.model_fields.keys() - policy),
    ):
        content = (DOCS / f"{page}.md").read_text()
        assert [name for name in names if f"`{name}`" not in content] == []
