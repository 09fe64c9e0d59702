"""Promotion and rollback against a real `mlflow server` with basic authentication."""

import uuid
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import mlflow
import pytest
import requests
from sklearn.pipeline import Pipeline

import audit
import mlflow_plugin
from mlflow_plugin import tracking
from mlflow_plugin.cli import main
from tests import tickets
from tests.plugin.server import mlflow_server
from tests.tickets import COLUMNS

pytest.importorskip("flask_wtf")

PASSWORD = "only-for-this-test"


@contextmanager
def log_in(username):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_USERNAME", username)
        patch.setenv("MLFLOW_TRACKING_PASSWORD", PASSWORD)
        yield


@pytest.fixture(scope="module")
def server(tmp_path_factory, empty_store, sound):
    """Start a server that grants nothing by default, with two versions of the model "tickets"."""
    directory = tmp_path_factory.mktemp("authenticated")
    (directory / "mlflow.db").write_bytes(empty_store.read_bytes())
    (directory / "auth.ini").write_text(
        "[mlflow]\ndefault_permission = NO_PERMISSIONS\nauth_cache_ttl_seconds = 3600\n"
        f"database_uri = sqlite:///{directory / 'auth.db'}\n"
        f"admin_username = admin\nadmin_password = {PASSWORD}\n"
    )
    variables = {
        "MLFLOW_AUTH_CONFIG_PATH": str(directory / "auth.ini"),
        "MLFLOW_FLASK_SERVER_SECRET_KEY": uuid.uuid4().hex,
    }
    with (
        mlflow_server(directory, "--app-name", "basic-auth", **variables) as (url, _),
        log_in("admin"),
        tickets.tracking(url) as client,
    ):
        training = mlflow.set_experiment("training").experiment_id
        model = tickets.log(sound, serialization_format="cloudpickle")
        client.create_registered_model("tickets")
        for _ in range(2):
            client.create_model_version("tickets", model.model_uri, model_id=model.model_id)
        audits = mlflow.set_experiment("audits").experiment_id
        resources = {
            "tickets": ("registered_model", "tickets"),
            "training": ("experiment", training),
            "audits": ("experiment", audits),
        }
        yield SimpleNamespace(url=url, client=client, resources=resources)


def create_user(server, **changed_permissions):
    """Create a user with the documented permissions, apart from `changed_permissions`."""

    def post(endpoint, **content):
        url = f"{server.url}/api/{endpoint}"
        requests.post(url, json=content, auth=("admin", PASSWORD)).raise_for_status()

    username = uuid.uuid4().hex
    post("2.0/mlflow/users/create", username=username, password=PASSWORD)
    permissions = {"tickets": "MANAGE", "training": "EDIT", "audits": "EDIT"} | changed_permissions
    for resource, permission in permissions.items():
        resource_type, resource_id = server.resources[resource]
        grant = {"resource_type": resource_type, "resource_id": resource_id}
        if permission:
            post(
                "3.0/mlflow/users/permissions/grant",
                username=username,
                permission=permission,
                **grant,
            )
    return username


@pytest.fixture
def promote(test_rows):
    options = {"alias": "champion", "override": "Needed for a test", "compare_with_holder": False}
    options |= {"topics": 2, "intervention_budget": 0}
    return lambda version, **more_options: mlflow_plugin.promote(
        f"models:/tickets/{version}", test_rows.head(200), **COLUMNS, **options, **more_options
    )


@pytest.fixture
def forbid_predictions(monkeypatch):
    for method in ("predict", "predict_proba"):
        monkeypatch.setattr(Pipeline, method, lambda *_: pytest.fail("The model was called."))


@pytest.mark.parametrize(
    ("permissions", "expected"),
    [
        ({"training": "READ"}, "permission EDIT on the experiment 'training'"),
        ({"training": None}, "permission READ on the experiment of models:/tickets/1"),
        ({"tickets": "EDIT"}, "permission MANAGE on the registered model 'tickets'"),
        ({"tickets": None}, "permission READ on 'models:/tickets/1'"),
        ({"audits": "READ"}, "the experiment 'audits' .* permission EDIT .* --experiment"),
    ],
)
def test_a_missing_permission_is_named_before_any_prediction(
    server, promote, forbid_predictions, permissions, expected
):
    with (
        log_in(create_user(server, **permissions)),
        pytest.raises(audit.InputError, match=expected),
    ):
        promote(1)
    assert mlflow.active_run() is None


def test_an_audit_without_promotion_checks_the_experiment_of_the_model(
    server, test_rows, forbid_predictions, capsys
):
    audit.write_table(test_rows.head(200), Path("rows.csv"))
    with log_in(create_user(server, training="READ")):
        assert main(["evaluate", "models:/tickets/1", "--data", "rows.csv", *tickets.FLAGS]) == 2
    assert "permission EDIT on the experiment 'training'" in capsys.readouterr().err


def test_the_default_experiment_is_named_if_no_other_is_set(server, promote, monkeypatch):
    monkeypatch.setattr(mlflow.tracking.fluent, "_active_experiment_id", None)
    monkeypatch.delenv("MLFLOW_EXPERIMENT_ID")
    with log_in(create_user(server)), pytest.raises(audit.InputError, match="experiment with id 0"):
        promote(1)


def test_the_documented_permissions_suffice(server, promote, monkeypatch):
    monkeypatch.setattr(tracking, "to_tables", lambda _: {})  # they only repeat the upload request
    with log_in(create_user(server, tickets="READ")):
        assert promote(1, dry_run=True).approved
        with pytest.raises(audit.InputError, match="EDIT on the registered model 'tickets'"):
            mlflow_plugin.roll_back("tickets", "champion")
    manager = create_user(server)
    with log_in(manager):
        assert promote(1).moved and promote(2).moved
    with log_in(create_user(server, tickets="EDIT", audits=None)):
        assert mlflow_plugin.roll_back("tickets", "champion") == "1"
        with pytest.raises(audit.InputError, match="MANAGE on the registered model 'tickets'"):
            mlflow_plugin.roll_back("tickets", "champion")
    with log_in(manager):
        assert mlflow_plugin.roll_back("tickets", "champion") is None
