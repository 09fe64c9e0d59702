"""A user's own module named `audit` in the working directory."""

import subprocess
import sys
from pathlib import Path

import pytest

import mlflow_plugin
from mlflow_plugin.evaluator import CausalAuditEvaluator


@pytest.fixture(params=["audit.py", "audit/__init__.py"])
def user_module(request):
    path = Path(request.param).resolve()
    path.parent.mkdir(exist_ok=True)
    path.write_text("open('executed', 'w').close()")
    yield path
    assert not Path("executed").exists()


def test_the_command_names_the_file_without_executing_it(user_module):
    command = [sys.executable, "-m", "mlflow_plugin.cli", "rollback", "tickets", "--alias", "live"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 2
    assert result.stderr.startswith(f"mlflow-audit: error: {user_module} hides the package")


def test_the_evaluator_and_functions_name_the_file_without_executing_it(user_module, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.delitem(sys.modules, "audit")
    evaluator, config = CausalAuditEvaluator(), {"text_column": "text"}
    assert evaluator.can_evaluate(model_type="classifier", evaluator_config=config)
    with pytest.raises(ImportError) as error:
        evaluator.evaluate(model_type="classifier", evaluator_config=config)
    assert str(user_module) in str(error.value)
    for name in mlflow_plugin.__all__:
        with pytest.raises(ImportError) as error:
            getattr(mlflow_plugin, name)
        assert str(user_module) in str(error.value)


def test_a_data_directory_named_audit_hides_nothing(monkeypatch):
    Path("audit").mkdir()
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.delitem(sys.modules, "audit")
    assert list(mlflow_plugin.thresholds()) == ["causal_audit/passed"]
