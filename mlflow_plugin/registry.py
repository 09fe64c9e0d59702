"""Reading the registry, and changing a version's tags and an alias together or not at all."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from urllib.parse import urlparse

import mlflow
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.utils.models import get_model_name_and_version

from audit.core.errors import InputError
from mlflow_plugin import interrupts
from mlflow_plugin.connection import Cleanup
from mlflow_plugin.lock import locked
from mlflow_plugin.permissions import NOT_FOUND_CODES


class RegistryChanged(RuntimeError):
    """Someone else moved an alias in the meantime. Nothing was changed."""


class AliasUnknown(RuntimeError):
    """The server was asked to move the alias, and has not said whether it did."""


@dataclass(frozen=True)
class Move:
    alias: str
    version: str | None
    """None removes the alias."""
    pending_tags: Mapping[str, str]
    """What some of the tags say until the alias has moved."""


def resolve(client: mlflow.MlflowClient, uri: str) -> ModelVersion:
    """Return the registered version that MLflow would load for `uri`."""
    parts = urlparse(uri)
    try:
        is_registered = parts.scheme == "models" and not parts.netloc
        found = get_model_name_and_version(client, uri.rstrip("/")) if is_registered else ()
    except MlflowException as error:
        if error.error_code in NOT_FOUND_CODES:
            raise InputError(f"Cannot find {uri!r}: {error.message}") from error
        raise
    if len(found) != 2:
        raise InputError(
            f"{uri!r} is not a registered version. Register the model, then give "
            "models:/NAME/VERSION or models:/NAME@ALIAS."
        )
    return client.get_model_version(*found)


def holder_of(client: mlflow.MlflowClient, name: str, alias: str) -> str | None:
    aliases = client.get_registered_model(name).aliases
    if alias in aliases:
        return str(aliases[alias])
    if alias.lower() not in map(str.lower, aliases):
        return None
    # Unity Catalog takes `Champion` for `champion`, and other registries keep them apart.
    try:
        return str(client.get_model_version_by_alias(name, alias).version)
    except MlflowException as error:
        if error.error_code in NOT_FOUND_CODES:
            return None
        raise


def commit(
    client: mlflow.MlflowClient,
    name: str,
    version: str,
    *,
    tags: Mapping[str, str | None],
    move: Move | None,
    confirm: Callable[[], None],
    cleanup: Cleanup,
) -> None:
    """Write a version's tags (None deletes one) and move an alias, under the model's lock.

    `confirm` raises if the registry is no longer as the caller saw it. Unless the error is
    `AliasUnknown`, raising means that the alias did not move, and the tags are put back.
    """

    def write(key: str, value: str | None) -> None:
        if value is None:
            client.delete_model_version_tag(name, version, key)
        else:
            client.set_model_version_tag(name, version, key, value)

    def insist(key: str, value: str | None) -> None:
        cleanup.insist(f"correct the tag {key} of version {version}", partial(write, key, value))

    pending = move.pending_tags if move else {}
    with locked(client, name, cleanup) as is_held:
        confirm()
        before, touched = client.get_model_version(name, version).tags, []
        try:
            # Tags come first, so that no alias moves unrecorded.
            for key, value in {**pending, **tags, **pending}.items():
                if before.get(key) != value:
                    touched.append(key)  # a call can take effect although it raises
                    write(key, value)
            if move:
                confirm()
                if not is_held():
                    raise RegistryChanged(f"The lock on {name} lapsed. Run it again.")
            interrupts.ignore()
            if move:
                _move(client, name, move, cleanup)
        except AliasUnknown:
            raise
        except BaseException:
            interrupts.ignore()
            for key in reversed(touched):
                insist(key, before.get(key))
            raise
        for key in pending:
            insist(key, tags[key])


def _move(client: mlflow.MlflowClient, name: str, move: Move, cleanup: Cleanup) -> None:
    try:
        if move.version is None:
            client.delete_registered_model_alias(name, move.alias)
        else:
            client.set_registered_model_alias(name, move.alias, move.version)
    except (Exception, KeyboardInterrupt) as error:
        seen: list[str | None] = []
        cleanup.insist("read the alias", lambda: seen.append(holder_of(client, name, move.alias)))
        if seen == [move.version]:
            return
        # A request that timed out may still be carried out.
        if not seen or re.search(r"timed out|timeout|too many 504", str(error), re.IGNORECASE):
            raise AliasUnknown(
                f"The server did not say whether {name}@{move.alias} moved. Look at the alias "
                "before you go on."
            ) from error
        raise
