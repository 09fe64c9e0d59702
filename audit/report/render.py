"""Any result, in any format."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from audit.core.storage import plain
from audit.data.reports import FORMAT_VERSION
from audit.effects.isolated import IsolatedEffect
from audit.effects.reference import Reference
from audit.fixing.repair import Repair
from audit.published.procedure import Replication
from audit.report import effect, figures, html, images, markdown, model, published, synthetic, text
from audit.report.charts import Chart
from audit.report.outline import Outline
from audit.report.redaction import make_redactor, redact_json, redact_outline
from audit.synthetic.alignment import SyntheticReport
from audit.synthetic.curation import Curation
from audit.synthetic.generation import Generation
from audit.synthetic.validation import Validation
from audit.workflows.compare import Comparison
from audit.workflows.model_report import ModelReport


@dataclass(frozen=True)
class _Kind:
    name: str
    outline: Callable[[Any], Outline]
    tables: Callable[[Any], dict[str, pd.DataFrame]] = lambda _: {}
    charts: Callable[[Any], dict[str, Chart]] = lambda _: {}


_KINDS: dict[type, _Kind] = {
    ModelReport: _Kind("model", model.model_outline, model.audit_tables, model.audit_charts),
    Comparison: _Kind(
        "comparison",
        model.comparison_outline,
        lambda result: {"ranking": model.ranking_table(result)},
        lambda result: {"ranking": figures.ranking(result)},
    ),
    IsolatedEffect: _Kind(
        "effect",
        effect.effect_outline,
        lambda result: {"representations": effect.representations_table(result)},
        effect.effect_charts,
    ),
    SyntheticReport: _Kind(
        "synthetic", synthetic.synthetic_outline, model.audit_tables, model.audit_charts
    ),
    Validation: _Kind(
        "validation",
        synthetic.validation_outline,
        synthetic.validation_tables,
        lambda result: model.audit_charts(result.after),
    ),
    Curation: _Kind(
        "curation",
        synthetic.curation_outline,
        lambda result: model.audit_tables(result.report) | {"fates": result.fates},
        lambda result: model.audit_charts(result.report),
    ),
    Repair: _Kind("repair", model.repair_outline),
    Reference: _Kind("reference", model.reference_outline),
    Generation: _Kind("generation", synthetic.generation_outline),
    Replication: _Kind("replication", published.replication_outline),
}


def outline_of(result: Any) -> Outline:
    outline = redact_outline(_KINDS[type(result)].outline(result), make_redactor(result))
    filled = [part for part in outline.sections if part.table or part.items or part.paragraphs]
    return replace(outline, sections=sorted(filled, key=lambda part: part.is_detail))


def to_text(result: Any, details: bool = False) -> str:
    """Any `result` of this package, for a terminal. `details` adds the statistics.

    >>> print(audit.to_text(audit.fit_reference(test, text="text", label="label"))[:9])
    Reference
    """
    return text.render(outline_of(result), details)


def to_markdown(result: Any) -> str:
    """A summary of any `result`, for a pull request. It quotes no row, only recurring spans.

    >>> comment = audit.to_markdown(audit.fit_reference(test, text="text", label="label"))
    """
    return markdown.render(outline_of(result))


def to_html(result: Any) -> str:
    """Any `result` as one self-contained page.

    >>> page = audit.to_html(audit.fit_reference(test, text="text", label="label"))
    """
    return html.render(outline_of(result), _KINDS[type(result)].charts(result))


def to_dict(result: Any) -> dict[str, Any]:
    """The whole `result` as strict JSON values, under a format version.

    >>> audit.to_dict(audit.fit_reference(test, text="text", label="label"))["kind"]
    'reference'
    """
    names = ("verdict", "reason", "metrics")
    extras = {name: getattr(result, name) for name in names if hasattr(result, name)}
    content = plain(result)
    if isinstance(result, Reference):
        content = {key: content[key] for key in ("classes", "census", "pattern", "effects")}
        content["topics"] = dict(zip(result.codebook.names, result.codebook.keywords, strict=True))
    header = {"format_version": FORMAT_VERSION, "kind": _KINDS[type(result)].name}
    return header | redact_json(extras | content, make_redactor(result))


def to_json(result: Any) -> str:
    """What `to_dict` gives for `result`, as a string.

    >>> document = audit.to_json(audit.fit_reference(test, text="text", label="label"))
    """
    return json.dumps(to_dict(result), allow_nan=False)


def to_tables(result: Any) -> dict[str, pd.DataFrame]:
    """The tables of `result` as data frames, by name; empty ones are left out.

    >>> effect = audit.isolated_effect(test, text="text", treatment=["furious"], outcome="label")
    >>> list(audit.to_tables(effect))
    ['representations']
    """
    tables = _KINDS[type(result)].tables(result)
    if "findings" in tables:  # the other tables hold statistics
        redact = make_redactor(result)
        tables["findings"] = tables["findings"].map(lambda cell: redact_json(cell, redact))
    return {name: rows for name, rows in tables.items() if len(rows)}


def to_images(result: Any) -> dict[str, bytes]:
    """The figures of `result` as PNG images, by name.

    >>> effect = audit.isolated_effect(test, text="text", treatment=["furious"], outcome="label")
    >>> png = audit.to_images(effect)["estimate"]
    """
    charts = _KINDS[type(result)].charts(result)
    return {name: images.render(chart) for name, chart in charts.items()}
