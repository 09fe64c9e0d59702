"""Outline and tables of one isolated effect."""

import pandas as pd

from audit.core.section import Section, Table
from audit.core.verdict import Verdict
from audit.effects.isolated import IsolatedEffect
from audit.report import figures, phrases
from audit.report.charts import Chart
from audit.report.outline import Outline
from audit.stats.estimate import PointEstimate
from audit.stats.sensitivity import Bounds


def _figure(figure: PointEstimate) -> str:
    return f"{figure.estimate:+z.3f} ({figure.ci[0]:+z.3f} to {figure.ci[1]:+z.3f})"


def representations_table(effect: IsolatedEffect) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "representation": fit.representation,
            "dimensions": fit.dimensions,
            "estimate": fit.effect.estimate,
            "low": fit.effect.ci[0],
            "high": fit.effect.ci[1],
            "sigma2": fit.effect.sigma2,
            "nu2": fit.effect.nu2,
            "robustness_value": fit.effect.robustness_value,
            "propensity_error": fit.propensity_error,
            "poor_overlap": fit.overlap.is_poor,
            "chosen": fit.chosen,
        }
        for fit in effect.candidates
    )


def _bounds_row(name: str, bounds: Bounds) -> list[str]:
    ends = f"{bounds.low:+z.3f} to {bounds.high:+z.3f}"
    limits = f"{bounds.confidence_low:+z.3f} to {bounds.confidence_high:+z.3f}"
    return [name, f"{bounds.c_y:.3f}", f"{bounds.c_d:.3f}", ends, limits]


def _sensitivity(effect: IsolatedEffect) -> Section:
    intro = (
        "C_Y and C_D measure how much missed language would add to predicting the outcome and the "
        "attribute. The effect would vanish when their product reaches "
        f"{effect.robustness_value:.3f}, its robustness value ({effect.robustness_share:.3f} on "
        f"DoubleML's scale), and its confidence limit at {effect.robustness_value_at_limit:.3f}. "
        f"The outcome model's error σ² is {effect.sigma2:.3g}, and the unevenness of the weights "
        f"ν² is {effect.nu2:.3g}; lower is better."
    )
    rows = [_bounds_row("as assumed", bounds) for bounds in effect.assumed_bounds]
    rows += [_bounds_row(f"as strong as {mark.name}", mark.bounds) for mark in effect.benchmarks]
    table = Table(["Missed confounding", "C_Y", "C_D", "Bounds", "With sampling error"], rows)
    paragraphs = [effect.yardstick.sentence(effect.estimate), intro]
    return Section(
        "Sensitivity", paragraphs, table if rows else None, is_detail=not rows, figure="contour"
    )


def _representations(effect: IsolatedEffect) -> Section:
    rows = [
        [
            f"{fit.representation}, {fit.dimensions}",
            "chosen" if fit.chosen else "poor overlap" if fit.overlap.is_poor else "",
            _figure(fit.effect),
            *map("{:.3g}".format, (fit.effect.sigma2, fit.propensity_error, fit.effect.nu2)),
            f"{fit.effect.robustness_value:.3f}",
        ]
        for fit in effect.candidates
    ]
    header = [
        "Representation",
        "",
        "Effect",
        "Outcome error",
        "Attribute error",
        "Unevenness",
        "Robustness",
    ]
    rule = (
        "Each is a way to describe the rest of the text. The one chosen has enough comparable "
        "rows, and the smallest product of its errors in predicting the outcome and the attribute."
    )
    return Section(
        "Representations compared", [rule], Table(header, rows), figure="fidelity_overlap"
    )


def effect_outline(effect: IsolatedEffect) -> Outline:
    overlap, (low, high) = effect.overlap, effect.sampling_ci or effect.ci
    targets = {"iatt": "texts with the attribute", "iate": "all texts"}
    rows = [
        ["Isolated effect", _figure(effect) if effect.conclusive else "not identified"],
        *(
            [["Its interval for sampling error alone", f"{low:+z.3f} to {high:+z.3f}"]]
            if effect.conclusive
            else []
        ),
        ["Plain difference, with nothing held fixed", _figure(effect.naive)],
        ["Averaged over", targets.get(effect.target, effect.target)],
        ["Rows with and without it", f"{overlap.treated_rows:,} and {overlap.untreated_rows:,}"],
        ["Comparable rows (under 100 is fragile)", f"{overlap.effective_rows:,.0f}"],
        ["Rows with hardly any counterpart (over 25% is fragile)", f"{overlap.clipped_share:.0%}"],
        *([f"Left out: {reason}", f"{count:,}"] for reason, count in effect.left_out.items()),
    ]
    notes = list(effect.notes)
    if effect.excluded_words:
        notes.append(f"Left out of the rest of the text: {', '.join(effect.excluded_words)}.")
    sections = [
        Section("Estimate", table=Table(["", "Value (95% interval)"], rows), figure="estimate")
    ]
    if effect.conclusive:
        sections.append(_sensitivity(effect))
    if len(effect.candidates) > 1:
        sections.append(_representations(effect))
    sections += [Section("Notes", items=notes), phrases.settings_section(effect.settings)]
    verdict = None if effect.conclusive else Verdict.INCONCLUSIVE
    about = phrases.about_line(
        effect.about, f"{overlap.treated_rows + overlap.untreated_rows:,} rows"
    )
    return Outline("Isolated effect", verdict, effect.reason, sections=sections, about=about)


def effect_charts(effect: IsolatedEffect) -> dict[str, Chart]:
    charts: dict[str, Chart] = {}
    if effect.conclusive:
        charts["estimate"] = figures.estimate(effect)
    if effect.robustness_value:
        charts["contour"] = figures.contour(effect.robustness_value)
    if len(effect.candidates) > 1:
        charts["fidelity_overlap"] = figures.fidelity_overlap(effect)
    return charts
