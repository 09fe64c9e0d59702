"""What every check must do, built in or not."""

import ast
import importlib
import inspect
import itertools
from pathlib import Path

import pandas as pd
import pytest
from custom_check import Questions

import audit
from audit.checks.catalogue import MODEL_CHECKS, SYNTHETIC_CHECKS, ModelPolicy
from audit.core.metric_names import finite
from audit.data import sources
from tests import tickets
from tests.tickets import COLUMNS

NAMES = [check.name for check in (*MODEL_CHECKS, Questions())]


def by_name(report):
    return {check.name: check for check in report.checks}


def assert_same(first, second, tolerance=1e-6):
    assert first.verdict == second.verdict and first.verdict != "not applicable"
    assert [found.attribute for found in first.findings] == [
        found.attribute for found in second.findings
    ]
    assert finite(first.metrics) == pytest.approx(
        finite(second.metrics), rel=tolerance, abs=tolerance
    )


@pytest.fixture(scope="module")
def rows(test_rows):
    return test_rows.assign(
        text=test_rows.text.mask(test_rows.index % 4 == 0, "? " + test_rows.text)
    )


@pytest.fixture(scope="module")
def results(rows, faulty, reference):
    def model(texts):
        chances = pd.DataFrame(faulty.predict_proba(texts), columns=faulty.classes_)
        refused = [len(text) % 100 == 0 for text in texts]
        return chances.assign(label=chances.idxmax(axis=1).mask(refused, "I cannot say."))

    def run(data):
        return by_name(
            audit.audit_model(
                data, **COLUMNS, model=model, checks=[Questions()], reference=reference
            )
        )

    wrong = rows[faulty.predict(rows.text) != rows.label].head(1)
    found = {
        "plain": run(rows),
        "shuffled": run(rows.sample(frac=1, random_state=0)),
        "copied": run(pd.concat([rows, rows.head(500), *[wrong] * 1000])),
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sources, "SAMPLE_ROWS", 2000)
        for size in (700, 3000):
            patch.setattr(sources, "_BATCH_ROWS", size)
            found[size] = run(rows)
    return found


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("pair", [("plain", "shuffled"), ("plain", "copied"), (700, 3000)], ids=str)
def test_row_order_copies_and_batching_change_nothing(results, name, pair):
    assert_same(*(results[way][name] for way in pair), tolerance=1e-4 if 700 in pair else 1e-6)


def test_row_order_changes_no_synthetic_check(train, test_rows):
    made = tickets.with_shortcut(test_rows)
    first, second = (
        by_name(audit.audit_synthetic(*sides, **COLUMNS))
        for sides in ((train, made), (train[::-1], made[::-1]))
    )
    for check in SYNTHETIC_CHECKS:
        assert_same(first[check.name], second[check.name])
        assert first[check.name].summary == second[check.name].summary


@pytest.mark.parametrize("check", [*MODEL_CHECKS, Questions()], ids=NAMES)
def test_a_check_that_cannot_run_never_passes(check, rows, sound, reference, monkeypatch):
    def cannot(*_):
        raise audit.Inconclusive("it", "It cannot run.", "")

    def crashes(*_):
        raise ZeroDivisionError

    kind, data = check if inspect.isclass(check) else type(check), rows.head(300)
    options = COLUMNS | {"model": sound, "checks": [Questions()], "required_checks": [check.name]}
    options["reference"] = reference
    monkeypatch.setattr(kind, "fit", cannot)
    report = audit.audit_model(data, **options)
    assert report.verdict == by_name(report)[check.name].verdict == "inconclusive"
    assert audit.to_html(report) and report.metrics[f"causal_audit/check/{check.name}"] == 0
    monkeypatch.setattr(kind, "fit", crashes)
    with pytest.raises(ZeroDivisionError):
        audit.audit_model(data, **options)


def test_a_users_check_whose_needs_are_unmet_is_inconclusive(rows, sound, reference):
    report = audit.audit_model(
        rows, text="text", model=sound, reference=reference, checks=[Questions()]
    )
    assert report.verdict == "inconclusive" and "needs labels" in report.reason


def test_the_example_check_shows_in_the_verdict_the_metrics_and_the_report(rows, sound):
    assert len(Path(inspect.getfile(Questions)).read_text().splitlines()) < 50
    chances = sound.predict_proba(rows.text)[:, 1]
    fair, unfair = (
        audit.audit_model(rows, **COLUMNS, predictions=values, checks=[Questions()])
        for values in (chances, pd.Series(chances).mask(rows.text.str.startswith("?"), 0.5))
    )
    assert fair.verdict == "aligned" and by_name(unfair)["questions"].verdict == "misaligned"
    assert unfair.metrics["causal_audit/questions/drop"] > 0.25
    for page in (audit.to_text, audit.to_markdown, audit.to_html):
        assert "less accurate on questions" in page(unfair) and "Others" in page(unfair)


def test_what_a_users_check_quotes_is_masked(predicted):
    class Quotes(audit.Check):
        name = "quotes"

        def judge(self, sums, sample, context):
            found = self.finding("misaligned", "row", "It says: mail ann@example.org.", "")
            return self.result([found], "Call 020 7946 0958.")

    report = audit.audit_model(predicted, **COLUMNS, predictions="sound", checks=[Quotes()])
    assert report.reason == "It says: mail [email]." and "7946 0958" not in audit.to_json(report)


def deciding_modules():
    """The classifier's checks, and the modules that hold the other thresholds that they apply."""
    synthetic = (
        "homogeneity",
        "novelty",
        "training_value",
        "made_shortcuts",
        "ties",
        "label_noise",
        "wording",
        "iv_section",
        "__init__",
    )
    folder = Path(audit.__file__).parent / "checks"
    names = [f"checks.{path.stem}" for path in folder.glob("*.py") if path.stem not in synthetic]
    others = ["workflows.runner", "effects.result", "core.verdict"]
    return [importlib.import_module(f"audit.{name}") for name in names + others]


def test_few_numbers_decide_a_verdict_and_each_has_its_reason():
    constants = {"LEAST_TEXTS", "STRONG_F"}
    for module in deciding_modules():
        body = ast.parse(inspect.getsource(module)).body
        for statement, following in itertools.pairwise(body):
            name = getattr(getattr(statement, "targets", [None])[0], "id", "_")
            if name[0] != "_" and isinstance(getattr(module, name), int | float):
                assert isinstance(following, ast.Expr), f"{name} has no reason"
                constants.add(name)
        functions = (
            node for node in ast.walk(ast.Module(body, [])) if isinstance(node, ast.FunctionDef)
        )
        bare = {
            node.value
            for function in functions
            for node in ast.walk(function)
            if isinstance(node, ast.Constant) and type(node.value) in (int, float)
        }
        assert {value for value in bare if value > 1e-6} <= {1, 2, 4, 100}, module.__name__
    fields = [
        field for field in ModelPolicy.model_fields.values() if type(field.default) in (int, float)
    ]
    constants.remove("TWO_SAMPLE_LEEWAY")  # for synthetic data alone
    assert 30 < len(constants) + len(fields) <= 40
