"""What earlier reports say that a synthetic set lacks."""

from collections.abc import Sequence
from typing import Any

from audit.checks.protocol import Request
from audit.core.errors import InputError
from audit.data.reports import read_report


def requests_in(reports: Sequence[Any]) -> list[Request]:
    """Each is the result of an audit, curation or validation; its dictionary; or its JSON file."""
    requests = []
    for report in reports:
        content = read_report(report)
        # The whole set shows what the generator does; curation has hidden that.
        content = content.get("before", content)
        if "requests" not in content:
            raise InputError(
                "The report does not say what to ask for. It must be of a synthetic set, from "
                "version 0.3.0 or later: run `mlflow-audit synthetic check --json` again."
            )
        requests += [Request(**own) for own in content["requests"]]
    return requests
