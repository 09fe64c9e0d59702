"""Is a text classifier right for the right reasons?"""

from audit.checks.catalogue import Policy
from audit.checks.protocol import Check, Inconclusive
from audit.core.errors import InputError
from audit.core.section import Section, Table
from audit.core.verdict import CheckResult, Finding, Verdict
from audit.data.files import read_table
from audit.data.simulate import simulate
from audit.data.writing import write_table
from audit.effects.isolated import IsolatedEffect, isolated_effect
from audit.effects.reference import Reference
from audit.fixing.repair import Repair, repair
from audit.models.predictors import FrameModel
from audit.published.procedure import replicate_published
from audit.report.render import (
    to_dict,
    to_html,
    to_images,
    to_json,
    to_markdown,
    to_tables,
    to_text,
)
from audit.stats.estimate import Estimate
from audit.synthetic.acceptance import audited_rows
from audit.synthetic.alignment import SyntheticReport, audit_synthetic
from audit.synthetic.curation import Curation, curate_synthetic
from audit.synthetic.generation import generate_synthetic
from audit.synthetic.validation import validate_synthetic
from audit.workflows.compare import Comparison, compare_models
from audit.workflows.labelling import rows_to_label
from audit.workflows.model import audit_model
from audit.workflows.model_report import ModelReport
from audit.workflows.reference import fit_reference

__all__ = [
    "Check",
    "CheckResult",
    "Comparison",
    "Curation",
    "Estimate",
    "Finding",
    "FrameModel",
    "Inconclusive",
    "InputError",
    "IsolatedEffect",
    "ModelReport",
    "Policy",
    "Reference",
    "Repair",
    "Section",
    "SyntheticReport",
    "Table",
    "Verdict",
    "audit_model",
    "audit_synthetic",
    "audited_rows",
    "compare_models",
    "curate_synthetic",
    "fit_reference",
    "generate_synthetic",
    "isolated_effect",
    "read_table",
    "repair",
    "replicate_published",
    "rows_to_label",
    "simulate",
    "to_dict",
    "to_html",
    "to_images",
    "to_json",
    "to_markdown",
    "to_tables",
    "to_text",
    "validate_synthetic",
    "write_table",
]
