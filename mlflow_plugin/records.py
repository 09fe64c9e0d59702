"""What a model version's tags say about its promotions.

The tags keep to Unity Catalog's rules, the strictest: no key holds any of `. , - = / :`, values
have at most 1,000 characters and no space at either end, and there are few of them. The record
tag alone is enough for a rollback. The policy, which has no size limit, is compressed into a second
tag, and read from the run if the registry refused that tag.
"""

import base64
import json
import re
import zlib
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import mlflow
from mlflow.entities.model_registry import ModelVersion

from audit.core.errors import InputError
from audit.data.reports import read_report
from mlflow_plugin.registry import holder_of
from mlflow_plugin.tracking import STEM, find_run

FORMAT_VERSION = 3
_VALUE_LENGTH = 1000
_SUMMARY = ("verdict", "run_id", "data_digest", "time", "model_version")
# `copy_model_version` gives the copy this source.
_COPY_SOURCE = re.compile(r"models:/[^/]+/\d+")


def outcome_tags(outcome: str, reason: str) -> dict[str, str]:
    return {f"{STEM}_outcome": outcome, f"{STEM}_reason": reason[:_VALUE_LENGTH].strip()}


def audit_tags(record: Mapping[str, Any]) -> dict[str, str | None]:
    """These replace format 1's dotted tags, which would otherwise tell of an older audit."""
    replaced = dict.fromkeys(f"{STEM}.{key}" for key in (*_SUMMARY, "policy"))
    return replaced | {f"{STEM}_{key}": record[key] for key in _SUMMARY}


def record_tag(record: Mapping[str, Any]) -> dict[str, str]:
    content = json.dumps({"format_version": FORMAT_VERSION, **record}, ensure_ascii=False)
    return {_get_tag_key("promotion", record["alias"]): content}


def write_details(
    client: mlflow.MlflowClient, version: ModelVersion, alias: str, details: Mapping[str, Any]
) -> None:
    """Store a promotion's run id, policy, waived findings and override reason on `version`."""
    compressed = zlib.compress(json.dumps(details, ensure_ascii=False).encode())
    value = base64.b64encode(compressed).decode()
    key = _get_tag_key("details", alias)
    client.set_model_version_tag(version.name, str(version.version), key, value)


def _get_tag_key(tag_type: str, alias: str) -> str:
    return f"{STEM}_{tag_type}_{alias.lower().replace('-', '__')}"


def read_record(
    client: mlflow.MlflowClient, version: ModelVersion, alias: str
) -> dict[str, Any] | None:
    """Return the record of how `version` got `alias`, or None if it has none or only a copy."""
    tags = version.tags
    tag = tags.get(_get_tag_key("promotion", alias)) or tags.get(f"{STEM}.promotion.{alias}")
    if not tag:
        return None
    record: dict[str, Any] = {"alias": alias, "audit": STEM} | json.loads(tag)
    if record["format_version"] > FORMAT_VERSION:
        raise InputError(
            "The promotion was recorded by a newer release. Upgrade mlflow-causal-audit."
        )
    # Two spellings share a key, and are two aliases in a registry that minds case.
    is_of_another = record["alias"] != alias and not (
        holder_of(client, version.name, record["alias"]) == str(version.version)
        and not {record["alias"], alias} <= set(version.aliases)
    )
    return None if is_of_another or _is_copied(client, version, record) else record


def _is_copied(
    client: mlflow.MlflowClient, version: ModelVersion, record: Mapping[str, Any]
) -> bool:
    """Return whether `record` was written for another version, whose tags `version` inherited."""
    if record["model_version"] != f"{version.name}/{version.version}":
        return True
    if record["format_version"] > 2:
        return bool(record["version_creation_timestamp"] != version.creation_timestamp)
    if run := find_run(client, record["run_id"]):
        audited_version = run.data.tags.get(f"{record['audit']}.model_version")
        return bool(audited_version != record["model_version"])
    # Formats 1 and 2 store only a name and a number, which a copy in another registry can share.
    creation_time = datetime.fromtimestamp(version.creation_timestamp // 1000, UTC)
    is_newer = creation_time > datetime.fromisoformat(record["time"])
    return is_newer and bool(_COPY_SOURCE.fullmatch(version.source))


def _read_details(
    client: mlflow.MlflowClient, version: ModelVersion, record: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the record's policy, waived findings and override reason. Lost ones are None."""
    if tag := version.tags.get(_get_tag_key("details", record["alias"])):
        details: dict[str, Any] = json.loads(zlib.decompress(base64.b64decode(tag)))
        # The tag can remain from an earlier promotion of the same version.
        if details["run_id"] == record["run_id"]:
            return details
    details = dict.fromkeys(("policy", "waived", "override_reason"))
    run = find_run(client, record["run_id"])
    if run is None:
        return details
    stem, tags = record["audit"], run.data.tags
    details["override_reason"] = tags.get(f"{stem}.override_reason")
    # A value that is too long for a run's tag is absent in format 3, and truncated in format 2.
    for key in ("policy", "waived"):
        with suppress(json.JSONDecodeError):
            details[key] = json.loads(tags.get(f"{stem}.{key}", ""))
    if details["policy"] is None or details["waived"] is None:
        with suppress(InputError):  # the run's artifacts can be deleted too
            details |= summarize_report(read_report(f"runs:/{record['run_id']}/{stem}_report.json"))
    return details


def summarize_report(report: Mapping[str, Any]) -> dict[str, Any]:
    """Return the policy of a JSON `report`, and each waived finding's reason by finding id."""
    waived = {entry["finding"]["id"]: entry["reason"] for entry in report["waived"]}
    return {"policy": report["settings"]["policy"], "waived": waived}


def promotion_record(name: str, alias: str) -> dict[str, Any] | None:
    """How the holder of the model `name`'s `alias` got it, or None if `promote` did not give it.

    >>> record = mlflow_plugin.promotion_record("tickets", "champion")
    """
    client = mlflow.MlflowClient()
    if (version_number := holder_of(client, name, alias)) is None:
        return None
    version = client.get_model_version(name, version_number)
    record = read_record(client, version, alias)
    if record is None or record["format_version"] == 1:  # format 1 has its details in the record
        return record
    return record | _read_details(client, version, record)
