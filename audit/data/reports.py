"""Reading back a report: from memory, from its JSON file, or from an MLflow run."""

import json
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from audit.core.errors import InputError
from audit.core.storage import plain, store_of
from audit.data.files import read_text

FORMAT_VERSION = 1
_IN_A_RUN = "causal_audit_report.json"


def read_report(report: Any) -> Mapping[str, Any]:
    if isinstance(report, str) and (store := store_of(report)):
        uri = report if report.endswith(".json") else f"{report.rstrip('/')}/{_IN_A_RUN}"
        with tempfile.TemporaryDirectory() as folder:
            return read_report(Path(store.download(uri, folder)))
    try:
        is_file = isinstance(report, str | Path)
        content = json.loads(read_text(Path(report))) if is_file else plain(report)
    except json.JSONDecodeError as error:
        raise InputError(f"{str(report)!r} is no JSON report: {error}.") from error
    if not isinstance(content, Mapping):
        raise InputError("Give a report, its JSON file, or its run as runs:/RUN_ID.")
    if content.get("format_version", 0) > FORMAT_VERSION:
        raise InputError("The report is from a newer release. Upgrade mlflow-causal-audit.")
    return content
