"""The paper's Tables 6 to 17, for the user's data."""

from collections.abc import Iterable
from dataclasses import astuple

from audit.core.section import Section, Table
from audit.published.procedure import Phase, Replication
from audit.published.regressions import Coefficients, Line
from audit.report.outline import Outline
from audit.report.phrases import about_line


def _table(header: list[str], names: list[str], rows: Iterable[Iterable[float]]) -> Table:
    cells = ([f"{value:.4g}" for value in row] for row in rows)
    return Table(header, [[name, *row] for name, row in zip(names, cells, strict=True)])


def _lines(title: str, names: list[str], *lines: Line) -> Section:
    header = ["", "Constant", "Slope", "R²", "F", "p", "Durbin-Watson"]
    return Section(title, table=_table(header, names, map(astuple, lines)))


def _coefficients(title: str, names: list[str], fit: Coefficients, *notes: str) -> Section:
    header = ["", "Coefficient", "SE", "t or z", "p", "2.5%", "97.5%"]
    rows = (
        (value, se, value / se, p, value - 1.96 * se, value + 1.96 * se)
        for value, se, p in zip(fit.values, fit.se, fit.p_values, strict=True)
    )
    return Section(title, list(notes), _table(header, ["Intercept", *names], rows))


def _second_stage(title: str, phase: Phase, fit: Coefficients, note: str = "") -> Section:
    signature = f"Rank {fit.rank}; the topic coefficients sum to {fit.values[1:].sum():.4g}. {note}"
    return _coefficients(title, phase.topics, fit, signature.strip())


def _collinearity(phase: Phase, where: str) -> list[Section]:
    numbers = [str(number) for number in range(1, len(phase.topics) + 1)]
    matrix = _table(["Topic", *numbers], numbers, phase.collinearity)
    title = f"Table 17. The class on each fitted topic alone ({where})"
    correlations = Section(f"Correlations of the fitted topics ({where})", table=matrix)
    return [_lines(title, phase.topics, *phase.simple), correlations]


def replication_outline(result: Replication) -> Outline:
    first, second, name = result.original, result.synthetic, [result.class_name]
    sections = [
        _lines("Tables 6 and 8. Each topic on the date", first.topics, *first.first_stage),
        _lines("Table 7. The class on the date", name, first.date_on_class),
        _second_stage("Table 9. The class on the fitted topics (OLS)", first, first.ols),
    ]
    phase, where = (second, "synthetic data") if second else (first, "original data")
    if second:
        title = f"Table 10. The class on the date ({where})"
        sections.append(_lines(title, name, second.date_on_class))
    title = f"Table 11. The class on the date, logit with HC3 ({where})"
    sections.append(_coefficients(title, ["log date"], phase.date_on_class_logit))
    if second:
        title = f"Table 12. Each topic on the date ({where})"
        sections.append(_lines(title, second.topics, *second.first_stage))
    title = f"Table 13. The class on the fitted topics (Huber RLM, {where})"
    sections.append(_second_stage(title, phase, phase.rlm))
    for model, predicted in result.predicted.items():
        title = f"Tables 14-16. Predictions of {model} (Huber RLM)"
        verb = "aligns" if result.aligns[model] else "does not align"
        rule = f"By the paper's rule it {verb} with Table 9."
        sections.append(_second_stage(title, predicted, predicted.rlm, rule))
    sections += [*_collinearity(phase, where), Section("Notes", items=result.census.notes)]
    scope = f"{first.rows:,} dated rows, class {result.class_name}"
    title, about = "Replication of the published IV-NLP procedure", about_line(result.about, scope)
    return Outline(title, None, result.reason, sections=sections, about=about)
