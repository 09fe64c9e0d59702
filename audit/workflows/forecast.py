"""The cheapest way to settle an inconclusive verdict."""

from collections.abc import Sequence
from dataclasses import dataclass

from audit.checks.population import POPULATION
from audit.checks.shortcuts import Shortcuts
from audit.core.verdict import CheckResult, Verdict
from audit.data.dataset import RowCounts
from audit.stats.tolerance import rounded_up
from audit.text.rows import Rows


@dataclass(frozen=True)
class Forecast:
    """Either of two ways should settle what is open for want of rows."""

    rows: int
    """The rows to have in all, drawn at random; with labels, if the audit had any."""
    labels_on_request: int | None
    """Or so many more labels, of rows that `rows_to_label` chooses. None if too few lack one."""
    sentence: str


def random_labels_needed(results: Sequence[CheckResult], rows: Rows) -> int:
    """How many more, for the checks that chosen labels do not serve."""
    needed = (
        own.rows_needed or 0
        for result in results
        for own in result.findings
        if own.check != Shortcuts.name
    )
    return max(max(needed, default=0) - len(rows.labelled.distinct), 0)


def forecast_of(
    verdict: Verdict, results: Sequence[CheckResult], rows: Rows, counts: RowCounts
) -> Forecast | None:
    wanting = [own for result in results for own in result.findings if own.rows_needed]
    if verdict != Verdict.INCONCLUSIVE or not wanting:
        return None
    total = max(own.rows_needed or 0 for own in wanting)
    if not rows.has_labels:
        return Forecast(total, None, f"To settle it, audit about {total:,} texts.")
    at_random = f"about {total:,} rows labelled at random, in all"
    search = next((own.details["search"] for own in results if "search" in own.details), None)
    for_cues = (
        search.labels_on_request
        if search and any(own.check == Shortcuts.name for own in wanting)
        else 0
    )
    if for_cues is not None:
        # rows_to_label gives at least half to the cues.
        random = random_labels_needed(results, rows)
        asked = rounded_up(random + max(for_cues, random))
        if 0 < asked <= len(rows.unlabelled) and asked < total - (counts.rows - counts.unlabelled):
            sentence = (
                f"The cheapest way to settle it is to label {asked:,} rows that rows_to_label "
                f"(mlflow-audit rows-to-label) chooses. Otherwise it takes {at_random}."
            )
            return Forecast(total, asked, sentence)
    sentence = f"To settle it, audit {at_random}."
    if rows.marks is None and not counts.unlabelled and for_cues != 0:
        sentence = (
            f"The cheapest way to settle it is to add about {4 * POPULATION:,} rows with a blank "
            "label, and then label the few hundred that rows_to_label (mlflow-audit rows-to-label) "
            f"chooses. Otherwise it takes {at_random}."
        )
    return Forecast(total, None, sentence)
