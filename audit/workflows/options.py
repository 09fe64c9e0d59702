"""The options that every audit of classifiers takes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from audit.checks.catalogue import AuditOptions, ModelPolicy
from audit.checks.performance import figure_named
from audit.core.options import OneOrMore
from audit.models.options import AskingOptions


def _listed(given: Any) -> Any:
    return [given] if isinstance(given, str | Path) else given


class ClassifierOptions(ModelPolicy, AskingOptions, AuditOptions):
    text: OneOrMore = Field(description="The column of texts, or several.")  # type: ignore[assignment]
    label: OneOrMore | None = Field(  # type: ignore[assignment]
        default=None,
        description="The column of labels. Where a row may have several, a column of "
        "lists, or one for each.",
    )
    chosen: str | None = Field(
        default=None,
        description="A column that is true for the rows that were labelled on request.",
    )
    label_sheets: Annotated[list[str | Path], BeforeValidator(_listed)] = Field(
        default=[], description="Sheets from rows-to-label that have been filled in."
    )
    model_name: str | None = Field(default=None, exclude=True, description="For the report.")
    data_name: str | None = Field(default=None, exclude=True, description="For the report.")
    examples: bool = Field(default=True, description="Whether reports may quote your texts.")
    training: Any = Field(
        default=None,
        exclude=True,
        description="The model's training rows. Findings are traced to them, and "
        "evaluation rows that duplicate them are left out.",
    )

    def confirm(self, classes: Sequence[str]) -> None:
        """Raise if an option names a class that is not among these."""
        self.floors(classes)
        figure_named(self.compare_on, classes)
