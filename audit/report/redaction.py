"""Remove the rows' links and handles from everything that is written about a result."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from audit.core.privacy import LINK_OR_HANDLE, mask_links_and_handles, masked
from audit.report.outline import Outline
from audit.workflows.compare import Comparison
from audit.workflows.model_report import ModelReport

Redactor = Callable[[str], str]


def make_redactor(result: Any) -> Redactor:
    """Return a function that masks links and handles if `result` was made with `examples=False`.

    Those in the class names and the settings are the user's own words, and are kept.
    """
    report = next(iter(result.reports.values())) if isinstance(result, Comparison) else result
    if not isinstance(report, ModelReport) or report.settings["examples"]:
        return lambda text: text
    user_text = json.dumps([report.classes, report.settings], ensure_ascii=False)
    kept = {match[0] for match in LINK_OR_HANDLE.finditer(user_text)}
    return lambda text: mask_links_and_handles(text, kept)


def redact_outline(outline: Outline, redact: Redactor) -> Outline:
    """Redact every string. A line of code that would change is dropped, as it would not work."""
    sections = [
        replace(section, code=[line for line in section.code if redact(line) == line])
        for section in outline.sections
    ]
    return masked(replace(outline, sections=sections), redact)


def redact_json(value: Any, redact: Redactor) -> Any:
    """Redact every string value in nested dictionaries and lists."""
    if isinstance(value, dict):
        return {key: redact_json(item, redact) for key, item in value.items()}
    if isinstance(value, list):
        return [redact_json(item, redact) for item in value]
    return redact(value) if type(value) is str else value
