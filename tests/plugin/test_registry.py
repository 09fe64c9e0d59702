"""Promotion and rollback in a real SQL store."""

import itertools
import json
import re
import shutil
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import mlflow
import pytest
from click.testing import CliRunner
from mlflow.cli import gc
from mlflow.environment_variables import (
    MLFLOW_HTTP_REQUEST_MAX_RETRIES,
    MLFLOW_HTTP_REQUEST_TIMEOUT,
)
from mlflow.exceptions import MlflowException
from mlflow.models import infer_signature
from mlflow.store.model_registry.sqlalchemy_store import SqlAlchemyStore

import audit
import mlflow_plugin
from audit.checks.catalogue import ModelPolicy
from mlflow_plugin import headlines
from mlflow_plugin.cli import main
from mlflow_plugin.connection import bounded_waits
from mlflow_plugin.registry import RegistryChanged
from tests import tickets
from tests.tickets import COLUMNS

FORMATS_DIRECTORY = Path(__file__).parents[1] / "formats"
# The JSON of these 650 terms exceeds the 8,000 characters of a run's tag.
TERMS = ["product-" + "".join(letters) for letters in itertools.product("bcdfghklm", repeat=3)][
    :650
]


@pytest.fixture(scope="module")
def folders(tmp_path_factory, sound, faulty, train):
    """Versions 1 and 2 are sound, 3 is faulty, 4 is sound but weak, and 5 raises."""
    weak = tickets.fit(train, stop_words=["now", "later", "maybe", "quickly"])
    broken = tickets.fit(train)
    del broken[-1].coef_
    root = tmp_path_factory.mktemp("models")
    for number, model in enumerate((sound, faulty, weak, broken)):
        options = {"pip_requirements": [], "serialization_format": "cloudpickle"}  # loads faster
        mlflow.sklearn.save_model(model, root / str(number), **options)
    return [(root / number).as_uri() for number in "00123"]


@pytest.fixture
def registry(store, folders):
    name = uuid.uuid4().hex
    store.create_registered_model(name)
    for folder in folders:
        store.create_model_version(name, folder)
    return store, name


@pytest.fixture
def promote(registry, test_rows, reference):
    def run(version, data=test_rows, **options):
        uri = f"models:/{registry[1]}{version if str(version).startswith('@') else f'/{version}'}"
        defaults = {"alias": "champion", "reference": reference, **COLUMNS}
        return mlflow_plugin.promote(uri, data, **defaults | options)

    return run


def state(client, name):
    versions = [client.get_model_version(name, number) for number in "12345"]
    return {
        alias: str(each) for alias, each in client.get_registered_model(name).aliases.items()
    }, [each.tags for each in versions]


def account(client, done):
    """What the run and the version say of a promotion."""
    run, tags = client.get_run(done.run_id), client.get_model_version(done.name, done.version).tags
    outcome, reason = (
        run.data.tags[f"causal_audit.{key}"] for key in ("outcome", "outcome_reason")
    )
    assert run.info.run_name.startswith(f"{outcome}: ")
    assert (tags["causal_audit_outcome"], tags["causal_audit_reason"]) == (outcome, reason)
    return outcome, reason


def test_promotions_are_gated_traced_and_undone(registry, promote):
    client, name = registry
    first = promote(1)
    assert (first.moved, first.previous_version, first.comparison) == (True, None, None)
    blocked = promote(3)
    assert (blocked.approved, blocked.report.findings[0].attribute) == (False, "iphone")
    assert state(client, name)[0] == {"champion": "1"}
    assert state(client, name)[1][2]["causal_audit_verdict"] == "misaligned"
    second = promote(2)
    record = mlflow_plugin.promotion_record(name, "champion")
    assert (record["previous_version"], record["run_id"], record["data_digest"]) == (
        "1",
        second.run_id,
        second.report.digests["data_digest"],
    )
    assert record["policy"] == ModelPolicy().describe()
    assert not promote(2).moved
    assert account(client, second)[0] == "promoted"
    assert mlflow_plugin.roll_back(name, "champion") == "1"
    assert account(client, second)[0] == "rolled back"
    assert mlflow_plugin.roll_back(name, "champion") is None
    assert state(client, name)[0] == {}


def test_a_clearly_less_accurate_model_does_not_replace_a_sound_holder(registry, promote):
    client, name = registry
    client.set_registered_model_alias(name, "champion", "1")
    weak = promote(4)
    assert (weak.report.verdict, weak.approved) == ("aligned", False)
    outcome, reason = account(client, weak)
    assert outcome == "blocked" and "less accurate" in reason
    client.set_registered_model_alias(name, "champion", "3")
    assert promote(4).moved


def test_dry_runs_inconclusive_audits_and_errors_move_nothing(registry, promote, test_rows):
    client, name = registry
    client.set_registered_model_alias(name, "champion", "2")
    before = state(client, name)
    rehearsal = promote(1, dry_run=True)
    assert rehearsal.action.startswith("Would promote")
    assert client.get_run(rehearsal.run_id).data.tags["causal_audit.outcome"] == "dry run: promoted"
    with pytest.raises(audit.InputError, match="cannot predict"):
        promote(5, override="even an override needs an audit")
    with pytest.raises(audit.InputError, match="written reason"):
        promote(3, override=" ")
    assert state(client, name) == before
    assert promote(1, test_rows.head(200)).report.verdict == "inconclusive"
    assert state(client, name)[0] == before[0]


def test_an_override_is_recorded_and_a_copied_record_is_not_trusted(registry, promote):
    client, name = registry
    outcome, reason = account(client, promote(3, override="Agreed in review 4711"))
    assert outcome == "overridden" and "review 4711" in reason
    record = mlflow_plugin.promotion_record(name, "champion")
    assert (record["verdict"], record["override_reason"]) == ("misaligned", "Agreed in review 4711")
    copy = client.copy_model_version(f"models:/{name}/3", f"{name}-copy")
    client.set_registered_model_alias(copy.name, "champion", copy.version)
    assert (
        "causal_audit_promotion_champion" in client.get_model_version(copy.name, copy.version).tags
    )
    assert mlflow_plugin.promotion_record(copy.name, "champion") is None


def during_the_audit(action):
    """An attribute that runs `action` when the audit first looks at a text."""
    pending = [action]

    def attribute(text):
        while pending:
            pending.pop()()
        return "furious" in text

    return {"attributes": {"anger": attribute}}


@pytest.mark.parametrize("alias", ["champion", "challenger"])
def test_an_alias_that_moves_during_the_audit_stops_the_promotion(registry, promote, alias):
    client, name = registry
    client.set_registered_model_alias(name, "challenger", "1")
    with pytest.raises(RegistryChanged):
        promote(
            "@challenger",
            **during_the_audit(lambda: client.set_registered_model_alias(name, alias, "3")),
        )
    assert state(client, name) == ({"challenger": "1"} | {alias: "3"}, [{}] * 5)


def test_tags_are_taken_back_when_the_alias_cannot_be_set(registry, promote, monkeypatch):
    def refuse(*_):
        raise MlflowException("permission denied")

    monkeypatch.setattr(mlflow.MlflowClient, "set_registered_model_alias", refuse)
    with pytest.raises(MlflowException, match="permission denied"):
        promote(1)
    assert state(*registry) == ({}, [{}] * 5)


def test_the_commands_exit_codes(registry, test_rows, capsys):
    name = registry[1]
    audit.write_table(test_rows, "rows.csv")
    data = ["--data", "rows.csv", *tickets.FLAGS]
    assert [
        main(["promote", f"models:/{name}/{n}", "--alias", "champion", *data]) for n in (1, 3, 5)
    ] == [0, 1, 2]
    capsys.readouterr()
    assert main(["compare", f"models:/{name}/3", f"models:/{name}@champion", *data, "--json"]) == 0
    assert (
        json.loads(capsys.readouterr().out)["reason"] == f"Only models:/{name}@champion is aligned."
    )
    assert [main(["rollback", name, "--alias", "champion"]) for _ in range(2)] == [0, 2]


def test_auditing_the_holder_again_leaves_the_account_of_its_promotion(
    registry, promote, test_rows
):
    promote(1)
    before = state(*registry), mlflow_plugin.promotion_record(registry[1], "champion")
    assert promote(1, test_rows.head(200)).report.verdict == "inconclusive"
    assert (state(*registry), mlflow_plugin.promotion_record(registry[1], "champion")) == before


@pytest.fixture
def force(promote, test_rows):
    """A quick promotion, for tests to which the verdict does not matter."""
    defaults = {
        "override": "Needed for a test",
        "compare_with_holder": False,
        "intervention_budget": 0,
    }
    return lambda version, **options: promote(version, test_rows.head(200), **defaults | options)


def test_two_promotions_in_one_run_keep_their_records(registry, force):
    with mlflow.start_run(run_name="release") as run:
        force(1, override="The first reason")
        force(2, override="The second reason")
    assert mlflow_plugin.roll_back(registry[1], "champion") == "1"
    record = mlflow_plugin.promotion_record(registry[1], "champion")
    assert record["override_reason"] == "The first reason"
    assert registry[0].get_run(run.info.run_id).info.run_name == "release"


def test_uris_are_resolved_as_mlflow_resolves_them(registry, force):
    client, name = registry
    client.delete_model_version(name, "5")
    client.transition_model_version_stage(name, "2", "Staging")
    assert [force(each, dry_run=True).version for each in ("Latest", "staging")] == ["4", "2"]
    with pytest.raises(audit.InputError, match="@absent"):
        force("@absent")


@pytest.mark.parametrize("named", [True, False])
def test_a_model_whose_pyfunc_cannot_serve_is_not_promoted(registry, force, sound, train, named):
    client, name = registry
    signature = infer_signature(train[["text"]] if named else train.text.rename(None), train.label)
    tickets.log(sound, signature=signature, registered_model_name=name)
    with pytest.raises(audit.InputError, match="would not serve what is audited"):
        force(6)
    assert state(client, name)[0] == {}


def test_a_pyfunc_that_answers_otherwise_is_not_promoted(registry, force, monkeypatch):
    predict = mlflow.pyfunc.PyFuncModel.predict
    monkeypatch.setattr(mlflow.pyfunc.PyFuncModel, "predict", lambda *given: predict(*given)[::-1])
    with pytest.raises(audit.InputError, match="other answers"):
        force(1)


def test_a_registry_apart_from_tracking(registry, force, sound, empty_store):
    client, name = registry
    logged = tickets.log(sound)
    client.create_model_version(name, logged.artifact_path)
    other = Path(shutil.copy(empty_store, "other.db")).resolve()
    mlflow.set_tracking_uri(f"sqlite:///{other}")
    mlflow.set_experiment("elsewhere")
    done = force(6)
    assert done.moved and mlflow.get_run(done.run_id).data.metrics == done.report.metrics
    assert mlflow_plugin.promotion_record(name, "champion")["run_id"] == done.run_id


@pytest.fixture
def unity_catalog(monkeypatch):
    """Unity Catalog's documented rules, laid over the SQL store."""

    def before(method, change):
        original = getattr(SqlAlchemyStore, method)
        monkeypatch.setattr(
            SqlAlchemyStore, method, lambda self, *args: original(self, *change(self, *args))
        )

    def check(tag, tags):
        if re.search(r"[.,\-=/:]", tag.key) or len(tag.value) > 1000 or len({*tags, tag.key}) > 20:
            raise MlflowException.invalid_parameter_value(f"Invalid tag {tag.key}")
        if tag.value != tag.value.strip():
            raise MlflowException.invalid_parameter_value(f"Space around the value of {tag.key}")
        return tag

    before(
        "set_model_version_tag",
        lambda self, name, n, tag: (name, n, check(tag, self.get_model_version(name, n).tags)),
    )
    before(
        "set_registered_model_tag",
        lambda self, name, tag: (name, check(tag, self.get_registered_model(name).tags)),
    )
    for method in (
        "set_registered_model_alias",
        "delete_registered_model_alias",
        "get_model_version_by_alias",
    ):
        before(method, lambda _, name, alias, *rest: (name, alias.lower(), *rest))
    monkeypatch.setattr(SqlAlchemyStore, "get_latest_versions", None)


def test_unity_catalog_takes_the_tags_and_gives_the_record_back_whole(
    store, folders, unity_catalog, test_rows
):
    name, reason = "main.support.tickets", "é" * 1000
    store.create_registered_model(name)
    for number, alias in enumerate(("Champion-EU", "champion-eu"), 1):
        store.create_model_version(name, folders[0])
        uri, rows = f"models:/{name}/{number}", test_rows.head(200)
        mlflow_plugin.promote(uri, rows, alias=alias, override=reason, **COLUMNS)
    record = mlflow_plugin.promotion_record(name, "CHAMPION-EU")
    assert (record["override_reason"], record["policy"]) == (reason, ModelPolicy().describe())
    assert [mlflow_plugin.roll_back(name, "Champion-EU") for _ in "12"] == ["1", None]


def test_unity_catalog_finds_the_holder_whatever_the_case(registry, promote, unity_catalog):
    registry[0].set_registered_model_alias(registry[1], "Champion", "1")
    weak = promote(4, alias="Champion", dry_run=True)
    assert (weak.previous_version, weak.approved) == ("1", False)


def test_a_version_with_no_room_for_tags_is_left_as_it_was(registry, force, unity_catalog):
    client, name = registry
    for number in range(16):
        client.set_model_version_tag(name, "1", f"own_{number}", "kept")
    before = state(client, name)
    with pytest.raises(MlflowException, match="Invalid tag"):
        force(1)
    assert state(client, name) == before


def test_other_registries_keep_aliases_of_different_case_apart(registry, force):
    client, name = registry
    force(1)
    assert force(2, alias="Champion").previous_version is None
    client.set_registered_model_alias(name, "Champion", "1")
    assert mlflow_plugin.promotion_record(name, "Champion") is None


def test_unity_catalog_accepts_a_reason_that_is_truncated_at_a_space(
    registry, force, unity_catalog
):
    client, name = registry
    # Every second character is a space, so one of the two reasons is truncated at a space.
    for version, prefix in ((1, "a"), (2, "ab")):
        override = prefix + " x" * 490
        assert force(version, alias=f"alias{version}", override=override).moved
        assert client.get_model_version(name, version).tags["causal_audit_reason"].endswith(" x")


@pytest.mark.parametrize("uri", ["databricks", "databricks://profile", "https://a.databricks.com"])
def test_a_report_link_on_databricks_uses_its_paths(store, monkeypatch, uri):
    run = store.create_run("0")
    monkeypatch.setattr(mlflow, "get_tracking_uri", lambda: uri)  # no request is sent to it
    expected = f"/ml/experiments/0/runs/{run.info.run_id}/artifacts/causal_audit_report.html"
    assert headlines.report_link(run, "causal_audit") == expected


def test_a_separate_registry_links_to_the_tracking_server(registry, monkeypatch):
    client, name = registry
    monkeypatch.setattr(mlflow, "get_tracking_uri", lambda: "http://me:pw@127.0.0.1:5000/mlflow/")
    headlines.describe_version(name, "1", "promoted", "", "#/experiments/0")
    description = client.get_model_version(name, "1").description
    assert description.endswith("(http://127.0.0.1:5000/mlflow/#/experiments/0)")


def get_http_settings():
    return MLFLOW_HTTP_REQUEST_MAX_RETRIES.get(), MLFLOW_HTTP_REQUEST_TIMEOUT.get()


def test_a_model_keeps_mlflows_retries_and_timeout(registry, force):
    client, name = registry
    Path("model.py").write_text(
        """
import mlflow
from mlflow import environment_variables as variables

def log_settings(step):
    retries = variables.MLFLOW_HTTP_REQUEST_MAX_RETRIES
    timeout = variables.MLFLOW_HTTP_REQUEST_TIMEOUT
    with open(LOG_PATH, "a") as log:
        print(step, retries.get(), timeout.get(), file=log)

class Model(mlflow.pyfunc.PythonModel):
    def load_context(self, context):
        log_settings("load")

    def predict(self, context, model_input):
        log_settings("predict")
        return ["urgent"] * len(model_input)

mlflow.models.set_model(Model())
""".replace("LOG_PATH", repr(str(Path("settings.log").resolve())))
    )
    mlflow.pyfunc.save_model("saved", python_model="model.py", pip_requirements=[])
    client.create_model_version(name, Path("saved").resolve().as_uri())
    force(6, intervention_budget=100)
    retry_count, timeout = get_http_settings()
    expected = {f"{step} {retry_count} {timeout}" for step in ("load", "predict")}
    assert set(Path("settings.log").read_text().splitlines()) == expected


def test_other_threads_keep_mlflows_retries_and_timeout():
    expected = get_http_settings()
    with bounded_waits(), ThreadPoolExecutor(1) as executor:
        assert get_http_settings() == (2, 10)
        assert executor.submit(get_http_settings).result() == expected


def purge_runs(client, *run_ids):
    for run_id in run_ids:
        client.delete_run(run_id)
    result = CliRunner().invoke(gc, ["--backend-store-uri", mlflow.get_tracking_uri()])
    assert result.exit_code == 0, result.output
    with pytest.raises(MlflowException, match="not found"):
        client.get_run(run_ids[0])


def test_a_large_record_opens_whole_and_rolls_back_after_mlflow_gc(registry, force, caplog):
    client, name = registry
    waivers = {f"word/{term}": f"Agreed for {term}" for term in TERMS}
    first = force(1)
    second = force(2, must_not_matter=[{"products": TERMS}], waivers=waivers)
    record = mlflow_plugin.promotion_record(name, "champion")
    assert record["policy"] == second.report.settings["policy"]
    assert (len(record["policy"]["waivers"]), record["override_reason"]) == (
        650,
        "Needed for a test",
    )
    purge_runs(client, first.run_id, second.run_id)
    assert mlflow_plugin.promotion_record(name, "champion") == record
    assert [mlflow_plugin.roll_back(name, "champion") for _ in range(2)] == ["1", None]
    assert "Could not" not in caplog.text


def test_a_policy_too_large_for_unity_catalog_is_read_from_the_report(
    registry, force, unity_catalog
):
    client, name = registry
    promotion = force(1, must_not_matter=[{"products": TERMS}])
    record = mlflow_plugin.promotion_record(name, "champion")
    assert record["policy"]["must_not_matter"] == [{"products": TERMS}]
    purge_runs(client, promotion.run_id)
    assert mlflow_plugin.promotion_record(name, "champion")["policy"] is None
    assert mlflow_plugin.roll_back(name, "champion") is None


def test_a_copy_with_the_same_name_and_number_does_not_inherit_the_record(registry, force):
    client, name = registry
    force(1)
    client.copy_model_version(f"models:/{name}/1", "backup")
    client.delete_registered_model(name)
    client.copy_model_version("models:/backup/1", name)
    client.set_registered_model_alias(name, "champion", "1")
    assert mlflow_plugin.promotion_record(name, "champion") is None


def restore_promotions(client, source, file_name):
    """Recreate the runs and versions that an earlier release wrote, and return the entries."""
    content = (FORMATS_DIRECTORY / file_name).read_text()
    experiment_id = client.create_experiment("earlier release", Path("old").resolve().as_uri())
    for entry in json.loads(content):
        run = client.create_run(experiment_id, tags=entry["run_tags"])
        tags = entry["version_tags"]
        old_run_id = tags.get("causal_audit_run_id") or tags["causal_audit.run_id"]
        content = content.replace(old_run_id, run.info.run_id)
    entries = json.loads(content)
    client.create_registered_model("tickets")
    for entry in entries:
        client.create_model_version("tickets", source, tags=entry["version_tags"])
    client.set_registered_model_alias("tickets", "champion-eu", "2")
    return entries


@pytest.mark.parametrize("is_purged", [False, True])
def test_records_of_format_1_open_whole_and_roll_back(store, folders, test_rows, is_purged):
    first, second = restore_promotions(store, folders[0], "promotion-1.json")
    if is_purged:
        purge_runs(store, first["record"]["run_id"], second["record"]["run_id"])
    for entry, previous in ((second, "1"), (first, None)):
        record = mlflow_plugin.promotion_record("tickets", "champion-eu")
        assert {key: record[key] for key in entry["record"]} == entry["record"]
        assert mlflow_plugin.roll_back("tickets", "champion-eu") == previous
    if not is_purged:
        mlflow_plugin.promote("models:/tickets/1", test_rows.head(200), alias="other", **COLUMNS)
        tags = store.get_model_version("tickets", "1").tags
        assert [key for key in tags if "." in key] == ["causal_audit.promotion.champion-eu"]


def test_records_of_format_2_open_whole_although_the_policy_tag_is_truncated(store, folders):
    first, truncated = restore_promotions(store, folders[0], "promotion-2.json")
    assert len(truncated["run_tags"]["causal_audit.policy"]) == 8000
    report = (FORMATS_DIRECTORY / "promotion-2-report.json").read_text()
    run_id = truncated["version_tags"]["causal_audit_run_id"]
    store.log_text(run_id, report, "causal_audit_report.json")
    record = mlflow_plugin.promotion_record("tickets", "champion-eu")
    assert record["policy"]["must_not_matter"] == [{"products": TERMS}]
    assert record["waived"] == {"word/iphone": "Accepted until the next retraining"}
    purge_runs(store, run_id)
    assert mlflow_plugin.roll_back("tickets", "champion-eu") == "1"
    assert mlflow_plugin.promotion_record("tickets", "champion-eu") == first["record"]


def test_a_copied_record_of_format_1_does_not_count_after_mlflow_gc(store, folders):
    first, _ = restore_promotions(store, folders[0], "promotion-1.json")
    purge_runs(store, first["record"]["run_id"])
    store.copy_model_version("models:/tickets/1", "backup")
    store.delete_registered_model("tickets")
    store.copy_model_version("models:/backup/1", "tickets")
    store.set_registered_model_alias("tickets", "champion-eu", "1")
    assert mlflow_plugin.promotion_record("tickets", "champion-eu") is None
