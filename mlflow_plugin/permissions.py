"""Check permissions before an audit starts, and name the one that is missing.

MLflow has no portable way to query a permission, so each check sends a request that needs the
permission and changes nothing.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus

import mlflow
from mlflow.entities import LoggedModel
from mlflow.exceptions import MlflowException
from mlflow.tracking.fluent import _get_experiment_id
from requests import HTTPError

from audit.core.errors import InputError

_DENIED_CODE = "PERMISSION_DENIED"
NOT_FOUND_CODES = ("INVALID_PARAMETER_VALUE", "RESOURCE_DOES_NOT_EXIST", "NOT_FOUND")
# A server with authentication reports a missing run, model or experiment as forbidden.
UNAVAILABLE_CODES = (*NOT_FOUND_CODES, _DENIED_CODE)
# No tag has this key, so deleting it has no effect.
_PROBE_TAG_KEY = "causal_audit_permission_check"


def _make_permission_error(permission: str, resource: str, purpose: str) -> InputError:
    return InputError(
        f"The permission {permission} on {resource} is missing. It is needed to {purpose}."
    )


def _is_permission_error(error: MlflowException | HTTPError) -> bool:
    if isinstance(error, HTTPError):  # artifact requests raise this type
        return error.response is not None and error.response.status_code == HTTPStatus.FORBIDDEN
    return bool(error.error_code == _DENIED_CODE)


@contextmanager
def name_missing_permission(permission: str, resource: str, purpose: str) -> Iterator[None]:
    """Convert a permission error in the block to an `InputError` that names what to grant."""
    try:
        yield
    except (MlflowException, HTTPError) as error:
        if not _is_permission_error(error):
            raise
        raise _make_permission_error(permission, resource, purpose) from error


def _is_denied(send_request: Callable[[], object]) -> bool:
    """Send a probe. The server authorises it before it can reject it for its content."""
    try:
        send_request()
    except MlflowException as error:
        if error.error_code not in UNAVAILABLE_CODES:
            raise
        return _is_permission_error(error)
    return False


def _describe_model(name: str) -> str:
    return f"the registered model {name!r}"


def _describe_experiment(experiment_id: str) -> str:
    with suppress(MlflowException):
        name = mlflow.MlflowClient().get_experiment(experiment_id).name
        return f"the experiment {name!r} (id {experiment_id})"
    return f"the experiment with id {experiment_id}"


def check_can_edit_model(client: mlflow.MlflowClient, name: str) -> None:
    """Raise `InputError` unless the user may lock the registered model and set its aliases."""
    if _is_denied(lambda: client.delete_registered_model_tag(name, _PROBE_TAG_KEY)):
        purpose = "lock the model and move its alias"
        raise _make_permission_error("EDIT", _describe_model(name), purpose)


def check_can_manage_model(client: mlflow.MlflowClient, name: str, version: str) -> None:
    """Raise `InputError` unless the user may delete the model's aliases and version tags."""
    if _is_denied(lambda: client.delete_model_version_tag(name, version, _PROBE_TAG_KEY)):
        purpose = "remove an alias in a rollback, and the tags of a promotion that fails"
        raise _make_permission_error("MANAGE", _describe_model(name), purpose)


def check_can_log_metrics(client: mlflow.MlflowClient, model: LoggedModel) -> None:
    """Raise `InputError` unless the user may attach metrics to the logged `model`."""
    if _is_denied(lambda: client.set_logged_model_tags(model.model_id, {})):
        purpose = f"log the audit's metrics to the model {model.name!r} of that experiment"
        raise _make_permission_error("EDIT", _describe_experiment(model.experiment_id), purpose)


def start_run(run_name: str | None) -> mlflow.ActiveRun:
    """Start a run, or raise an `InputError` that names the experiment that cannot take it."""
    try:
        return mlflow.start_run(run_name=run_name)
    except MlflowException as error:
        if error.error_code not in UNAVAILABLE_CODES:
            raise
        raise InputError(
            f"Cannot start a run in {_describe_experiment(_get_experiment_id())}. The experiment "
            "must exist, and the permission EDIT on it is needed. Choose another with "
            "--experiment, MLFLOW_EXPERIMENT_NAME or mlflow.set_experiment(). "
            f"MLflow reported: {error.message}"
        ) from error
