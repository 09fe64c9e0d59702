"""What a run and a model version say of an audit at first sight."""

import re
from typing import Any
from urllib.parse import urlsplit

import mlflow
from mlflow.entities import Run
from mlflow.utils import name_utils
from mlflow.utils.uri import is_databricks_uri, is_http_uri

from audit.report.markdown import sentence

_DESCRIPTION_LENGTH, _REASON_LENGTH, _PARAM_LENGTH = 4500, 500, 480
_OURS = re.compile(r"(?m)^\*\*Causal audit: .*\n*")
_DATABRICKS_DOMAINS = (".databricks.com", ".azuredatabricks.net")


def _is_databricks(uri: str) -> bool:
    return is_databricks_uri(uri) or (urlsplit(uri).hostname or "").endswith(_DATABRICKS_DOMAINS)


def report_link(run: Run, stem: str) -> str:
    """Return the report's address, relative to the pages of the tracking server."""
    prefix = "/ml" if _is_databricks(mlflow.get_tracking_uri()) else "#"
    run_page = f"{prefix}/experiments/{run.info.experiment_id}/runs/{run.info.run_id}"
    return f"{run_page}/artifacts/{stem}_report.html"


def _resolve_link_for_registry(link: str) -> str:
    """Make a `report_link` absolute if another server shows the registry's pages."""
    tracking_uri = mlflow.get_tracking_uri()
    if not is_http_uri(tracking_uri) or mlflow.get_registry_uri() == tracking_uri:
        return link
    parts = urlsplit(tracking_uri)
    host = parts.netloc.rpartition("@")[2]  # without the user name and password
    return f"{parts.scheme}://{host}{parts.path.rstrip('/')}/{link.lstrip('/')}"


def described(
    description: str | None, outcome: str, reason: str, link: str | None, keep: bool
) -> str:
    """With our paragraph after the user's own. Our earlier ones go, unless we `keep` them."""
    if len(reason) > _REASON_LENGTH:
        reason = f"{reason[:_REASON_LENGTH]}…"
    line = f"**Causal audit: {sentence(outcome)}.** {sentence(reason)}"
    line += f" [Open the report]({link})" if link else ""
    before = description or ""
    if not keep or len(before) + len(line) > _DESCRIPTION_LENGTH:
        before = _OURS.sub("", before)
    fits = len(before) + len(line) <= _DESCRIPTION_LENGTH
    return f"{before.rstrip()}\n\n{line}".lstrip() if fits else before


def is_unnamed(run: Run) -> bool:
    """Whether MLflow made its name up."""
    parts = (run.info.run_name or "").split("-")
    predicates, nouns = name_utils._GENERATOR_PREDICATES, name_utils._GENERATOR_NOUNS
    return len(parts) == 3 and parts[0] in predicates and parts[1] in nouns and parts[2].isdigit()


def policy_params(result: Any) -> dict[str, str]:
    settings = getattr(getattr(result, "report", result), "settings", {})
    return {name: str(value)[:_PARAM_LENGTH] for name, value in settings.get("policy", {}).items()}


def describe_version(name: str, version: str, outcome: str, reason: str, link: str | None) -> None:
    client = mlflow.MlflowClient()
    link = link and _resolve_link_for_registry(link)
    before = client.get_model_version(name, version).description
    client.update_model_version(name, version, described(before, outcome, reason, link, keep=False))
