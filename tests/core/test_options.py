"""Options are declared once, and every interface follows."""

import doctest
import inspect
import subprocess
import sys
from pathlib import Path

import pytest

import audit
import mlflow_plugin
from audit.checks.catalogue import ModelPolicy, SyntheticPolicy
from mlflow_plugin.cli.arguments import build_parser
from tests import tickets
from tests.tickets import COLUMNS

PUBLIC = [
    function
    for package in (audit, mlflow_plugin)
    for name in package.__all__
    if inspect.isfunction(function := getattr(package, name))
]
WITH_OPTIONS = [function for function in PUBLIC if hasattr(function, "__signature__")]


@pytest.mark.parametrize("function", PUBLIC, ids=lambda function: function.__name__)
def test_keywords_are_spelt_out_and_documented(function):
    parameters = inspect.signature(function).parameters
    assert not any(own.kind == own.VAR_KEYWORD for own in parameters.values())
    if function in WITH_OPTIONS:
        assert all(name in function.__doc__ for name in parameters) and ">>>" in function.__doc__


def test_the_examples_run(store, sound, faulty, test_rows):
    for model in (sound, faulty):
        tickets.log(model, registered_model_name="tickets")
    names = {"audit": audit, "mlflow_plugin": mlflow_plugin, "test": test_rows}
    runner = doctest.DocTestRunner()
    for function in PUBLIC:
        runner.run(
            doctest.DocTestParser().get_doctest(
                function.__doc__ or "", dict(names), function.__name__, None, 0
            )
        )
    assert runner.failures == 0 and runner.tries > 20


def test_a_type_checker_sees_the_keywords(tmp_path):
    pytest.importorskip("mypy")
    (tmp_path / "use.py").write_text("import audit\nreveal_type(audit.audit_model)\n")
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", str(tmp_path / "use.py")]
    shown = subprocess.run(
        command, cwd=Path(audit.__file__).parents[1], capture_output=True, text=True
    ).stdout
    assert "label: " in shown and "min_accuracy: " in shown


@pytest.mark.parametrize(
    ("command", "policy"),
    [
        ("evaluate --data a", ModelPolicy),
        ("compare --data a", ModelPolicy),
        ("promote uri --alias a --data a", ModelPolicy),
        ("synthetic check a --original b", SyntheticPolicy),
    ],
)
def test_every_policy_field_has_a_flag(command, policy):
    args = build_parser().parse_args([*command.split(), *tickets.FLAGS])
    assert policy.model_fields.keys() <= vars(args).keys()
    assert {*ModelPolicy.model_fields, *SyntheticPolicy.model_fields} == {
        *audit.Policy.model_fields
    }


def test_flags_override_the_policy_file(predicted, capsys):
    from mlflow_plugin.cli import main

    audit.write_table(predicted, "rows.csv")
    Path("policy.toml").write_text("min_accuracy = 0.99\n")
    command = [
        "evaluate",
        "--predictions",
        "sound",
        "--data",
        "rows.csv",
        *tickets.FLAGS,
        "--policy",
        "policy.toml",
    ]
    assert (main(command), main([*command, "--min-accuracy", "0.5", "--no-calibrate"])) == (1, 0)
    assert main([*command[:-2], "--attribute", "a=furious", "--min-robustness-value", "a=5"]) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"required_checks": ["strength"]}, "Unknown check in required_checks 'strength'"),
        (
            {"policy": {"min_accuracy": 0.8}},
            "'min_accuracy', which this kind of audit cannot apply",
        ),
        ({"min_accuracy": 0.8}, "Unknown option 'min_accuracy'"),
    ],
)
def test_a_policy_field_that_cannot_apply_is_an_error(train, test_rows, options, message):
    with pytest.raises(audit.InputError, match=message):
        audit.audit_synthetic(train, test_rows.head(100), **COLUMNS, **options)
